"""Filters along time."""

import numpy as np

from speakerlib.kernels.common import zeros
from speakerlib.kernels.jit import In, Out, brief_kernel, kernel
from speakerlib.kernels.simd import (
    LANES,
    address,
    fma,
    lane_numbers,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    store,
    where,
)


@brief_kernel
def filter_rows(frames: In, first_column: int, taps: In, kept: In, result: Out) -> None:
    """Each row of centred `taps` filters the dimensions from `first_column` on, into its own columns.

    Only the `kept` frames are written. The edge frames repeat. Both arrays are `aligned`: the last store to
    a row spills into the next row, which is written later.
    """
    (count, stride), dim, reach = frames.shape, result.shape[1] // len(taps), taps.shape[1] // 2
    target = address(result)
    for t in range(count):
        for order in range(len(taps) if kept[t] else 0):
            for d in range(0, dim, LANES):
                total = zeros()
                for i in range(taps.shape[1]):
                    tap = taps[order, i]
                    if tap != 0:
                        source = min(max(t + i - reach, 0), count - 1)
                        total = fma(load(address(frames) + (source * stride + first_column + d), LANES), tap, total)
                store(target + d, total)
            target = target + dim


@brief_kernel
def keep_rows(frames: Out, kept: In) -> int:
    """Moves the `kept` rows to the front, and returns their number."""
    dim = frames.shape[1]
    count = 0
    for t in range(len(frames)):
        if kept[t]:
            source = address(frames) + t * dim
            target = address(frames) + count * dim
            for d in range(dim):
                target[d] = source[d]
            count += 1
    return count


@kernel
def normalise_sliding(frames: In, window: int, scale: bool, sums: Out, result: Out) -> None:
    """Kaldi's centred sliding mean (and variance) normalisation. `sums` is (2, D) float64 zeros."""
    count, dim = frames.shape
    window = min(window, count)
    total, squares = address(sums), address(sums) + dim
    begin = end = 0
    for t in range(count):
        while end < min(max(t - window // 2, 0) + window, count):
            entering, leaving = address(frames) + end * dim, address(frames) + begin * dim
            full = end - begin == window
            for d in range(dim):
                new, old = np.float64(entering[d]), np.float64(leaving[d]) * full
                total[d] += new - old
                squares[d] += new * new - old * old
            begin, end = begin + full, end + 1
        source, target = address(frames) + t * dim, address(result) + t * dim
        for d in range(dim):
            mean = total[d] * (1 / window)
            centred = source[d] - mean
            if scale:
                centred /= np.sqrt(max(squares[d] * (1 / window) - mean * mean, 1e-10))
            target[d] = centred


@kernel
def warp(keys: Out, quantiles: In, line: Out, result: Out) -> None:
    """Maps each value by its rank in a centred window of (len(quantiles) + 1) / 2 frames, at most all of them.

    The rank counts smaller values twice and equal ones once, so ties share their middle rank. Sixteen frames
    lie in the lanes, and share the middle of their windows. `keys` holds the frames' bits as int32, and is used up.
    `line` is int32 work space.
    """
    count, dim = keys.shape
    window = (len(quantiles) + 1) // 2
    for i in range(keys.size):  # Integers in the order of the floats.
        word = address(keys)[i]
        address(keys)[i] = word if word >= 0 else -(word & 0x7FFFFFFF)
    for first in range(0, count, LANES):
        present = min(LANES, count - first)
        begins = minimum(maximum(lane_numbers() + (first - window // 2), 0), count - window)
        earliest, latest = reduce_min(begins), reduce_max(begins)
        shared = max(0, earliest + window - latest)
        for d in range(dim):
            column = address(keys) + d
            for lane in range(present):
                line[lane] = column[(first + lane) * dim]
            own = load(address(line), LANES)
            # Held within 1 of `own`, another key is `own` plus the sign of their difference. The sums may wrap.
            low, high, ranks = own - 1, own + 1, (own + 1) * window - 1
            for i in range(latest, latest + shared):
                ranks = ranks - minimum(maximum(low, column[i * dim]), high)
            for edge in range(earliest, latest + window - shared):
                i = edge if edge < latest else edge + shared
                started = where(begins <= i, minimum(maximum(low, column[i * dim]), high), 0)
                ranks = ranks - where(i - window < begins, started, 0)
            store(address(line), ranks)
            for lane in range(present):
                address(result)[(first + lane) * dim + d] = address(quantiles)[line[lane]]
