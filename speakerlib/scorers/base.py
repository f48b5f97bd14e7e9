"""The one interface behind which every back end stands."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from speakerlib.data.frames import Frames
from speakerlib.data.vectors import NO_VECTORS
from speakerlib.errors import InputError, require
from speakerlib.gmm.measures import QualityMeasures
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.selection import Alignment, Arrays, Selector, select_exact
from speakerlib.gmm.statistics import Statistics
from speakerlib.kernels.buffers import LINE, aligned, aligned_copy, round_up, scratch
from speakerlib.kernels.gaussians import mean_moments
from speakerlib.runtime.engine import at_once

CONVERT_CHUNK = 64  # `Scorer.convert` gets this many speakers at once, and fewer in its last call.

_THREAD_WORK = 8e6
_CACHED_BYTES = 3 << 20

Value = TypeVar("Value")
Source = Callable[[np.ndarray | None], np.ndarray]  # From a mask of wanted speakers to a whole array.
Fitted = Mapping[str, Any]  # What a scorer has learnt: named arrays, or the bytes of files in formats of their own.


def row_length(elements: int) -> int:
    """Returns the length of a speaker's or an utterance's row: whole cache lines, and one to spare for vector loads."""
    return round_up(elements, 32) + 32


class ModelArrays(Mapping[str, np.ndarray]):
    """A scorer's arrays. Taking one checks the rows of the wanted speakers, so rows that no one reads cost nothing."""

    def __init__(self, sources: Mapping[str, Source], wanted: np.ndarray | None = None) -> None:
        """`wanted` is an (utterances, speakers) mask, or None for everyone."""
        self._sources = sources
        self._wanted = wanted

    @staticmethod
    def of(arrays: Arrays) -> "ModelArrays":
        """Arrays that are in memory, and need no check."""
        return ModelArrays({name: partial(lambda array, _: array, array) for name, array in arrays.items()})

    @staticmethod
    def by_role(**children: "ModelArrays") -> "ModelArrays":
        """Like the function `by_role`, but it takes no array, and so checks none."""
        return ModelArrays(by_role(**{role: arrays._sources for role, arrays in children.items()}))

    def __getitem__(self, name: str) -> np.ndarray:
        return self._sources[name](self._wanted)

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)

    def __or__(self, other: "ModelArrays") -> "ModelArrays":
        return ModelArrays({**self._sources, **other._sources})

    def wanting(self, wanted: np.ndarray) -> "ModelArrays":
        return ModelArrays(self._sources, wanted)

    def of_child(self, role: str) -> "ModelArrays":
        """The arrays that `by_role` put under this role."""
        prefix = f"{role}."
        own = {name.removeprefix(prefix): source for name, source in self._sources.items() if name.startswith(prefix)}
        return ModelArrays(own, self._wanted)


def by_role(**children: Mapping[str, Value]) -> dict[str, Value]:
    """The arrays of several child scorers, as those of the scorer that holds them."""
    return {f"{role}.{name}": array for role, arrays in children.items() for name, array in arrays.items()}


class Batch:
    """Utterances of at least one frame each, and whatever has been computed of them so far.

    Utterance u is frames[starts[u]:starts[u + 1]]. Those are the frames to score: every `frame_step`th of `whole`.
    """

    def __init__(
        self, whole: Frames, ubm: DiagGmm, top_c: int, selector: Selector, threads: int = 1, frame_step: int = 1
    ) -> None:
        self.whole = whole
        self.heard_lengths = np.diff(whole.starts)
        self.frames, self.starts, _ = whole.every(frame_step)
        self.lengths = np.diff(self.starts)
        self.ubm = ubm
        self._top_c = min(top_c, ubm.size)
        self._selector = selector
        self.threads = threads
        self._kept: dict[Hashable, Any] = {}

    @staticmethod
    def of_totals(totals: np.ndarray, ubm: DiagGmm) -> "Batch":
        """Returns a batch of speech whose frames are gone. It serves scorers that read only `moments` or `totals`."""
        lengths = np.maximum(np.rint(totals[..., -1].sum(axis=1)).astype(int), 1)
        no_frames = Frames(np.empty((0, ubm.dim), np.float32), np.cumsum([0, *lengths]))
        batch = Batch(no_frames, ubm, 1, partial(select_exact, ubm))
        rows = batch.once("moments", lambda: aligned((len(totals), row_length(totals[0].size)), fill=0))
        rows[:, : totals[0].size] = totals.reshape(len(totals), -1) / lengths[:, None]
        return batch

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def has_frames(self) -> bool:
        """False for a batch `of_totals`."""
        return len(self.frames) > 0

    def once(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Computes a value on first use and keeps it for every scorer that gets this batch."""
        if key not in self._kept:
            self._kept[key] = compute()
        return self._kept[key]

    @property
    def vectors(self) -> np.ndarray:
        """(U, R), for a scorer that has "vectors" among its `inputs`. A network runs only when they are asked for."""
        require(self.whole.vectors, NO_VECTORS)
        return self.once("vectors", lambda: np.array([vector() for vector in self.whole.vectors]))

    @property
    def alignment(self) -> Alignment:
        return self.once("alignment", self._align)

    def parts(self, count: int, work: float) -> list[slice]:
        """Shares of `count` items for this batch's threads, if `work` multiplications are worth sharing."""
        step = round_up(-(-count // max(1, min(self.threads, int(work / _THREAD_WORK)))), 16)
        return [slice(start, min(count, start + step)) for start in range(0, count, step)]

    def _align(self) -> Alignment:
        parts = self.parts(len(self.frames), self.frames.size * self.ubm.size)
        alignments = at_once(lambda part: self._selector(self.frames[part], self._top_c), parts)
        if len(parts) == 1:
            return alignments[0]
        components, log_posteriors = (np.vstack(arrays) for arrays in zip(*alignments, strict=True))
        return Alignment(components, aligned_copy(log_posteriors))

    @property
    def moments(self) -> np.ndarray:
        """(U, M, D + 1): the mean over frames of posterior * [(frame - mean) / deviation, 1], for the top C."""
        return self.moment_rows[:, : self.ubm.size * (self.ubm.dim + 1)].reshape(len(self), self.ubm.size, -1)

    @property
    def totals(self) -> np.ndarray:
        """`moments` as sums over frames, where each frame stands in for those skipped after it."""
        return self.once("totals", lambda: self.moments * self.heard_lengths.astype(np.float32)[:, None, None])

    @property
    def moment_rows(self) -> np.ndarray:
        """`moments` with each utterance flat and padded to `row_length`."""
        return self.once("moments", lambda: self._gather_moments(self.starts))

    def moment_parts(self) -> Iterator[np.ndarray]:
        """`moment_rows`, a few at a time. That is faster for a scorer that reduces them to much less at once."""
        count = max(1, _CACHED_BYTES // (4 * self.ubm.size * (self.ubm.dim + 1)))
        if "moments" in self._kept or len(self) <= 2 * count:
            yield self.moment_rows
            return
        for first in range(0, len(self), count):
            yield self._gather_moments(self.starts[first : first + count + 1])

    def _gather_moments(self, starts: np.ndarray) -> np.ndarray:
        alignment = self.alignment
        rows = aligned((len(starts) - 1, row_length(self.ubm.size * (self.ubm.dim + 1))))
        space = scratch(4 * (rows.shape[1] + self._top_c) + LINE)
        mean_moments(self.frames, starts, *alignment, self.ubm.whiteners, space, rows)
        return rows


class BackgroundBatch(NamedTuple):
    """Pieces of a few seconds each, from the background's speech. All of a speaker's pieces come in one batch."""

    totals: np.ndarray  # (pieces, M, D + 1), as in a `Batch`.
    speakers: np.ndarray  # Each piece's speaker, by name.
    conditions: np.ndarray  # "clean", or the simulated condition.


class VectorBatch(NamedTuple):
    """What a background is made of for a scorer whose only `inputs` are vectors."""

    vectors: np.ndarray  # (utterances, R).
    speakers: np.ndarray


Background = Iterable[BackgroundBatch]  # It may be gone through any number of times.


@dataclass(frozen=True)
class Scorer(ABC):
    """A back end. Its dataclass fields are its options. It does no I/O, ranking or parallel work."""

    # Options that `convert` does not depend on, so that changing them keeps stored tables valid.
    scoring_options: ClassVar[tuple[str, ...]] = ()
    # The options that `fit` depends on, if not all the others.
    fitting_options: ClassVar[tuple[str, ...] | None] = None
    # What it reads of speech, apart from the scorers that it holds: "frames", "vectors" or both.
    inputs: ClassVar[tuple[str, ...]] = ("frames",)

    @property
    def learns(self) -> bool:
        """Whether `fit` must run first."""
        return type(self).fit is not Scorer.fit

    def fit(self, ubm: DiagGmm, background: Background) -> Fitted:
        """What the scorer learns from other people's speech. Its other methods then find that in `fitted`."""
        return {}

    @property
    def fitted(self) -> Fitted:
        return vars(self).get("_fitted", {})

    @abstractmethod
    def convert(self, ubm: DiagGmm, statistics: Statistics) -> Arrays:
        """Named arrays for some speakers. Those of successive calls are joined along the first axis."""

    @abstractmethod
    def score(self, models: ModelArrays, batch: Batch, wanted: np.ndarray) -> np.ndarray:
        """(utterances, speakers) log ratios against the UBM, per frame. Only those marked in `wanted` are read."""

    def score_listed(self, models: ModelArrays, batch: Batch, wanted: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Returns the scores of a shortlist: row u is for the speakers columns[u], whom `wanted` marks."""
        return np.take_along_axis(self.score(models, batch, wanted), columns, axis=1)

    def score_parts(
        self, models: ModelArrays, batch: Batch, wanted: np.ndarray, columns: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Returns arrays whose sum is `score` or, with `columns`, `score_listed`. A fusion has several."""
        if columns is None:
            return [np.asarray(self.score(models, batch, wanted))]
        return [self.score_listed(models, batch, wanted, columns)]

    def shared(self, ubm: DiagGmm) -> Arrays:
        """Arrays that all speakers share. `score` finds them in `models` too."""
        return {}

    def embed(self, ubm: DiagGmm, totals: np.ndarray) -> np.ndarray:
        """A vector for each utterance."""
        raise InputError(f"the scorer {type(self).__name__} has no vectors; choose scorer=ivector, isv or gmm")

    def traits(self, models: ModelArrays, batch: Batch) -> tuple[QualityMeasures, QualityMeasures]:
        """Returns the quality measures of the utterances and of the speakers, for a calibration that heeds them."""
        raise InputError(f"the scorer {type(self).__name__} cannot describe recordings; isv can")

    def size(self, ubm: DiagGmm, speakers: int) -> int:
        """The bytes that converting takes, so that what cannot fit is refused first; 0 if unknown."""
        return 0

    def selector(self, models: ModelArrays, ubm: DiagGmm) -> Selector | None:
        """How to align the batch, if not by the user's `selector`."""
        return None

    def shortlist(self) -> int | None:
        """How many speakers can get a score for one utterance, if not all."""
        return None

    def answering(self, count: int) -> "Scorer":
        """This scorer, able to rank at least `count` speakers."""
        return self

    def final(self, models: ModelArrays) -> tuple["Scorer", ModelArrays]:
        """The scorer whose scale the scores are on, and its arrays. It scores the cohort."""
        return self, models


def child(default: str) -> Any:
    """A field that holds another scorer, by default the one registered under this name."""

    def create() -> Scorer:
        from speakerlib.scorers.registry import create_scorer

        return create_scorer(default)

    return field(default_factory=create, metadata={"scorer": default})


def utterances_per_pass(wanted: np.ndarray, lanes: int, gain: float) -> int:
    """How many utterances a kernel should take together: all, for the union of their speakers, or one.

    A kernel serves `lanes` speakers at a time, and is `gain` times as fast when utterances share them.
    """
    together = len(wanted) * round_up(int(wanted.any(axis=0).sum()), lanes)
    apart = len(wanted) * round_up(-(-int(np.count_nonzero(wanted)) // len(wanted)), lanes)
    return len(wanted) if together <= gain * apart else 1
