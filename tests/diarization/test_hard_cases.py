"""Music, repeats, echoes, counts and networks, on synthetic voices."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from onnx import helper

import speakerlib
from speakerlib import AudioError, InputError, Recognizer
from speakerlib.diarization.conversation import _without_leaks
from speakerlib.diarization.tuning import TUNED_WITH_NETWORK
from speakerlib.frontend.speech import Speech
from speakerlib.local import demo as synthetic
from tiny_network import graph_bytes, write_network

RATE = 8000
TURN = 5 * RATE


@pytest.fixture(scope="module")
def turns():
    """Four turns of each of two people, who have microphones of their own."""
    random = np.random.default_rng(3)
    speech = [synthetic._speak(synthetic._Voice.draw(random, sex), 21, random) for sex in "fm"]
    return [np.split((own + 0.6 * np.roll(own, 3 * who + 2))[: 4 * TURN] / 2, 4) for who, own in enumerate(speech)]


@pytest.fixture(scope="module")
def music():
    """A tune of 15 s, in which two strings are plucked at a time."""
    random = np.random.default_rng(0)
    times = np.arange(RATE) / RATE
    tune = random.normal(0, 0.01, 16 * RATE)
    for start in range(0, 15 * RATE, RATE * 3 // 10):
        for pitch in 130 * 2 ** (random.choice([0, 2, 4, 7, 9, 12, 16, 19], 2) / 12):
            harmonics = sum(np.sin(2 * np.pi * pitch * n * times) / n for n in range(1, 10))
            tune[start : start + RATE] += harmonics * np.exp(-12 * times)
    return 0.05 * tune[: 15 * RATE]


def speakers_at(timeline, *seconds):
    return [sorted(turn.speaker for turn in timeline if turn.start < second < turn.end) for second in seconds]


@pytest.mark.parametrize("speakers", [None, 2])
def test_music_is_no_voice_and_takes_no_place(turns, music, speakers):
    timeline = speakerlib.diarize(np.concatenate([turns[0][0], music, turns[1][0]]), RATE, speakers=speakers)
    assert speakers_at(timeline, 2, 8, 12, 17, 23) == [["voice-1"], [], [], [], ["voice-2"]]


def test_add_refuses_music_but_takes_speech_over_it(turns, music, tmp_path):
    people = Recognizer.create(tmp_path)
    with pytest.raises(AudioError, match="mostly music"):
        people.add("Ana", music, sample_rate=RATE)
    speech = np.concatenate(turns[0][:3])
    over_music = speech + 0.1 * music * speech.std() / music.std()
    assert people.add("Ana", over_music, sample_rate=RATE) == 1
    assert sum(speakerlib.diarize(over_music, RATE).speaking_times.values()) > 13


@pytest.mark.parametrize("copies", [2, 15])
def test_copies_have_the_voices_of_the_first(turns, copies):
    once = np.concatenate([turns[0][0], turns[1][0], turns[0][1], turns[1][1]])[:-37]  # No whole number of frames.
    timeline = speakerlib.diarize(np.tile(once, copies), RATE)
    assert len(timeline.speaking_times) == 2
    assert speakers_at(timeline, *np.arange(2.5, 20 * copies, 5)) == [["voice-1"], ["voice-2"]] * 2 * copies


def test_a_count_limits_the_voices_and_splits_none(turns):
    talk = np.concatenate([turns[0][0], turns[1][0], turns[0][1], turns[1][1]])
    counts = [len(speakerlib.diarize(talk, RATE, speakers=count).speaking_times) for count in (1, 2, 1000)]
    assert counts == [1, 2, 2]


@pytest.mark.parametrize("decibels", [6, 12])
def test_a_loud_echo_of_the_far_side_is_not_listed(turns, decibels):
    silence = np.zeros(TURN)
    near = np.concatenate([turns[0][0], silence, turns[0][1], silence])
    far = np.concatenate([silence, turns[1][0], silence, turns[1][1]])
    echo = np.pad(far, (RATE * 8 // 100, 0))[: len(far)] * 10 ** (-decibels / 20)
    timeline = speakerlib.diarize(
        np.column_stack([near / near.std(), far / far.std()]) / 40 + np.outer(echo / far.std() / 40, [1, 0]), RATE
    )
    assert speakers_at(timeline, 2, 6, 7, 8, 9, 12, 17) == [["voice-1"], *[["voice-2"]] * 4, ["voice-1"], ["voice-2"]]


def test_a_long_gap_between_two_tracks_costs_no_memory():
    frames = 11 * 360_000
    sides = []
    for channel, positions in enumerate([np.arange(500), frames - 500 + np.arange(500)]):
        cepstra = np.zeros((frames, 2), np.float32)
        cepstra[positions] = 20
        sides.append(Speech(cepstra[:0], positions, frames / 100, 500, cepstra, channel))
    _without_leaks(sides)  # Its imports do not count.
    tracemalloc.start()
    kept = _without_leaks(sides)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [len(side.positions) for side in kept] == [500, 500]
    assert peak < 1e6


def write_segmenter(path, classes):
    """Whatever it hears, it answers with these classes of the powerset, which share a window equally."""
    answer = np.log(np.eye(7)[np.take(classes, np.arange(589) * len(classes) // 589)] + 1e-6).astype(np.float32)
    nodes = [helper.make_node("Identity", ["answer"], ["y"])]
    path.write_bytes(graph_bytes(nodes, {"answer": answer[None]}, shape=("N", 1, "T"), metadata={}))
    return path


@pytest.fixture
def networks(tmp_path, monkeypatch):
    """The first speaker, both, the second, and nobody. The weights that ship are for a real network's cosines."""
    weights = (*speakerlib.diarization.tuning.TUNED.pair_weights, 0)
    monkeypatch.setattr(
        "speakerlib.diarization.conversation.TUNED_WITH_NETWORK", TUNED_WITH_NETWORK._replace(pair_weights=weights)
    )
    segmenter = write_segmenter(tmp_path / "segmenter.onnx", [1, 1, 1, 1, 4, 2, 2, 2, 2, 0])
    return {"network": write_network(tmp_path / "speaker.onnx"), "segmenter": segmenter}


def test_the_segmenter_gives_speech_and_overlap(turns, networks, cli):
    soundfile.write("talk.wav", np.concatenate([turns[0][0], turns[1][0], turns[1][1], turns[0][1]]), RATE)
    one, two, both = ["voice-1"], ["voice-2"], ["voice-1", "voice-2"]
    timeline = speakerlib.diarize("talk.wav", **networks)
    assert speakers_at(timeline, 2, 4.5, 7, 9.5, 12, 14.5, 17) == [one, both, two, [], two, both, one]

    cli("timeline talk.wav out=talk.rttm", *(f"{key}={file}" for key, file in networks.items()))
    assert len(Path("talk.rttm").read_text().splitlines()) == len(timeline)

    people = Recognizer.create("home", network=networks["network"], threshold=-100)
    people.add("Ana", turns[0][2], sample_rate=RATE)
    named = people.timeline("talk.wav", segmenter=networks["segmenter"])
    assert speakers_at(named, 2, 9.5) == [["Ana"], []]


def test_a_wrong_segmenter_is_refused(turns, networks):
    for options, problem in [
        ({"network": None}, "needs network="),
        ({"segmenter": "missing.onnx"}, "cannot be read"),
        ({"segmenter": networks["network"]}, "no segmentation network"),
    ]:
        with pytest.raises(InputError, match=problem):
            speakerlib.diarize(turns[0][0], RATE, **networks | options)
