"""HDDM, DMM and HDDMM: the MAP models as tables, after Ye, Mak and Mak, "Fast GMM Computation for Speaker
Verification Using Scalar Quantization and Discrete Densities".
"""

from abc import abstractmethod
from collections.abc import Sized
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

import numpy as np

from speakerlib.errors import require
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.quantiser import StreamLayout, bin_probabilities, lloyd_max
from speakerlib.gmm.selection import Arrays, Selector, discrete_tables, select_discrete
from speakerlib.gmm.statistics import Statistics
from speakerlib.kernels.buffers import LINE, round_up
from speakerlib.kernels.lookup import sum_cells
from speakerlib.scorers.base import CONVERT_CHUNK, Batch, ModelArrays, row_length
from speakerlib.scorers.gmm import MapScorer, mixture_scores

MAX_BITS = 8
_MAX_CELLS = 1 << 30  # Cells are numbered in int32.

Bits = int | tuple[int, ...] | None
Streams = int | tuple[int | tuple[int, ...], ...] | None


def _even_parts(total: int, count: int) -> list[int]:
    return [total // count + (part < total % count) for part in range(count)]


def _stream_dims(streams: Any, dim: int) -> tuple[tuple[int, ...], ...]:
    """From a number of streams, their sizes, or their dimensions."""
    problem = f"scorer.streams={streams} does not share out the {dim} dimensions, each to one stream"
    if isinstance(streams, int):
        require(1 <= streams <= dim, problem)
        streams = _even_parts(dim, streams)
    if all(isinstance(size, int) for size in streams):
        require(sum(streams) == dim and min(streams) > 0, problem)
        streams = [range(end - size, end) for size, end in zip(streams, accumulate(streams), strict=True)]
    require(all(isinstance(stream, Sized) and len(stream) for stream in streams), problem)
    require(sorted(d for stream in streams for d in stream) == list(range(dim)), problem)
    return tuple(map(tuple, streams))


@dataclass(frozen=True)
class Discrete(MapScorer):
    """A scorer of quantised frames. `bits` is one number, or one for each dimension."""

    bits: Bits = 3

    @abstractmethod
    def stream_dims(self, dim: int) -> tuple[tuple[int, ...], ...]: ...

    @abstractmethod
    def paper_size(self, components: int, dim: int) -> int:
        """One model's bytes by the paper's Table 1, which assumes float32 probabilities."""

    def default_bits(self, streams: tuple[tuple[int, ...], ...]) -> dict[int, int]:
        return {d: 3 for stream in streams for d in stream}

    def layout(self, dim: int) -> StreamLayout:
        return _layout(self, dim)

    def speaker_bins(self, ubm: DiagGmm, speaker: Statistics | None) -> list[np.ndarray]:
        """A speaker's bin probabilities, or the UBM's."""
        means = ubm.means if speaker is None else speaker.map_means(ubm, self.relevance)[0]
        return bin_probabilities(means, ubm.deviations, lloyd_max(ubm, self.layout(ubm.dim).bits))

    def encode(self, layout: StreamLayout, models: Arrays, batch: Batch) -> np.ndarray:
        return batch.once(layout, lambda: layout.encode(batch.frames, models["thresholds"]))


@lru_cache(maxsize=32)
def _layout(scorer: Discrete, dim: int) -> StreamLayout:
    if isinstance(bits := scorer.bits, tuple):
        require(
            len(bits) == dim,
            f"scorer.bits suits {len(bits)} dimensions, but the models have {dim}; use scorer=hddm or other bits",
        )
    streams = scorer.stream_dims(dim)
    if not isinstance(bits, tuple):
        bits = tuple(scorer.default_bits(streams)[d] for d in range(dim)) if bits is None else (bits,) * dim
    require(
        min(bits) >= 0 and 1 <= max(bits) <= MAX_BITS,
        f"scorer.bits must be 0 to {MAX_BITS} per dimension, and not all 0",
    )
    return StreamLayout(bits, streams)


@dataclass(frozen=True)
class Dmm(Discrete):
    """Discrete mixture model: a table per component and dimension."""

    def stream_dims(self, dim: int) -> tuple[tuple[int, ...], ...]:
        return _stream_dims(dim, dim)

    def paper_size(self, components: int, dim: int) -> int:
        return 4 * components * (sum(self.layout(dim).cells) + 1)

    def size(self, ubm: DiagGmm, speakers: int) -> int:
        layout = self.layout(ubm.dim)
        selection = round_up(ubm.size, 128) * (2 * sum(layout.cells) + 8 * max(layout.cells))
        return 2 * speakers * row_length(ubm.size * int(layout.levels.sum())) + selection

    def shared(self, ubm: DiagGmm) -> Arrays:
        require(sum(self.layout(ubm.dim).cells) <= _MAX_CELLS, "the streams have too many cells; use more streams")
        return discrete_tables(ubm, self.layout(ubm.dim))

    def selector(self, models: Arrays, ubm: DiagGmm) -> Selector:
        return partial(select_discrete, ubm, self.layout(ubm.dim), models)

    def convert(self, ubm: DiagGmm, statistics: Statistics) -> Arrays:
        """Log ratios to the UBM in 16 bits, in a step that keeps any frame's sum of them in 16 bits too."""
        background = np.vstack(self.speaker_bins(ubm, None))
        firsts = np.append(0, np.cumsum(self.layout(ubm.dim).levels)[:-1])
        tables = np.zeros((len(statistics.counts), row_length(background.size)), np.uint16)
        steps = np.empty(len(tables), np.float32)
        for s, speaker in enumerate(statistics.each()):
            ratios = np.log(np.vstack(self.speaker_bins(ubm, speaker)) / background)
            steps[s] = max(np.maximum.reduceat(abs(ratios), firsts).sum(axis=0).max(), 1e-6) / (32767 - ubm.dim)
            tables[s, : ratios.size] = (np.rint(ratios / steps[s]) + 32768).astype(np.uint16).T.ravel()
        return {"ratios": tables, "steps": steps}

    def score(self, models: Arrays, batch: Batch, wanted: np.ndarray) -> np.ndarray:
        layout = _layout(Dmm(bits=self.bits), batch.ubm.dim)
        bins = self.encode(layout, models, batch)
        return mixture_scores(models["ratios"], sum(layout.cells), models["steps"], bins, batch, wanted)


@dataclass(frozen=True)
class Hddmm(Dmm):
    """High-density discrete mixture model: a DMM whose dimensions are looked up in groups.

    Grouping pays in the search through all of the UBM. A speaker is needed at C components only, so
    speakers keep the DMM's far smaller tables, which give the same sums.
    """

    streams: Streams = None

    def stream_dims(self, dim: int) -> tuple[tuple[int, ...], ...]:
        return _stream_dims((dim + 1) // 2 if self.streams is None else self.streams, dim)

    def paper_size(self, components: int, dim: int) -> int:
        return 4 * components * sum(self.layout(dim).cells)


@dataclass(frozen=True)
class Hddm(Discrete):
    """High-density discrete model: a whole mixture as one table per stream, so a frame costs a few look-ups."""

    bits: Bits = None
    streams: Streams = None

    def stream_dims(self, dim: int) -> tuple[tuple[int, ...], ...]:
        return _stream_dims(-(-dim // 12) if self.streams is None else self.streams, dim)

    def default_bits(self, streams: tuple[tuple[int, ...], ...]) -> dict[int, int]:
        """20 bits for the first stream and 12 for each other, as in the paper's HDDM-i; 1 to 4 per dimension."""
        shares = (_even_parts(12 if k else 20, len(stream)) for k, stream in enumerate(streams))
        return {
            d: min(4, max(1, bits))
            for stream, share in zip(streams, shares, strict=True)
            for d, bits in zip(stream, share, strict=True)
        }

    def paper_size(self, components: int, dim: int) -> int:
        return 4 * sum(self.layout(dim).cells)

    def size(self, ubm: DiagGmm, speakers: int) -> int:
        cells = sum(self.layout(ubm.dim).cells)
        return cells * (speakers + 3 * min(speakers, CONVERT_CHUNK) + 16)

    def shared(self, ubm: DiagGmm) -> Arrays:
        require(sum(self.layout(ubm.dim).cells) <= _MAX_CELLS, "the streams have too many cells; use more streams")
        return {"thresholds": lloyd_max(ubm, self.layout(ubm.dim).bits)}

    def probabilities(self, ubm: DiagGmm, speaker: Statistics | None) -> np.ndarray:
        """The streams' tables end to end. Each is one matrix product of its two halves."""
        layout = self.layout(ubm.dim)
        tables = []
        bins = [table.astype(np.float32) for table in self.speaker_bins(ubm, speaker)]
        for stream in layout.streams:
            running = np.cumsum([layout.bits[d] for d in stream])
            middle = int(np.searchsorted(running, running[-1] / 2, "right"))
            left, right = (layout.combine(bins, dims, np.multiply) for dims in (stream[:middle], stream[middle:]))
            # The floor keeps products clear of denormals, which are very slow.
            tables.append(
                (np.maximum(left * ubm.weights.astype(np.float32), 1e-18) @ np.maximum(right, 1e-18).T).ravel()
            )
        return np.concatenate(tables)

    def convert(self, ubm: DiagGmm, statistics: Statistics) -> Arrays:
        """128 + log ratio / step in a byte, speakers side by side, so that one cache line serves 64 of them."""
        background = self.probabilities(ubm, None)
        count = len(statistics.counts)
        width = 1 << (count - 1).bit_length()  # So that no cell straddles two lines.
        by_speaker = np.full((width, len(background) + LINE), 128, np.uint8)
        steps = np.empty(count, np.float32)
        for s, speaker in enumerate(statistics.each()):
            ratios = np.log(self.probabilities(ubm, speaker) / background)
            steps[s] = max(ratios.max(), -ratios.min(), 1e-6) / 127
            by_speaker[s, : len(ratios)] = ratios * (1 / steps[s]) + 128.5
        by_cell = np.empty(by_speaker.shape[::-1], np.uint8)
        for start in range(0, len(by_cell), 512):  # A transposition in pieces that stay in cache.
            by_cell[start : start + 512] = by_speaker[:, start : start + 512].T
        return {"ratios": by_cell.reshape(by_speaker.shape), "steps": steps}

    def score(self, models: ModelArrays, batch: Batch, wanted: np.ndarray) -> np.ndarray:
        codes = self.encode(self.layout(batch.ubm.dim), models, batch)
        speakers = wanted.shape[1]
        # A speaker's bytes lie in all the rows of their block, so all of those must be checked.
        blocks = np.logical_or.reduceat(wanted.any(axis=0), np.arange(0, speakers, LINE))
        whole = models.wanting(blocks.repeat(LINE)[None, :speakers])
        scores = np.zeros((len(batch), round_up(speakers, LINE)))
        sum_cells(codes, batch.starts, whole["ratios"], whole["steps"], wanted, scores)
        return scores[:, :speakers]


def _paper_hddm(two_bit_dims: int) -> Hddm:
    return Hddm(bits=(2,) * two_bit_dims + (1,) * (24 - two_bit_dims), streams=2)


# The paper's Table 2.
hddm_a, hddm_b, hddm_c, hddm_d, hddm_e, hddm_f, hddm_g, hddm_h, hddm_i = map(_paper_hddm, range(9))
dmm_a, dmm_b, dmm_c, dmm_d = (Dmm(bits=bits) for bits in (1, 2, 3, 4))
hddmm_a, hddmm_b, hddmm_c = (Hddmm(streams=streams) for streams in (12, 8, 6))
