"""The built-in background, on synthetic voices, which are nothing like its own."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import speakerlib
from helpers import snapshot, write
from speakerlib import InputError, Recognizer, System
from speakerlib.builtin import builtin
from speakerlib.data.speech import speech_of_voice
from speakerlib.recognition.calibrator import stored_calibrators
from speakerlib.store.directory import ModelDirectory
from speakerlib.store.editing import writing
from speakerlib.store.records import Speaker
from speakerlib.training.enrolment import simulation_of, statistics_by_condition


@pytest.fixture
def take(demo):
    return lambda person, name="enroll00": demo / f"data/audio/voice000{person}-{name}.wav"


def test_it_is_small_whole_and_credited():
    files = [path for path in builtin().directory.folder.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 20e6
    assert builtin().directory.is_whole()
    assert "CC BY 4.0" in (builtin().directory.folder / "README.md").read_text()


def test_a_gallery_grows_from_nothing(take, cli):
    cli("create models=home")
    cli("identify models=home", take(0), fails="no speaker is enrolled")
    assert "s of speech" in cli("add models=home speaker=ana", take(0), take(0, "enroll01")).out
    assert "c_fa=4" in cli("verify models=home speaker=ana", take(0, "test00")).err
    grown = Recognizer("home")
    for name, person in {"gone": 3, "bo": 1, "cy": 2}.items():
        grown.add(name, take(person), take(person, "enroll01"))
    grown.remove("gone")
    assert list(Path("home/converted").glob("fusion-*/speakers-0.ark"))

    fresh = Recognizer.create("fresh")
    assert fresh.speakers == []
    for name, person in {"cy": 2, "bo": 1, "ana": 0}.items():
        fresh.add(name, take(person), take(person, "enroll01"))
    for person, name in enumerate(["ana", "bo", "cy"]):
        clip = take(person, "enroll01")
        match = grown.identify(clip)
        assert match.candidate == name
        assert match.score == pytest.approx(Recognizer("home").verify(name, clip).score, abs=1e-4)
        other = take(person + 4, "test01")
        assert grown.verify(name, other).llr == pytest.approx(fresh.verify(name, other).llr, abs=1e-3)
    assert grown.identify(np.zeros(16000), 16000).decision == "too_little_speech"
    assert Recognizer("home", c_fa=1).costs.c_fa == 1
    assert Recognizer("home", system=System("gmm", norm="s")).identify(take(1)).candidate == "bo"


def test_voices_unlike_any_that_it_knows_are_not_taken_for_one(take):
    matches = [speakerlib.compare(take(person), take(person + 1)) for person in range(7)]
    assert sum(map(bool, matches)) <= 1


def test_strange_speech_is_undecided_with_a_reason_but_accepted_against_itself(take, cli):
    home = Recognizer.create("home")
    home.add("ana", take(0))
    match = home.identify(take(1))
    assert (match.decision, match.accepted, match.speaker) == ("undecided", None, None)
    for command in ("identify models=home", "verify models=home speaker=ana", f"compare {take(0)}"):
        printed = cli(command, take(1))
        assert "\tundecided" in printed.out and match.reason in printed.err
    assert home.identify(take(0)).speaker == "ana"
    assert speakerlib.compare(take(1), take(1))
    assert Recognizer("home", threshold=9).identify(take(1)).decision == "reject"


def test_a_large_gallery_finds_its_references_in_any_order_and_without_opening_their_groups(take, monkeypatch):
    monkeypatch.setattr("speakerlib.recognition.references._SMALL_GALLERY", 3)
    monkeypatch.setattr("speakerlib.recognition.references.MOST_REFERENCES", 4)
    source = Recognizer.create("source")
    for person in range(5):
        source.add(f"p{person}", take(person))
    directory = ModelDirectory.open(Path("source"))
    voices = [directory.enrolment(speaker) for speaker in directory.index]

    def gallery(folder, numbers):
        people = Recognizer.create(folder)
        with writing(Path(folder)) as writer, writer.changing(writer.directory) as edit:
            for number in numbers:
                name, statistics = f"p{number}", voices[number % 5]
                edit.set_speaker(Speaker(name, "", [edit.store_recording(name, statistics, [name])]), statistics)
        return people

    test = take(0, "test00")
    ranked = {match.candidate: match.llr for match in gallery("backwards", range(65, -1, -1)).rank(test, top=66)}
    forwards = gallery("forwards", range(66))
    assert forwards.verify("p65", test).llr == pytest.approx(ranked["p65"], abs=1e-3)
    assert list(forwards._matcher._galleries) == [(1, (1,))]
    assert forwards.verify("p65", test).llr != pytest.approx(gallery("alone", [65]).verify("p65", test).llr, abs=1e-3)


def test_a_long_test_counts_as_its_pieces_do(take):
    home = Recognizer.create("home")
    home.add("ana", take(0))
    samples = np.concatenate([soundfile.read(take(1, f"test0{number}"))[0] for number in range(8)])
    once, often = (home.verify("ana", np.tile(samples, count), 8000).llr for count in (1, 12))
    assert often == pytest.approx(once, abs=1)


def test_a_long_recording_gets_few_copies_that_stand_for_all_of_it(take):
    samples = np.tile(np.concatenate([soundfile.read(take(0, f"enroll0{n}"))[0] for n in range(4)]), 20)[: 300 * 8000]
    directory = builtin().directory
    speech = speech_of_voice(samples, 8000, directory.front_end, None, simulation_of(directory))
    assert len(speech.copies) < 100  # Every piece in every condition would give 300.
    statistics = statistics_by_condition(directory.ubm, speech.frames, speech.copies)
    assert list(statistics) == ["clean", *directory.background.conditions]
    for packed in statistics.values():
        assert 0.5 < packed[:, -1].sum() / len(speech.frames) < 1.3


def test_create_never_replaces_anything(cli):
    write("notes/todo.txt", "keep")
    cli("create models=notes", fails="holds other files")
    cli("create models=notes/todo.txt", fails="is a file")
    cli("create out=home")
    cli("create models=home", fails="already")
    with pytest.raises(InputError, match="c_fa"):
        Recognizer.create("other", c_fa=-1)
    assert not Path("other").exists()


def test_add_says_what_it_found(take, caplog):
    home = Recognizer.create("home", threshold=0.0)
    samples, rate = soundfile.read(take(0))
    first = home.add("ana", samples[: 2 * rate], sample_rate=rate)
    assert (first, first.is_enough, first.sounds_like) == (1, False, [])
    assert 0.5 < first.seconds == first.total_seconds <= 2
    more = home.add("ana", *(take(0, f"test0{number}") for number in range(8)))
    assert (more.is_enough, more.sounds_like) == (True, [])
    assert more.total_seconds == pytest.approx(first.seconds + more.seconds)
    assert home.add("bo", take(0, "test00")).sounds_like == ["ana"]


def test_compare_is_symmetric_and_stores_nothing(take, cli):
    before = snapshot(builtin().directory.folder)
    same = speakerlib.compare(take(0), take(0, "enroll01"))
    other = speakerlib.compare(take(0), take(1))
    assert same.score > other.score
    assert not speakerlib.compare(take(0), take(1), threshold=same.score)
    assert speakerlib.compare(take(0), take(0, "enroll01"), threshold=other.score)
    assert speakerlib.compare(take(1), take(0)).llr == pytest.approx(other.llr, abs=1e-4)
    row = cli("compare", take(0), take(1)).out.splitlines()[1].split("\t")
    assert row[2:4] == [other.decision, f"{other.probability:.4f}"]
    cli("compare", take(0), fails="two recordings")
    assert not list(Path().iterdir())
    assert snapshot(builtin().directory.folder) == before

    samples, rate = soundfile.read(take(0))
    narrow = soxr.resample(samples, rate, 8000)
    assert speakerlib.compare(take(0), narrow, 8000).score > other.score
    assert speakerlib.compare(narrow, np.zeros(8000), 8000).decision == "too_little_speech"


@pytest.fixture
def write_people(take, monkeypatch):
    monkeypatch.setattr(
        "speakerlib.pipeline.builtin_baseline.BuiltinBaseline.cannot_judge", lambda *_: False
    )  # As with real voices.

    def write_them(people, recordings):
        for person in range(people):
            for number in range(recordings):
                write(f"people/p{person}/{number}.wav", take(person, f"test0{number}").read_bytes())

    return write_them


def test_remove_leaves_no_voice_in_the_folder_recipes_cache(write_people, cli):
    write_people(2, recordings=2)
    recipe = "recipe=folder corpus=people exp=exp"
    cli(f"run {recipe}")
    write("exp/features/test/mine.txt", "notes")
    Recognizer("exp/models").remove("p1")
    left = {path.name for path in snapshot("exp/cache") if not path.parts[2].startswith("data-")}
    assert {name for name in left if not name.startswith(".")} <= {"mine.txt", "scores"}
    assert Path("exp/features/test/mine.txt").read_text() == "notes"

    cli(f"evaluate {recipe}", fails="run from --stage 1")
    assert "models.2" in cli(f"run {recipe}").out
    assert Recognizer("exp/models").speakers == ["p0"]
    assert "still enrolled in" in cli("remove models=exp/models.2 speaker=p0").err


def test_keys_that_say_how_to_score_keep_it_in_the_folder_recipe(write_people, take, cli):
    write_people(2, recordings=2)
    run = "run recipe=folder corpus=people exp=exp"
    cli(run, "frame_step=2", fails="calibrated for frame_step=1 only")
    cli(run, "top_c=3", fails="builtin=false")
    assert "use the built-in background" in cli(run, "selector=exact", "shortlist=1", "top_c=5").out
    system = stored_calibrators(ModelDirectory.open(Path("exp/models")))[0].system
    assert (system.selector, system.shortlist) == ("exact", 1)
    assert Recognizer("exp/models").identify(take(1)).llr is not None


@pytest.mark.parametrize("people", [1, 3])
def test_the_folder_recipe_refines_it(write_people, cli, people):
    write_people(people, recordings=6)
    assert "use the built-in background" in cli("run recipe=folder corpus=people exp=exp").out
    [calibrated] = stored_calibrators(ModelDirectory.open(Path("exp/models")))
    assert calibrated.quality == builtin().calibrator.quality
    assert calibrated.calibration.weights[0] == pytest.approx(1, abs=0.1)
    assert (calibrated.calibration.offset == 0) == (people == 1)
    assert Recognizer("exp/models").speakers == [f"p{person}" for person in range(people)]
    cli("prune exp=exp")
    assert "starting from" not in cli("evaluate recipe=folder corpus=people exp=exp").err


def test_calibrate_refines_it_and_never_replaces_it(demo, take, cli):
    home = Recognizer.create("home")
    for person in range(2):
        home.add(f"voice000{person}", take(person))
    lines = (demo / "data/trials").read_text().splitlines(keepends=True)
    write("trials", "".join(line for line in lines if line.split()[0] in home.speakers))
    cli("score models=home trials=trials out=scores", f"data={demo}/data/test")
    cli("calibrate models=home trials=trials scores=scores", fails="refine it with data=")
    words = "calibrate models=home trials=trials", f"data={demo}/data/test"
    assert cli(*words).out == cli(*words).out
    [calibrated] = stored_calibrators(ModelDirectory.open(Path("home")))
    assert calibrated.quality
    assert 0 < abs(calibrated.calibration.offset) < 1


@pytest.mark.parametrize("keys", ["", "em.num_gauss=8 conditions=[]"])
def test_the_recipe_rebuilds_it(demo, tree, cli, monkeypatch, keys):
    monkeypatch.setattr("speakerlib.recipes.builtin.households._DRAWS", 2)
    monkeypatch.setattr("speakerlib.recipes.builtin.study._REPEATS", 1)
    for path in sorted((demo / "data/audio").glob("voice000[0-5]-test0[0-3].wav")):
        speaker, name = path.stem.split("-")
        write(f"ocean/{speaker}/{name}.wav", path.read_bytes())
        write(f"words/{name}/{speaker}_nohash_0.wav", path.read_bytes())
    corpora = "corpus=LibriSpeech speechocean=ocean commands=words"
    printed = cli(f"run recipe=builtin {corpora} exp=exp {keys} prepare.scenes=5").out
    assert "in other conditions" in printed and "2 s tests" in printed
    made, shipped = (ModelDirectory.open(folder) for folder in (Path("exp/package"), builtin().directory.folder))
    assert (made.background_files() == shipped.background_files()) == (not keys)
    shutil.copytree("exp/package", "home")
    assert json.loads(Path("home/manifest.json").read_text())["contents"]["count"] == 0
    home = Recognizer("home")
    home.add("ana", "ocean/voice0000/test00.wav")
    assert 0 < home.identify("ocean/voice0000/test01.wav").probability <= 1
