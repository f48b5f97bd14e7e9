"""Matrix products with a constant right side, and Cholesky factorisations of many small matrices.

BLAS would copy the right side for every batch, which takes longer than the product. LAPACK takes longer to start than
to factor such a matrix. These kernels also give a row the same bits in any batch.
"""

import math
from typing import Any

import numpy as np

from speakerlib.kernels.buffers import aligned, round_up
from speakerlib.kernels.common import carve_floats, padded
from speakerlib.kernels.jit import NATIVE_LANES, In, Out, inline, kernel
from speakerlib.kernels.simd import LANES, Pointer, Vector, address, fma, load, prefetch, reduce_sum, splat, store

PANEL = 64  # Columns of the right side that lie together.
_ROWS = 6  # Of the left side. Their sums, of _WIDTH columns each, fill the registers.
_WIDTH = 64 if NATIVE_LANES == 16 else 2 * NATIVE_LANES
_DEPTH = 128  # Rows of a panel that stay in the cache together.
_SPAN = 32  # Columns of a Cholesky factor that are worked out together.

Six = tuple[Vector, Vector, Vector, Vector, Vector, Vector]


def blank_panels(rows: int, columns: int) -> np.ndarray:
    """Returns zeros for the right side of `times_panels`, as (panels, rows, PANEL)."""
    return aligned((round_up(columns, PANEL) // PANEL, rows, PANEL), fill=0)


def as_panels(matrix: np.ndarray) -> np.ndarray:
    panels = blank_panels(*matrix.shape)
    for number, panel in enumerate(panels):
        columns = matrix[:, number * PANEL : (number + 1) * PANEL]
        panel[:, : columns.shape[1]] = columns
    return panels


@inline
def _six_rows(left: Any, first: int, column: int) -> Six:
    """Beyond the last row, that row repeats."""
    start = address(left) + column
    length = left.shape[1]
    last = len(left) - 1
    return (
        start + first * length,
        start + min(first + 1, last) * length,
        start + min(first + 2, last) * length,
        start + min(first + 3, last) * length,
        start + min(first + 4, last) * length,
        start + min(first + 5, last) * length,
    )


@inline
def _six_sums(rows: Six, block: Pointer, depth: int, ahead: Pointer) -> Six:
    a = b = c = d = e = f = splat(np.float32(0), _WIDTH)
    for k in range(depth):
        prefetch(ahead + k * LANES)
        right = load(block + k * PANEL, _WIDTH)
        a = fma(right, rows[0][k], a)
        b = fma(right, rows[1][k], b)
        c = fma(right, rows[2][k], c)
        d = fma(right, rows[3][k], d)
        e = fma(right, rows[4][k], e)
        f = fma(right, rows[5][k], f)
    return a, b, c, d, e, f


@kernel
def _add_panel_products(left: In, panels: In, result: Out) -> None:
    length = panels.shape[1]
    for panel in range(len(panels)):
        for begin in range(0, length, _DEPTH):
            depth = min(_DEPTH, length - begin)
            block = address(panels) + (panel * length + begin) * PANEL
            passes = 0  # Each of the first four passes fetches a quarter of the next block.
            for first in range(0, len(left), _ROWS):
                rows = _six_rows(left, first, begin)
                for column in range(0, PANEL, _WIDTH):
                    sums = _six_sums(rows, block + column, depth, block + depth * (PANEL + min(passes, 3) * LANES))
                    passes += 1
                    for i in range(min(_ROWS, len(left) - first)):
                        target = address(result) + ((first + i) * result.shape[1] + panel * PANEL + column)
                        store(target, load(target, _WIDTH) + sums[i])


def times_panels(left: np.ndarray, panels: np.ndarray) -> np.ndarray:
    """Returns left @ right in float32, with its rows padded to whole panels."""
    result = aligned((len(left), len(panels) * PANEL), fill=0)
    _add_panel_products(np.ascontiguousarray(left, np.float32), panels, result)
    return result


def factor_size(size: int) -> int:
    """Returns the bytes of scratch space for factoring matrices of this size."""
    return 4 * (size + 1) * round_up(size + 1, _SPAN)


@inline
def factor_row(factor: Pointer, width: int, i: int) -> float:
    """Turns row i of a symmetric matrix into that of U, where U'U is the matrix. Returns U[i, i] squared.

    The rows above are finished already. Only the columns from i on are read, and the others become 0.
    """
    row = factor + i * width
    first = i // _SPAN * _SPAN
    for column in range(first, width, _SPAN):
        even = load(row + column, _SPAN)
        odd = splat(np.float32(0), _SPAN)  # Two sums, so that neither waits for the other.
        for k in range(0, i - 1, 2):
            even = fma(load(factor + (k * width + column), _SPAN), -factor[k * width + i], even)
            odd = fma(load(factor + ((k + 1) * width + column), _SPAN), -factor[(k + 1) * width + i], odd)
        if i % 2:
            odd = fma(load(factor + ((i - 1) * width + column), _SPAN), -factor[(i - 1) * width + i], odd)
        store(row + column, even + odd)
    square: Any = max(row[i], np.float32(1e-20))  # Rounding must not make a flat direction negative.
    scale = 1 / math.sqrt(square)
    for column in range(first, width, _SPAN):
        store(row + column, load(row + column, _SPAN) * scale)
    for column in range(first, i):
        row[column] = 0
    return square


@inline
def carve_factor(scratch: Any, size: int) -> tuple[Pointer, int]:
    """Returns zeros for a factor with a spare row and column, and the length of its rows."""
    width = padded(size + 1, _SPAN)
    factor, _ = carve_floats(address(scratch), (size + 1) * width)
    for i in range(0, (size + 1) * width, LANES):
        store(factor + i, splat(np.float32(0), LANES))
    return factor, width


@kernel
def solve_with_prior(triangles: In, right_sides: In, scratch: Out, solutions: Out) -> None:
    """Solves (I + A) x = b for each row. `triangles` holds the upper triangle of each A, row by row."""
    size = solutions.shape[1]
    factor, width = carve_factor(scratch, size)
    solution = factor + size * width
    for u in range(len(solutions)):
        source = address(triangles) + u * triangles.shape[1]
        for i in range(size):
            row = factor + i * width
            for column in range(i, size):
                row[column] = source[column - i]
            source = source + (size - i)
            row[i] += 1
            row[size] = right_sides[u, i]  # As a further column, b is substituted forwards at no cost.
            factor_row(factor, width, i)
            solution[i] = 0
        for i in range(size - 1, -1, -1):
            row = factor + i * width
            known = splat(np.float32(0), LANES)
            for column in range(i // LANES * LANES, size, LANES):
                known = fma(load(row + column, LANES), load(solution + column, LANES), known)
            solution[i] = solutions[u, i] = (row[size] - reduce_sum(known)) / row[i]
