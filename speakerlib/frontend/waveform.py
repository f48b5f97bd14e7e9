"""One voice's samples, kept for networks, which ask for some of them after the front end has found the speech."""

import tempfile
import threading
import weakref
from collections.abc import Iterator

import numpy as np

from speakerlib.audio.sound import Blocks, as_floats
from speakerlib.frontend.settings import Mfcc

_IN_MEMORY_BYTES = 16 << 20  # Four minutes. A longer recording goes to a temporary file that has no name.
_SAMPLE_BYTES = 4


class Waveform:
    """Samples at the front end's rate, on the clock of a `Speech`'s positions. Threads may read it side by side."""

    def __init__(self, framing: Mfcc) -> None:
        self.rate = framing.sample_frequency
        self._framing = framing
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._stored = 0
        self._shifts = {0: 0}  # From each of these stored samples on, so many have been left out before it.

    def watching(self, blocks: Blocks) -> Iterator[np.ndarray]:
        """Keeps the blocks while they pass by."""
        for block in blocks:
            self._file.write(np.ascontiguousarray(as_floats(block), np.float32).data)
            self._stored += len(block)
            yield block

    def restore_gaps(self, cuts: dict[float, float]) -> None:
        """Takes the `cuts` of a `GapCutter`. What it has cut is read as silence."""
        self._shifts |= {round(time * self.rate): round(seconds * self.rate) for time, seconds in cuts.items()}

    def __len__(self) -> int:
        return self._stored + max(self._shifts.values())

    @property
    def frames(self) -> int:
        """The number of the front end's frames that lie whole in the recording."""
        return 1 + (len(self) - self._framing.window_size) // self._framing.shift

    def read(self, first: int, end: int) -> np.ndarray:
        """Returns these samples as float32 between -1 and 1, with zeros outside the recording."""
        samples = np.zeros(end - first, np.float32)
        stops = [*self._shifts, self._stored][1:]
        for (start, shift), stop in zip(self._shifts.items(), stops, strict=True):
            low, high = max(first, start + shift), min(end, stop + shift)
            if low < high:
                with self._lock:
                    self._file.seek(_SAMPLE_BYTES * (low - shift))
                    self._file.readinto(samples[low - first : high - first].data)
        return samples

    def runs(self, positions: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the samples under each run of consecutive frames. A run spans at least one usual frame of 25 ms."""
        window = max(self._framing.window_size, int(0.026 * self.rate))
        for run in np.split(positions, np.flatnonzero(np.diff(positions) != 1) + 1):
            first = self._framing.first_centre - self._framing.window_size // 2 + int(run[0]) * self._framing.shift
            yield self.read(first, first + (len(run) - 1) * self._framing.shift + window)
