"""Dot products of utterance rows with speaker rows.

Unlike BLAS, this copies neither side, skips unwanted speakers, and gives a pair the same bits in any batch.
"""

from speakerlib.kernels.common import carve_floats, carve_ints, padded, wanted_speakers, zeros
from speakerlib.kernels.jit import NATIVE_LANES, In, Out, inline, kernel
from speakerlib.kernels.simd import LANES, Pointer, Vector, address, fma, full_like, load, prefetch, reduce_sum, store

_SPEAKERS = 8 if NATIVE_LANES == 16 else 4  # As many as the registers hold.
_RUN = 768  # Elements of each row that stay in cache together.

Four = tuple[Vector, Vector, Vector, Vector]
Tile = tuple[Four, Four, Four]  # Three utterances by four speakers.


@inline
def add_products(totals: Four, x: Vector, rows: Four) -> Four:
    return (
        fma(x, rows[0], totals[0]),
        fma(x, rows[1], totals[1]),
        fma(x, rows[2], totals[2]),
        fma(x, rows[3], totals[3]),
    )


@inline
def _add_totals(result: Pointer, speakers: Pointer, count: int, totals: Four) -> None:
    sums = reduce_sum(totals[0]), reduce_sum(totals[1]), reduce_sum(totals[2]), reduce_sum(totals[3])
    for i in range(min(4, count)):
        result[speakers[i]] += sums[i]


@inline
def _four_rows(base: Pointer, speakers: Pointer, first: int, count: int, length: int) -> Four:
    a, b = base + speakers[min(first, count - 1)] * length, base + speakers[min(first + 1, count - 1)] * length
    return (
        a,
        b,
        base + speakers[min(first + 2, count - 1)] * length,
        base + speakers[min(first + 3, count - 1)] * length,
    )


@inline
def _add_tile(totals: Tile, rows: Four, utterances: tuple[Pointer, Pointer, Pointer], i: int) -> Tile:
    a, b = load(rows[0] + i, NATIVE_LANES), load(rows[1] + i, NATIVE_LANES)
    models = a, b, load(rows[2] + i, NATIVE_LANES), load(rows[3] + i, NATIVE_LANES)
    return (
        add_products(totals[0], load(utterances[0] + i, NATIVE_LANES), models),
        add_products(totals[1], load(utterances[1] + i, NATIVE_LANES), models),
        add_products(totals[2], load(utterances[2] + i, NATIVE_LANES), models),
    )


@kernel
def dot_products(utterances: In, models: In, group: int, wanted: In, scratch: Out, sums: Out) -> None:
    """Adds utterances @ models.T to `sums`. Rows are padded to 16; `group` utterances share their speakers."""
    length = models.shape[1]
    speakers, _ = carve_ints(address(scratch), len(models))
    for first in range(0, len(wanted), group):
        last = min(len(wanted), first + group)
        count = wanted_speakers(wanted, first, last, speakers)
        run = _RUN if last - first > 3 else length  # With nothing to reuse, whole rows stream best.
        for begin in range(0, length, run):
            base = address(models) + begin
            for s in range(0, count, _SPEAKERS):
                low, high = (
                    _four_rows(base, speakers, s, count, length),
                    _four_rows(base, speakers, s + 4, count, length),
                )
                for u in range(first, last, 3):
                    x = address(utterances) + (u * length + begin)
                    three = x, x + min(1, last - 1 - u) * length, x + min(2, last - 1 - u) * length
                    # The first passes each fetch half of one of the next speakers' runs.
                    turn = min((u - first) // 3, 2 * _SPEAKERS - 1)
                    ahead = base + (
                        speakers[min(s + _SPEAKERS + turn // 2, count - 1)] * length + turn % 2 * (_RUN // 2)
                    )
                    zero = full_like(load(x, NATIVE_LANES), 0)
                    for start in range(0, min(run, length - begin), _RUN):
                        a = b = ((zero, zero, zero, zero), (zero, zero, zero, zero), (zero, zero, zero, zero))
                        for i in range(start, min(start + _RUN, length - begin), NATIVE_LANES):
                            prefetch(ahead + ((i - start) >> 1))
                            a = _add_tile(a, low, three, i)
                            if _SPEAKERS == 8:
                                b = _add_tile(b, high, three, i)
                        for row in range(min(3, last - u)):
                            result = address(sums) + (u + row) * len(models)
                            _add_totals(result, speakers + s, count - s, a[row])
                            if _SPEAKERS == 8:
                                _add_totals(result, speakers + (s + 4), count - s - 4, b[row])


@inline
def four(values: Pointer) -> Four:
    return values[0], values[1], values[2], values[3]


@inline
def store_four(target: Pointer, stride: int, vectors: Four) -> None:
    for i in range(4):
        store(target + i * stride, vectors[i])


@kernel
def mllr_statistics(moments: In, scales: In, basis: In, dim: int, scratch: Out, rows: Out) -> None:
    """Each row becomes K = (moments * scales).T @ basis, flat, and then the counts. Unvisited components are skipped.

    `scales` and `basis` are (M, D + 1 padded to 16); the scratch space takes two such arrays and a square.
    """
    size, width = basis.shape
    scaled, free = carve_floats(address(scratch), size * width)
    square, free = carve_floats(free, width * width)
    visited, free = carve_ints(free, size)
    for u in range(len(rows)):
        source, row, count = address(moments) + u * moments.shape[1], address(rows) + u * rows.shape[1], 0
        for j in range(size):
            visited[count] = j
            row[dim * (dim + 1) + j] = source[j * (dim + 1) + dim]
            count += source[j * (dim + 1) + dim] > 0
        for i in range(count):
            for d in range(0, dim, LANES):
                scale = load(address(scales) + (visited[i] * width + d), LANES)
                store(scaled + (i * width + d), load(source + (visited[i] * (dim + 1) + d), LANES) * scale)
        for d in range(0, padded(dim, 8), 8):
            for e in range(0, width, LANES):
                a = b = (zeros(), zeros(), zeros(), zeros())
                for i in range(count):
                    x, factors = load(address(basis) + (visited[i] * width + e), LANES), scaled + (i * width + d)
                    a, b = add_products(a, x, four(factors)), add_products(b, x, four(factors + 4))
                store_four(square + (d * width + e), width, a)
                store_four(square + ((d + 4) * width + e), width, b)
        for d in range(dim):
            for e in range(dim + 1):
                row[d * (dim + 1) + e] = square[d * width + e]
