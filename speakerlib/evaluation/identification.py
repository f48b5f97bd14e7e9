"""Identification metrics, closed-set and open-set."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from speakerlib.evaluation.detection import Tradeoff
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.kaldi.trials import Trials, positions


def identification_metrics(
    answers: Trials, scores: np.ndarray, truth: Mapping[str, str], enrolled: Collection[str], threshold: float | None
) -> dict[str, Any]:
    """`answers` pairs each utterance with its best speakers, best first. Empty if `truth` says nothing.

    An utterance that is its own speaker, as in SRE test sets, has no known truth.
    """
    utterances, rows = answers.models, answers.model_index
    speakers = [truth.get(key, key) for key in utterances]
    known = np.array([speaker != key for speaker, key in zip(speakers, utterances, strict=True)])
    member = known & np.array([speaker in enrolled for speaker in speakers])
    stranger = known & ~member
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    ranks, best = np.arange(len(rows)) - firsts[rows], scores[firsts]
    answered = positions(answers.utterances, answers.utterances)[answers.utterance_index]  # A name may repeat.
    right = (positions(speakers, answers.utterances)[rows] == answered) & (scores > REJECTED) & member[rows]
    best_right = ranks[right][np.unique(rows[right], return_index=True)[1]]

    def percent(count: Any, among: np.ndarray) -> Any:
        return np.round(100 * count / np.count_nonzero(among), 3).tolist()

    metrics: dict[str, Any] = {}
    if member.any():
        curve = percent(np.cumsum(np.bincount(best_right, minlength=ranks.max() + 1)), member)
        metrics |= {"tests": int(member.sum()), "accuracy_percent": curve[0], "n_best_percent": curve}
    if member.any() and stranger.any():
        metrics["open_set_eer_percent"] = round(100 * Tradeoff.of(best[known], member[known]).eer(), 3)
    if threshold is not None:
        named = (best >= threshold) & (best > REJECTED)
        if member.any():
            metrics["miss_percent"] = percent(np.sum(member & ~named), member)
            metrics["confusion_percent"] = percent(np.sum(member & named & ~right[firsts]), member)
        if stranger.any():
            metrics["false_alarm_percent"] = percent(np.sum(stranger & named), stranger)
    return metrics | {"strangers": int(stranger.sum())} if metrics and stranger.any() else metrics
