"""Finds the smallest few of a row of costs, with hardly a branch that depends on them.

Rows hold float32, uint16 or uint8 costs and are padded to 64 elements with the worst cost.
"""

from typing import Any

from speakerlib.kernels.common import padded
from speakerlib.kernels.jit import inline
from speakerlib.kernels.simd import (
    Pointer,
    bits,
    count_bits,
    full_like,
    line_length,
    load,
    load_lines,
    lowest_bit,
    maximum,
    minimum,
    reduce_max,
    store,
    where,
)


@inline
def _kth_smallest(values: Pointer, count: int, k: int) -> Any:
    """The largest value that fewer than k values lie below. The last line's padding must be the worst cost."""
    found = full_like(load_lines(values, 1), 0)
    for start in range(0, count, line_length(values)):
        line = load_lines(values + start, 1)
        below = full_like(line, 0)
        for i in range(count):
            below = where(values[i] < line, below + 1, below)
        found = where(below < k, maximum(found, line), found)
    return reduce_max(found)


@inline
def bound(costs: Pointer, count: int, k: int, minima: Pointer) -> Any:
    """A cost that at least k costs, and seldom many more, do not exceed: the kth smallest of some groups' minima."""
    groups = min(count, padded(2 * k, line_length(costs)))
    for group in range(0, groups, line_length(costs)):
        a = b = c = d = load_lines(costs + group, 1)
        for start in range(group + groups, count, groups):
            a, b, c, d = b, c, d, minimum(a, load_lines(costs + start, 1))  # Four chains hide the latency.
        store(minima + group, minimum(minimum(a, b), minimum(c, d)))
    return _kth_smallest(minima, groups, k)


@inline
def at_most(costs: Pointer, count: int, limit: Any, words: Pointer, found: Pointer) -> int:
    """Lists the places of the costs up to `limit`, in order, and returns their number."""
    total = used = 0
    for start in range(0, count, 64):
        word = bits(load(costs + start, 64) <= limit)
        words[used], words[used + 1] = word, start
        used += 2 * (word != 0)
        total += count_bits(word)
    used = 0
    for i in range(total):
        word = words[used]
        found[i] = words[used + 1] + lowest_bit(word)
        words[used] = word = word & (word - 1)
        used += 2 * (word == 0)
    return total


@inline
def keep_smallest(values: Pointer, places: Pointer, count: int, k: int, worst: Any) -> None:
    """Moves the k smallest values, and their places, to the front. Order is kept, and the first of equals wins."""
    store(values + count, full_like(load_lines(values, 1), worst))
    limit = _kth_smallest(values, count, k)
    ties = k
    for i in range(count):
        ties -= values[i] < limit
    kept = 0
    for i in range(count):
        value = values[i]
        values[kept], places[kept] = value, places[i]
        kept += (value < limit) | ((value == limit) & (ties > 0))
        ties -= value == limit


@inline
def pick_smallest(
    costs: Pointer, count: int, k: int, worst: Any, words: Pointer, values: Pointer, places: Pointer
) -> None:
    """Leaves the k smallest costs, none of which may be negative, in `values` and `places`."""
    found = at_most(costs, count, bound(costs, count, k, values), words, places)
    for i in range(found):
        values[i] = costs[places[i]]
    keep_smallest(values, places, found, k, worst)
