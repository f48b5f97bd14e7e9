"""Files with several sound tracks, and with surround sound."""

import numpy as np
import pytest
from av.stream import Disposition
from media import RATE, Track, likeness, muxed, samples_of, voice, voices_in, wav

from speakerlib import AudioError, diarize

TIME = np.arange(9 * RATE) / RATE
ANA, BO, CY = (voice(9, seed) * (seed == TIME // 3) for seed in range(3))


def music(seed):
    """Notes of a quarter of a second that fade away."""
    pitches = np.random.default_rng(seed).uniform(200, 900, 36).repeat(RATE // 4)
    return 0.2 * np.sin(2 * np.pi * pitches * TIME) * np.exp(-12 * (TIME % 0.25))


def test_a_track_for_each_person_is_a_call():
    late = Track(BO[3 * RATE : 6 * RATE], "libopus", clock=lambda time: time + 3, rate=48000)
    data = muxed("matroska", Track(ANA), late, Track(np.column_stack([CY, CY]), layout="stereo"))
    turns = list(diarize(data))
    assert [turn.channel for turn in turns] == [0, 1, 2]
    assert [turn.start for turn in turns] == pytest.approx([0, 3, 6], abs=0.4)
    assert likeness(ANA, samples_of(data)) > 0.99
    assert likeness(BO, samples_of(data, channel=1)) > 0.95
    with pytest.raises(AudioError, match="no channel 4"):
        samples_of(data, channel=4)


@pytest.mark.parametrize(
    "other",
    [
        Track(ANA, "aac", rate=44100),
        Track(0.3 * ANA),
        Track(BO, language="fra"),
        Track(BO, disposition=Disposition.dub),
        Track(voice(9, seed=1) * (TIME < 3)),
        Track(np.zeros(RATE)),
        Track(np.zeros(0)),
    ],
    ids=["copy", "quiet copy", "other language", "marked dub", "unmarked dub", "silent", "empty"],
)
def test_copies_and_dubs_count_once(other):
    found = voices_in(muxed("matroska", Track(ANA, language="eng"), other), channel="each")
    assert list(found) == [None]
    assert likeness(ANA, found[None]) > 0.95


def test_people_who_talk_at_once_are_no_dub():
    assert list(voices_in(muxed("matroska", Track(voice(9)), Track(voice(9, seed=1))), channel="each")) == [0, 1]


def surround(*channels):
    return np.column_stack(channels + (np.zeros(len(TIME)),) * (6 - len(channels)))


@pytest.mark.parametrize(
    "encode",
    [
        lambda samples: wav(samples, kind="WAVEX"),
        lambda samples: wav(samples, kind="FLAC"),
        lambda samples: muxed("mp4", Track(samples, "aac", layout="5.1")),
        lambda samples: muxed("matroska", Track(samples[:, :3], layout="3.0")),
    ],
    ids=["wav", "flac", "aac", "3.0"],
)
def test_the_centre_carries_the_dialogue(encode):
    data = encode(surround(music(0), music(1), ANA, music(2), music(3), music(4)))
    for channel in (None, "each"):
        assert likeness(ANA, samples_of(data, channel=channel)) > 0.95


def test_without_a_centre_the_front_pair_carries_the_dialogue():
    data = wav(surround(ANA, ANA, 0 * ANA, 0 * ANA, music(0), music(1)), kind="FLAC")
    assert likeness(ANA, samples_of(data)) > 0.99


def test_the_microphones_of_a_meeting_are_no_surround_sound():
    assert list(voices_in(wav(surround(ANA, BO, CY), kind="FLAC"), channel="each")) == [0, 1, 2]
