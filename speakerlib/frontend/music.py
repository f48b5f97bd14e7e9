"""Tells music from speech, as a step after the speech detector, which takes notes for syllables.

Speech moves its formants at the rate of syllables, while music holds its notes and changes their fine structure at
once (Scheirer and Slaney, "Construction and Evaluation of a Robust Multifeature Speech/Music Discriminator").
"""

import numpy as np

from speakerlib.frontend.speech import Speech
from speakerlib.kernels.viterbi import best_path

_STEP_FRAMES = 4
_WINDOW_STEPS = 50
_AT_ONCE = 2048  # Steps.
_EDGE_STEPS = 20
_LAGS = (2, 6, 14)  # Frames.
_BANDS = np.repeat(np.eye(5, dtype=np.float32), (1, 3, 6, 10, 1), axis=0)  # C0, three groups of cepstra, the energy.
_SUREST = 4.0  # No one moment has higher log odds.
_CHANGE_COST = 90.0  # Music must gather so much evidence, in log odds summed over steps, for each of its ends.

# The conversations recipe fits these log odds of speech: a row for each lag, and a column for each band.
WEIGHTS = ((-3.41, 0.68, 5.76, 2.8, 2.39), (-3.68, 0.0, 11.25, 0.37, -2.87), (1.43, 6.41, -1.18, -10.66, 3.6))
OFFSET = -39.54


def _distances(speech: Speech, places: np.ndarray) -> np.ndarray:
    now, *earlier = (speech.cepstra.take(speech.positions.take(places - lag, mode="wrap"), 0) for lag in (0, *_LAGS))
    return np.hstack([np.sqrt(np.square(now - rows) @ _BANDS) for rows in earlier])


def movements(speech: Speech) -> np.ndarray:
    """Returns (steps, lags x bands): the log of how far the built-in front end's cepstra move, over about 2 s."""
    places = np.arange(0, len(speech.positions), _STEP_FRAMES)
    pieces = np.array_split(places, 1 + len(places) // _AT_ONCE)
    distances = np.vstack([_distances(speech, piece) for piece in pieces])
    sums = np.pad(distances, ((1, 0), (0, 0))).cumsum(axis=0, dtype=float)
    width = min(_WINDOW_STEPS, len(places))
    means = np.subtract(sums[width:], sums[:-width], out=distances[: len(sums) - width]) / width
    return np.pad(np.log(means + 0.01), ((width // 2, (width - 1) // 2), (0, 0)), "edge")


def is_music(speech: Speech) -> np.ndarray:
    """Returns whether each of the positions lies in music. The cepstra must be the built-in front end's."""
    if not len(speech.positions):
        return np.zeros(0, bool)
    log_odds = (movements(speech) @ np.ravel(WEIGHTS) + OFFSET).clip(-_SUREST, _SUREST)
    totals = np.column_stack([log_odds, np.zeros(len(log_odds))])
    totals[0, 1] -= _CHANGE_COST  # In doubt, a short recording is speech.
    path = np.empty(len(totals), np.int64)
    best_path(np.full(len(totals), _CHANGE_COST), totals, path)
    # Speech outweighs music in a window that holds both, so music reaches a little further than it seems to.
    widened = np.convolve(path, np.ones(2 * _EDGE_STEPS + 1))[_EDGE_STEPS:] > 0
    return widened.repeat(_STEP_FRAMES)[: len(speech.positions)]
