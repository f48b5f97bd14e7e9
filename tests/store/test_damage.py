"""Whatever happens to a stored file, the answer is the right one or an error that names the file."""

import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

from helpers import CHECKOUT, SCORE, read_scores, snapshot, write
from speakerlib import DamagedStoreError, InputError, Recognizer, System
from speakerlib.store.editing import writing

SYSTEM = System({"name": "cascade", "n_best": 3}, "sq", 1, "zt")
SETTINGS = "scorer=cascade scorer.n_best=3 selector=sq top_c=1 norm=zt"


def damages(data, draw):
    """Flipped bits, also where the numbers of a padded archive are; a cut; zeros; and no file at all."""
    filled = [place for place, byte in enumerate(data) if byte != ord(" ")]
    for place in draw.sample(filled, min(4, len(filled))):
        yield data[:place] + bytes([data[place] ^ 1 << draw.randrange(8)]) + data[place + 1 :]
    yield from (data[: len(data) // 2], bytes(len(data)), None)


@pytest.mark.parametrize("converted", [True, False])
def test_no_damage_changes_an_answer(world, cli, converted):
    def answer():
        people = Recognizer("models", system=SYSTEM, nj=1)
        return people.speakers, people.score_features(world.tests["s03-t0"]).tolist()

    if converted:
        cli(f"convert models=models {SETTINGS}")
    expected, draw, refused = answer(), random.Random(0), set()
    for path, data in sorted(snapshot("models").items()):
        for damaged in damages(data, draw):
            path.unlink() if damaged is None else write(path, damaged)
            try:
                assert answer() == expected, path
            except InputError as error:
                assert path.name in str(error)
                assert isinstance(error, DamagedStoreError)
                refused.add(path.parts[1])
            write(path, data)
    assert refused == {"manifest.json", "final.dubm", "index"} | (set() if converted else {"stats", "cohort"})


def test_convert_repairs_a_damaged_table(world, cli):
    cli(f"convert models=models {SETTINGS}")
    before = snapshot("models")
    cli(f"{SCORE} {SETTINGS}")
    expected = read_scores()
    for path in Path("models/converted").glob("c*/*.ark"):
        write(path, path.read_bytes()[:-2] + b"\x7f\x7f")
    assert "is damaged" in cli(f"{SCORE} {SETTINGS}").err
    assert read_scores() == expected
    cli(f"convert models=models {SETTINGS}")
    assert snapshot("models") == before


def test_a_shard_in_anothers_place_is_not_used(world, cli):
    cli("convert models=models scorer.relevance=1")
    (other,) = Path("models/converted").glob("gmm-*")
    cli(SCORE)
    expected = read_scores()
    cli("convert models=models")
    (own,) = set(Path("models/converted").glob("gmm-*")) - {other}
    shutil.copytree(other, own, dirs_exist_ok=True)
    cli(SCORE)
    assert read_scores() == expected


def test_a_speaker_whose_statistics_are_damaged_can_be_removed(audio):
    os.truncate(next(path for path, data in snapshot("models/stats").items() if b"voice0002" in data), 99)
    shutil.rmtree("models/converted")
    with pytest.raises(DamagedStoreError, match="remove the speaker voice0002"):
        Recognizer("models").identify(audio("voice0001-enroll00"))
    Recognizer("models").remove("voice0002")
    assert Recognizer("models").identify(audio("voice0001-enroll00")).speaker == "voice0001"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_changed_name_gives_no_one_anothers_model(version):
    shutil.copytree(CHECKOUT / "tests/data" / ("format2/own" if version == 2 else "format1/models"), "models")
    if version == 3:
        Recognizer("models").remove("voice0003")
    for path in Path("models").rglob("*.json"):
        write(path, path.read_bytes().replace(b'"voice0001"', b'"woice0001"'))
    with pytest.raises(DamagedStoreError, match=r"\.json"):
        Recognizer("models").score_features(np.zeros((9, 8)))


def test_a_model_directory_names_no_code_to_run_and_no_file_elsewhere(audio):
    with writing(Path("models")) as writer, writer.changing(writer.directory) as edit:
        edit.manifest.background.calibrations[0]["system"]["scorer"] = {"name": "gmm", "_target_": "os.system"}
    with pytest.raises(InputError, match="_target_ is not an option"):
        Recognizer("models").identify(audio("voice0001-test00"))
    manifest = json.loads((CHECKOUT / "tests/data/format1/models/manifest.json").read_text())
    manifest["speakers"]["voice0001"]["archive"] = "../../mine"
    write("models/manifest.json", json.dumps(manifest))
    with pytest.raises(DamagedStoreError):
        Recognizer("models")


@pytest.mark.parametrize("digit", b"01247")
def test_a_changed_version_may_be_damage(world, digit):
    path = Path("models/manifest.json")
    write(path, path.read_bytes().replace(b'"format_version":3', b'"format_version":%c' % digit))
    with pytest.raises(DamagedStoreError, match="damaged"):
        Recognizer("models")


def test_no_damage_to_format_2_changes_an_answer():
    def answer():
        return Recognizer("models", nj=1).rank(stored / "test.wav")

    stored = CHECKOUT / "tests/data/format2"
    shutil.copytree(stored / "own", "models", ignore=shutil.ignore_patterns("converted"))
    expected, draw = answer(), random.Random(0)
    for path in [Path("models/manifest.json"), *sorted(Path("models/index").iterdir())]:
        data = path.read_bytes()
        for damaged in [*damages(data, draw), data.replace(b'"format_version":2', b'"format_version":3')]:
            path.unlink() if damaged is None else write(path, damaged)
            try:
                assert answer() == expected, path
            except DamagedStoreError as error:
                assert path.name in str(error)
        write(path, data)


def test_a_damaged_list_of_systems_is_reported_until_it_is_repaired(world, cli):
    cli(f"convert models=models {SETTINGS}")
    write("models/converted/systems.json", "[")
    assert "systems.json is damaged" in cli("remove models=models speaker=s01").err
    cli(f"convert models=models {SETTINGS}")
    assert "damaged" not in cli("remove models=models speaker=s02").err
