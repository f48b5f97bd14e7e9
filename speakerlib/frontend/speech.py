"""What the front end makes of a recording."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from speakerlib.frontend.waveform import Waveform

NO_CEPSTRA = np.empty((0, 0), np.float32)


class Copy(NamedTuple):
    """The features of a few seconds of a recording, in one simulated condition."""

    piece: int
    condition: str
    frames: np.ndarray
    weight: float = 1.0  # How many times its frames count. All of a recording's copies in one condition have the same.


class Speech(NamedTuple):
    """The speech in a recording, or in one side of a call."""

    frames: np.ndarray  # (kept frames, D), `aligned` as the kernels need them.
    positions: np.ndarray  # Each kept frame's number in the recording.
    seconds: float  # The recording's length, silence included.
    speech_frames: int  # Fewer than `frames` where the front end's own detector takes noise for speech.
    cepstra: np.ndarray = NO_CEPSTRA  # Of every frame, before any normalisation; the last column is the log energy.
    channel: int | None = None  # None where the channels are one voice.
    copies: Sequence[Copy] = ()
    samples: Waveform | None = None  # Of the whole recording, if they were kept for a network.
    vector: np.ndarray | None = None  # A finished one, which then stands for the samples.

    @staticmethod
    def of_frames(frames: np.ndarray) -> "Speech":
        """Wraps finished features, whose recording is unknown."""
        return Speech(frames, np.arange(len(frames)), 0.0, len(frames))
