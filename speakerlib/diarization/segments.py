"""Decides which segments of speech are one person's, by a background's likelihood ratios."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from speakerlib.diarization import scatter
from speakerlib.diarization.clustering import average, clusters, pair_weights
from speakerlib.recognition.background import CalibratedBackground
from speakerlib.recognition.pair_model import discounted

_AT_ONCE = 128  # Segments that are compared with each other. The voices found among them meet the next ones.
_DISTANCE_WEIGHT = 4.0
_NEUTRAL_DISTANCE = 2.0
_NEUTRAL_FRAMES = 450
_LONG_FRAMES = 3000
_NEVER = -1e3


@dataclass(frozen=True)
class Segment:
    """Speech of one person."""

    statistics: np.ndarray  # Rows of [sum, count] on the background's UBM.
    scatter: np.ndarray | None = None  # Only segments of one recording have one.
    channel: int | None = None  # The sides of a call are different people.
    unit: float = 1.0  # Of the distances between scatters.

    @staticmethod
    def pooled(segments: Sequence["Segment"]) -> "Segment":
        scatters = [segment.scatter for segment in segments if segment.scatter is not None]
        statistics = np.sum([segment.statistics for segment in segments], axis=0)
        return replace(segments[0], statistics=statistics, scatter=np.sum(scatters, axis=0) if scatters else None)


def pair_llr(background: CalibratedBackground, segments: Sequence[Segment], only_ranks: bool = False) -> np.ndarray:
    """Returns about the log odds that each two segments are one person. With `only_ranks`, just their order holds."""
    model = background.calibrator.pairs
    evidence = background.mutual_evidence(np.array([segment.statistics for segment in segments]))
    llrs = model.llrs(evidence)
    llrs = (llrs + llrs.T) / 2
    own_excess = model.excess(evidence.measured.tests)
    excess = (own_excess + own_excess[:, None]) / 2
    if segments[0].scatter is None:
        return llrs if only_ranks else discounted(llrs, excess)  # Strange speech has no better order.

    scatters = np.array([segment.scatter for segment in segments])
    # The longer two segments are, the less likely it is that one voice was cut in two.
    llrs -= np.log(pair_weights(np.clip(scatter.counts(scatters), 1, _LONG_FRAMES)) / _NEUTRAL_FRAMES)
    distances = scatter.distances(scatters) / np.array([segment.unit for segment in segments])
    llrs = discounted(llrs, excess) - _DISTANCE_WEIGHT * np.log(distances / _NEUTRAL_DISTANCE)
    channels = np.array([segment.channel for segment in segments])
    return np.where(channels[:, None] == channels, llrs, _NEVER)


class Clusterer:
    """Merges segments into people."""

    def __init__(
        self, background: CalibratedBackground, segments: Iterable[Segment], count: int | None, threshold: float
    ) -> None:
        """Without a `count` of people, segments merge while their `pair_llr` passes `threshold`."""
        self.labels = np.zeros(0, int)  # For each segment, its person's number.
        self.people: list[Segment] = []
        self._background = background
        self._count = count
        self._threshold = threshold
        remaining = iter(segments)
        new = list(islice(remaining, _AT_ONCE))
        while new:
            known = len(self.people)
            self.labels = np.append(self.labels, known + np.arange(len(new)))
            self.people += new
            new = list(islice(remaining, max(_AT_ONCE, known)))
            self.merge(down_to_count=bool(count and not new))

    def merge(self, down_to_count: bool = False) -> None:
        """Runs a round in which each person found so far is one segment. `down_to_count` ignores the threshold."""
        people = self.people
        fewest = self._count or 1
        if len(people) <= fewest:
            return
        frames = np.array([person.statistics[:, -1].sum() for person in people])
        llrs = pair_llr(self._background, people, only_ranks=down_to_count)
        merged = clusters(llrs, frames, average, fewest, -np.inf if down_to_count else self._threshold)
        self.labels = merged[self.labels]
        members = [np.flatnonzero(merged == label) for label in range(merged.max() + 1)]
        self.people = [Segment.pooled([people[number] for number in own]) for own in members]
