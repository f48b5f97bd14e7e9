"""The coarse scorer of a cascade for very large galleries: it finds the speakers who are worth the system's time.

A speaker is reduced to the sign of each element of their supervector, a thirty-second of its size. An utterance
compares only its own strongest elements with those, since the rest are mostly noise.
"""

from dataclasses import dataclass

import numpy as np

from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.selection import Arrays
from speakerlib.gmm.statistics import Statistics
from speakerlib.kernels.buffers import round_up
from speakerlib.kernels.signs import BYTES_PER_RUN, differing_bits
from speakerlib.scorers.base import CONVERT_CHUNK, Batch, ModelArrays, Scorer
from speakerlib.scorers.gmm import Gmm
from speakerlib.scorers.isv import Isv
from speakerlib.scorers.learning import learners

_COMPARED_BYTES = 768  # Of the 2,560 that the default UBM gives. Fewer are faster, but miss more speakers in noise.
_WEAKEST_SQUARE = 0.25  # Of the mean square among a byte's elements. Weaker elements are not compared.


def _in_eights(vectors: np.ndarray) -> np.ndarray:
    """(vectors, bytes, 8), padded to whole runs."""
    padding = round_up(vectors.shape[1], 8 * BYTES_PER_RUN) - vectors.shape[1]
    return np.pad(vectors, ((0, 0), (0, padding))).reshape(len(vectors), -1, 8)


def _as_bytes(truths: np.ndarray) -> np.ndarray:
    return np.packbits(truths.reshape(len(truths), -1), axis=1)


@dataclass(frozen=True)
class Signs(Scorer):
    """Compares the signs of the supervectors that `source` gives. Its scores only rank the speakers."""

    source: Scorer

    @staticmethod
    def suiting(scorer: Scorer) -> "Signs":
        """Returns signs that are free of the session's offset, if this scorer has learnt to remove it."""
        return Signs(next((held for held in learners([scorer]).values() if isinstance(held, Isv)), Gmm()))

    def convert(self, ubm: DiagGmm, statistics: Statistics) -> Arrays:
        """One group of speakers becomes one row."""
        signs = _as_bytes(_in_eights(self.source.embed(ubm, statistics.pooled(ubm))) > 0)
        whole_group = np.pad(signs, ((0, CONVERT_CHUNK - len(signs)), (0, 0)))
        return {"signs": whole_group.T.reshape(1, -1)}

    def score(self, models: ModelArrays, batch: Batch, wanted: np.ndarray) -> np.ndarray:
        """The score is minus the number of signs that differ."""
        groups = models["signs"]
        elements = _in_eights(self.source.embed(batch.ubm, batch.totals))
        energies = np.einsum("ube,ube->ub", elements, elements)
        count = min(_COMPARED_BYTES, energies.shape[1])
        places = np.sort(np.argpartition(energies, -count, axis=1)[:, -count:], axis=1)
        utterances = np.arange(len(batch))[:, None]
        strongest = elements[utterances, places]
        weakest_squares = _WEAKEST_SQUARE / 8 * energies[utterances, places]
        masks = _as_bytes(np.square(strongest) > weakest_squares[..., None])
        distances = np.empty((len(batch), len(groups) * CONVERT_CHUNK), np.int32)
        differing_bits(groups, places.astype(np.int32), _as_bytes(strongest > 0), masks, distances)
        return -distances[:, : wanted.shape[1]]
