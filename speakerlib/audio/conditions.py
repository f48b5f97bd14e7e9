"""Makes a recording sound as it would in a room, in noise or on a telephone.

Everything is drawn from a seeded generator and the recording itself, so no corpus of sounds is needed.
Filters are products of spectra, so a copy costs a few Fourier transforms.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

CLEAN = "clean"
TELEPHONE_RATE = 8000

_REVERBERATION_SECONDS = (0.2, 2.0)  # For the echoes to fall by 60 dB: from a furnished room to a church.
_ECHO_DB = (-6, 12)  # Against the direct sound.
_MICROPHONE_DB = 5  # The deviation of its response.
_FLOAT_SHARE = 0.3  # Of the copies. Rounding to 16 bits fills an empty band with noise, and floats leave it empty.
_PEAK_DB = (-20, -3)  # Against full scale.
_CURVE_POINTS = 2048
_WHITE_LENGTH = 1 << 19


@dataclass(frozen=True)
class Condition:
    """The chance of each kind of damage, in the order in which sound meets them."""

    room: float = 0.0
    noise: float = 0.0
    babble: float = 0.0
    microphone: float = 0.5
    telephone: float = 0.0
    recorded: float = 0.5  # That a room or noise is one of the user's, if there are any.
    snr_db: tuple[float, float] = (3, 18)  # The range of the speech's level above the noise or the babble.


CONDITIONS = {
    "room": Condition(room=1, noise=0.2),
    "noise": Condition(room=0.2, noise=1),
    "babble": Condition(room=0.2, babble=1, snr_db=(5, 18)),
    "phone": Condition(room=0.15, noise=0.2, telephone=1),
}


@dataclass(frozen=True, eq=False)
class Sounds:
    """Recorded noises and impulse responses, as float32 at the rate of the speech."""

    noises: Sequence[np.ndarray] = ()
    rooms: Sequence[np.ndarray] = ()


class Simulator:
    """Draws copies of one recording of a few seconds. `samples` are float32 at `rate`, on any scale."""

    def __init__(self, samples: np.ndarray, rate: int, random: np.random.Generator, sounds: Sounds) -> None:
        from scipy import fft

        self._fft = fft
        self._samples = samples
        self._rate = rate
        self._random = random
        self._sounds = sounds
        # The spare second keeps the last echoes from wrapping round to the start.
        self._size = 2 * fft.next_fast_len((len(samples) + rate) // 2 + 1, real=True)
        self._spectrum = fft.rfft(samples, self._size)

    def copy(self, condition: Condition) -> np.ndarray:
        """Returns as many samples at the same rate: int16, or float32 between -1 and 1."""
        spectrum = self._spectrum
        if self._happens(condition.room):
            spectrum = spectrum * self._fft.rfft(self._room(condition.recorded), self._size)
        if self._happens(condition.noise):
            spectrum = self._mixed(spectrum, self._noise(condition.recorded), condition.snr_db)
        if self._happens(condition.babble):
            spectrum = self._mixed(spectrum, self._babble(), condition.snr_db)
        if self._happens(condition.microphone):
            spectrum = spectrum * self._uneven(_MICROPHONE_DB)
        if self._happens(condition.telephone):
            spectrum = self._telephone(spectrum)
        samples = self._levelled(self._fft.irfft(spectrum, self._size)[: len(self._samples)])
        return samples if self._happens(_FLOAT_SHARE) else _rounded(samples)

    def _happens(self, chance: float) -> bool:
        return self._random.random() < chance

    def _one_of(self, sounds: Sequence[np.ndarray]) -> np.ndarray:
        return sounds[int(self._random.integers(len(sounds)))]

    def _gain(self, decibels: tuple[float, float]) -> float:
        return 10 ** (self._random.uniform(*decibels) / 20)

    def _levelled(self, samples: np.ndarray) -> np.ndarray:
        peak = max(float(abs(samples).max()), 1e-20)
        return samples * (self._gain(_PEAK_DB) / peak)

    def _white(self, length: int) -> np.ndarray:
        return self._excerpt(_white_noise(), length)

    def _excerpt(self, sound: np.ndarray, length: int) -> np.ndarray:
        """Returns samples from a random start, going round as often as it takes."""
        start = self._random.integers(len(sound))
        head = sound[start : start + length]
        return np.concatenate([head, np.resize(sound[:length], length - len(head))])

    def _hertz(self) -> np.ndarray:
        """Returns the frequencies at which smooth responses are worked out."""
        return (np.arange(_CURVE_POINTS) + 0.5) * (self._rate / 2 / _CURVE_POINTS)

    def _uneven(self, deviation_db: float) -> np.ndarray:
        """Returns a random smooth response, with more detail at low frequencies."""
        knots = self._random.normal(0, deviation_db, 10)
        decibels = np.interp(np.sqrt(self._hertz() / 8000), np.linspace(0, 1, len(knots)), knots)
        return _stretched(10 ** (decibels / 20), len(self._spectrum))

    def _room(self, recorded: float) -> np.ndarray:
        """Returns a room's response: the direct sound, then echoes as decaying noise whose treble dies first."""
        if self._sounds.rooms and self._happens(recorded):
            response = self._one_of(self._sounds.rooms)
            return response[abs(response).argmax() :][: self._rate]
        seconds = np.exp(self._random.uniform(*np.log(_REVERBERATION_SECONDS)))
        times = np.arange(int(min(seconds, 1) * self._rate), dtype=np.float32) / np.float32(self._rate)
        decay = np.exp(times * np.float32(np.log(1e-3) / seconds))
        white = self._white(len(decay) + 2)
        bass = white[:-2] + 2 * white[1:-1] + white[2:]
        treble = white[:-2] - 2 * white[1:-1] + white[2:]
        response = bass * decay - self._random.uniform(0.3, 1) * treble * decay ** self._random.uniform(1, 2)
        response[: int(self._random.uniform(0.002, 0.015) * self._rate)] = 0
        response *= self._gain(_ECHO_DB) / np.linalg.norm(response)
        response[0] = 1
        return response

    def _noise(self, recorded: float) -> np.ndarray:
        """Returns the spectrum of noise of any colour from white to brown, whose level wanders."""
        if self._sounds.noises and self._happens(recorded):
            sound = self._one_of(self._sounds.noises)
            return self._fft.rfft(self._excerpt(sound, self._size))
        knots = self._random.normal(0, self._random.uniform(0, 6), 4 * self._size // self._rate + 2)
        decibels = np.interp(np.linspace(0, len(knots) - 1, _CURVE_POINTS), np.arange(len(knots)), knots)
        wandering = self._white(self._size) * _stretched(10 ** (decibels / 20), self._size)
        colour = np.maximum(self._hertz(), 50) ** (-self._random.uniform(-0.3, 2.2) / 2)
        response = _stretched(colour, len(self._spectrum)) * self._uneven(self._random.uniform(0, 10))
        return self._fft.rfft(wandering) * response

    def _babble(self) -> np.ndarray:
        """Returns the spectrum of babble, whose voices are the recording itself, played faster or slower."""
        import soxr

        voices_together = np.zeros(self._size, np.float32)
        for _ in range(self._random.integers(3, 8)):
            speed = self._random.uniform(1.12, 1.5) ** self._random.choice([-1, 1])
            voice = soxr.resample(self._samples, speed * self._rate, self._rate, "QQ")
            if len(voice):
                voices_together += self._excerpt(voice, self._size)
        return self._fft.rfft(voices_together)

    def _mixed(self, speech: np.ndarray, noise: np.ndarray, snr_db: tuple[float, float]) -> np.ndarray:
        speech_level = np.linalg.norm(speech) / np.sqrt(len(self._samples))
        noise_level = max(np.linalg.norm(noise), 1e-20) / np.sqrt(self._size)
        return speech + noise * float(speech_level / noise_level / self._gain(snr_db))

    def _telephone(self, spectrum: np.ndarray) -> np.ndarray:
        """Returns the spectrum of a narrow band at 8 kHz, through a landline's codec, a mobile's or none."""
        import soundfile

        hertz = self._hertz()
        low_cut = 1 + (self._random.uniform(50, 400) / hertz) ** 8
        high_cut = 1 + (hertz / self._random.uniform(3200, 4000)) ** 24
        band = _stretched((low_cut * high_cut) ** -0.5, len(spectrum))
        narrow_size = round(self._size * TELEPHONE_RATE / self._rate)
        narrow = _rounded(self._levelled(self._fft.irfft(spectrum * band, narrow_size)))
        codec = self._random.choice(["PCM_16", "ULAW", "GSM610"], p=[0.2, 0.4, 0.4])
        coded = io.BytesIO()
        soundfile.write(coded, narrow, TELEPHONE_RATE, codec, format="WAV")
        coded.seek(0)
        with soundfile.SoundFile(coded) as sound:
            transmitted = self._fft.rfft(sound.read(narrow_size, "float32"))
        # A resampler fades out the top of the band, and so must this.
        fade = np.clip((TELEPHONE_RATE / 2 - hertz) / self._random.uniform(100, 400), 0, 1)
        return np.resize(transmitted, len(spectrum)) * _stretched(fade**2, len(spectrum))


def _rounded(samples: np.ndarray) -> np.ndarray:
    return np.rint(samples * 32767).astype(np.int16)


@cache
def _white_noise() -> np.ndarray:
    """Excerpts of this cost far less than new random numbers."""
    return np.random.default_rng(0).standard_normal(_WHITE_LENGTH, np.float32)


def _stretched(curve: np.ndarray, length: int) -> np.ndarray:
    """Returns the curve at this size, in float32 steps that are fine enough to pass for it."""
    return np.repeat(curve.astype(np.float32), np.diff(np.arange(len(curve) + 1) * length // len(curve)))
