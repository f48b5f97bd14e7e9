import numpy as np
import pytest
from scipy import signal

from helpers import babble
from speakerlib.audio.conditions import CONDITIONS, Condition, Simulator, Sounds

RATE = 16000
SPEECH = babble(2).astype(np.float32)
NO_SOUNDS = Sounds()


def copy_of(samples, condition, seed=0, sounds=NO_SOUNDS, rate=RATE):
    return Simulator(samples, rate, np.random.default_rng(seed), sounds).copy(condition).astype(float)


def snr_db(copy, clean):
    speech = clean * (copy @ clean) / (clean @ clean)
    return 10 * np.log10(np.sum(speech**2) / np.sum((copy - speech) ** 2))


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_copy_depends_on_the_seed_alone(name):
    first, again, other = (copy_of(SPEECH, CONDITIONS[name], seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert abs(np.corrcoef(first, other)[0, 1]) < 0.99


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 44100])
@pytest.mark.parametrize("length", [1, 50, 3000])
def test_any_rate_and_length_gives_as_many_finite_samples(rate, length):
    for condition in CONDITIONS.values():
        for samples in (SPEECH[:length], np.zeros(length, np.float32)):
            copy = copy_of(samples, condition, rate=rate)
            assert copy.shape == (length,) and np.isfinite(copy).all()


@pytest.mark.parametrize("kind", ["noise", "babble"])
def test_noise_is_added_at_the_level_asked_for(kind):
    condition = Condition(microphone=0, snr_db=(10, 10), **{kind: 1})
    levels = [snr_db(copy_of(SPEECH, condition, seed), SPEECH) for seed in range(8)]
    assert np.median(levels) == pytest.approx(10, abs=1)


def test_a_room_adds_echoes_after_the_sound_and_none_before():
    click = np.zeros(2 * RATE, np.float32)
    click[RATE] = 1
    copy = copy_of(click, Condition(room=1, microphone=0))
    assert abs(copy).argmax() == RATE
    assert np.sum(copy[:RATE] ** 2) < 1e-6 * np.sum(copy[RATE + 1 :] ** 2)


def test_a_telephone_keeps_the_speech_band_and_empties_the_top():
    hiss = np.random.default_rng(0).standard_normal(RATE, np.float32)
    for seed in range(6):
        hertz, power = signal.welch(copy_of(hiss, Condition(telephone=1, microphone=0), seed), RATE)
        assert power[hertz > 4200].max() < 1e-4 * power[(hertz > 500) & (hertz < 3000)].min()


def test_recorded_sounds_are_used():
    hum = np.sin(2 * np.pi * 5000 * np.arange(RATE) / RATE).astype(np.float32)
    copy = copy_of(SPEECH, Condition(noise=1, microphone=0, recorded=1), sounds=Sounds(noises=[hum]))
    hertz, power = signal.welch(copy, RATE)
    assert power[hertz == 5000] > 1000 * power[hertz == 6000]

    one_echo = np.zeros(900, np.float32)
    one_echo[[100, 899]] = 1, 0.5
    copy = copy_of(SPEECH, Condition(room=1, microphone=0, recorded=1), sounds=Sounds(rooms=[one_echo]))
    assert snr_db(copy, np.convolve(SPEECH, one_echo[100:])[: len(SPEECH)]) > 40
