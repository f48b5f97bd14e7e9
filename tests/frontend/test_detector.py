from dataclasses import replace

import numpy as np
import pytest
import soxr
from scipy import ndimage, signal

from speakerlib.frontend import detector
from speakerlib.frontend.chain import speech_of_blocks
from speakerlib.frontend.settings import FrontEnd, Mfcc, Vad
from speakerlib.kernels import speech_cues

RATE = 16000
TIME = np.arange(5 * RATE) / RATE
SPEECH = FrontEnd(vad=Vad("speech", frames_context=5, proportion_threshold=0.12), norm_before_vad=False)


def unit(sound):
    return sound / sound.std()


def noise(slope=0.0, length=5 * RATE, seed=0):
    """Its amplitude falls as frequency ** slope."""
    spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal(length))
    return unit(np.fft.irfft(spectrum / np.maximum(np.fft.rfftfreq(length, 1 / RATE), 30) ** slope, length))


def tone(*frequencies):
    return unit(sum(np.sin(2 * np.pi * frequency * TIME) for frequency in frequencies))


def switched(sound, period):
    return sound * (TIME % period < period / 2) + 0.01 * noise()


def syllables(count=8, pitch=120.0, seed=0):
    """Each is a quarter of a second of falling pitch, gliding between two vowels, and a short pause."""
    random = np.random.default_rng(seed)
    progress = np.linspace(0, 1, RATE // 4)
    parts = []
    for _ in range(count):
        pulses = np.diff(np.floor(np.cumsum(pitch * random.uniform(0.9, 1.2) * (1 - 0.2 * progress) / RATE)), prepend=0)
        vowels = []
        for formants in random.permutation([(300, 2200, 3000), (750, 1200, 2600), (450, 850, 2500)])[:2]:
            vowels.append(unit(sum(signal.lfilter(*signal.iirpeak(f, f / 100, RATE), pulses) for f in formants)))
        parts.append(((1 - progress) * vowels[0] + progress * vowels[1]) * np.sin(np.pi * progress))
        parts.append(np.zeros(RATE // 10))
    voice = unit(np.concatenate(parts))
    return voice + 0.003 * noise(0.5, len(voice))


def heard(sound, front_end=SPEECH, **options):
    return speech_of_blocks([(0.03 * sound).astype(np.float32)], front_end, **options)


NOT_SPEECH = {
    "digital silence": lambda: 0 * TIME,
    "an offset": lambda: 1 + 0 * TIME,
    "white noise": noise,
    "pink noise": lambda: noise(0.5),
    "rumble": lambda: noise(1.5),
    "noise after silence": lambda: noise(0.5) * (TIME > 2),
    "bursts of noise": lambda: switched(noise(0.5, seed=1), 0.4),
    "gusts": lambda: noise(0.5) * 3 ** np.sin(20 * TIME),
    "clicks over hum": lambda: tone(*range(100, 2000, 100)) + 10 * noise() * (TIME % 0.3 < 0.01),
    "mains hum": lambda: tone(*range(60, 2000, 60)) + 0.1 * noise(),
    "a tone": lambda: tone(440),
    "beeps": lambda: switched(tone(1000), 0.3),
    "a buzzer": lambda: switched(tone(*range(150, 4000, 150)), 0.4),
    "a busy signal": lambda: switched(tone(480, 620), 0.5),
    "dialling": lambda: switched(np.where(TIME % 0.6 < 0.3, tone(697, 1209), tone(941, 1477)), 0.3),
    "a siren": lambda: np.sin(2 * np.pi * 800 * TIME + 100 * np.sin(15 * TIME)),
}


@pytest.mark.parametrize("name", NOT_SPEECH)
def test_other_sounds_give_no_frames(name):
    features = heard(NOT_SPEECH[name]())
    assert features.frames.shape == (0, 39)
    assert features.speech_frames == 0


def in_room(voice, length=RATE // 2, gain=1):
    echoes = noise(length=length) * np.exp(np.linspace(0, -7, length))
    return voice + gain * signal.fftconvolve(voice, echoes / np.linalg.norm(echoes))[: len(voice)]


CONDITIONS = {
    "clean": lambda voice: voice,
    "one syllable": lambda voice: voice[: RATE // 3],
    "telephone": lambda voice: signal.sosfilt(signal.butter(4, (300, 3400), "bandpass", fs=RATE, output="sos"), voice),
    "room": in_room,
    "noise at 5 dB": lambda voice: voice + 0.56 * noise(0.5, len(voice)),
    "hum at 10 dB": lambda voice: voice + 0.32 * tone(*range(100, 1000, 100))[: len(voice)],
}


@pytest.mark.parametrize("pitch", [90, 200, 330])
@pytest.mark.parametrize("name", CONDITIONS)
def test_speech_is_kept(name, pitch):
    features = heard(CONDITIONS[name](syllables(pitch=pitch)))
    assert len(features.frames) > 0.5 * 100 * features.seconds


@pytest.mark.parametrize("pitch", [200, 330])
def test_speech_in_a_hall_is_kept(pitch):
    assert len(heard(in_room(syllables(pitch=pitch), 3 * RATE // 2, gain=3)).frames) > 140


@pytest.mark.parametrize("gain", [1e-3, 30])
def test_the_level_does_not_matter(gain):
    np.testing.assert_array_equal(heard(gain * syllables()).positions, heard(syllables()).positions)


@pytest.mark.parametrize("padding", [0 * TIME, 0.1 * noise(0.5), tone(440)], ids=["silence", "noise", "tone"])
def test_padding_and_a_muted_lead_in_add_no_frames(padding):
    voice = syllables()
    alone = heard(voice).positions
    padded = heard(np.concatenate([0.002 * noise(), padding, voice, padding])).positions - 1000
    assert len(np.setxor1d(alone, padded)) <= 12  # The vote may reach 50 ms into each end.


def test_a_decision_waits_for_a_bounded_time():
    voice = syllables(20)
    whole = heard(voice).positions
    start = heard(voice[: 5 * RATE]).positions
    np.testing.assert_array_equal(start[start < 190], whole[whole < 190])


@pytest.mark.parametrize(
    "mfcc",
    [Mfcc(8000), Mfcc(44100), Mfcc(4000), Mfcc(8000, frame_length=20), Mfcc(frame_shift=20, snip_edges=False)],
    ids=["8 kHz", "44.1 kHz", "4 kHz", "short frames", "long shift"],
)
def test_any_front_end_can_count_the_frames_of_speech(mfcc):
    voice, hiss = (soxr.resample(sound, RATE, mfcc.sample_frequency) for sound in (syllables(), noise(0.5)))
    by_energy = FrontEnd(mfcc, Vad("gaussians"))
    plain = heard(voice, by_energy)
    checked = heard(voice, by_energy, check_speech=True)
    assert plain.speech_frames == len(plain.frames)
    np.testing.assert_array_equal(checked.frames, plain.frames)
    detected = len(heard(voice, replace(SPEECH, mfcc=mfcc)).frames)
    assert checked.speech_frames == min(detected, len(plain.frames))
    assert detected * mfcc.frame_shift / 1000 == pytest.approx(2.5, abs=0.35)
    assert heard(hiss, by_energy, check_speech=True).speech_frames == 0


def test_cues_equal_float64():
    bins = detector._bins(Mfcc())
    spectra = np.random.default_rng(0).exponential(1000, (bins.edges[-1], 48 + 32))
    band = slice(bins.first, bins.first + bins.combs.shape[1])

    def three_frames(tracks):
        return tracks + np.roll(tracks, 1, -1) + np.roll(tracks, 2, -1)

    ripples = three_frames(spectra / ndimage.uniform_filter1d(spectra, 2 * bins.reach + 1, axis=0) - 1)[band]
    earlier = np.roll(ripples, speech_cues.HELD_LAG, 1)
    shares = spectra[band] / spectra[band].sum(axis=0)
    levels = 10 * np.log10(three_frames(np.add.reduceat(spectra, bins.edges[:-1])))
    steps = levels - np.roll(levels, speech_cues.MOVEMENT_LAG, 1)
    expected = [
        10 * np.log10(three_frames(spectra[band].sum(axis=0)) / 1e-7),
        (bins.combs @ ripples).max(axis=0),
        abs(shares - np.roll(shares, speech_cues.CHANGE_LAG, 1)).sum(axis=0) / 2,
        2 * (ripples * earlier).sum(axis=0) / (ripples**2 + earlier**2).sum(axis=0),
        np.minimum(steps.max(axis=0), -steps.min(axis=0)).clip(0),
    ]
    cues = np.empty((5, 32), np.float32)
    speech_cues.measure(spectra.astype(np.float32), *bins, np.empty(spectra.shape, np.float32), cues)
    np.testing.assert_allclose(cues, np.array(expected)[:, 48:], atol=2e-4)
