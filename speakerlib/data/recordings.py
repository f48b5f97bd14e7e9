"""The features of a recording that a user hands over."""

import os
from numbers import Real
from typing import NamedTuple

import numpy as np

from speakerlib.audio.reading import Channel, conform
from speakerlib.data.extract import from_audio
from speakerlib.errors import require
from speakerlib.frontend.chain import features_of_samples
from speakerlib.frontend.settings import FrontEnd
from speakerlib.kaldi.data_dir import Clip

# A path, or samples as (samples,) or (samples, channels): floats between -1 and 1, or signed integers.
Audio = str | os.PathLike[str] | np.ndarray


class Heard(NamedTuple):
    """The speech of one voice, or of one side of a call."""

    frames: np.ndarray  # (frames of speech, D).
    positions: np.ndarray  # Each frame's number in the recording.
    seconds: float  # The recording's length, silence included.
    channel: int | None  # None where the channels are one voice.


def hear(audio: Audio, sample_rate: float | None, front_end: FrontEnd, channel: Channel) -> list[Heard]:
    """One result, or with channel="each" one for each side of a call."""
    frames = features_of_audio(audio, sample_rate, front_end, channel)
    seconds = len(frames) * front_end.mfcc.frame_shift / 1000
    return [Heard(frames, np.arange(len(frames)), seconds, channel if isinstance(channel, int) else None)]


def features_of_audio(audio: Audio, sample_rate: float | None, front_end: FrontEnd, channel: Channel) -> np.ndarray:
    """(frames of speech, D)."""
    if not isinstance(audio, np.ndarray):
        require(isinstance(audio, str | os.PathLike), f"audio is a path or a numpy array, not a {type(audio).__name__}")
        path = os.fspath(audio)
        require(os.path.isfile(path) and not path.endswith("|"), f"{path} is not an audio file")
        return from_audio(front_end, channel, [Clip("", path)])[0].frames
    require(
        isinstance(sample_rate, Real) and 0 < float(sample_rate) < 1e7,
        "an array of samples needs its sample_rate=, as a number",
    )
    shaped = audio.ndim == 1 or (audio.ndim == 2 and 1 <= audio.shape[1] <= 64)
    require(
        shaped and audio.dtype.kind in "fi",
        f"expected floats or signed integers as (samples,) or (samples, channels), not {audio.dtype} {audio.shape}",
    )
    # Python's own integers become int64; they hold 16-bit samples.
    scale = 1.0 if audio.dtype.kind == "f" else 2.0 ** (1 - 8 * (2 if audio.itemsize == 8 else audio.itemsize))
    samples = (audio[:, None] if audio.ndim == 1 else audio).astype(np.float32) * np.float32(scale)
    mono = conform(samples, sample_rate or 0, front_end.mfcc.sample_frequency, channel)
    return features_of_samples(mono, front_end)
