"""A model directory keeps a calibration for each system, and no command takes one away unasked."""

import json
from pathlib import Path

import pytest

from helpers import lists, snapshot, write
from speakerlib import Recognizer, System


@pytest.fixture
def home(demo):
    """A gallery on the built-in background, with a data directory and trials. Returns a test."""
    people = Recognizer.create("home")
    for person in range(3):
        people.add(f"voice000{person}", demo / f"data/audio/voice000{person}-enroll00.wav")
    keys = [f"voice000{person}-test0{take}" for person in range(4) for take in range(3)]
    lists("data", {key: demo / f"data/audio/{key}.wav" for key in keys})
    write("trials", "".join(f"{m} {key} {'non' * (m not in key)}target\n" for m in people.speakers for key in keys))
    return demo / "data/audio/voice0001-test00.wav"


def test_another_systems_calibration_is_kept_beside_the_default(home, cli):
    expected = Recognizer("home").rank(home)
    cli("score models=home data=data trials=trials out=scores scorer=gmm")
    calibrate = "calibrate models=home scores=scores trials=trials scorer=gmm"
    assert "stays the default" in cli(calibrate).err
    assert Recognizer("home").rank(home) == expected
    by_gmm = Recognizer("home", system=System("gmm")).rank(home)
    assert by_gmm[0].llr is not None

    cli(calibrate, "default=true")
    assert Recognizer("home").rank(home) == by_gmm
    cli("calibrate models=home data=data trials=trials default=true")
    assert [match.score for match in Recognizer("home").rank(home)] == [match.score for match in expected]
    assert Recognizer("home", system=System("gmm")).rank(home) == by_gmm


def test_fit_drops_a_calibration_only_when_asked(home, cli):
    cli("features data=data out=features ubm=home/final.dubm")
    expected, before = Recognizer("home").rank(home), snapshot("home")
    cli("fit models=home data=features scorer=isv", fails="replace=true")
    assert snapshot("home") == before
    cli("fit models=home data=features scorer=isv scorer.rank=3")
    assert Recognizer("home").rank(home) == expected
    assert "no longer holds" in cli("fit models=home data=features scorer=isv replace=true").err
    assert not Recognizer("home").is_calibrated


@pytest.mark.parametrize("options", ["", "c_fa=0.01", "threshold=0.2", "scorer=linear", "shortlist=2 top=2"])
def test_a_data_directory_gets_the_decisions_of_its_files(home, cli, options):
    sources = dict(line.split() for line in Path("data/wav.scp").read_text().splitlines())
    cli(f"identify models=home out=files.json {options}", *sources.values())
    cli("features data=data out=features ubm=home/final.dubm")
    expected = json.loads(Path("files.json").read_text())
    for row in expected:
        row["utterance"] = Path(row.pop("file")).stem
    if options == "scorer=linear":  # Nothing decides, so the best speaker stands in the place of unknown.
        firsts = [number for number, row in enumerate(expected) if row["decision"] == "undecided"]
        for number in reversed(firsts):
            expected[number : number + 2] = [expected[number + 1] | {"decision": "undecided"}]
    for data in ("data", "features"):
        cli(f"identify models=home data={data} out=table.json {options}")
        rows = json.loads(Path("table.json").read_text())
        assert [row for row in rows if row["score"]] == [
            pytest.approx(row, abs=1e-3) for row in expected if row["score"]
        ]
        assert [row["decision"] for row in rows] == [row["decision"] for row in expected]
    cli("identify models=home data=data out=ranking c_fa=2", fails="table")
