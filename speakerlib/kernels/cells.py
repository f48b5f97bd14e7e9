"""Sends frames to cells, and finds their best components among those that their cell lists.

    scaling  (2, D): the mean to take from a frame, and the scale that then puts it among the centres
    centres  (H, D + 1): each cell's centre, and -|centre|**2 / 2
    lists    (H, K) int32: each cell's components

H and K are multiples of STEP. A frame has a lane to itself throughout, so no other frame can change its result, and a
list needs no copy of its components' parameters.
"""

from typing import Any

import numpy as np

from speakerlib.kernels.common import carve_floats, carve_ints, carve_words, fetch, padded
from speakerlib.kernels.gaussians import add_square
from speakerlib.kernels.jit import NATIVE_LANES, In, Out, inline, kernel
from speakerlib.kernels.products import Four, add_products, four
from speakerlib.kernels.simd import LANES, Pointer, Vector, address, load, maximum, prefetch, splat, store, where
from speakerlib.kernels.smallest import Ranking, carve_ranking, clear_ranking, rank_two, write_ranking
from speakerlib.kernels.transposing import transpose

STEP = 4  # Centres or components that share each load of frames.
_LINES = 2 if NATIVE_LANES == 16 else 1  # Of frames. With STEP, they keep eight registers of sums busy.
_TILE = _LINES * LANES
_BLOCK = 32768  # Frames that are sorted together. More leave fewer lanes empty, but lie further from the cache.

Tile = tuple[tuple[Pointer, Pointer], tuple[Ranking, Ranking]]  # The columns and the ranking of each line of frames.


def scratch_size(dim: int, cells: int, top: int) -> int:
    return 4 * (_BLOCK + cells + 2 * LANES * (dim + LANES + 2 * top))


@inline
def _repeated(values: Four) -> Four:
    return splat(values[0], LANES), splat(values[1], LANES), splat(values[2], LANES), splat(values[3], LANES)


@inline
def _rows(table: Pointer, width: int, numbers: Four) -> Four:
    return (
        table + numbers[0] * width,
        table + numbers[1] * width,
        table + numbers[2] * width,
        table + numbers[3] * width,
    )


@inline
def _column(rows: Four, place: int) -> Four:
    return rows[0][place], rows[1][place], rows[2][place], rows[3][place]


@inline
def _fill_columns(frames: Any, offsets: Pointer, columns: Pointer) -> None:
    """A line for each dimension, with the frames that start at 16 offsets in its lanes."""
    for d in range(0, frames.shape[1], LANES):
        transpose(address(frames) + d, offsets, columns + d * LANES)


@inline
def _keep_nearest(nearest: tuple[Vector, Vector], closeness: Four, first: int) -> tuple[Vector, Vector]:
    """The greatest closeness so far, and its cell. Of equals, the first stays."""
    greatest, cell = nearest
    for i in range(STEP):
        cell = where(closeness[i] <= greatest, cell, first + i)
        greatest = maximum(closeness[i], greatest)
    return greatest, cell


@inline
def _search_centres(columns: Pointer, more_columns: Pointer, centres: Any, found: Pointer) -> None:
    """The nearest centre is the one with the greatest x . centre - |centre|**2 / 2."""
    width = centres.shape[1]
    dim = width - 1
    nearest = more_nearest = splat(np.float32(-np.inf), LANES), splat(np.int32(0), LANES)
    for cell in range(0, len(centres), STEP):
        rows = _rows(address(centres), width, (cell, cell + 1, cell + 2, cell + 3))
        a = b = _repeated(_column(rows, dim))
        for d in range(dim):
            a = add_products(a, load(columns + d * LANES, LANES), _column(rows, d))
            if _LINES == 2:
                b = add_products(b, load(more_columns + d * LANES, LANES), _column(rows, d))
        nearest = _keep_nearest(nearest, a, cell)
        if _LINES == 2:
            more_nearest = _keep_nearest(more_nearest, b, cell)
    store(found, nearest[1])
    store(found + LANES, more_nearest[1])


@kernel
def nearest_cells(frames: In, scaling: In, centres: In, scratch: Out, cells: Out) -> None:
    """The cell of each of the `aligned` frames."""
    dim = frames.shape[1]
    length = padded(dim, LANES) * LANES
    columns, free = carve_floats(address(scratch), 2 * length)
    offsets, free = carve_words(free, LANES)
    found, free = carve_ints(free, 2 * LANES)
    for first in range(0, len(frames), _TILE):
        for line in range(_LINES):
            for lane in range(LANES):
                offsets[lane] = min(first + line * LANES + lane, len(frames) - 1) * dim
            own = columns + line * length
            _fill_columns(frames, offsets, own)
            for d in range(dim):
                mean, scale = address(scaling)[d], address(scaling)[dim + d]
                store(own + d * LANES, (load(own + d * LANES, LANES) - mean) * scale)
        _search_centres(columns, columns + length, centres, found)
        for lane in range(min(_TILE, len(frames) - first)):
            address(cells)[first + lane] = found[lane]


@inline
def _sort_by_cell(cells: Pointer, count: int, size: int, ends: Pointer, order: Pointer) -> None:
    """Lists the frames cell by cell. Those of a cell end at ends[cell]."""
    for cell in range(size + 1):
        ends[cell] = 0
    for t in range(count):
        ends[cells[t] + 1] += 1
    for cell in range(size):
        ends[cell + 1] += ends[cell]
    for t in range(count):
        place = ends[cells[t]]
        order[place] = t
        ends[cells[t]] = place + 1


@inline
def _add_squares(costs: Four, x: Vector, scales: Four, offsets: Four) -> Four:
    return (
        add_square(costs[0], x, scales[0], offsets[0]),
        add_square(costs[1], x, scales[1], offsets[1]),
        add_square(costs[2], x, scales[2], offsets[2]),
        add_square(costs[3], x, scales[3], offsets[3]),
    )


@inline
def _rank_four(ranking: Ranking, costs: Four, components: Four) -> None:
    places = _repeated(components)
    rank_two(ranking, (costs[0], places[0]), (costs[1], places[1]))
    rank_two(ranking, (costs[2], places[2]), (costs[3], places[3]))


@inline
def _search_list(tile: Tile, lines: int, dim: int, listed: Pointer, count: int, whiteners: Any, constants: Any) -> None:
    """Ranks so many listed components for one or two `lines` of frames."""
    columns, rankings = tile
    width = whiteners.shape[2]
    for slot in range(0, count, STEP):
        chosen = four(listed + slot)
        rows = _rows(address(whiteners), 2 * width, chosen)
        a = b = _repeated(_column(_rows(address(constants), 1, chosen), 0))
        for d in range(dim):
            scales, offsets = _column(rows, d), _column(rows, width + d)
            a = _add_squares(a, load(columns[0] + d * LANES, LANES), scales, offsets)
            if lines == 2:
                b = _add_squares(b, load(columns[1] + d * LANES, LANES), scales, offsets)
        _rank_four(rankings[0], a, chosen)
        if lines == 2:
            _rank_four(rankings[1], b, chosen)


@kernel
def select_listed(
    frames: In, cells: In, lists: In, whiteners: In, constants: In, scratch: Out, components: Out, log_posteriors: Out
) -> None:
    """Each frame's best components among those that its cell lists, best first, and their posteriors."""
    dim, top = frames.shape[1], components.shape[1]
    order, free = carve_ints(address(scratch), _BLOCK)
    ends, free = carve_ints(free, len(lists) + 1)
    offsets, free = carve_words(free, LANES)
    targets, free = carve_words(free, _TILE)
    first_columns, free = carve_floats(free, padded(dim, LANES) * LANES)
    second_columns, free = carve_floats(free, padded(dim, LANES) * LANES)
    first_ranking, free = carve_ranking(free, top)
    second_ranking, free = carve_ranking(free, top)
    columns, rankings = tile = (first_columns, second_columns), (first_ranking, second_ranking)
    for first in range(0, len(frames), _BLOCK):
        count = min(_BLOCK, len(frames) - first)
        _sort_by_cell(address(cells) + first, count, len(lists), ends, order)
        done = 0
        while done < count:
            cell = address(cells)[first + order[done]]
            present = min(_TILE, ends[cell] - done)
            lines = padded(present, LANES) // LANES
            for line in range(lines):
                for lane in range(LANES):
                    t = first + order[done + min(line * LANES + lane, present - 1)]
                    offsets[lane] = t * dim
                    targets[line * LANES + lane] = t * top
                    prefetch(address(components) + t * top)
                    prefetch(address(log_posteriors) + t * top)
                _fill_columns(frames, offsets, columns[line])
                clear_ranking(rankings[line])
            done += present
            for place in range(done, min(count, done + present)):
                fetch(address(frames) + (first + order[place]) * dim, dim)
            listed = address(lists) + cell * lists.shape[1]
            if _LINES == 2 and lines == 2:  # A constant in each call keeps this test out of the innermost loop.
                _search_list(tile, 2, dim, listed, lists.shape[1], whiteners, constants)
            else:
                _search_list(tile, 1, dim, listed, lists.shape[1], whiteners, constants)
            for line in range(lines):
                filled = min(LANES, present - line * LANES)
                write_ranking(rankings[line], 0.5, targets + line * LANES, filled, components, log_posteriors)
