"""Three ways to find each frame's top C components of the UBM."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.quantiser import Layout, cost_table, lloyd_max
from speakerlib.kernels import gaussians, lookup
from speakerlib.kernels.buffers import aligned, scratch

Arrays = Mapping[str, np.ndarray]

_SQ_BITS = 3
_MAX_SHORTLIST = 96  # The kernel counts in bytes.
_DISCRETE_PER_NAT = 256.0


class Alignment(NamedTuple):
    """(T, C) components, and the logs of their posteriors renormalised over those C."""

    components: np.ndarray
    log_posteriors: np.ndarray


# Takes `aligned` frames and C, which is at most the number of components.
Selector = Callable[[np.ndarray, int], Alignment]


def _align(count: int, top: int, kernel: Callable[..., None], *arguments: object) -> Alignment:
    components, costs, log_posteriors = np.empty((count, top), np.int32), aligned((count, top)), aligned((count, top))
    kernel(*arguments, components, costs)
    gaussians.log_posteriors(costs, log_posteriors)
    return Alignment(components, log_posteriors)


def select_exact(ubm: DiagGmm, frames: np.ndarray, top: int) -> Alignment:
    space = scratch(gaussians.scratch_size(ubm.size))
    return _align(len(frames), top, gaussians.select_exact, frames, ubm.panels, ubm.constants, space)


def _sq_layout(ubm: DiagGmm) -> Layout:
    return Layout.grouped([_SQ_BITS] * ubm.dim, 2)


def sq_tables(ubm: DiagGmm) -> Arrays:
    """An HDDMM of pairs of dimensions, in bytes whose unit lets a typical frame's best cost fit with room to spare."""
    layout = _sq_layout(ubm)
    thresholds = lloyd_max(ubm, layout.bits)
    return {
        "thresholds": thresholds,
        "costs": cost_table(ubm, layout, thresholds, np.uint8, 255 / (1.5 * ubm.dim + 12)),
    }


def select_sq(ubm: DiagGmm, tables: Arrays, frames: np.ndarray, top: int) -> Alignment:
    """The tables shortlist, and exact costs rank the shortlist."""
    shortlist = 2 * top + ubm.dim // 8
    if shortlist > min(_MAX_SHORTLIST, ubm.size // 8):
        return select_exact(ubm, frames, top)  # Which is then the faster.
    codes, costs = _sq_layout(ubm).encode(frames, tables["thresholds"]), tables["costs"]
    arguments = frames, codes, costs, ubm.whiteners, ubm.constants, shortlist, scratch(lookup.scratch_size(costs))
    return _align(len(frames), top, lookup.select_shortlisted, *arguments)


def discrete_tables(ubm: DiagGmm, layout: Layout) -> Arrays:
    thresholds = lloyd_max(ubm, layout.bits)
    return {"thresholds": thresholds, "costs": cost_table(ubm, layout, thresholds, np.uint16, _DISCRETE_PER_NAT)}


def select_discrete(layout: Layout, tables: Arrays, frames: np.ndarray, top: int) -> Alignment:
    """The top components, and their posteriors, under the discrete UBM."""
    codes, costs = layout.encode(frames, tables["thresholds"]), tables["costs"]
    space = scratch(lookup.scratch_size(costs))
    return _align(len(frames), top, lookup.select_discrete, codes, costs, 2 / _DISCRETE_PER_NAT, space)
