"""What follows a timeline: naming a voice, and archives."""

import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from media import distinct_voices

import speakerlib
from helpers import killed_copies, snapshot, write
from speakerlib import InputError, Recognizer, Timeline, Turn
from speakerlib.diarization.excerpts import samples_of_voice, spoken_alone
from speakerlib.diarization.voiceprints import VoiceprintExtractor
from speakerlib.reporting.turn_files import parts_of_voice

RATE = 8000
TURN = 4


@pytest.fixture(scope="module")
def voices():
    return distinct_voices("fmf", 24)


def saved(path, voices, order, first=0):
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    turns = [voices[who][TURN * RATE * place :][: TURN * RATE] for place, who in enumerate(order, first)]
    soundfile.write(path, np.concatenate(turns), RATE)
    return path


def rttm(*turns):
    return "".join(
        f"SPEAKER {file} 1 {start} {length} <NA> <NA> {who} <NA> <NA>\n" for file, start, length, who in turns
    )


def test_a_stranger_is_named_from_an_empty_gallery_and_taken_out_again(voices, cli):
    people = Recognizer.create("g")
    saved("talk.wav", voices, [0, 1, 0, 1])
    saved("other.wav", voices, [2])
    timeline = people.timeline("talk.wav", speakers=2)
    assert [turn.speaker for turn in timeline] == ["unknown-1", "unknown-2"] * 2
    timeline.write("t.rttm")
    assert people.add("Ana", "talk.wav", turns=timeline, voice="unknown-1") == 1
    assert "added 1 of 1" in cli("add models=g speaker=Bo turns=t.rttm voice=unknown-2 talk.wav").out
    for name, voice in zip(["Ana", "Bo"], voices, strict=False):
        assert people.identify(voice[-2 * TURN * RATE :], RATE).candidate == name
        assert 0 < people.recordings(name)[0].seconds <= 2 * TURN + 0.5
    people.add("Bo", "other.wav")
    cli("remove models=g speaker=Bo recording=talk.wav")
    assert [recording.name for recording in people.recordings("Bo")] == ["other.wav"]
    cli("add models=g speaker=Cy turns=t.rttm voice=unknown-2 other.wav", fails="no turns of other.wav, but of talk")
    cli(
        "add models=g speaker=Cy turns=t.rttm voice=unknown-2",
        saved("far/x.wav", voices, [2]),
        fails="another recording",
    )
    cli("add models=g speaker=Cy turns=t.rttm voice=unknown-7 talk.wav", fails="unknown-1, unknown-2")


@pytest.mark.parametrize("name", ["t.rttm", "t.csv", "t.tsv", "t.json", "t.html", "t.txt", "turns"])
def test_turns_are_read_from_every_format_without_their_overlap(name):
    voice = "=Ana María, </script>"
    Timeline([Turn(1, 9, voice), Turn(3, 4, "b"), Turn(8, 12, "b")], 12, "my talk.wav").write(name)
    [parts] = parts_of_voice(name, voice, ["my talk.wav"])
    assert [(part.start, part.end) for part in parts] == [(4, 8), (1, 3)]


def test_an_rttm_of_many_recordings_gives_each_its_own_turns():
    write("all.rttm", rttm(("a", 0, 2, "x"), ("b", 5, 1, "x"), ("c", 0, 9, "y")))
    assert parts_of_voice("all.rttm", "x", ["in/b.mp3", "c.wav", "a.wav"]) == [[Turn(5, 6, "x")], [], [Turn(0, 2, "x")]]
    with pytest.raises(InputError, match="but of a, b, c"):
        parts_of_voice("all.rttm", "x", ["d.wav"])


def test_the_side_of_a_call_is_found_though_the_rttm_does_not_tell_it(voices):
    is_left = np.arange(4 * TURN * RATE) // (TURN * RATE) % 2 == 0
    sides = np.column_stack([voices[0][: len(is_left)] * is_left, voices[1][: len(is_left)] * ~is_left])
    call = sides + 0.2 * np.roll(sides[:, ::-1], RATE // 10, axis=0)
    turns = [Turn(TURN * number, TURN * (number + 1), "lr"[number % 2]) for number in range(4)]
    for voice, expected in (("l", call[is_left, 0]), ("r", call[~is_left, 1])):
        np.testing.assert_allclose(
            samples_of_voice(call, RATE, None, spoken_alone(turns, voice))[0], expected, atol=1e-6
        )


@pytest.fixture
def separated(monkeypatch):
    """The names of the files whose voices have been separated."""
    names = []
    extract = VoiceprintExtractor.__call__
    monkeypatch.setattr(
        VoiceprintExtractor, "__call__", lambda self, file: names.append(Path(file).name) or extract(self, file)
    )
    return names


def labels(timelines):
    return {Path(file).name: list(dict.fromkeys(turn.speaker for turn in own)) for file, own in timelines.items()}


def test_a_rerun_handles_only_what_is_new_and_changes_no_label(voices, separated):
    saved("in/b.wav", voices, [0, 1])
    saved("in/c.wav", voices, [2, 1], first=2)
    write("in/cut.wav", "RIFF")
    first = speakerlib.archive("in", "in/archive", speakers=2)
    assert labels(first)["b.wav"] == ["voice-1", "voice-2"]
    assert ["cut.wav" in str(error) for error in first.errors] == [True]

    separated.clear()
    os.remove("in/cut.wav")
    os.rename("in/c.wav", "in/moved.wav")
    saved("in/a.wav", voices, [2, 0], first=4)
    second = speakerlib.archive("in", "in/archive", speakers=2)
    assert separated == ["a.wav"]
    assert (labels(second)["b.wav"], labels(second)["moved.wav"]) == (labels(first)["b.wav"], labels(first)["c.wav"])

    separated.clear()
    saved("in/a.wav", voices, [1, 0], first=4)
    os.remove("in/b.wav")
    speakerlib.archive("in", "in/archive", speakers=2)
    assert separated == ["a.wav"]
    assert {line.split()[1] for line in Path("in/archive/rttm").read_text().splitlines()} == {"a", "moved"}
    assert len(list(Path("in/archive/.voiceprints").glob("*.msgpack"))) == 2


def test_a_killed_run_loses_nothing(voices, separated):
    files = [saved(f"in/{who}.wav", voices, [who]) for who in (0, 1)]
    Path("out").mkdir()
    copies = killed_copies(Path("out"), lambda: speakerlib.archive(files, "out", nj=1))
    repeated = []
    for copy in copies:
        separated.clear()
        speakerlib.archive(files, copy, nj=1)
        assert (Path(copy) / "rttm").read_text() == Path("out/rttm").read_text()
        repeated.append(len(separated))
    assert set(repeated) == {0, 1, 2}


def test_an_archive_is_searched_for_someone_enrolled_later_without_its_audio(voices, cli):
    saved("in/with.wav", voices, [1, 1, 0, 0])
    saved("in/more/with.wav", voices, [2, 2])
    assert "in 1 of 2" in cli("timeline in out=archive").out
    people = Recognizer.create("g")
    voice = next(
        line.split()[7] for line in Path("archive/rttm").read_text().splitlines() if float(line.split()[3]) > 7
    )
    cli(f"add models=g speaker=Ana turns=archive voice={voice} in")
    assert [recording.name for recording in people.recordings("Ana")] == ["in/with.wav"]
    saved("elsewhere/with.wav", voices, [2, 2, 2, 2])
    cli(f"add models=g speaker=Bo turns=archive voice={voice} elsewhere/with.wav", fails="does not hold")
    direct = people.search("Ana", os.path.abspath("in"))
    os.rename("in", "away")
    assert people.search("Ana", data="archive") == direct
    assert "in/with.wav" in cli("search models=g speaker=Ana data=archive").out.splitlines()[1]

    for file in Path("archive/.voiceprints").glob("*.msgpack"):
        file.write_bytes(file.read_bytes()[:-1] + b"?")
    cli("search models=g speaker=Ana data=archive", fails="damaged")
    os.rename("away", "in")
    assert (
        f"{voice.replace('voice', 'unknown')} "
        not in cli(f"timeline models=g in out=archive threshold={direct[0].score - 0.01}").out
    )
    assert " Ana <NA>" in Path("archive/rttm").read_text()
    assert people.search("Ana", data="archive") == direct


def test_models_with_another_front_end_need_an_archive_of_their_own(demo, cli):
    files = [demo / f"data/audio/voice000{who}-enroll00.wav" for who in (0, 1)]
    people = Recognizer(demo / "models")
    speakerlib.archive(files, "archive")
    with pytest.raises(InputError, match="run timeline with models="):
        people.search("voice0001", data="archive")
    cli(f"timeline models={demo / 'models'} out=archive", *files)
    assert people.search("voice0001", data="archive")[0].recording == files[1]


def test_kaldi_reads_an_archive_that_a_cluster_has_made(voices, cli, kaldi):
    saved("in/it's a $1.flac", voices, [0])
    is_left = np.arange(2 * TURN * RATE) < TURN * RATE
    soundfile.write(
        "in/call.wav",
        np.column_stack([voices[0][: len(is_left)] * is_left, voices[1][: len(is_left)] * ~is_left]),
        RATE,
    )
    cli("timeline in out=data engine=dask nj=1")
    for name in ("wav.scp", "segments", "utt2spk", "spk2utt"):
        kaldi(f"LC_ALL=C sort --check --unique -k1,1 data/{name}")
    kaldi("LC_ALL=C sort --check -k2 data/utt2spk")
    printed = kaldi(
        "extract-segments scp:data/wav.scp data/segments ark:- | wav-to-duration --read-entire-file ark:- ark,t:-"
    )
    segments = [line.split() for line in Path("data/segments").read_text().splitlines()]
    assert {row[1] for row in segments} == {"call-channel0", "call-channel1", "it's%20a%20$1"}
    durations = [float(line.split()[1]) for line in printed.splitlines()]
    assert durations == pytest.approx([float(row[3]) - float(row[2]) for row in segments], abs=0.01)


def test_an_archive_replaces_nothing_of_the_users(voices, cli):
    saved("in/a.wav", voices, [0])
    write("data/segments", "mine")
    before = snapshot(Path())
    cli("timeline in out=data", fails="did not write")
    cli("timeline in out=in", fails="also an input")
    cli("timeline in out=all.rttm", fails="out=DIR")
    cli("timeline in", fails="out=DIR")
    cli("timeline data out=new", fails="no audio")
    assert snapshot(Path()) == before
