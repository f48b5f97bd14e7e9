"""Stretches of a recording for which its file holds no sound. However long they are, they cost next to nothing."""

from collections.abc import Iterable, Iterator

import numpy as np

from speakerlib.kernels.buffers import LINE

_KEPT_SECONDS = 10  # Of a gap. No step of a front end looks half as far.


def gap_block(length: int, channels: int) -> np.ndarray:
    """Returns silence that takes no memory."""
    return np.broadcast_to(np.float32(0), (length, channels))


def is_gap(block: np.ndarray) -> bool:
    return block.strides[0] == 0 and not block[:1].any()


class GapCutter:
    """Cuts the middle out of long gaps before one voice is analysed, and then moves the frames back to their times."""

    def __init__(self, rate: float, frame_seconds: float) -> None:
        self._rate = rate
        self._frame_seconds = frame_seconds
        self.cuts: dict[float, float] = {}  # For the time of each cut in what is left, the seconds cut so far.
        self.cut_seconds = 0.0

    def shortened(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        most = int(_KEPT_SECONDS * self._rate)
        passed = in_gap = 0
        for block in blocks:
            kept = block[: most - in_gap] if is_gap(block) else block
            in_gap = in_gap + len(kept) if is_gap(block) else 0
            passed += len(kept)
            if len(kept) < len(block):
                self.cut_seconds += (len(block) - len(kept)) / self._rate
                self.cuts[passed / self._rate - _KEPT_SECONDS / 2] = self.cut_seconds
            if len(kept):
                yield kept

    def positions(self, positions: np.ndarray) -> np.ndarray:
        """Returns the number in the whole recording of each of these frames."""
        if not self.cuts:
            return positions
        shifts = np.rint(np.array([0, *self.cuts.values()]) / self._frame_seconds).astype(int)
        return positions + shifts[np.searchsorted(list(self.cuts), positions * self._frame_seconds)]

    def rows(self, rows: np.ndarray) -> np.ndarray:
        """Returns a row for every frame of the whole recording. Those of the cuts are zeros, which take no memory."""
        if not self.cuts:
            return rows
        positions = self.positions(np.arange(len(rows)))
        # The system provides memory only where it is written to. Kernels may read a little beyond the last row.
        whole = np.zeros((positions[-1] + 1 + LINE, rows.shape[1]), rows.dtype)[:-LINE]
        whole[positions] = rows
        return whole
