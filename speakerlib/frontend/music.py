"""Tells music from speech, as a step after the speech detector, which takes notes for syllables.

Speech moves its formants at the rate of syllables, while music holds its notes and changes their fine structure at
once (Scheirer and Slaney, "Construction and Evaluation of a Robust Multifeature Speech/Music Discriminator").
"""

import numpy as np

from speakerlib.frontend.speech import Speech
from speakerlib.kernels.viterbi import best_path

_STEP_FRAMES = 4
_WINDOW_STEPS = 50
_EDGE_STEPS = 20
_LAGS = (2, 6, 14)  # Frames.
_BANDS = np.repeat(np.eye(5, dtype=np.float32), (1, 3, 6, 10, 1), axis=0)  # C0, three groups of cepstra, the energy.
_SUREST = 4.0  # No one moment has higher log odds.
_CHANGE_COST = 90.0  # Music must gather so much evidence, in log odds summed over steps, for each of its ends.

# The conversations recipe fits these log odds of speech: a row for each lag, and a column for each band.
WEIGHTS = ((-2.58, 2.35, 5.51, 3.51, 1.53), (-4.34, -0.7, 9.26, -2.61, -1.95), (1.2, 6.5, 0.94, -9.07, 3.47))
OFFSET = -39.24


def movements(speech: Speech) -> np.ndarray:
    """Returns (steps, lags x bands): the log of how far the built-in front end's cepstra move, over about 2 s."""
    places = np.arange(0, len(speech.positions), _STEP_FRAMES)
    now, *earlier = (speech.cepstra.take(speech.positions.take(places - lag, mode="wrap"), 0) for lag in (0, *_LAGS))
    distances = np.hstack([np.sqrt(np.square(now - rows) @ _BANDS) for rows in earlier])
    sums = np.vstack([np.zeros(distances.shape[1]), distances.cumsum(axis=0, dtype=float)])
    width = min(_WINDOW_STEPS, len(places))
    firsts = (np.arange(len(places)) - width // 2).clip(0, len(places) - width)
    return np.log((sums[firsts + width] - sums[firsts]) / width + 0.01)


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
