"""Scalar quantisation, and the kernels that look frames up in integer tables.

codes  (T, K) int32: for each frame and stream, the row of its cell in a table of all streams' cells
table  (an even number of slabs, rows, SLAB bytes): uint8 or uint16 costs, components side by side
"""

from typing import Any

import numpy as np

from speakerlib.kernels import smallest
from speakerlib.kernels.buffers import LINE
from speakerlib.kernels.common import carve, carve_floats, carve_ints, carve_words, fetch, padded
from speakerlib.kernels.gaussians import whiten
from speakerlib.kernels.jit import NATIVE_LANES, In, Out, inline, kernel
from speakerlib.kernels.simd import (
    LANES,
    Pointer,
    Vector,
    add_saturating,
    address,
    bits,
    convert,
    fma,
    line_length,
    load,
    load_lines,
    prefetch,
    retyped,
    splat,
    store,
    where,
)
from speakerlib.kernels.smallest import bounds, carve_lists, copy_costs, list_candidates, write_best
from speakerlib.kernels.transposing import sum_each, transpose

_SLAB_LINES = 2
SLAB = _SLAB_LINES * LINE
_SLABS_AT_ONCE = 2 if NATIVE_LANES == 16 else 1  # Processors with AVX-512 also have the larger second-level caches.
_FIRST_LEVEL = 32 << 10  # Bytes of a table that stay in the first-level cache.
_BLOCK = 1024  # Frames that visit one slab while it is in the second-level cache.
_SMALL_BLOCK = 256
_LOOKAHEAD = 48
_FRAMES_AHEAD = 6
_INT32_RUN = 1 << 16  # Bytes that are summed as int32 before they move on to float64.


def scratch_size(table: np.ndarray) -> int:
    return _BLOCK * (len(table) * SLAB + LINE) + smallest.scratch_size(len(table) * table.shape[2])


@kernel
def quantise(frames: In, thresholds: In, levels: In, members: In, ends: In, scratch: Out, codes: Out) -> None:
    """Stream k holds the dimensions members[ends[k - 1]:ends[k]], the last of which counts fastest.

    `frames` and `codes` are `aligned`; the scratch space takes a line per dimension and stream, and 64 more.
    """
    dim, streams = frames.shape[1], len(ends)
    columns, free = carve_floats(address(scratch), padded(dim, LANES) * LANES)
    by_stream, free = carve_ints(free, padded(streams, LANES) * LANES)
    by_frame, free = carve_ints(free, LANES * LANES)
    frame_offsets, free = carve_words(free, LANES)
    tile_offsets, free = carve_words(free, LANES)
    for first in range(0, len(frames), LANES):
        count = min(LANES, len(frames) - first)
        for lane in range(LANES):
            frame_offsets[lane], tile_offsets[lane] = min(lane, count - 1) * dim, lane * LANES
        for d in range(0, dim, LANES):
            transpose(address(frames) + (first * dim + d), frame_offsets, columns + d * LANES)
        begin = rows = 0
        for stream in range(streams):
            code, cells = splat(np.int32(0), LANES), 1
            for member in range(begin, ends[stream]):
                d = address(members)[member]
                x, cuts = load(columns + d * LANES, LANES), address(thresholds) + d * thresholds.shape[1]
                level = splat(np.int32(0), LANES)
                for cut in range(address(levels)[d] - 1):
                    level = where(cuts[cut] < x, level + 1, level)
                code, cells = code * address(levels)[d] + level, cells * address(levels)[d]
            store(by_stream + stream * LANES, code + rows)
            begin, rows = ends[stream], rows + cells
        # Backwards, so that what a frame's last tile spills into the next frame is overwritten.
        for start in range(padded(streams, LANES) - LANES, -1, -LANES):
            transpose(by_stream + start * LANES, tile_offsets, by_frame)
            for lane in range(count):
                store(address(codes) + ((first + lane) * streams + start), load(by_frame + lane * LANES, LANES))


@inline
def _block_frames(table: Any) -> int:
    """A table that stays in cache as a whole should share it with as few sums as possible."""
    return _SMALL_BLOCK if table.size * table.itemsize < 3 << 18 else _BLOCK


@inline
def _sum_slabs(codes: Any, first: int, count: int, table: Any, costs: Pointer, stride: int, at_once: int) -> None:
    streams = codes.shape[1]
    width = _SLAB_LINES * line_length(costs)
    # Of the next slab, which each frame fetches if the table outgrows the cache.
    share = min(at_once * table.shape[1] * width // count, 2 * width) if _block_frames(table) == _BLOCK else 0
    for slab in range(0, len(table), at_once):
        rows = address(table) + slab * table.shape[1] * width
        next_rows = rows + (at_once - 1) * table.shape[1] * width
        for t in range(count):
            cells = address(codes) + (first + t) * streams
            total = load_lines(rows + cells[0] * width, _SLAB_LINES)
            next_total = load_lines(next_rows + cells[0] * width, _SLAB_LINES)
            for stream in range(1, streams):
                total = add_saturating(total, load_lines(rows + cells[stream] * width, _SLAB_LINES))
                next_total = add_saturating(next_total, load_lines(next_rows + cells[stream] * width, _SLAB_LINES))
            if share:
                fetch(next_rows + (table.shape[1] * width + t * share), share)
            target = costs + (t * stride + slab * width)
            fetch(target + _FRAMES_AHEAD * stride, at_once * width)
            store(target, total)
            if at_once == 2:
                store(target + width, next_total)


@inline
def _sum_rows(codes: Any, first: int, count: int, table: Any, costs: Pointer, stride: int) -> None:
    """Each frame's costs. The slabs go two at a time, unless that would push them out of the first-level cache."""
    fits_only_alone = _FIRST_LEVEL // 2 < table.shape[1] * SLAB <= _FIRST_LEVEL
    if _SLABS_AT_ONCE == 2 and not fits_only_alone:
        _sum_slabs(codes, first, count, table, costs, stride, 2)
    else:
        _sum_slabs(codes, first, count, table, costs, stride, 1)


@kernel
def select_discrete(
    codes: In, table: In, real: int, unit: float, scratch: Out, components: Out, log_posteriors: Out
) -> None:
    """Each frame's best of the `real` components by a uint16 table, whose costs count in `unit` nats."""
    size, top, block = len(table) * table.shape[2], components.shape[1], _block_frames(table)
    stride = size + LINE // 2
    room, free = carve(address(scratch), 2 * block * stride)
    sums, lists = retyped(room, np.uint16), carve_lists(free, size)
    for first in range(0, len(codes), block):
        count = min(block, len(codes) - first)
        _sum_rows(codes, first, count, table, sums, stride)
        for t in range(0, count, LANES):
            costs, present = sums + t * stride, min(LANES, count - t)
            limits = bounds(costs, stride, size, present, top, 65535, lists[3])
            list_candidates(costs, stride, size, real, present, limits, lists)
            copy_costs(costs, stride, present, lists)
            write_best(lists, unit, first + t, present, components, log_posteriors)


@inline
def _add_square(total: Vector, frame: Pointer, whiteners: Any, component: int, start: int) -> Vector:
    z = whiten(frame, whiteners, component, start)
    return fma(z, z, total)


@inline
def _exact_costs(
    frame: Pointer,
    dim: int,
    whiteners: Any,
    constants: Any,
    places: Pointer,
    count: int,
    free: Pointer,
    values: Pointer,
) -> None:
    """Of one lane's candidates, four at a time. Past the end, the last one repeats."""
    distances = retyped(free, np.float32)
    last = (count - 1) * LANES
    for slot in range(0, count * LANES, 4 * LANES):
        slots = slot, min(slot + LANES, last), min(slot + 2 * LANES, last), min(slot + 3 * LANES, last)
        chosen = places[slots[0]], places[slots[1]], places[slots[2]], places[slots[3]]
        a = b = c = d = splat(np.float32(0), NATIVE_LANES)
        for start in range(0, dim, NATIVE_LANES):
            a = _add_square(a, frame, whiteners, chosen[0], start)
            b = _add_square(b, frame, whiteners, chosen[1], start)
            c = _add_square(c, frame, whiteners, chosen[2], start)
            d = _add_square(d, frame, whiteners, chosen[3], start)
        store(distances, sum_each((a, b, c, d)))
        for i in range(4):
            values[slots[i]] = distances[i] + address(constants)[chosen[i]]


@kernel
def select_shortlisted(
    frames: In,
    codes: In,
    table: In,
    whiteners: In,
    constants: In,
    margin: int,
    scratch: Out,
    components: Out,
    log_posteriors: Out,
) -> None:
    """Each frame's best C components, by exact cost, among those within `margin` of a uint8 table's best C."""
    size, top, dim, block = len(table) * SLAB, components.shape[1], frames.shape[1], _block_frames(table)
    stride = size + LINE
    sums, free = carve(address(scratch), block * stride)
    values, places, counts, free = lists = carve_lists(free, size)
    for first in range(0, len(codes), block):
        count = min(block, len(codes) - first)
        _sum_rows(codes, first, count, table, sums, stride)
        for t in range(0, count, LANES):
            costs, present = sums + t * stride, min(LANES, count - t)
            limits = add_saturating(bounds(costs, stride, size, present, top, 255, free), margin)
            list_candidates(costs, stride, size, len(whiteners), present, limits, lists)
            for lane in range(present):
                frame = address(frames) + (first + t + lane) * dim
                _exact_costs(frame, dim, whiteners, constants, places + lane, counts[lane], free, values + lane)
            write_best(lists, 0.5, first + t, present, components, log_posteriors)


@inline
def _any(flags: Pointer, count: int) -> bool:
    if count == LINE:
        return bits(load(flags, LINE) > 0) != 0
    found = False
    for i in range(count):
        found |= flags[i] != 0
    return found


@kernel
def sum_cells(codes: In, starts: In, table: In, steps: In, wanted: In, scores: Out) -> None:
    """Each utterance's mean over frames of the sum of (byte - 128) * step. The table has 64 speakers side by side.

    `table` is (speakers, rows + 64) in shape only: a block of n speakers lies in memory as (rows + 64, n).
    `scores` is (utterances, speakers padded to 64). Blocks that an utterance does not want are left as they are.
    """
    cells = address(codes)
    streams = codes.shape[1]
    for block in range(0, len(table), LINE):
        rows = address(table) + block * table.shape[1]
        width = min(LINE, len(table) - block)
        speakers = min(LINE, wanted.shape[1] - block)
        for utterance in range(len(wanted)):
            if not _any(retyped(address(wanted), np.uint8) + (utterance * wanted.shape[1] + block), speakers):
                continue
            begin = starts[utterance] * streams
            end = starts[utterance + 1] * streams
            result = address(scores) + (utterance * scores.shape[1] + block)
            store(result, splat(0.0, LINE))
            for first in range(begin, end, _INT32_RUN):
                total = splat(np.int32(0), LINE)
                for i in range(first, min(end, first + _INT32_RUN)):
                    prefetch(rows + cells[min(i + _LOOKAHEAD, codes.size - 1)] * width)
                    total = total + convert(load(rows + cells[i] * width, LINE), np.int32)
                store(result, load(result, LINE) + convert(total, np.float64))
            frames = starts[utterance + 1] - starts[utterance]
            for i in range(speakers):
                result[i] = (result[i] / frames - 128 * streams) * address(steps)[block + i]
