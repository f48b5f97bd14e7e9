"""Dot products of utterance rows with speaker rows.

Unlike BLAS, this copies neither side, skips unwanted speakers, and gives a pair the same bits in any batch.
"""

from speakerlib.kernels.common import carve_floats, carve_ints, padded, wanted_speakers, zeros
from speakerlib.kernels.jit import NATIVE_LANES, In, Out, inline, kernel
from speakerlib.kernels.simd import LANES, Pointer, Vector, address, fma, full_like, load, prefetch, reduce_sum, store

_RUN = 1024  # Elements of each row that stay in cache together.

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
def _add_totals(result: Pointer, speakers: Pointer, count: int, totals: Four) -> None:
    sums = reduce_sum(totals[0]), reduce_sum(totals[1]), reduce_sum(totals[2]), reduce_sum(totals[3])
    for i in range(min(4, count)):
        result[speakers[i]] += sums[i]


@kernel
def dot_products(utterances: In, models: In, group: int, wanted: In, scratch: Out, sums: Out) -> None:
    """Adds utterances @ models.T to `sums`. Rows are padded to 16; `group` utterances share their speakers."""
    length = models.shape[1]
    speakers, _ = carve_ints(address(scratch), len(models))
    for first in range(0, len(wanted), group):
        last = min(len(wanted), first + group)
        count = wanted_speakers(wanted, first, last, speakers)
        for begin in range(0, length, _RUN):
            base = address(models) + begin
            for s in range(0, count, 4):
                m0, m1 = base + speakers[s] * length, base + speakers[min(s + 1, count - 1)] * length
                m2 = base + speakers[min(s + 2, count - 1)] * length
                m3 = base + speakers[min(s + 3, count - 1)] * length
                for u in range(first, last, 3):
                    x0 = address(utterances) + (u * length + begin)
                    x1, x2 = x0 + min(1, last - 1 - u) * length, x0 + min(2, last - 1 - u) * length
                    # Each of 16 passes fetches a quarter of one of the next four speakers.
                    turn = min((u - first) // 3, 15)
                    ahead = base + (speakers[min(s + 4 + turn // 4, count - 1)] * length + turn % 4 * (_RUN // 4))
                    zero = full_like(load(x0, NATIVE_LANES), 0)
                    a = b = c = (zero, zero, zero, zero)
                    for i in range(0, min(_RUN, length - begin), NATIVE_LANES):
                        prefetch(ahead + (i >> 2))
                        rows = (
                            load(m0 + i, NATIVE_LANES),
                            load(m1 + i, NATIVE_LANES),
                            load(m2 + i, NATIVE_LANES),
                            load(m3 + i, NATIVE_LANES),
                        )
                        a = add_products(a, load(x0 + i, NATIVE_LANES), rows)
                        b = add_products(b, load(x1 + i, NATIVE_LANES), rows)
                        c = add_products(c, load(x2 + i, NATIVE_LANES), rows)
                    result = address(sums) + u * len(models)
                    _add_totals(result, speakers + s, count - s, a)
                    _add_totals(result + len(models), speakers + s, count - s if u + 1 < last else 0, b)
                    _add_totals(result + 2 * len(models), speakers + s, count - s if u + 2 < last else 0, c)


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
