"""What a recording's statistics say about its length and its conditions, whoever is speaking."""

from dataclasses import dataclass

import numpy as np

from speakerlib.gmm.model import DiagGmm

LONGEST_FRAMES = 3000

_RELEVANCE = 16
_SCATTER = 0.75  # The variance that a frame adds to a sum, as measured on read speech.
_FLOOR = 1e-3  # Keeps the logarithms finite.
_CONDITIONS = 4


def _log_energy(totals: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """How far each frame pulls the UBM's means. Longer speech gets what LONGEST_FRAMES of it would be expected to."""
    share = np.minimum(1, LONGEST_FRAMES / frames)[:, None]
    counts = share * totals[..., -1]
    squares = share**2 * np.einsum("umd,umd->um", totals[..., :-1], totals[..., :-1])
    squares += (1 - share) * counts * (totals.shape[-1] - 1) * _SCATTER
    return np.log((squares / (counts + _RELEVANCE)).sum(axis=1) / np.minimum(frames, LONGEST_FRAMES) + _FLOOR)


@dataclass(frozen=True)
class QualityMeasures:
    """A row for each recording or speaker: the frames, the `conditions`, and the `session`."""

    rows: np.ndarray

    @staticmethod
    def of(ubm: DiagGmm, totals: np.ndarray, compensated: np.ndarray, factors: np.ndarray) -> "QualityMeasures":
        """`factors` place each session in a `Subspace`, and `compensated` are the totals without it."""
        counts = np.maximum(totals[..., -1], 0)
        frames = np.maximum(counts.sum(axis=1), 1)
        coverage = np.sqrt(counts / frames[:, None]) @ np.sqrt(ubm.weights)  # 1 if it uses the UBM as its weights say.
        offset = np.square(factors).sum(axis=1) + _FLOOR
        conditions = _log_energy(totals, frames), _log_energy(compensated, frames), coverage, np.log(offset)
        rows = np.column_stack([frames, *conditions, factors / np.sqrt(offset)[:, None]])
        return QualityMeasures(rows.astype(np.float32))

    def __getitem__(self, chosen: np.ndarray | slice) -> "QualityMeasures":
        return QualityMeasures(self.rows[chosen])

    @property
    def frames(self) -> np.ndarray:
        return self.rows[..., 0]

    @property
    def energy(self) -> np.ndarray:
        """The first of the `conditions`. It is high for speech that is unlike what the UBM was trained on."""
        return self.rows[..., 1]

    @property
    def conditions(self) -> list[np.ndarray]:
        """The energy with and without the session, how evenly the UBM is used, and the size of the session's offset."""
        return [self.rows[..., 1 + number] for number in range(_CONDITIONS)]

    @property
    def session(self) -> np.ndarray:
        """A unit vector. Those of one room and microphone point the same way."""
        return self.rows[..., 1 + _CONDITIONS :]
