"""Finds the smallest few costs of 16 frames at once, with hardly a branch that depends on them.

A row holds one frame's float32, uint16 or uint8 costs, padded to 64 with the worst cost. A cheap bound
leaves a handful of candidates, which are then sorted with one frame in each lane.
"""

from typing import Any

import numpy as np

from speakerlib.kernels.common import carve, carve_floats, carve_ints, carve_words, exp, log, padded, zeros
from speakerlib.kernels.jit import inline
from speakerlib.kernels.simd import (
    LANES,
    Pointer,
    Vector,
    address,
    bits,
    count_bits,
    full_like,
    line_length,
    load,
    load_lines,
    lowest_bit,
    maximum,
    minimum,
    retyped_like,
    splat,
    store,
    where,
)
from speakerlib.kernels.transposing import transpose

# Scratch space: candidates' values and places (slots, 16), their counts (16), and room to work in.
Lists = tuple[Pointer, Pointer, Pointer, Pointer]
Ranking = tuple[Pointer, Pointer, int]  # The best values and their places (top, 16), best first, and `top`.
Candidate = tuple[Vector, Vector]  # A value and a place for each frame.


def scratch_size(components: int) -> int:
    return 4 * 4 * LANES * (components + 8 * LANES)


@inline
def carve_lists(free: Pointer, size: int) -> Lists:
    """Takes the rest of the scratch space."""
    values, free = carve_floats(free, size * LANES)
    places, free = carve_ints(free, size * LANES)
    counts, free = carve_ints(free, LANES)
    return values, places, counts, free


@inline
def row_minima(costs: Pointer, size: int, start: int, step: int) -> Vector:
    """The least in each lane, over every `step` elements' first line."""
    a = b = c = d = load_lines(costs + start, 1)
    for i in range(start + step, size, step):
        a, b, c, d = b, c, d, minimum(a, load_lines(costs + i, 1))  # Four chains hide the latency.
    return minimum(minimum(a, b), minimum(c, d))


@inline
def bounds(costs: Pointer, stride: int, size: int, frames: int, k: int, worst: Any, free: Pointer) -> Vector:
    """For each frame, a cost that k and seldom many more do not exceed: the kth smallest of some groups' minima."""
    line = line_length(costs)
    offsets, free = carve_words(free, LANES)
    by_frame, free = carve(free, 64 * LANES)
    by_group, free = carve(free, 64 * LANES)
    minima, groups, smallest = retyped_like(by_frame, costs), retyped_like(by_group, costs), retyped_like(free, costs)
    for rank in range(k):
        store(smallest + rank * LANES, full_like(load(costs, LANES), worst))
    count = min(size, padded(2 * k, line))
    for start in range(0, count, line):
        for t in range(LANES):
            offsets[t] = t * line
            store(minima + t * line, row_minima(costs + min(t, frames - 1) * stride, size, start, count))
        transpose(minima, offsets, groups)
        for group in range(line):
            value = load(groups + group * LANES, LANES)
            for rank in range(k):
                held = load(smallest + rank * LANES, LANES)
                store(smallest + rank * LANES, minimum(held, value))
                value = maximum(held, value)
    return load(smallest + (k - 1) * LANES, LANES)


@inline
def at_most(costs: Pointer, size: int, limit: Any, words: Pointer, found: Pointer, step: int) -> int:
    """Lists the places of the costs up to `limit`, in order and `step` apart, and returns their number."""
    total = used = 0
    for start in range(0, size, 64):
        word = bits(load(costs + start, 64) <= limit)
        words[used], words[used + 1] = word, start
        used += 2 * (word != 0)
        total += count_bits(word)
    used = 0
    for i in range(total):
        word = words[used]
        found[i * step] = words[used + 1] + lowest_bit(word)
        words[used] = word = word & (word - 1)
        used += 2 * (word == 0)
    return total


@inline
def list_candidates(
    costs: Pointer, stride: int, size: int, real: int, frames: int, limits: Vector, lists: Lists
) -> None:
    """Those of the first `real` components that are within each frame's limit."""
    _, places, counts, free = lists
    room, free = carve(free, 64)
    words, free = carve_words(free, size // 32 + 2)
    by_frame = retyped_like(room, costs)
    store(by_frame, limits)
    store(counts, splat(np.int32(0), LANES))
    for t in range(frames):
        row = costs + t * stride
        count = at_most(row, size, by_frame[t], words, places + t, LANES)
        while places[(count - 1) * LANES + t] >= real:
            count -= 1
        counts[t] = count


@inline
def copy_costs(costs: Pointer, stride: int, frames: int, lists: Lists) -> None:
    """Of the listed candidates."""
    values, places, counts, _ = lists
    for t in range(frames):
        for slot in range(t, counts[t] * LANES, LANES):
            values[slot] = costs[t * stride + places[slot]]


@inline
def carve_ranking(free: Pointer, top: int) -> tuple[Ranking, Pointer]:
    values, free = carve_floats(free, top * LANES)
    places, free = carve_ints(free, top * LANES)
    return (values, places, top), free


@inline
def clear_ranking(ranking: Ranking) -> None:
    values, places, top = ranking
    for i in range(0, top * LANES, LANES):
        store(values + i, splat(np.float32(np.inf), LANES))
        store(places + i, splat(np.int32(0), LANES))


@inline
def _in_order(held: Candidate, new: Candidate) -> tuple[Candidate, Candidate]:
    """The better of the two in each lane, and the worse."""
    wins = new[0] < held[0]
    better = where(wins, new[0], held[0]), where(wins, new[1], held[1])
    worse = maximum(held[0], new[0]), where(wins, held[1], new[1])
    return better, worse


@inline
def rank_two(ranking: Ranking, first: Candidate, second: Candidate) -> None:
    """Two at a time halve the loads and stores."""
    values, places, top = ranking
    for i in range(0, top * LANES, LANES):
        held = load(values + i, LANES), load(places + i, LANES)
        held, first = _in_order(held, first)
        held, second = _in_order(held, second)
        store(values + i, held[0])
        store(places + i, held[1])


@inline
def write_ranking(
    ranking: Ranking, unit: float, targets: Pointer, frames: int, components: Any, log_posteriors: Any
) -> None:
    """Each frame's components and posteriors go to its offset in `targets`. A cost of 1 is `unit` nats."""
    values, places, top = ranking
    best, total = load(values, LANES), zeros()
    for i in range(0, top * LANES, LANES):
        total = total + exp((best - load(values + i, LANES)) * unit)
    normaliser = log(total)
    for i in range(0, top * LANES, LANES):
        store(values + i, (best - load(values + i, LANES)) * unit - normaliser)
    for rank in range(top):
        for t in range(frames):
            address(components)[targets[t] + rank] = places[rank * LANES + t]
            address(log_posteriors)[targets[t] + rank] = values[rank * LANES + t]


@inline
def _candidate(lists: Lists, slot: int) -> Candidate:
    """A frame that has fewer candidates gets an infinite cost."""
    values, places, counts, _ = lists
    value = where(slot < load(counts, LANES), load(values + slot * LANES, LANES), np.inf)
    return value, load(places + slot * LANES, LANES)


@inline
def write_best(lists: Lists, unit: float, first: int, frames: int, components: Any, log_posteriors: Any) -> None:
    """Each frame's best candidates, best first, with their posteriors."""
    _, _, counts, free = lists
    top, slots = components.shape[1], 0
    ranking, free = carve_ranking(free, top)
    targets, free = carve_words(free, LANES)
    for t in range(frames):
        slots = max(slots, counts[t])
        targets[t] = (first + t) * top
    clear_ranking(ranking)
    for slot in range(0, slots, 2):
        rank_two(ranking, _candidate(lists, slot), _candidate(lists, slot + 1))
    write_ranking(ranking, unit, targets, frames, components, log_posteriors)
