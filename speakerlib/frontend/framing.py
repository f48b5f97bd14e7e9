"""Regroups blocks of samples into stretches of whole frames."""

import heapq
from collections.abc import Collection, Iterable, Iterator
from itertools import tee
from typing import NamedTuple

import numpy as np

from speakerlib.frontend.settings import Mfcc

SIXTEEN_BIT_SCALE = 32768.0
_LEAST_BLOCK = 1 << 18  # Samples: enough to repay a call to a kernel, and more than any frame and its shift.
_MOST_FRAMES = 832  # A stretch's spectra stay in the cache.


class Stretch(NamedTuple):
    samples: np.ndarray  # They may go on after the last frame.
    start: int  # The first sample's number in the recording.
    frames: int
    options: Mfcc


def stretches(blocks: Iterable[np.ndarray], framings: Collection[Mfcc]) -> Iterator[Stretch]:
    """In order of time. For each of the `framings`, every frame of the recording lies in exactly one stretch."""
    if len(framings) == 1:
        return _framed(blocks, *framings)
    return heapq.merge(*map(_framed, tee(blocks, len(framings)), framings), key=lambda stretch: stretch.start)


def _framed(blocks: Iterable[np.ndarray], options: Mfcc) -> Iterator[Stretch]:
    if not options.snip_edges:
        blocks = _mirrored(blocks, options)
    rest = np.empty(0, np.int16)
    start = 0  # Of the next frame.
    seen = 0
    for block in _gathered(blocks):
        gap = max(0, start - seen)  # Frames that are shorter than their shift leave samples out.
        seen += len(block)
        rest = _joined([rest, block[gap:]])
        while len(rest) >= options.window_size:
            frames = min(1 + (len(rest) - options.window_size) // options.shift, _MOST_FRAMES)
            yield Stretch(rest, start, frames, options)
            rest = rest[frames * options.shift :]
            start += frames * options.shift


def _mirrored(blocks: Iterable[np.ndarray], options: Mfcc) -> Iterator[np.ndarray]:
    """Kaldi's snip_edges=false: frames are centred on their shifts, and the recording is reflected at both ends."""
    size = options.window_size
    before = size // 2 - options.shift // 2
    after = size - before - (options.shift + 1) // 2
    tail = np.empty(0, np.int16)
    for block in _gathered(blocks):
        if len(tail):
            yield block
        else:
            yield np.pad(block[:size], (size, 0), "symmetric")[size - before : size]
            yield block[max(0, -before) :]
        tail = _joined([tail, block[-size:]])[-size:]
    if len(tail):
        yield np.pad(tail, (0, after), "symmetric")[len(tail) :]


def _gathered(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The same samples, in blocks of which only the last is short."""
    waiting = []
    length = 0
    for block in blocks:
        waiting.append(block)
        length += len(block)
        if length >= _LEAST_BLOCK:
            yield _joined(waiting)
            waiting = []
            length = 0
    if length:
        yield _joined(waiting)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    parts = [part for part in parts if len(part)] or parts
    if len(parts) == 1:
        return np.ascontiguousarray(parts[0])
    if any(part.dtype != np.int16 for part in parts):
        parts = [part / np.float32(SIXTEEN_BIT_SCALE) if part.dtype == np.int16 else part for part in parts]
    return np.concatenate(parts)
