"""What a recording's statistics say about its length and its conditions, whoever is speaking."""

from dataclasses import dataclass

import numpy as np

from speakerlib.gmm.model import DiagGmm

_RELEVANCE = 16
_FLOOR = 1e-3  # Keeps the logarithms finite.
_MEASURES = 4


def _log_energy(totals: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """How far each frame pulls the UBM's means."""
    squares = np.einsum("umd,umd->um", totals[..., :-1], totals[..., :-1])
    return np.log((squares / (totals[..., -1] + _RELEVANCE)).sum(axis=1) / frames + _FLOOR)


@dataclass(frozen=True)
class Traits:
    """A row for each recording or speaker: the frames, the `measures`, and the `session`."""

    rows: np.ndarray

    @staticmethod
    def of(ubm: DiagGmm, totals: np.ndarray, compensated: np.ndarray, factors: np.ndarray) -> "Traits":
        """`factors` place each session in a `Subspace`, and `compensated` are the totals without it."""
        counts = np.maximum(totals[..., -1], 0)
        frames = np.maximum(counts.sum(axis=1), 1)
        coverage = np.sqrt(counts / frames[:, None]) @ np.sqrt(ubm.weights)  # 1 if it uses the UBM as its weights say.
        offset = np.square(factors).sum(axis=1) + _FLOOR
        measures = _log_energy(totals, frames), _log_energy(compensated, frames), coverage, np.log(offset)
        return Traits(np.column_stack([frames, *measures, factors / np.sqrt(offset)[:, None]]).astype(np.float32))

    def __getitem__(self, chosen: np.ndarray | slice) -> "Traits":
        return Traits(self.rows[chosen])

    @property
    def frames(self) -> np.ndarray:
        return self.rows[:, 0]

    @property
    def energy(self) -> np.ndarray:
        """The first of the `measures`. Speech that the UBM has never heard the like of has much."""
        return self.rows[:, 1]

    @property
    def measures(self) -> np.ndarray:
        return self.rows[:, 1 : 1 + _MEASURES]

    @property
    def session(self) -> np.ndarray:
        """A unit vector. Those of one room and microphone point the same way."""
        return self.rows[:, 1 + _MEASURES :]
