"""Dot products of utterance rows with speaker rows.

Unlike BLAS, this copies neither side, skips unwanted speakers and the components that an utterance never chose, and
gives a pair the same bits in any batch.
"""

from typing import Any

import numpy as np

from speakerlib.kernels.common import carve_floats, carve_ints, fetch, padded, wanted_speakers
from speakerlib.kernels.jit import NATIVE_LANES, In, Out, inline, kernel
from speakerlib.kernels.simd import Pointer, Vector, address, bits, convert, fma, load, retyped, splat, store
from speakerlib.kernels.transposing import sum_each

_SPEAKERS = 8  # As many sums as keep the multipliers busy.
_RUN = 768 if NATIVE_LANES == 16 else 640  # Elements of each row that stay in cache together.
_FETCHED = 128  # Elements of the next speakers' runs that each utterance fetches.
_FEW = 3  # Utterances.
_VISITS = 64  # Components that stay in cache together.

Four = tuple[Vector, Vector, Vector, Vector]


@inline
def add_products(totals: Four, x: Vector, rows: Four) -> Four:
    return (
        fma(x, rows[0], totals[0]),
        fma(x, rows[1], totals[1]),
        fma(x, rows[2], totals[2]),
        fma(x, rows[3], totals[3]),
    )


@inline
def _four_rows(models: Any, speakers: Pointer, first: int, count: int) -> Four:
    """Beyond the `count` speakers, the last one repeats."""
    length = models.shape[1]
    return (
        address(models) + speakers[min(first, count - 1)] * length,
        address(models) + speakers[min(first + 1, count - 1)] * length,
        address(models) + speakers[min(first + 2, count - 1)] * length,
        address(models) + speakers[min(first + 3, count - 1)] * length,
    )


@inline
def _registers(rows: Four, place: int) -> Four:
    return (
        load(rows[0] + place, NATIVE_LANES),
        load(rows[1] + place, NATIVE_LANES),
        load(rows[2] + place, NATIVE_LANES),
        load(rows[3] + place, NATIVE_LANES),
    )


@inline
def _blank_four() -> Four:
    zero = splat(np.float32(0), NATIVE_LANES)
    return zero, zero, zero, zero


@inline
def _list_nonzero(
    utterances: Any, first: int, last: int, begin: int, end: int, places: Pointer, values: Pointer, ends: Pointer
) -> None:
    """The registers that are not all zeros, and their places. Each run of each utterance has a list in `ends`."""
    count = lists = ends[0] = 0
    for start in range(begin, end, _RUN):
        for utterance in range(first, last):
            row = address(utterances) + utterance * utterances.shape[1]
            for place in range(start, min(end, start + _RUN), NATIVE_LANES):
                places[count] = place
                register = load(row + place, NATIVE_LANES)
                store(values + count * NATIVE_LANES, register)
                count += bits((retyped(register, np.int32) & 0x7FFFFFFF) > 0) != 0
            lists += 1
            ends[lists] = count


@inline
def _sparse_products(values: Pointer, low: Four, high: Four, places: Pointer, count: int) -> Vector:
    a = b = _blank_four()
    for i in range(count):
        x = load(values + i * NATIVE_LANES, NATIVE_LANES)
        a = add_products(a, x, _registers(low, places[i]))
        b = add_products(b, x, _registers(high, places[i]))
    return sum_each(a + b)


def scratch_size(speakers: int, length: int, group: int) -> int:
    return 4 * speakers + 6 * max(_FEW * (length + _RUN), group * _RUN)


@kernel
def dot_products(utterances: In, models: In, group: int, wanted: In, scratch: Out, sums: Out) -> None:
    """Adds utterances @ models.T to `sums`. Rows are padded to 16; `group` utterances share their speakers."""
    length = models.shape[1]
    speakers, free = carve_ints(address(scratch), len(models))
    products, free = carve_floats(free, _SPEAKERS)
    for first in range(0, len(wanted), group):
        last = min(len(wanted), first + group)
        count = wanted_speakers(wanted, first, last, speakers)
        span = _RUN if last - first > _FEW else length  # With little to reuse, whole rows stream best.
        ends, rest = carve_ints(free, (last - first) * (span // _RUN + 1) + 1)
        places, rest = carve_ints(rest, (last - first) * span // NATIVE_LANES)
        values = retyped(rest, np.float32)
        for begin in range(0, length if count else 0, span):
            end = min(length, begin + span)
            _list_nonzero(utterances, first, last, begin, end, places, values, ends)
            for s in range(0, count, _SPEAKERS):
                low = _four_rows(models, speakers, s, count)
                high = _four_rows(models, speakers, s + 4, count)
                are_neighbours = s + _SPEAKERS <= count and speakers[s + _SPEAKERS - 1] - speakers[s] == _SPEAKERS - 1
                turn = -1
                for number in range((end - begin + _RUN - 1) // _RUN * (last - first)):
                    turn = turn + 1 if turn + 1 < last - first else 0  # The utterance of this list.
                    if span == _RUN and turn < _SPEAKERS * _RUN // _FETCHED:
                        speaker = speakers[min(s + _SPEAKERS + turn % _SPEAKERS, count - 1)]
                        fetch(address(models) + (speaker * length + begin + turn // _SPEAKERS * _FETCHED), _FETCHED)
                    start = ends[number]
                    listed = ends[number + 1] - start
                    eight = _sparse_products(values + start * NATIVE_LANES, low, high, places + start, listed)
                    result = address(sums) + (first + turn) * len(models)
                    if are_neighbours:
                        result = result + speakers[s]
                        store(result, load(result, _SPEAKERS) + convert(eight, np.float64))
                    else:
                        store(products, eight)
                        for i in range(min(_SPEAKERS, count - s)):
                            result[speakers[s + i]] += products[i]


@inline
def four(values: Pointer) -> Four:
    return values[0], values[1], values[2], values[3]


@inline
def store_four(target: Pointer, stride: int, vectors: Four) -> None:
    for i in range(4):
        store(target + i * stride, vectors[i])


@inline
def _add_outer_products(
    scaled: Pointer, basis: Any, dim: int, components: Pointer, count: int, square: Pointer
) -> None:
    width = basis.shape[1]
    for d in range(0, dim, 8):
        rows = square + d * width, square + (d + 1) * width, square + (d + 2) * width, square + (d + 3) * width
        for e in range(0, dim + 1, NATIVE_LANES):
            a = _registers(rows, e)
            b = _registers(rows, 4 * width + e)
            for i in range(count):
                x = load(address(basis) + (components[i] * width + e), NATIVE_LANES)
                a = add_products(a, x, four(scaled + (i * width + d)))
                b = add_products(b, x, four(scaled + (i * width + d + 4)))
            store_four(rows[0] + e, width, a)
            store_four(rows[0] + (4 * width + e), width, b)


@kernel
def mllr_statistics(moments: In, scales: In, basis: In, dim: int, scratch: Out, rows: Out) -> None:
    """Each row becomes K = (moments * scales).T @ basis, flat, and then the counts. Unvisited components are skipped.

    `scales` and `basis` are (M, D + 1 padded to 16); the scratch space takes two such arrays and a square.
    """
    size, width = basis.shape
    scaled, free = carve_floats(address(scratch), min(size, _VISITS) * width)
    square, free = carve_floats(free, width * width)
    visited, free = carve_ints(free, size)
    for u in range(len(rows)):
        source, row, count = address(moments) + u * moments.shape[1], address(rows) + u * rows.shape[1], 0
        for j in range(size):
            visited[count] = j
            row[dim * (dim + 1) + j] = source[j * (dim + 1) + dim]
            count += source[j * (dim + 1) + dim] > 0
        for i in range(0, width * width, NATIVE_LANES):
            store(square + i, splat(np.float32(0), NATIVE_LANES))
        for first in range(0, count, _VISITS):
            components = visited + first
            present = min(_VISITS, count - first)
            for i in range(present):
                for d in range(0, padded(dim, 8), NATIVE_LANES):
                    scale = load(address(scales) + (components[i] * width + d), NATIVE_LANES)
                    store(
                        scaled + (i * width + d), load(source + (components[i] * (dim + 1) + d), NATIVE_LANES) * scale
                    )
            _add_outer_products(scaled, basis, dim, components, present, square)
        for d in range(dim):
            for e in range(dim + 1):
                row[d * (dim + 1) + e] = square[d * width + e]
