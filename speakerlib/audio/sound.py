"""What every kind of recording looks like once it is open."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from speakerlib.errors import AudioError

# Arrays of int16, or of float32 between -1 and 1. Their shape is (samples, channels), or (samples,) for one voice.
Blocks = Iterable[np.ndarray]
# The loudspeaker of each channel of a track, by FFmpeg's names, such as FC for the front centre.
Layout = list[str]

MAX_HOURS = 12
MOST_DAMAGE = 0.05  # The share of a recording's sound that may be lost.
TO_THE_END = 1 << 62
_BLOCK_SECONDS = 20
_MOST_VALUES_IN_A_BLOCK = 1 << 24
_KEPT_BYTES = 32 << 20  # Of decoded blocks, for overlapping segments and second passes.


class NotAudioError(AudioError):
    """No sound can be found in a file, as opposed to sound that is damaged or unsuitable."""


class Sound(ABC):
    rate: float
    channels: int
    layouts: Sequence[Layout] = ()  # One for each track, if the file tells.
    length: int | None = None  # In samples. A compressed recording learns it when it is decoded to the end.
    sides: list[tuple[int, ...]] | None = None  # The channels of each voice in the whole recording, once surveyed.

    @abstractmethod
    def blocks(self, first: int = 0, end: int = TO_THE_END) -> Iterator[np.ndarray]:
        """Yields the samples from `first` up to `end`, as (samples, channels). One pass runs at a time."""

    @property
    def block_size(self) -> int:
        return max(1, min(int(_BLOCK_SECONDS * self.rate), _MOST_VALUES_IN_A_BLOCK // self.channels))

    def with_all_tracks(self) -> "Sound":
        """Returns the recording with the channels of the file's other sound tracks after its own."""
        return self

    def seconds(self) -> float:
        """Returns the true length, which may take decoding."""
        length = sum(map(len, self.blocks())) if self.length is None else self.length
        return length / self.rate

    def outlasts(self, seconds: float, thoroughly: bool = False) -> bool:
        """Returns whether the recording is known to be longer than this without decoding it.

        `thoroughly` reads through a compressed file even if it claims to be shorter.
        """
        return self.length is not None and self.length > seconds * self.rate

    def close(self) -> None:  # noqa: B027
        """Releases the decoder."""


class Sequential(Sound):
    """A sound that decodes forwards only. A recording's segments cost one pass if they are read in order."""

    def _start(self, decoder: Iterator[np.ndarray]) -> None:
        self._decoder = decoder
        self._kept: deque[tuple[int, np.ndarray]] = deque()  # The latest blocks, each with its first sample's number.
        self._kept_bytes = 0
        self._decoded = 0

    @abstractmethod
    def _reopened(self) -> Iterator[np.ndarray]:
        """Returns all the blocks once more."""

    @abstractmethod
    def _stop(self) -> None:
        """Ends the current pass."""

    def close(self) -> None:
        self._stop()

    def blocks(self, first: int = 0, end: int = TO_THE_END) -> Iterator[np.ndarray]:
        if self._kept and first < self._kept[0][0]:
            self._stop()
            self._start(self._reopened())
        for start, block in self._kept_and_following(end):
            part = block[max(0, first - start) : max(0, end - start)]
            if len(part):
                yield part

    def _kept_and_following(self, end: int) -> Iterator[tuple[int, np.ndarray]]:
        yield from list(self._kept)
        while self._decoded < end and (block := next(self._decoder, None)) is not None:
            self._kept.append((self._decoded, block))
            self._decoded += len(block)
            self._kept_bytes += block.nbytes
            while len(self._kept) > 1 and self._kept_bytes > _KEPT_BYTES:
                self._kept_bytes -= self._kept.popleft()[1].nbytes
            yield self._kept[-1]


def as_floats(block: np.ndarray) -> np.ndarray:
    return np.multiply(block, 1 / 32768, dtype=np.float32) if block.dtype == np.int16 else block


def finite(block: np.ndarray) -> np.ndarray:
    if block.dtype != np.int16 and not np.isfinite(block).all():
        raise AudioError("it holds NaN or infinity")
    return block


def resampled(blocks: Blocks, rate: float, target_rate: float) -> Iterator[np.ndarray]:
    """Yields the blocks at a higher or lower rate. The result does not depend on how the blocks are cut."""
    if rate == target_rate:
        yield from blocks
        return
    import soxr

    resampler = None
    for block in blocks:
        if resampler is None:
            resampler = soxr.ResampleStream(rate, target_rate, block.shape[1] if block.ndim == 2 else 1)
            nothing = np.zeros((0, *block.shape[1:]), np.float32)
        yield resampler.resample_chunk(np.ascontiguousarray(as_floats(block)))
    if resampler is not None:
        yield resampler.resample_chunk(nothing, last=True)
