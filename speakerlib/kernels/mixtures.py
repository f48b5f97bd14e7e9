"""Top-C mixture scoring of many speakers, for Gaussian and for discrete components.

Each speaker's table is a row of M records, one per component, and a line to spare. Records are
transposed on the fly, so that one vector serves any 16 speakers: one layout suits short claim lists
and whole galleries, and gives both the same bits. Frames are visited component by component, so a
record is read once for all the frames that chose it.

    float32 records  [shift of the mean in standard deviations, -|shift|**2 / 2]; inputs are frames
    uint16 records   32768 + log ratio / step, for every bin of every dimension; inputs are bin numbers
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from speakerlib.kernels.buffers import LINE
from speakerlib.kernels.common import (
    carve,
    carve_floats,
    carve_ints,
    carve_words,
    fetch,
    log_add_exp,
    padded,
    wanted_speakers,
)
from speakerlib.kernels.gaussians import whiten
from speakerlib.kernels.jit import NATIVE_LANES, In, Out, inline, kernel
from speakerlib.kernels.products import Four, add_products, store_four
from speakerlib.kernels.simd import (
    LANES,
    Pointer,
    Vector,
    address,
    convert,
    fma,
    line_length,
    load,
    prefetch,
    retyped,
    retyped_like,
    splat,
    store,
)
from speakerlib.kernels.transposing import halves, joined, register_length, transpose_to_lines

_TILE = 64  # Speakers in one pass over the frames.
CHUNK = 32768  # Frames in one pass over the speakers' tables.
_CHUNK_PAIRS = 8 * CHUNK
_PAIRS = 4  # (frame, component) pairs that share each load from a record.
_WAITING = 16  # Pairs whose terms are added in one loop. A run is often too short to hide their latency.
_SPARE = _WAITING + 2 * _PAIRS
_RUNS_AHEAD = 2 if NATIVE_LANES == 16 else 1  # With AVX-512, one run ends before the next one's records could come.
MOST_TEAMS = 256
_GAUSSIAN_LINES = 2 if NATIVE_LANES == 16 else 1  # Whose sums the registers hold.
_WORDS = LINE // 2  # Speakers in a line of discrete ratios.
_REGISTER_WORDS = max(LANES, 2 * NATIVE_LANES)

Records = tuple[Pointer, Pointer]  # A component's record in the first table, and the offsets of some speakers' tables.
Terms = tuple[Pointer, Pointer, Pointer]  # The ratios, frames and log weights of the pairs that wait.


def scratch_size(speakers: int, components: int, record: int, teams: int) -> int:
    for_teams = 4 * teams * (speakers + 4 * _TILE)
    return 4 * _TILE * (CHUNK + _SPARE) + 16 * (_CHUNK_PAIRS + components) + 8 * _TILE * (record + LINE) + for_teams


@inline
def _two_by_two(shifts: Pointer, record: int, dim: int, z: Pointer, stride: int, ratios: Pointer) -> None:
    """The ratios of two frames and two lines of speakers, which keep as many registers busy as four and one."""
    others = shifts + LANES * record
    first = second = joined(load(shifts + dim * LANES, LANES), load(others + dim * LANES, LANES))
    for d in range(dim):
        both = joined(load(shifts + d * LANES, LANES), load(others + d * LANES, LANES))
        first = fma(both, z[d], first)
        second = fma(both, z[stride + d], second)
    store(ratios, first)
    store(ratios + _TILE, second)


def _gaussian_ratios(inputs, pairs, count, component, parameters, tile, record, steps, width, work, ratios):  # type: ignore[no-untyped-def]
    dim, stride = inputs.shape[1], parameters.shape[2]
    first = address(inputs)
    x = first + pairs[0] * dim, first + pairs[1] * dim, first + pairs[2] * dim, first + pairs[3] * dim
    for start in range(0, dim, NATIVE_LANES):
        whitened = (
            whiten(x[0], parameters, component, start),
            whiten(x[1], parameters, component, start),
            whiten(x[2], parameters, component, start),
            whiten(x[3], parameters, component, start),
        )
        store_four(work + start, stride, whitened)
    done = 0
    while _GAUSSIAN_LINES == 1 and count <= 2 and done + LANES < width:
        _two_by_two(tile + done * record, record, dim, work, stride, ratios + done)
        done += 2 * LANES
    for lane in range(done, width, _GAUSSIAN_LINES * LANES):
        shifts = tile + lane * record
        both = _GAUSSIAN_LINES == 2 and lane + LANES < width
        others = shifts + both * LANES * record
        a, b = _four_times(load(shifts + dim * LANES, LANES)), _four_times(load(others + dim * LANES, LANES))
        for d in range(dim):
            z = work[d], work[stride + d], work[2 * stride + d], work[3 * stride + d]
            a = add_products(a, load(shifts + d * LANES, LANES), z)
            if both:
                b = add_products(b, load(others + d * LANES, LANES), z)
        store_four(ratios + lane, _TILE, a)
        if both:
            store_four(ratios + (lane + LANES), _TILE, b)


def _discrete_ratios(inputs, pairs, count, component, parameters, tile, record, steps, width, work, ratios):  # type: ignore[no-untyped-def]
    dim, bins = inputs.shape[1], address(inputs)
    b0, b1, b2, b3 = bins + pairs[0] * dim, bins + pairs[1] * dim, bins + pairs[2] * dim, bins + pairs[3] * dim
    for lane in range(0, width, 2 * _REGISTER_WORDS):
        rows = _lane_in_tile(tile, record, lane)
        next_lane = lane + _REGISTER_WORDS
        both = next_lane < width
        # The sums wrap. This start leaves exactly one offset of 32768 in them.
        a = b = _four_times(splat(np.uint16((dim + 1) % 2 * 32768), _REGISTER_WORDS))
        for d in range(dim):
            places = b0[d] * _WORDS, b1[d] * _WORDS, b2[d] * _WORDS, b3[d] * _WORDS
            a = _add_rows(a, rows, places)
            if both:
                b = _add_rows(b, _lane_in_tile(tile, record, next_lane), places)
        _store_nats(ratios + lane, a, load(steps + lane, _REGISTER_WORDS))
        if both:
            _store_nats(ratios + next_lane, b, load(steps + next_lane, _REGISTER_WORDS))


def _ratios(*args: Any) -> None:
    """Log ratios to the UBM's component, of four frames, of which `count` matter, and `width` speakers."""


@overload(_ratios, strict=False, jit_options={"forceinline": True, "_nrt": False})
def _ratios_by_input(inputs: Any, *rest: Any) -> Any:
    return _gaussian_ratios if inputs.dtype == types.float32 else _discrete_ratios


@inline
def _four_times(vector: Vector) -> Four:
    return vector, vector, vector, vector


@inline
def _add_rows(totals: Four, rows: Pointer, places: Four) -> Four:
    return (
        totals[0] + load(rows + places[0], _REGISTER_WORDS),
        totals[1] + load(rows + places[1], _REGISTER_WORDS),
        totals[2] + load(rows + places[2], _REGISTER_WORDS),
        totals[3] + load(rows + places[3], _REGISTER_WORDS),
    )


@inline
def _lane_in_tile(tile: Pointer, record: int, lane: int) -> Pointer:
    """A tile holds a line of speakers for each element of a record, and then the same for the next speakers."""
    line = line_length(tile)
    return tile + (lane // line * line * record + lane % line)


@inline
def _store_nats(ratios: Pointer, totals: Four, step: Vector) -> None:
    a, b = convert(totals[0], np.float32) - 32768.0, convert(totals[1], np.float32) - 32768.0
    c, d = convert(totals[2], np.float32) - 32768.0, convert(totals[3], np.float32) - 32768.0
    store_four(ratios, _TILE, (a * step, b * step, c * step, d * step))


@inline
def _find_runs(
    components: Any,
    log_weights: Any,
    size: int,
    starts: Pointer,
    utterances: int,
    team: int,
    first: int,
    last: int,
    free: Pointer,
) -> tuple[Pointer, Pointer, Pointer, Pointer, int]:
    """Sorts the (frame, component) pairs of some utterances' frames from `first` up to `last` by component.

    Returns each pair's frame, log weight and key, where each run of equal keys starts, and the number of runs.
    A key is component * MOST_TEAMS + team. Harmless pairs and runs follow the last, for reading ahead.
    """
    top = components.shape[1]
    chosen = address(components)
    count = (last - first) * top
    frames, free = carve_ints(free, count + _SPARE)
    weights, free = carve_floats(free, count)
    keys, free = carve_ints(free, count + 1)
    run_starts, free = carve_ints(free, count + _RUNS_AHEAD)
    places, free = carve_ints(free, size + 1)
    for component in range(size + 1):
        places[component] = 0
    for pair in range(first * top, last * top):
        places[chosen[pair] + 1] += 1
    for component in range(size):
        places[component + 1] += places[component]
    for utterance in range(utterances):
        own_team = utterance // team
        for t in range(max(first, starts[utterance]), min(last, starts[utterance + 1])):
            for pair in range(t * top, (t + 1) * top):
                component = chosen[pair]
                place = places[component]
                places[component] = place + 1
                frames[place] = t
                weights[place] = address(log_weights)[pair]
                keys[place] = component * MOST_TEAMS + own_team
    runs = 1
    run_starts[0] = keys[count] = 0
    for place in range(1, count):
        run_starts[runs] = place
        runs += keys[place] != keys[place - 1]
    for spare in range(_SPARE):
        frames[count + spare] = first
    for spare in range(_RUNS_AHEAD):
        run_starts[runs + spare] = count
    return frames, weights, keys, run_starts, runs


@inline
def _split_key(key: int) -> tuple[int, int]:
    return key // MOST_TEAMS, key % MOST_TEAMS


@inline
def _fill_tile(own: Records, following: Records, record: int, width: int, tile: Pointer) -> None:
    """Meanwhile it fetches the `following` records, a few lines at a time, since a burst would be dropped."""
    line = line_length(tile)
    step = register_length(tile)
    fetches = LANES * step // line
    for lane in range(0, width, LANES):
        target = _lane_in_tile(tile, padded(record, line), lane)
        for i in range(0, record, step):
            offsets = following[1] + (lane + i // step * fetches % LANES)
            for row in range(fetches):
                prefetch(following[0] + (offsets[row] + i))
            start = max(0, min(i, record - step))  # Past its record, a load would wait for a line that was not fetched.
            transpose_to_lines(own[0] + start, own[1] + lane, target + start * line)
        for row in range(LANES if fetches == LANES else 0):
            prefetch(following[0] + (following[1][lane + row] + record - 1))


@inline
def _add_terms(terms: Terms, count: int, states: Pointer, width: int, inputs: Any, upcoming: Pointer) -> None:
    """Each frame's state is the log of its sum so far. Meanwhile it fetches what as many `upcoming` frames need.

    Two pairs at a time hide the latency. One goes twice if it is the last, or if the next is of the same frame.
    """
    ratios, frames, weights = terms
    dim = inputs.shape[1]
    i = 0
    while i < count:
        j = i + ((i + 1 < count) & (frames[i + 1] != frames[i]))
        for ahead in (upcoming[i], upcoming[j]):
            fetch(address(inputs) + ahead * dim, dim)
            fetch(states + ahead * width, width)
        one = states + frames[i] * width
        other = states + frames[j] * width
        for lane in range(0, width, LANES):
            term = load(ratios + (i * _TILE + lane), LANES) + weights[i]
            other_term = load(ratios + (j * _TILE + lane), LANES) + weights[j]
            both = log_add_exp(joined(load(one + lane, LANES), load(other + lane, LANES)), joined(term, other_term))
            first_half, second_half = halves(both)
            store(one + lane, first_half)
            store(other + lane, second_half)
        i = j + 1


@inline
def _add_frames(
    states: Pointer, stride: int, frames: int, speakers: Pointer, count: int, free: Pointer, sums: Any
) -> None:
    totals = retyped(free, np.float64)
    for lane in range(0, count, LANES):
        total = splat(0.0, LANES)
        for t in range(frames):
            total = total + convert(load(states + (stride * t + lane), LANES), np.float64)
        store(totals, total)
        for i in range(min(LANES, count - lane)):
            sums[speakers[lane + i]] += totals[i]


@kernel
def score_mixtures(
    tables: In,
    size: int,
    record: int,
    speaker_steps: In,
    whiteners: In,
    inputs: In,
    components: In,
    log_weights: In,
    starts: In,
    team: int,
    teams: int,
    wanted: In,
    scratch: Out,
    sums: Out,
) -> None:
    """Adds up log sum_c weight * ratio over each utterance.

    A `team` of so many utterances is scored on all the speakers whom any of them wants. So many `teams` go through
    the components together, and so share each record that comes from memory.
    """
    source = address(tables)
    chunk = max(1, min(CHUNK, _CHUNK_PAIRS // components.shape[1]))
    tile_record = padded(record, line_length(source))
    most = _TILE if team > 1 else _TILE // 2  # A lone utterance waits on memory: fewer streams suit it.
    states, free = carve_floats(address(scratch), _TILE * chunk)
    speakers, free = carve_ints(free, teams * len(tables))
    counts, free = carve_ints(free, teams)
    offsets, free = carve_words(free, teams * _TILE)
    steps, free = carve_floats(free, teams * _TILE)
    ratios, free = carve_floats(free, (_WAITING + _PAIRS) * _TILE)
    waiting_frames, free = carve_ints(free, _WAITING + _PAIRS)
    waiting_weights, free = carve_floats(free, _WAITING + _PAIRS)
    terms = ratios, waiting_frames, waiting_weights
    work, free = carve_floats(free, _PAIRS * whiteners.shape[2])
    room, free = carve(free, 4 * _TILE * (record + LINE))
    tile = retyped_like(room, source)
    for first_utterance in range(0, len(wanted), team * teams):
        utterances = min(team * teams, len(wanted) - first_utterance)
        own_starts = address(starts) + first_utterance
        longest = 0
        for k in range(teams):
            leader = first_utterance + k * team
            counts[k] = wanted_speakers(wanted, leader, min(len(wanted), leader + team), speakers + k * len(tables))
            longest = max(longest, counts[k])
        for first in range(own_starts[0], own_starts[utterances] if longest else 0, chunk):
            last = min(own_starts[utterances], first + chunk)
            frames, weights, keys, run_starts, runs = _find_runs(
                components, log_weights, size, own_starts, utterances, team, first, last, free
            )
            for done in range(0, longest, most):  # Of each team's speakers.
                stride = padded(min(most, longest - done), LANES)
                for k in range(teams):
                    for lane in range(most if counts[k] > done else 0):
                        speaker = speakers[k * len(tables) + min(done + lane, counts[k] - 1)]
                        offsets[k * _TILE + lane] = speaker * tables.shape[1]
                        steps[k * _TILE + lane] = speaker_steps[speaker]
                for i in range(0, stride * (last - first), LANES):
                    store(states + i, splat(np.float32(-3e38), LANES))
                origin = states + -first * stride  # Where the state of frame 0 would be.

                waiting = 0
                for run in range(runs):
                    begin = run_starts[run]
                    end = run_starts[run + 1]
                    component, k = _split_key(keys[begin])
                    width = padded(min(most, counts[k] - done), LANES)
                    if width <= 0:
                        continue
                    next_component, next_k = _split_key(keys[run_starts[run + _RUNS_AHEAD]])
                    own = source + component * record, offsets + k * _TILE
                    following = source + next_component * record, offsets + next_k * _TILE
                    _fill_tile(own, following, record, width, tile)
                    for pair in range(begin, end, _PAIRS):
                        present = min(_PAIRS, end - pair)
                        chosen = frames + pair
                        _ratios(
                            inputs,
                            chosen,
                            present,
                            component,
                            whiteners,
                            tile,
                            tile_record,
                            steps + k * _TILE,
                            width,
                            work,
                            ratios + waiting * _TILE,
                        )
                        store(waiting_frames + waiting, load(chosen, _PAIRS))
                        store(waiting_weights + waiting, load(weights + pair, _PAIRS))
                        waiting += present
                        if waiting >= _WAITING:
                            _add_terms(terms, waiting, origin, stride, inputs, chosen + (present + _PAIRS))
                            waiting = 0
                _add_terms(terms, waiting, origin, stride, inputs, waiting_frames)

                for utterance in range(utterances):
                    k = utterance // team
                    begin = max(first, own_starts[utterance])
                    length = min(last, own_starts[utterance + 1]) - begin
                    own_states = states + stride * (begin - first)
                    scored = speakers + (k * len(tables) + done)
                    result = address(sums) + (first_utterance + utterance) * sums.shape[1]
                    _add_frames(own_states, stride, length, scored, min(most, counts[k] - done), room, result)
