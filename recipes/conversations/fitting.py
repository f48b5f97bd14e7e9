"""Fits the weights that diarization ships with, by logistic regression."""

from collections.abc import Iterable, Sequence

import numpy as np

from speakerlib.diarization.conversation import FRAME_SECONDS, Conversation
from speakerlib.diarization.segments import pair_terms
from speakerlib.diarization.separation import Voice
from speakerlib.frontend.music import movements
from speakerlib.frontend.speech import Speech
from speakerlib.kaldi.rttm import RttmTurn

_RIDGE = 1e-5
_MOST_FRAMES = 1000  # A pair counts by its shorter side, up to so many frames.
_SPEECH_PRIOR = 0.85  # Losing speech is worse than keeping music.


def _logistic_regression(terms: np.ndarray, is_true: np.ndarray, weights: np.ndarray) -> list[float]:
    weights = weights / weights.sum()
    fitted = np.zeros(terms.shape[1])
    for _ in range(12):  # Newton's method.
        chances = 1 / (1 + np.exp(-terms @ fitted))
        curvature = terms.T * (weights * chances * (1 - chances)) @ terms + _RIDGE * np.eye(len(fitted))
        fitted += np.linalg.solve(curvature, terms.T @ (weights * (is_true - chances)) - _RIDGE * fitted)
    return fitted.round(2).tolist()


def _owner(part: Voice, turns: Sequence[RttmTurn]) -> str:
    frames = dict.fromkeys((turn.speaker for turn in turns), 0)
    for turn in turns:
        frames[turn.speaker] += int(np.ptp(np.searchsorted(part.positions * FRAME_SECONDS, [turn.start, turn.end])))
    return max(frames, key=frames.__getitem__)


def pair_weights(examples: Iterable[tuple[Conversation, list[Voice], list[RttmTurn]]]) -> list[float]:
    """Returns `Tuning.pair_weights`, from conversations with their parts and their true turns."""
    rows = []
    for conversation, parts, turns in examples:
        if len(parts) > 1:
            owners = np.array([_owner(part, turns) for part in parts])
            frames = np.minimum([len(part.positions) for part in parts], _MOST_FRAMES)
            terms = np.stack(pair_terms(conversation.background, [part.segment for part in parts]), axis=-1)
            ones, others = np.triu_indices(len(parts), 1)
            weights = np.minimum(frames[ones], frames[others]) / len(parts)
            rows.append((terms[ones, others], owners[ones] == owners[others], weights))
    return _logistic_regression(*map(np.concatenate, zip(*rows, strict=True)))


def music_weights(speech: Sequence[Speech], music: Sequence[Speech]) -> list[float]:
    """Returns the `WEIGHTS` of frontend/music.py, and then its `OFFSET`."""
    spoken, played = (np.vstack([movements(one) for one in own if len(one.positions)]) for own in (speech, music))
    is_speech = np.arange(len(spoken) + len(played)) < len(spoken)
    terms = np.column_stack([np.vstack([spoken, played]), np.ones(len(is_speech))])
    weights = np.where(is_speech, _SPEECH_PRIOR / len(spoken), (1 - _SPEECH_PRIOR) / len(played))
    return _logistic_regression(terms, is_speech, weights)
