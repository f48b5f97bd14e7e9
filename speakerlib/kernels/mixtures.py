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
    carve_floats,
    carve_ints,
    carve_words,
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
    line_length,
    load,
    prefetch,
    retyped,
    retyped_like,
    splat,
    store,
    transpose_to_lines,
)

_TILE = 64  # Speakers in one pass over the frames.
CHUNK = 32768  # Frames in one pass over the speakers' tables.
_CHUNK_PAIRS = 8 * CHUNK
_PAIRS = 4  # (frame, component) pairs that share each load from a record.
_WORDS = LINE // 2  # Speakers in a line of discrete ratios.
_DISCRETE_LINES = 2 if NATIVE_LANES == 16 else 1  # Whose sums the registers hold.


def scratch_size(speakers: int, components: int, record: int) -> int:
    return 4 * _TILE * CHUNK + 8 * (_CHUNK_PAIRS + 2 * components + speakers) + 8 * _TILE * (record + LINE)


def _gaussian_ratios(inputs, pairs, component, parameters, tile, record, steps, width, work, ratios):  # type: ignore[no-untyped-def]
    dim, stride = inputs.shape[1], parameters.shape[2]
    for pair in range(_PAIRS):
        for start in range(0, dim, LANES):
            z = whiten(address(inputs) + pairs[pair] * dim, parameters, component, start)
            store(work + (pair * stride + start), z)
    for lane in range(0, width, 2 * LANES):
        shifts, both = tile + lane * record, lane + LANES < width
        others = shifts + both * LANES * record
        a, b = _four_times(load(shifts + dim * LANES, LANES)), _four_times(load(others + dim * LANES, LANES))
        for d in range(dim):
            z = work[d], work[stride + d], work[2 * stride + d], work[3 * stride + d]
            a = add_products(a, load(shifts + d * LANES, LANES), z)
            if both:
                b = add_products(b, load(others + d * LANES, LANES), z)
        store_four(ratios + lane, _TILE, a)
        store_four(ratios + (lane + LANES), _TILE, b)


def _discrete_ratios(inputs, pairs, component, parameters, tile, record, steps, width, work, ratios):  # type: ignore[no-untyped-def]
    dim, bins = inputs.shape[1], address(inputs)
    b0, b1, b2, b3 = bins + pairs[0] * dim, bins + pairs[1] * dim, bins + pairs[2] * dim, bins + pairs[3] * dim
    for lane in range(0, width, _WORDS * _DISCRETE_LINES):
        rows, both = tile + lane * record, _DISCRETE_LINES == 2 and lane + _WORDS < width
        # The sums wrap. This start leaves exactly one offset of 32768 in them.
        a = b = _four_times(splat(np.uint16((dim + 1) % 2 * 32768), _WORDS))
        for d in range(dim):
            places = b0[d] * _WORDS, b1[d] * _WORDS, b2[d] * _WORDS, b3[d] * _WORDS
            a = _add_rows(a, rows, places)
            if both:
                b = _add_rows(b, rows + _WORDS * record, places)
        _store_nats(ratios + lane, a, load(steps + lane, _WORDS))
        if both:
            _store_nats(ratios + (lane + _WORDS), b, load(steps + (lane + _WORDS), _WORDS))


def _ratios(*args: Any) -> None:
    """Log ratios to the UBM's component, of four frames and `width` speakers."""


@overload(_ratios, strict=False, jit_options={"forceinline": True, "_nrt": False})
def _ratios_by_input(inputs: Any, *rest: Any) -> Any:
    return _gaussian_ratios if inputs.dtype == types.float32 else _discrete_ratios


@inline
def _four_times(vector: Vector) -> Four:
    return vector, vector, vector, vector


@inline
def _add_rows(totals: Four, rows: Pointer, places: Four) -> Four:
    a, b = totals[0] + load(rows + places[0], _WORDS), totals[1] + load(rows + places[1], _WORDS)
    return a, b, totals[2] + load(rows + places[2], _WORDS), totals[3] + load(rows + places[3], _WORDS)


@inline
def _store_nats(ratios: Pointer, totals: Four, step: Vector) -> None:
    a, b = convert(totals[0], np.float32) - 32768.0, convert(totals[1], np.float32) - 32768.0
    c, d = convert(totals[2], np.float32) - 32768.0, convert(totals[3], np.float32) - 32768.0
    store_four(ratios, _TILE, (a * step, b * step, c * step, d * step))


@inline
def _sort_by_component(
    components: Any,
    log_weights: Any,
    first: int,
    last: int,
    size: int,
    ends: Pointer,
    frames: Pointer,
    weights: Pointer,
) -> None:
    """Lists the (frame, component) pairs by component; those of component j end at ends[j]."""
    top, chosen = components.shape[1], address(components)
    for j in range(size + 1):
        ends[j] = 0
    for pair in range(first * top, last * top):
        ends[chosen[pair] + 1] += 1
    for j in range(size):
        ends[j + 1] += ends[j]
    for t in range(first, last):
        for pair in range(t * top, (t + 1) * top):
            place = ends[chosen[pair]]
            frames[place], weights[place] = t, address(log_weights)[pair]
            ends[chosen[pair]] = place + 1
    for spare in range(3 * _PAIRS):
        frames[(last - first) * top + spare] = first


@inline
def _next_visited(ends: Pointer, component: int, size: int) -> int:
    """The next component that any frame chose; `size` or more if there is none."""
    component += 1
    while component < size and ends[component] == ends[component - 1]:
        component += 1
    return component


@inline
def _fetch(pointer: Pointer, count: int) -> None:
    for i in range(0, count, line_length(pointer)):
        prefetch(pointer + i)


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
    group: int,
    wanted: In,
    scratch: Out,
    sums: Out,
) -> None:
    """Adds up log sum_c weight * ratio over each utterance. `group` utterances at a time share their speakers."""
    top, dim, source = components.shape[1], inputs.shape[1], address(tables)
    chunk = max(1, min(CHUNK, _CHUNK_PAIRS // top))
    line = line_length(source)
    tile_record = padded(record, line)
    states, free = carve_floats(address(scratch), _TILE * chunk)
    frames, free = carve_ints(free, chunk * top + 3 * _PAIRS)
    weights, free = carve_floats(free, chunk * top)
    ends, free = carve_ints(free, size + 1)
    speakers, free = carve_ints(free, len(tables))
    offsets, free = carve_words(free, _TILE)
    steps, free = carve_floats(free, _TILE)
    ratios, free = carve_floats(free, _PAIRS * _TILE)
    work, free = carve_floats(free, _PAIRS * whiteners.shape[2])
    totals, free = carve_words(free, LANES)
    tile = retyped_like(free, source)
    for first_utterance in range(0, len(wanted), group):
        last_utterance = min(len(wanted), first_utterance + group)
        count = wanted_speakers(wanted, first_utterance, last_utterance, speakers)
        for first in range(starts[first_utterance], starts[last_utterance] if count else 0, chunk):
            last = min(starts[last_utterance], first + chunk)
            _sort_by_component(components, log_weights, first, last, size, ends, frames, weights)
            most = _TILE if group > 1 else _TILE // 2  # A lone utterance waits on memory: fewer streams suit it.
            for first_speaker in range(0, count, most):
                present = min(most, count - first_speaker)
                width = padded(present, LANES)
                for lane in range(_TILE):
                    speaker = speakers[first_speaker + min(lane, present - 1)]
                    offsets[lane], steps[lane] = speaker * tables.shape[1], speaker_steps[speaker]
                for i in range(0, width * (last - first), LANES):
                    store(states + i, splat(np.float32(-3e38), LANES))

                begin = 0
                for j in range(size):
                    end, fetched = ends[j], 0
                    if group == 1 and end > begin:
                        later = _next_visited(ends, _next_visited(ends, j, size), size)
                        for lane in range(present):
                            _fetch(source + (offsets[lane] + later * record), record + line - 1)
                    for lane in range(0, width if end > begin else 0, LANES):
                        target = tile + (lane // line * line * tile_record + lane % line)
                        for i in range(0, record, line):
                            transpose_to_lines(source + (j * record + i), offsets + lane, target + i * line)
                    for pair in range(begin, end, _PAIRS):
                        _ratios(inputs, frames + pair, j, whiteners, tile, tile_record, steps, width, work, ratios)
                        for i in range(min(_PAIRS, end - pair)):
                            if group > 1:  # A whole batch's frames outgrow the cache.
                                ahead = frames[pair + i + 2 * _PAIRS]
                                _fetch(address(inputs) + ahead * dim, dim + LANES - 1)
                                _fetch(states + width * (ahead - first), width)
                                for _ in range(min(2, present - fetched)):
                                    _fetch(source + (offsets[fetched] + (j + 1) * record), record + line)
                                    fetched += 1
                            state = states + width * (frames[pair + i] - first)
                            for lane in range(0, width, LANES):
                                term = load(ratios + (i * _TILE + lane), LANES) + weights[pair + i]
                                store(state + lane, log_add_exp(load(state + lane, LANES), term))
                    begin = end

                for utterance in range(first_utterance, last_utterance):
                    for lane in range(0, width, LANES):
                        total = splat(0.0, LANES)
                        for t in range(max(first, starts[utterance]), min(last, starts[utterance + 1])):
                            total = total + convert(load(states + (width * (t - first) + lane), LANES), np.float64)
                        store(retyped(totals, np.float64), total)
                        for i in range(min(LANES, present - lane)):
                            sums[utterance, speakers[first_speaker + lane + i]] += retyped(totals, np.float64)[i]
