"""The ways to find each frame's top C components of the UBM."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from speakerlib.gmm.cells import cell_tables
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.quantiser import StreamLayout, cost_table, lloyd_max
from speakerlib.kernels import cells, gaussians, lookup
from speakerlib.kernels.buffers import aligned, scratch

Arrays = Mapping[str, np.ndarray]

_SQ_BITS = 3
_SQ_MARGIN = 0.3  # Nats, times the root of the dimension, as the quantisation noise grows.
_HASH_FEWEST = 128  # Components. In a smaller UBM, the lists would spare too little.
_HASH_SPARE = 4  # A list must be so many times as long as C.


class Alignment(NamedTuple):
    """(T, C) components, best first, and the logs of their posteriors renormalised over those C."""

    components: np.ndarray
    log_posteriors: np.ndarray


# Takes `aligned` frames and C, which is at most the number of components.
Selector = Callable[[np.ndarray, int], Alignment]


def _align(count: int, top: int, kernel: Callable[..., None], *arguments: object) -> Alignment:
    alignment = Alignment(np.empty((count, top), np.int32), aligned((count, top)))
    kernel(*arguments, *alignment)
    return alignment


def select_exact(ubm: DiagGmm, frames: np.ndarray, top: int) -> Alignment:
    space = scratch(gaussians.scratch_size(ubm.size))
    return _align(len(frames), top, gaussians.select_exact, frames, ubm.panels, ubm.constants, ubm.size, space)


def _sq_layout(ubm: DiagGmm) -> StreamLayout:
    return StreamLayout.grouped([_SQ_BITS] * ubm.dim, 2)


def _sq_per_nat(ubm: DiagGmm) -> float:
    """Lets a typical frame's best cost fit in a byte with room to spare."""
    return 255 / (1.5 * ubm.dim + 12)


def sq_tables(ubm: DiagGmm) -> Arrays:
    """An HDDMM of pairs of dimensions, in bytes."""
    layout = _sq_layout(ubm)
    thresholds = lloyd_max(ubm, layout.bits)
    return {
        "thresholds": thresholds,
        "costs": cost_table(ubm, layout, thresholds, np.uint8, _sq_per_nat(ubm)),
    }


def select_sq(ubm: DiagGmm, tables: Arrays, frames: np.ndarray, top: int) -> Alignment:
    """The tables shortlist, and exact costs rank the shortlist."""
    margin = round(_SQ_MARGIN * ubm.dim**0.5 * _sq_per_nat(ubm))
    if ubm.size < 32 * top:
        return select_exact(ubm, frames, top)  # Which is then the faster.
    codes = _sq_layout(ubm).encode(frames, tables["thresholds"])
    costs = tables["costs"]
    arguments = frames, codes, costs, ubm.whiteners, ubm.constants, margin, scratch(lookup.scratch_size(costs))
    return _align(len(frames), top, lookup.select_shortlisted, *arguments)


def hash_tables(ubm: DiagGmm) -> Arrays:
    """Cells and their lists of components, or nothing for a small UBM."""
    return cell_tables(ubm) if ubm.size >= _HASH_FEWEST else {}


def select_hash(ubm: DiagGmm, tables: Arrays, frames: np.ndarray, top: int) -> Alignment:
    """A frame goes to its nearest cell, and exact costs rank that cell's list."""
    if not tables or tables["lists"].shape[1] < _HASH_SPARE * top:
        return select_exact(ubm, frames, top)
    lists = tables["lists"]
    space = scratch(cells.scratch_size(ubm.dim, len(lists), top))
    nearest = np.empty(len(frames), np.int32)
    cells.nearest_cells(frames, tables["scaling"], tables["centres"], space, nearest)
    return _align(len(frames), top, cells.select_listed, frames, nearest, lists, ubm.whiteners, ubm.constants, space)


class Method(NamedTuple):
    """What a value of `selector` stands for."""

    tables: Callable[[DiagGmm], Arrays]
    select: Callable[[DiagGmm, Arrays, np.ndarray, int], Alignment]

    def selector(self, ubm: DiagGmm, tables: Arrays | None = None) -> Selector:
        """The selector for this UBM. It makes the tables if they are not given."""
        return partial(self.select, ubm, dict(self.tables(ubm) if tables is None else tables))


def _no_tables(ubm: DiagGmm) -> Arrays:
    return {}


def _select_without_tables(ubm: DiagGmm, tables: Arrays, frames: np.ndarray, top: int) -> Alignment:
    return select_exact(ubm, frames, top)


SELECTORS: Mapping[str, Method] = {
    "exact": Method(_no_tables, _select_without_tables),
    "sq": Method(sq_tables, select_sq),
    "hash": Method(hash_tables, select_hash),
}


def _discrete_per_nat(ubm: DiagGmm) -> float:
    """Lets 16 bits hold 256 nats, or four for each dimension if that is more."""
    return 65536 / max(256, 4 * ubm.dim)


def discrete_tables(ubm: DiagGmm, layout: StreamLayout) -> Arrays:
    thresholds = lloyd_max(ubm, layout.bits)
    return {"thresholds": thresholds, "costs": cost_table(ubm, layout, thresholds, np.uint16, _discrete_per_nat(ubm))}


def select_discrete(ubm: DiagGmm, layout: StreamLayout, tables: Arrays, frames: np.ndarray, top: int) -> Alignment:
    """The top components, and their posteriors, under the discrete UBM."""
    codes = layout.encode(frames, tables["thresholds"])
    costs = tables["costs"]
    space = scratch(lookup.scratch_size(costs))
    return _align(len(frames), top, lookup.select_discrete, codes, costs, ubm.size, 1 / _discrete_per_nat(ubm), space)
