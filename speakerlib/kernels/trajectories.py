"""Filters along time, with one feature dimension in each lane.

Arrays are `aligned`. The last store to a row spills into the next row, which is written later.
"""

import numpy as np

from speakerlib.kernels.common import exp, zeros
from speakerlib.kernels.jit import In, Out, kernel
from speakerlib.kernels.simd import (
    LANES,
    address,
    convert,
    fma,
    lane_numbers,
    load,
    minimum,
    reduce_sum,
    splat,
    store,
    where,
)


@kernel
def filter_rows(frames: In, taps: In, result: Out) -> None:
    """Each row of centred `taps` filters every dimension, into its own columns. The edge frames repeat."""
    count, dim = frames.shape
    reach = taps.shape[1] // 2
    for t in range(count):
        for order in range(len(taps)):
            for d in range(0, dim, LANES):
                total = zeros()
                for i in range(taps.shape[1]):
                    tap = taps[order, i]
                    if tap != 0:
                        source = min(max(t + i - reach, 0), count - 1)
                        total = fma(load(address(frames) + (source * dim + d), LANES), tap, total)
                store(address(result) + ((t * len(taps) + order) * dim + d), total)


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
def warp(frames: In, quantiles: In, ranks: Out, result: Out) -> None:
    """Maps each value by its rank in a centred window of (len(quantiles) + 1) / 2 frames, at most all of them.

    The rank counts smaller values twice and equal ones once, so ties share their middle rank.
    """
    count, dim = frames.shape
    window = (len(quantiles) + 1) // 2
    for t in range(count):
        begin = min(max(t - window // 2, 0), count - window)
        for d in range(0, dim, LANES):
            value = load(address(frames) + (t * dim + d), LANES)
            below = up_to = other_below = other_up_to = splat(np.int32(0), LANES)
            for i in range(begin, begin + window):
                other = load(address(frames) + (i * dim + d), LANES)
                # Two counts of each kind take turns, which hides their latency.
                below, other_below = other_below, where(other < value, below + 1, below)
                up_to, other_up_to = other_up_to, where(other <= value, up_to + 1, up_to)
            store(address(ranks), below + other_below + up_to + other_up_to - 1)
            for lane in range(min(LANES, dim - d)):
                result[t, d + lane] = address(quantiles)[address(ranks)[lane]]


@kernel
def fit_two_gaussians(values: In, count: int, iterations: int, model: Out) -> None:
    """EM on the first `count` values, which zeros follow. `model` is (weight, mean, variance) for each Gaussian."""
    for _ in range(iterations):
        offset = np.log(model[0, 0] / model[1, 0]) - 0.5 * np.log(model[0, 2] / model[1, 2])
        n = first = second = all_first = all_second = splat(0.0, LANES)
        for i in range(0, count, LANES):
            x = load(address(values) + i, LANES)
            low, high = x - model[0, 1], x - model[1, 1]
            odds = fma(high * high, 0.5 / model[1, 2], fma(low * low, -0.5 / model[0, 2], offset))
            lesser = exp(minimum(odds, 0.0 - odds))
            share = where(odds < 0.0, lesser, 1.0) / (lesser + 1.0)
            posterior, wide = convert(where(lane_numbers() < count - i, share, 0.0), np.float64), convert(x, np.float64)
            n, first, second = n + posterior, fma(posterior, wide, first), fma(posterior, wide * wide, second)
            all_first, all_second = all_first + wide, fma(wide, wide, all_second)
        low_sums = reduce_sum(n), reduce_sum(first), reduce_sum(second)
        high_sums = count - low_sums[0], reduce_sum(all_first) - low_sums[1], reduce_sum(all_second) - low_sums[2]
        for gaussian in range(2):
            mass, total, squares = high_sums if gaussian else low_sums
            mass = max(mass, 1e-6)
            model[gaussian, 0], model[gaussian, 1] = mass / count, total / mass
            model[gaussian, 2] = max(squares / mass - (total / mass) ** 2, 1e-2)
