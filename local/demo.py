"""A small corpus of synthetic voices: pulses and noise through formants that glide from sound to sound."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from speakerlib.audio.sound import resampled
from speakerlib.errors import require
from speakerlib.kaldi.data_dir import Clip
from speakerlib.local.corpus import Labelled, Request, write_corpus

PATHS: dict[str, str] = {}
_RATE = 8000
_HOP = 80
_FREQUENCIES = np.fft.rfftfreq(2 * _HOP, 1 / _RATE)
# The language: each sound's first four formants, in Hz. The last three sounds are unvoiced.
_SOUNDS = np.random.default_rng(7).uniform([250, 850, 2200, 3100], [800, 2100, 2900, 3700], (14, 4))


@dataclass(frozen=True)
class _Voice:
    pitch: float
    formants: np.ndarray
    widths: np.ndarray

    @staticmethod
    def draw(random: np.random.Generator, sex: str) -> "_Voice":
        pitch, tract = (200, 1.04) if sex == "f" else (115, 0.94)
        habits = random.normal(1, 0.03, 4) * random.normal(1, 0.055, _SOUNDS.shape)
        return _Voice(pitch * random.normal(1, 0.08), _SOUNDS * tract * habits, random.uniform(70, 130, 4))


def _speak(voice: _Voice, seconds: float, random: np.random.Generator) -> np.ndarray:
    """Returns the samples of a new session, with its own mood, microphone and noise."""
    frames = int(seconds * _RATE / _HOP)
    turns = np.repeat(np.arange(frames), random.integers(6, 15, frames))[: frames + 4]
    sounds = random.integers(len(_SOUNDS), size=frames)
    targets = voice.formants[sounds] * random.normal(1, 0.03, (frames, 4)) * random.normal(1, 0.012, 4)

    def glide(per_turn: np.ndarray) -> np.ndarray:
        return np.lib.stride_tricks.sliding_window_view(per_turn[turns], 5, axis=0).mean(axis=-1)

    resonances = 1 / (1 + ((_FREQUENCIES - glide(targets)[..., None]) / voice.widths[:, None]) ** 2)
    microphone = np.exp(np.cos(np.outer(_FREQUENCIES / _RATE, 2 * np.pi * np.arange(1, 5))) @ random.normal(0, 0.25, 4))
    envelope = (
        np.einsum("tfk,f->tk", resonances, [1, 0.6, 0.35, 0.2])
        * microphone
        * glide(random.random(frames) > 0.15)[:, None]
    )
    pitch = np.repeat(glide(voice.pitch * random.normal(1, 0.05) * random.normal(1, 0.08, frames)), _HOP)
    pulses = np.diff(np.floor(np.cumsum(pitch / _RATE)), prepend=0) * np.sqrt(_RATE / pitch)
    voicing = np.repeat(glide(sounds < len(_SOUNDS) - 3), _HOP)
    source = np.pad(voicing * pulses + (1.1 - voicing) * random.normal(0, 0.6, len(pulses)), (0, _HOP))
    windows = np.lib.stride_tricks.sliding_window_view(source, 2 * _HOP)[::_HOP] * np.hanning(2 * _HOP)
    shaped = np.fft.irfft(np.fft.rfft(windows) * envelope)
    speech = (shaped[1:, :_HOP] + shaped[:-1, _HOP:]).ravel()
    return 0.05 * (speech / speech.std() + random.normal(0, random.uniform(0.03, 0.12), len(speech)))


def two_voices(rate: int) -> np.ndarray:
    """Returns five seconds of one voice and five of another."""
    random = np.random.default_rng(0)
    takes = (_speak(_Voice.draw(random, sex), 5, random).astype(np.float32) for sex in "fm")
    return np.concatenate(list(resampled(takes, _RATE, rate)))


def inputs(request: Request) -> Any:
    return None


def prepare(request: Request, out: Path) -> None:
    enrolled, background, seed = (request.options[key] for key in ("speakers", "background_speakers", "seed"))
    sensible = all(isinstance(count, int) and 4 <= count <= 5000 for count in (enrolled, background))
    require(
        sensible and isinstance(seed, int) and seed >= 0,
        "the demo takes 4 to 5000 speakers of each kind, and a seed of 0 or more",
    )
    random = np.random.default_rng(seed)
    sexes = {}
    sets: dict[str, list[Labelled]] = {"train": [], "enroll": [], "test": [], "strangers": []}
    plans = (
        ("background", background, {"train": [5.0] * 4}),
        ("voice", enrolled, {"enroll": [5.0] * 4, "test": [2.5] * 20}),
        ("stranger", enrolled // 4, {"strangers": [2.5] * 10}),
    )
    (out / "audio").mkdir()
    for group, count, plan in plans:
        for number in range(count):
            speaker = f"{group}{number:04d}"
            sexes[speaker] = "fm"[number % 2]
            voice = _Voice.draw(random, sexes[speaker])
            for name, lengths in plan.items():
                for take, seconds in enumerate(lengths):
                    file = f"audio/{speaker}-{name}{take:02d}.wav"
                    soundfile.write(out / file, _speak(voice, seconds, random).clip(-1, 1), _RATE)
                    sets[name].append((Clip(Path(file).stem, str(request.destination / file)), speaker))
    note = "These voices are synthetic. The figures show that the recipe works, not how it does on real speech."
    write_corpus(out, sets, sexes, sample_rate=_RATE, notes=[note])
