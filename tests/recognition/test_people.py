"""A person's recordings can be listed and taken out, and a person can be renamed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from helpers import CHECKOUT, snapshot, stored_anywhere, write
from speakerlib import InputError, Recognizer, System, UnknownSpeakerError, compare, diarize, group


@pytest.fixture
def takes(audio):
    return [shutil.copy(audio(f"stranger0000-strangers0{n}"), f"take {n}.wav") for n in range(3)]


def test_recordings_are_listed_with_their_seconds(takes, cli):
    people = Recognizer("models")
    added = people.add("Zoë", *takes[:2])
    people.add("Zoë", soundfile.read(takes[2])[0], sample_rate=8000)
    recordings = people.recordings("Zoë")
    assert [recording.name for recording in recordings] == [*takes[:2], None]
    assert sum(recording.seconds for recording in recordings[:2]) == pytest.approx(added.seconds)
    assert all(recording.date for recording in recordings)
    cli("speakers models=models speaker=Zoë out=own.json")
    assert [row["id"] for row in json.loads(Path("own.json").read_text())] == [own.id for own in recordings]
    cli("speakers models=models out=all.json")
    row = json.loads(Path("all.json").read_text())[0]
    assert (row["speaker"], row["recordings"]) == ("Zoë", 3)
    assert row["seconds"] == pytest.approx(sum(recording.seconds for recording in recordings))
    cli("speakers models=models speaker=nobody", fails="not enrolled")


@pytest.mark.parametrize("given_as", ["file", "copy", "id", "name", "bytes"])
def test_taking_a_recording_out_is_as_if_it_had_never_been_added(takes, audio, cli, given_as):
    shutil.copytree("models", "never")
    for name in ("Zoë", "voice0001"):
        Recognizer("never").add(name, takes[0], takes[2])
        Recognizer("models").add(name, *takes)
    people = Recognizer("models")
    recording = {
        "file": lambda: takes[1],
        "copy": lambda: shutil.move(takes[1], "other.wav"),
        "id": lambda: people.recordings("Zoë")[1].id,
        "name": lambda: Path(takes[1]).unlink() or takes[1],
        "bytes": lambda: Path(takes[1]).read_bytes(),
    }[given_as]()
    people.remove("voice0001", recording=recording)
    if given_as == "bytes":
        people.remove("Zoë", recording=recording)
    else:
        cli("remove models=models speaker=Zoë", f"recording={recording}")
    test = audio("stranger0000-strangers03")
    assert people.rank(test, top=99) == Recognizer("never").rank(test, top=99)
    assert sorted(snapshot("models/stats").values()) == sorted(snapshot("never/stats").values())
    assert not stored_anywhere("models", b"take 1")


def test_a_person_goes_with_their_last_recording(takes):
    people, before = Recognizer("models"), snapshot("models/stats")
    people.add("Zoë", takes[0])
    people.remove("Zoë", recording=takes[0])
    assert "Zoë" not in people.speakers
    assert snapshot("models/stats") == before


def test_what_cannot_be_taken_out_is_refused(takes, audio, cli):
    people = Recognizer("models")
    for take in takes[:2]:
        people.add("Zoë", shutil.copy(take, "new.wav"))
    Path("new.wav").unlink()
    before = snapshot("models")
    cli("remove models=models speaker=Zoë recording=new.wav", fails=["2 recordings", people.recordings("Zoë")[0].id])
    cli("remove models=models speaker=Zoë", f"recording={takes[2]}", fails="not among the recordings of Zoë")
    cli("remove models=models speaker=Zoë speaker=voice0001 recording=x", fails="one speaker")
    cli("remove models=models speaker=Zoë recording=", fails="recording")
    [pooled] = people.recordings("voice0001")
    cli(
        "remove models=models speaker=voice0001",
        f"recording={audio('voice0001-enroll00')}",
        fails=["pooled", pooled.id],
    )
    assert snapshot("models") == before


def test_a_renamed_person_keeps_their_answers_and_recordings(takes, cli):
    people = Recognizer("models")
    people.add("voice0001", *takes[:2])
    match, recordings = people.verify("voice0001", takes[2]), people.recordings("voice0001")
    cli("rename models=models speaker=voice0001", "name=Ana, María")
    assert "voice0001" not in people.speakers
    assert people.verify("Ana, María", takes[2]).llr == match.llr
    assert people.recordings("Ana, María") == recordings
    people.remove("Ana, María", recording=takes[0])
    assert len(people.recordings("Ana, María")) == 2
    cli("rename models=models speaker=voice0002 name=voice0003", fails="already")
    cli("rename models=models speaker=voice0001 name=x", fails="not enrolled")


@pytest.mark.parametrize("name", ["unknown", "unknown-1", "Unknown", " unknown-12 "])
def test_no_new_person_is_named_like_a_stranger(takes, name):
    people, before = Recognizer("models"), snapshot("models")
    for call in (lambda: people.add(name, takes[0]), lambda: people.rename("voice0001", name)):
        with pytest.raises(InputError, match="stranger"):
            call()
    assert snapshot("models") == before
    assert people.add("unknown caller", takes[0]) == 1


def test_the_built_in_cohort_is_not_enrolled(takes):
    people = Recognizer.create("home")
    cohort = snapshot("home/cohort")
    with pytest.raises(UnknownSpeakerError, match="403: not enrolled"):
        people.remove("403")
    people.add("403", takes[0])
    people.remove("403")
    assert (people.speakers, snapshot("home/cohort")) == ([], cohort)


def test_an_earlier_formats_recordings_are_one_entry():
    stored = CHECKOUT / "tests/data/format2"
    shutil.copytree(stored / "own", "models")
    people = Recognizer("models")
    [pooled], expected = people.recordings("Ana María"), people.rank(stored / "test.wav")
    people.add("Ana María", stored / "new.wav")
    assert people.recordings("Ana María")[0] == pooled
    people.remove("Ana María", recording=stored / "new.wav")
    assert people.rank(stored / "test.wav") == expected


def test_embed_heeds_the_selector(takes):
    Recognizer.create("home")
    exact, fast = (Recognizer("home", system=System(selector=name)).embed(takes[0]) for name in ("exact", "sq"))
    assert 0 < np.linalg.norm(exact - fast) < 0.2 * np.linalg.norm(exact)


BAD = [None, 3, 2.5, {}, object(), [[1], [2, 3]], "a\0b", b"\0", [None], "", np.array(["a"]), np.ones((2, 2, 2))]


@pytest.mark.parametrize("bad", BAD, ids=range(len(BAD)))
def test_any_bad_input_is_an_input_error(takes, bad):
    people, take = Recognizer("models"), takes[0]
    write("file", "")
    calls = [
        lambda: Recognizer(bad),
        lambda: Recognizer.create("file/below"),
        lambda: people.identify(bad),
        lambda: people.verify(bad, take),
        lambda: people.verify("voice0001", bad),
        lambda: people.score_features(bad),
        lambda: people.features(bad),
        lambda: people.embed(bad),
        lambda: people.timeline(bad),
        lambda: people.search(bad, [take]),
        lambda: people.add("x", bad),
        lambda: people.remove(bad),
        lambda: people.recordings(bad),
        lambda: people.rename(bad, "x"),
        lambda: compare(bad, take),
        lambda: diarize(bad),
    ]
    for call in calls:
        with pytest.raises(InputError):
            call()
    # Some of these values are good options, and lists of recordings report their errors. None may raise another kind.
    options = ("p_target", "c_miss", "c_fa", "threshold", "channel", "system", "nj")
    lenient = [
        *(lambda key=key: Recognizer("models", **{key: bad}).identify(take) for key in options),
        *(lambda key=key: Recognizer("models", system=System(**{key: bad})).identify(take) for key in vars(System())),
        lambda: Recognizer.create(bad),
        lambda: people.rank(take, top=bad),
        lambda: people.rank_all(bad),
        lambda: people.search("voice0001", bad),
        lambda: people.embed(take, scorer=bad),
        lambda: people.stream(bad),
        lambda: people.stream(8000).feed(bad),
        lambda: people.timeline(take, speakers=bad),
        lambda: people.timeline(take).write(bad),
        lambda: people.add(bad, take),
        lambda: people.rename("voice0001", bad),
        lambda: people.remove("voice0002", recording=bad),
        lambda: group(bad),
    ]
    for call in lenient:
        try:
            call()
        except InputError as error:
            assert str(error)
