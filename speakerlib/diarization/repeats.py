"""Finds sound that a recording plays again, such as an intro. Copies would make each phrase seem a voice.

Each frame gets a fingerprint from the signs of its spectral changes, as in Haitsma and Kalker, "A Highly Robust Audio
Fingerprinting System". Equal fingerprints suggest a lag, and the frames around them confirm it.
"""

import numpy as np

from speakerlib.frontend.speech import Speech

_CEPSTRA = 16  # Each gives a bit for each of two changes.
_AT_ONCE = 4096  # Frames.
_STEP_FRAMES = 6
_REACH_FRAMES = 150  # Two equal fingerprints so close together, with one lag, are no chance.
_SHORTEST_LAG = 200
_CHECKED_FRAMES = 100
_MOST_WRONG_BITS = 11.5  # Unrelated sounds differ in 16.


def _fingerprints(side: Speech) -> np.ndarray:
    def signs(positions: np.ndarray) -> np.ndarray:
        now, before = (side.cepstra.take(positions - lag, axis=0, mode="clip") for lag in (0, _STEP_FRAMES))
        return np.packbits((now > before)[:, :_CEPSTRA]).view(np.uint16)

    pieces = np.array_split(side.positions, 1 + len(side.positions) // _AT_ONCE)
    halves = np.concatenate(list(map(signs, pieces)), dtype=np.uint32)
    return halves << 16 | np.roll(halves, 2 * _STEP_FRAMES)


def _anchors(positions: np.ndarray, fingerprints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the positions, in order, that very likely repeat earlier ones, and their lags."""
    keys = np.sort(fingerprints.astype(np.uint64) << 32 | positions.astype(np.uint64))
    lags = np.diff(keys)
    is_equal = (keys[1:] >> 32 == keys[:-1] >> 32) & (lags >= _SHORTEST_LAG)
    later = (keys[1:][is_equal] & 0xFFFFFFFF).astype(int)
    lags = lags[is_equal].astype(int)
    order = np.lexsort((later, lags))
    distances = np.diff(later[order])
    is_confirmed = (np.diff(lags[order]) == 0) & (distances > _STEP_FRAMES) & (distances < _REACH_FRAMES)
    confirmed = order[1:][is_confirmed]
    confirmed = confirmed[later[confirmed].argsort()]
    return later[confirmed], lags[confirmed]


def originals(side: Speech) -> np.ndarray:
    """Returns, for each of the side's positions, the index of the one where that sound is first heard."""
    positions = side.positions
    indices = np.arange(len(positions))
    fingerprints = _fingerprints(side)
    anchors, lags = _anchors(positions, fingerprints)
    if not len(anchors):
        return indices
    nearest = np.searchsorted((anchors[:-1] + anchors[1:]) / 2, positions)
    earlier = np.searchsorted(positions, positions - lags[nearest])
    wrong_bits = np.bitwise_count(fingerprints ^ fingerprints[earlier])
    around = np.convolve(wrong_bits, np.ones(_CHECKED_FRAMES) / _CHECKED_FRAMES)[_CHECKED_FRAMES // 2 :]
    sources = np.where(around[indices] < _MOST_WRONG_BITS, earlier, indices)
    while (sources[sources] != sources).any():  # A copy may point to another copy.
        sources = sources[sources]
    return sources
