"""What follows a timeline: naming a voice, and archives."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from helpers import write
from speakerlib import InputError, Recognizer, Timeline, Turn
from speakerlib.diarization.excerpts import samples_of_voice, spoken_alone
from speakerlib.local import demo as synthetic
from speakerlib.reporting.turn_files import parts_of_voice

RATE = 8000
TURN = 4


@pytest.fixture(scope="module")
def voices():
    random = np.random.default_rng(3)
    speech = [synthetic._speak(synthetic._Voice.draw(random, sex), 24, random) for sex in "fmf"]
    return [(samples + 0.6 * np.roll(samples, 3 * who + 2)) / 2 for who, samples in enumerate(speech)]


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
    cli("add models=g speaker=Cy turns=t.rttm voice=unknown-2 other.wav", fails="another recording")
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
    with pytest.raises(InputError, match="no recording d; it has a, b, c"):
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
