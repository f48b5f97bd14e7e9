"""The diarization error rate (DER), as pyannote.metrics defines it."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from speakerlib.errors import require

COLLAR = 0.5  # Seconds, half of them on each side of a boundary.

Turns = Sequence[Sequence[Any]]  # Each begins with its start, its end and its speaker.


class Errors(NamedTuple):
    """Seconds of speech, in which two speakers at once count twice."""

    speech: float
    missed: float
    false_alarm: float
    confusion: float

    @staticmethod
    def pooled(errors: Iterable["Errors"]) -> "Errors":
        return Errors(*map(sum, zip(Errors(0, 0, 0, 0), *errors, strict=True)))

    def metrics(self) -> dict[str, float]:
        """Returns the percentages. Where no one speaks, any false alarm is 100%."""
        parts = {"missed": self.missed, "false_alarm": self.false_alarm, "confusion": self.confusion}
        whole = self.speech or self.false_alarm or 1
        percentages = {f"{name}_percent": 100 * seconds / whole for name, seconds in parts.items()}
        return {"der_percent": sum(percentages.values()), **percentages, "speech_seconds": self.speech}


def _coverage(spans: Sequence[Sequence[Any]], times: np.ndarray, rows: Sequence[int] | None = None) -> Any:
    """Returns a sparse matrix of how many spans of each row cover each interval between two neighbouring times."""
    from scipy.sparse import csr_array

    rows = [0] * len(spans) if rows is None else rows
    firsts, ends = (np.searchsorted(times, [span[side] for span in spans]) for side in (0, 1))
    columns = np.concatenate([np.zeros(0, int), *map(np.arange, firsts, ends)])
    places = np.repeat(np.array(rows, int), ends - firsts), columns
    return csr_array((np.ones(len(columns)), places), shape=(max(rows, default=0) + 1, len(times) - 1))


def _speaker_numbers(turns: Turns) -> list[int]:
    return np.unique([turn[2] for turn in turns], return_inverse=True)[1].tolist()


def diarization_errors(
    reference: Turns, hypothesis: Turns, collar: float = COLLAR, scored: Sequence[tuple[float, float]] | None = None
) -> Errors:
    """Compares the turns of one recording, under the best mapping of their speakers. `scored` are a UEM's stretches."""
    from scipy.optimize import linear_sum_assignment

    require(0 <= collar < math.inf, f"collar={collar} must be seconds from 0 up")
    reference = [turn for turn in reference if turn[1] > turn[0]]
    collars = [(time - collar / 2, time + collar / 2) for turn in reference for time in turn[:2]]
    spans = [*reference, *hypothesis, *collars, *(scored or ())]
    times = np.unique([0.0, 1.0, *(time for span in spans for time in span[:2])])
    seconds = np.diff(times) * (_coverage(collars, times).sum(axis=0) == 0)
    if scored is not None:
        seconds *= _coverage(scored, times).sum(axis=0) > 0

    truth = _coverage(reference, times, _speaker_numbers(reference))
    found = _coverage(hypothesis, times, _speaker_numbers(hypothesis))
    speakers, voices = linear_sum_assignment((truth.multiply(seconds) @ found.T).toarray(), maximize=True)
    correct = truth[speakers].minimum(found[voices]).sum(axis=0)
    speaking = truth.sum(axis=0)
    claimed = found.sum(axis=0)
    both = np.minimum(speaking, claimed)
    return Errors(*(float(count @ seconds) for count in (speaking, speaking - both, claimed - both, both - correct)))
