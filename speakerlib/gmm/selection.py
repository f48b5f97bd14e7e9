"""Three ways to find each frame's top C components of the UBM."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.quantiser import StreamLayout, cost_table, lloyd_max
from speakerlib.kernels import gaussians, lookup
from speakerlib.kernels.buffers import aligned, scratch

Arrays = Mapping[str, np.ndarray]

_SQ_BITS = 3
_SQ_MARGIN = 0.3  # Nats, times the root of the dimension, as the quantisation noise grows.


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
