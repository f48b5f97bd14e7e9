from dataclasses import replace

import numpy as np
import pytest
from media import RATE, encoded, likeness, samples_of, voice, voices_in, wav

from helpers import speech_in
from speakerlib.data.speech import speech_of_voice
from speakerlib.errors import AudioError
from speakerlib.frontend.settings import FrontEnd
from speakerlib.kaldi.data_dir import Clip
from speakerlib.local import demo

ANA = voice(6)
BO = voice(6, seed=1)
FIRST_HALF = np.arange(len(ANA)) < len(ANA) // 2


def hiss(level, seed=0):
    return np.random.default_rng(seed).normal(0, 10 ** (level / 20), len(ANA))


def delayed(samples, seconds):
    return np.pad(samples, (int(seconds * RATE), 0))[: len(samples)]


def in_a_room(samples):
    echo = np.random.default_rng(0).normal(0, 0.05, 6000) * np.geomspace(1, 1e-3, 6000)
    size = 2 * len(samples)
    return np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(echo, size))[: len(samples)] + hiss(-50)


def call(leak=0.0):
    ana = ANA * FIRST_HALF
    bo = BO * ~FIRST_HALF
    return np.column_stack([ana + leak * bo + hiss(-70), bo + leak * ana + hiss(-70, seed=1)])


@pytest.mark.parametrize(
    "others",
    [
        [ANA],
        [delayed(ANA, 0.0009)],
        [delayed(ANA, 0.0002)],
        [delayed(ANA, 0.25)],
        [-ANA],
        [0.1 * ANA + hiss(-60)],
        [in_a_room(ANA)],
        [np.zeros(len(ANA))],
        [hiss(-74)],
        [hiss(-20)],
        [hiss(-74) * ~FIRST_HALF],
        [0.2 * np.sign(np.sin(2 * np.pi * 50 * np.arange(len(ANA)) / RATE))],
        [hiss(-74), in_a_room(ANA), np.zeros(len(ANA)), delayed(ANA, 0.003)],
    ],
)
def test_one_voice_on_several_channels_is_one_voice(others):
    for channels in ([ANA, *others], [*others, ANA]):
        found = voices_in(wav(np.column_stack(channels)), channel="each")
        assert list(found) == [None]
        assert max(likeness(sign * ANA, found[None]) for sign in (1, -1)) > 0.97


def test_spaced_microphones_in_a_lossy_file():
    data = encoded(np.column_stack([ANA, delayed(ANA, 0.0009)]), "ipod", "aac", 44100)
    assert likeness(ANA, samples_of(data)) > 0.97


@pytest.mark.parametrize("sides", [call(), call(leak=0.1), call() * [1, 0.05], np.column_stack([ANA, BO])])
def test_the_sides_of_a_call_must_be_chosen(sides):
    with pytest.raises(AudioError, match="channel=0, 1, mix or each"):
        samples_of(sides, RATE)
    found = voices_in(sides, RATE, "each")
    for channel in (0, 1):
        np.testing.assert_allclose(found[channel], sides[:, channel], atol=1e-6)
        np.testing.assert_array_equal(samples_of(sides, RATE, channel), found[channel])
    np.testing.assert_allclose(samples_of(sides, RATE, "mix"), sides.mean(axis=1), atol=1e-6)


def test_voices_of_even_loudness_are_not_taken_for_hiss():
    random = np.random.default_rng(0)
    for _ in range(12):
        sides = [demo._speak(demo._Voice.draw(random, "f"), 2.5, random) for _ in range(2)]
        assert list(voices_in(sides, 8000, "each")) == [0, 1]


def test_each_gives_a_result_for_each_side_in_use():
    sides = np.column_stack([hiss(-74), ANA, BO, delayed(BO, 0.001)])
    heard = speech_in(sides, RATE, FrontEnd(), "each")
    assert [(side.channel, side.seconds) for side in heard] == [(1, 6), (2, 6)]
    np.testing.assert_array_equal(heard[1].frames, speech_of_voice(BO, RATE, FrontEnd(), None).frames)
    with pytest.raises(AudioError, match="channel=1 or 2"):
        speech_of_voice(sides, RATE, FrontEnd(), "each")
    with pytest.raises(AudioError, match="no channel 4"):
        speech_in(sides, RATE, FrontEnd(), 4)


def test_the_whole_recording_decides(monkeypatch):
    monkeypatch.setattr("speakerlib.audio.sound._BLOCK_SECONDS", 1)
    silence = np.zeros(len(ANA))
    late_voice = np.column_stack([np.tile(hiss(-60), 2), np.concatenate([silence, ANA])])
    assert likeness(ANA, samples_of(wav(late_voice, kind="FLAC"))) > 0.99
    with pytest.raises(AudioError, match="sides of a call"):
        samples_of(np.vstack([np.column_stack([ANA, ANA]), call()]), RATE)


def test_a_noisy_segment_of_one_voice_is_no_call():
    recording = np.vstack([np.column_stack([hiss(-40), hiss(-40, seed=1)]), np.column_stack([ANA, -ANA])])
    assert len(voices_in(recording, RATE, clip=Clip("", "", 1, 5))[None]) == 4 * RATE


def test_faint_stereo_noise_is_no_call():
    assert list(voices_in(np.column_stack([hiss(-74), hiss(-74, seed=1)]), RATE, "each")) == [None]


def test_kaldis_front_end_takes_the_first_channel():
    (heard,) = speech_in(call(), RATE, replace(FrontEnd(), first_channel=True), None)
    np.testing.assert_array_equal(heard.frames, speech_of_voice(call(), RATE, FrontEnd(), 0).frames)
