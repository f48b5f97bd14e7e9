"""The background's speech as scorers learn from it, in memory and time that do not grow with it."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from speakerlib.audio.conditions import CLEAN
from speakerlib.data.copies import background_sample
from speakerlib.data.dataset import BATCH_UTTERANCES, Dataset
from speakerlib.data.frames import join
from speakerlib.errors import require
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.selection import SELECTORS, Selector
from speakerlib.kaldi.script import Entry
from speakerlib.runtime.engine import Engine, batched
from speakerlib.scorers.base import BackgroundBatch, Batch, Scorer, VectorBatch
from speakerlib.system import PLAIN

_PIECE_FRAMES = 400  # The speech in a piece of a recording.


class _Source(NamedTuple):
    entry: Entry
    speaker: str
    condition: str
    pieces: int  # The most to take.


def _gather(ubm: DiagGmm, selector: Selector, sources: list[_Source]) -> BackgroundBatch:
    matrices = []
    places = []
    speakers = []
    conditions = []
    for entry, speaker, condition, most in sources:
        frames = entry.read()
        count = max(1, round(len(frames) / _PIECE_FRAMES))
        for piece in np.array_split(frames, count)[:most] if frames.size else ():
            matrices.append(piece)
            places.append(entry.where)
            speakers.append(speaker)
            conditions.append(condition)
    batch = Batch(join(matrices, places, ubm.dim, "the UBM"), ubm, PLAIN.top_c, selector)
    return BackgroundBatch(batch.totals, np.array(speakers), np.array(conditions))


def _sources(data: Dataset, keys: Iterable[str]) -> Iterator[_Source]:
    """Speaker by speaker. Without simulated copies, the features themselves are cut into pieces."""
    for key, pieces in background_sample({key: data.speakers[key] for key in keys}).items():
        speaker = data.speakers[key]
        if key in data.copies:
            own = (copy for copy in data.copies[key] if copy.piece < pieces)
            yield from (_Source(copy.entry, speaker, copy.condition, 1) for copy in own)
        elif key in data.entries:
            yield _Source(data.entries[key], speaker, CLEAN, pieces)


def background_for(
    scorer: Scorer, data: Dataset, ubm: DiagGmm, engine: Engine, keys: Iterable[str] | None = None
) -> Iterable[Any]:
    """Returns what this scorer's `fit` takes. `keys` are the utterances to choose from, if not all."""
    if scorer.inputs != ("vectors",):
        return BackgroundSpeech(data, ubm, engine, keys)
    chosen = [key for key in (data.entries if keys is None else keys) if key in data.entries]
    speakers = [data.speakers[key] for key in chosen]
    require(len(set(speakers)) > 1, f"{data.folder} needs vectors of several speakers to learn from")
    return [VectorBatch(np.array([data.vector(key) for key in chosen]), np.array(speakers))]


class BackgroundSpeech:
    """Each pass computes the statistics anew, on the engine, which is about as quick as reading them would be."""

    def __init__(self, data: Dataset, ubm: DiagGmm, engine: Engine, keys: Iterable[str] | None = None) -> None:
        """`keys` are the utterances to choose from, if not all."""
        sources = _sources(data, data.speakers if keys is None else keys)
        speakers = [list(own) for _, own in groupby(sources, attrgetter("speaker"))]
        runs = batched(speakers, lambda own: sum(source.pieces for source in own), BATCH_UTTERANCES)
        self._tasks = [list(chain(*run)) for run in runs]
        require(self._tasks, f"{data.folder} holds no speech to learn from")
        self._gather = partial(_gather, ubm, SELECTORS["hash"].selector(ubm))
        self._engine = engine

    def __iter__(self) -> Iterator[BackgroundBatch]:
        return self._engine.map(self._gather, self._tasks)
