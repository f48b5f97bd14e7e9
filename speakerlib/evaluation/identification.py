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
    utterances = answers.models
    speakers = [truth.get(key, key) for key in utterances]
    known = np.array([speaker != key for speaker, key in zip(speakers, utterances, strict=True)])
    member = known & np.array([speaker in enrolled for speaker in speakers])
    stranger = known & ~member

    utterance_of = answers.model_index  # For each answer, as are ranks, answered and right.
    firsts = np.flatnonzero(np.diff(utterance_of, prepend=-1))
    ranks = np.arange(len(utterance_of)) - firsts[utterance_of]
    answered = positions(answers.utterances, answers.utterances)[answers.utterance_index]  # A name may repeat.
    expected = positions(speakers, answers.utterances)[utterance_of]
    right = (answered == expected) & (scores > REJECTED) & member[utterance_of]
    _, first_right = np.unique(utterance_of[right], return_index=True)
    rank_of_truth = ranks[right][first_right]
    best = scores[firsts]

    def percent(count: Any, among: np.ndarray) -> Any:
        return np.round(100 * count / np.count_nonzero(among), 3).tolist()

    metrics: dict[str, Any] = {}
    if member.any():
        curve = percent(np.cumsum(np.bincount(rank_of_truth, minlength=ranks.max() + 1)), member)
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
    if metrics and stranger.any():
        metrics["strangers"] = int(stranger.sum())
    return metrics
