"""Decides which segments of speech are one person's, by a background's likelihood ratios."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from speakerlib.diarization import scatter
from speakerlib.diarization.clustering import average, clusters, least_harm, pair_weights, renumbered
from speakerlib.diarization.tuning import TUNED, Tuning
from speakerlib.networks.speaker import unit
from speakerlib.recognition.background import CalibratedBackground
from speakerlib.recognition.pair_model import discounted

_AT_ONCE = 128  # Segments that are compared with each other. The voices found among them meet the next ones.
_LONG_FRAMES = 3000
_NEVER = -1e9
_BREATH_FRAMES = 15  # A change of speaker mostly takes a longer pause.
_SCRAP_SHARE = 0.25  # Of the largest voice.


@dataclass(frozen=True)
class Segment:
    """Speech of one person."""

    statistics: np.ndarray  # Rows of [sum, count] on the background's UBM.
    scatter: np.ndarray | None = None  # Only segments of one recording have one.
    channel: int | None = None  # The sides of a call are different people.
    unit: float = 1.0  # Of the distances between scatters.
    turns: tuple[tuple[int, int], ...] = ()  # The first and the last frame of each.
    vector: np.ndarray | None = None  # The sum of a speaker network's vectors, each times the frames it stands for.

    @staticmethod
    def pooled(segments: Sequence["Segment"]) -> "Segment":
        def total(field: str) -> Any:
            values = [getattr(segment, field) for segment in segments]
            return None if values[0] is None else sum(values[1:], values[0])

        return replace(segments[0], **{field: total(field) for field in ("statistics", "scatter", "turns", "vector")})


def _background_llrs(background: CalibratedBackground, segments: Sequence[Segment], only_ranks: bool) -> np.ndarray:
    model = background.calibrator.pairs
    evidence = background.mutual_evidence(np.array([segment.statistics for segment in segments]))
    llrs = model.llrs(evidence)
    llrs = (llrs + llrs.T) / 2
    excess = model.excess(evidence.measured.tests)
    return llrs if only_ranks else discounted(llrs, (excess + excess[:, None]) / 2)  # Strange speech keeps its order.


def _turn_taking(segments: Sequence[Segment]) -> tuple[np.ndarray, np.ndarray]:
    """Returns each segment's number of turns, and how often each two follow each other without a pause."""
    turns = sorted((*turn, number) for number, segment in enumerate(segments) for turn in segment.turns)
    firsts, lasts, owners = np.array(turns).T
    is_seamless = firsts[1:] - lasts[:-1] < _BREATH_FRAMES
    handovers = np.zeros((len(segments), len(segments)))
    np.add.at(handovers, (owners[:-1], owners[1:]), is_seamless)
    return np.bincount(owners[np.diff(owners, prepend=-1) != 0]), handovers + handovers.T


def pair_terms(background: CalibratedBackground, segments: Sequence[Segment]) -> list[np.ndarray]:
    """Returns a matrix for each kind of evidence on whether two segments of one recording are one person's."""
    scatters = np.array([segment.scatter for segment in segments])
    frames = scatter.counts(scatters).clip(1)
    units = np.log([segment.unit for segment in segments])
    turns, handovers = _turn_taking(segments)
    turn_lengths = np.log(frames / (100 * turns))
    terms = [
        _background_llrs(background, segments, False),
        np.log(scatter.mean_distances(scatters) + 0.01),
        np.log(pair_weights(np.minimum(frames, _LONG_FRAMES)) / 100),  # One voice is seldom cut into two long parts.
        (units + units[:, None]) / 2,
        np.minimum(turn_lengths, turn_lengths[:, None]),  # Short turns are often just one kind of sound.
        handovers / np.minimum(turns, turns[:, None]),
        np.ones((len(segments), len(segments))),
    ]
    if segments[0].vector is not None:
        vectors = unit(np.array([segment.vector for segment in segments]))
        terms.append(vectors @ vectors.T)
    return terms


def pair_llr(
    background: CalibratedBackground, segments: Sequence[Segment], only_ranks: bool = False, tuning: Tuning = TUNED
) -> np.ndarray:
    """Returns about the log odds that each two segments are one person. With `only_ranks`, just their order holds."""
    if segments[0].scatter is None:
        return _background_llrs(background, segments, only_ranks)
    llrs = np.tensordot(tuning.pair_weights, pair_terms(background, segments), 1)
    channels = np.array([segment.channel for segment in segments])
    return np.where(channels[:, None] == channels, llrs, _NEVER)


class Clusterer:
    """Merges segments into people."""

    def __init__(
        self,
        background: CalibratedBackground,
        segments: Iterable[Segment],
        count: int | None,
        threshold: float,
        tuning: Tuning = TUNED,
    ) -> None:
        """Without a `count` of people, segments merge while their `pair_llr` passes `threshold`."""
        self.labels = np.zeros(0, int)  # For each segment, its person's number.
        self.people: list[Segment] = []
        self._background = background
        self._count = count
        self._tuning = tuning
        self._threshold = threshold
        remaining = iter(segments)
        new = list(islice(remaining, _AT_ONCE))
        while new:
            known = len(self.people)
            self.labels = np.append(self.labels, known + np.arange(len(new)))
            self.people += new
            new = list(islice(remaining, max(_AT_ONCE, known)))
            self.merge(down_to=None if new else count)

    def merge(self, down_to: int | None = None) -> None:
        """Runs a round in which each person found so far is one segment. `down_to` a number ignores the threshold."""
        fewest = down_to or self._count or 1
        if len(self.people) <= fewest:
            return
        frames = np.array([person.statistics[:, -1].sum() for person in self.people], float)
        llrs = pair_llr(self._background, self.people, bool(down_to), self._tuning)
        # Within a recording, a scrap must not keep one of the counted places and force two people into another.
        linkage = least_harm if down_to and self.people[0].scatter is not None else average
        self._join(clusters(llrs, frames, linkage, fewest, -np.inf if down_to else self._threshold))

    def absorb_scraps(self) -> None:
        """Gives each small voice of a recording to the most similar large one, unless it is clearly another person.

        Laughs and other odd sounds differ from everything, and would each pass for someone.
        """
        if len(self.people) < 2:
            return
        frames = scatter.counts(np.array([person.scatter for person in self.people]))
        is_small = frames < min(100 * self._tuning.small_voice, _SCRAP_SHARE * frames.max())
        if is_small.any():
            llrs = np.where(is_small, -np.inf, pair_llr(self._background, self.people, tuning=self._tuning))
            # Among many voices, one is similar by chance.
            least = self._threshold - self._tuning.small_voice_allowance + np.log(np.count_nonzero(~is_small))
            joins = is_small & (llrs.max(axis=1) > least)
            self._join(renumbered(np.where(joins, llrs.argmax(axis=1), np.arange(len(frames)))))

    def _join(self, merged: np.ndarray) -> None:
        """Pools the people who have one label."""
        self.labels = merged[self.labels]
        members = [np.flatnonzero(merged == label) for label in range(merged.max() + 1)]
        self.people = [Segment.pooled([self.people[number] for number in own]) for own in members]
