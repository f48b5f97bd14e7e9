"""Exact Gaussian arithmetic: costs, selection and statistics.

A cost is -2 log(weight * density), less a constant that keeps it positive. It is summed from whitened
residuals z = x * scale + offset, which, unlike an expansion in x and x**2, do not cancel in float32.

    frames     (T, D), `aligned`
    panels     (M / PANEL, D, 2, PANEL): scales and offsets, components side by side
    constants  (M,): the cost at the mean. Here M is padded to 64 with components of infinite cost
    whiteners  (M, 2, D + 1 padded to 16): scales and offsets that turn a frame into [z, 1, 0, ...]
"""

from typing import Any

import numpy as np

from speakerlib.kernels import smallest
from speakerlib.kernels.common import carve_floats, carve_ints, carve_words, exp, zeros
from speakerlib.kernels.jit import NATIVE_LANES, In, Out, inline, kernel
from speakerlib.kernels.simd import (
    LANES,
    Pointer,
    Vector,
    address,
    fma,
    lane_numbers,
    load,
    reduce_min,
    reduce_sum,
    store,
    where,
)
from speakerlib.kernels.smallest import (
    at_most,
    bounds,
    carve_lists,
    copy_costs,
    list_candidates,
    row_minima,
    write_best,
)

PANEL = 2 * NATIVE_LANES
BLOCK = 32  # Frames whose costs are held at once.
_FLOAT32_RUN = 4096  # Frames that one float32 sum takes in without drifting.


def scratch_size(components: int) -> int:
    return 4 * BLOCK * (components + 64 + LANES) + smallest.scratch_size(components + 64)


@inline
def add_square(total: Vector, a: Vector, b: Any, offset: Any) -> Vector:
    """total + (a * b + offset)**2."""
    z = fma(a, b, offset)
    return fma(z, z, total)


@inline
def _block_costs(frames: Any, first: int, count: int, panels: Any, constants: Any, costs: Pointer, stride: int) -> None:
    dim = frames.shape[1]
    for panel in range(len(panels)):
        parameters = address(panels) + panel * dim * 2 * PANEL
        for t in range(0, count, 4):
            x0 = address(frames) + (first + t) * dim
            x1 = x0 + min(1, count - 1 - t) * dim
            x2 = x0 + min(2, count - 1 - t) * dim
            x3 = x0 + min(3, count - 1 - t) * dim
            c0 = c1 = c2 = c3 = load(address(constants) + panel * PANEL, PANEL)
            for d in range(dim):
                scale, offset = load(parameters + 2 * d * PANEL, PANEL), load(parameters + (2 * d + 1) * PANEL, PANEL)
                c0 = add_square(c0, scale, x0[d], offset)
                c1 = add_square(c1, scale, x1[d], offset)
                c2 = add_square(c2, scale, x2[d], offset)
                c3 = add_square(c3, scale, x3[d], offset)
            row = costs + (t * stride + panel * PANEL)
            store(row, c0)
            store(row + stride, c1)
            store(row + 2 * stride, c2)
            store(row + 3 * stride, c3)


@inline
def whiten(frame: Pointer, whiteners: Any, component: int, start: int) -> Vector:
    """A register's worth of [z, 1, 0, ...]."""
    width = whiteners.shape[2]
    scales = address(whiteners) + (2 * component * width + start)
    return fma(load(frame + start, NATIVE_LANES), load(scales, NATIVE_LANES), load(scales + width, NATIVE_LANES))


@kernel
def select_exact(
    frames: In, panels: In, constants: In, real: int, scratch: Out, components: Out, log_posteriors: Out
) -> None:
    """Each frame's best of the `real` components, best first, and their posteriors."""
    size, top = len(constants), components.shape[1]
    stride = size + LANES  # Rows a power of two apart would fight for the same cache sets.
    block, free = carve_floats(address(scratch), BLOCK * stride)
    lists = carve_lists(free, size)
    for first in range(0, len(frames), BLOCK):
        count = min(BLOCK, len(frames) - first)
        _block_costs(frames, first, count, panels, constants, block, stride)
        for t in range(0, count, LANES):
            costs, present = block + t * stride, min(LANES, count - t)
            limits = bounds(costs, stride, size, present, top, np.inf, lists[3])
            list_candidates(costs, stride, size, real, present, limits, lists)
            copy_costs(costs, stride, present, lists)
            write_best(lists, 0.5, first + t, present, components, log_posteriors)


@kernel
def accumulate(frames: In, panels: In, constants: In, whiteners: In, beam: float, scratch: Out, moments: Out) -> None:
    """Adds posterior * [z, 1] to moments[:, 0], and its square to moments[:, 1] if there is one.

    Components more than `beam` nats behind a frame's best are left out.
    """
    size, width, orders = len(constants), whiteners.shape[2], moments.shape[1]
    stride = size + LANES
    block, free = carve_floats(address(scratch), BLOCK * stride)
    values, free = carve_floats(free, size)
    places, free = carve_ints(free, size)
    words, free = carve_words(free, size // 32 + 2)
    for first in range(0, len(frames), BLOCK):
        count = min(BLOCK, len(frames) - first)
        _block_costs(frames, first, count, panels, constants, block, stride)
        for t in range(count):
            costs, frame = block + t * stride, address(frames) + (first + t) * frames.shape[1]
            best = reduce_min(row_minima(costs, size, 0, LANES))
            found = at_most(costs, size, np.float32(best + 2 * beam), words, places, 1)
            for i in range(found):
                values[i] = costs[places[i]]
            total = zeros()
            for start in range(0, found, LANES):
                likelihoods = where(
                    lane_numbers() < found - start, exp((best - load(values + start, LANES)) * 0.5), 0.0
                )
                store(values + start, likelihoods)
                total = total + likelihoods
            share = np.float32(1) / reduce_sum(total)
            for i in range(found):
                posterior, row = values[i] * share, address(moments) + places[i] * orders * width
                for start in range(0, frames.shape[1] + 1, NATIVE_LANES):
                    z = whiten(frame, whiteners, places[i], start)
                    store(row + start, fma(z, posterior, load(row + start, NATIVE_LANES)))
                    if orders == 2:
                        squares = row + (width + start)
                        store(squares, fma(z * z, posterior, load(squares, NATIVE_LANES)))


@inline
def _add_moments(
    frames: Any,
    first: int,
    last: int,
    components: Any,
    log_weights: Any,
    share: float,
    whiteners: Any,
    posteriors: Pointer,
    sums: Pointer,
) -> None:
    """Adds share * posterior * [z, 1] for the frames from `first` up to `last`. One exp serves 16 posteriors."""
    dim, top = frames.shape[1], components.shape[1]
    t, rank = first, 0
    for pair in range(first * top, last * top, LANES):
        store(posteriors, exp(load(address(log_weights) + pair, LANES)) * share)
        for i in range(min(LANES, last * top - pair)):
            component, posterior = address(components)[pair + i], posteriors[i]
            frame, row = address(frames) + t * dim, sums + component * (dim + 1)
            for start in range(0, dim + 1, NATIVE_LANES):
                z = whiten(frame, whiteners, component, start)
                store(row + start, fma(z, posterior, load(row + start, NATIVE_LANES)))
            is_last = rank == top - 1
            t += is_last
            rank = 0 if is_last else rank + 1


@kernel
def mean_moments(
    frames: In, starts: In, components: In, log_weights: In, whiteners: In, scratch: Out, moments: Out
) -> None:
    """Each utterance's mean of posterior * [z, 1], as a flat (M, D + 1) row that has a line to spare.

    Needs scratch space for one row and a line.
    """
    length = moments.shape[1]
    later_sums, free = carve_floats(address(scratch), length)
    posteriors, free = carve_floats(free, LANES)
    for utterance in range(len(moments)):
        begin, end = starts[utterance], starts[utterance + 1]
        result = address(moments) + utterance * length
        share = 1 / (end - begin)
        for first in range(begin, end, _FLOAT32_RUN):
            sums = result if first == begin else later_sums
            for i in range(0, length, LANES):
                store(sums + i, zeros())
            last = min(end, first + _FLOAT32_RUN)
            _add_moments(frames, first, last, components, log_weights, share, whiteners, posteriors, sums)
            for i in range(0, length if first > begin else 0, LANES):
                store(result + i, load(result + i, LANES) + load(later_sums + i, LANES))
