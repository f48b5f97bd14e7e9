"""Everything that is measured of one system's trial scores."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.data.dataset import listed_speakers
from speakerlib.errors import InputError, require
from speakerlib.evaluation.calibration import cross_calibrate
from speakerlib.evaluation.detection import Costs, Tradeoff, actual_dcf, cllr, eer_interval
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.kaldi.data_dir import read_optional, require_folder
from speakerlib.kaldi.trials import Trials

_DURATION_EDGES = (0, 2, 5, 10, 30, math.inf)
_FOLDS = 4
_WORST = 5


@dataclass(frozen=True)
class TestFacts:
    """What a data directory knows of the test utterances."""

    speakers: dict[str, str] = field(default_factory=dict)
    sexes: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)

    @staticmethod
    def read(folder: Path) -> "TestFacts":
        require_folder(folder)
        try:
            seconds = {key: float(value) for key, value in read_optional(folder, "utt2dur").items()}
        except ValueError as error:
            raise InputError(f"{folder / 'utt2dur'}: {error}") from None
        return TestFacts(listed_speakers(folder), read_optional(folder, "spk2gender"), seconds)


def trial_speakers(trials: Trials) -> tuple[np.ndarray, np.ndarray]:
    """A number for the speaker of each model and of each utterance, or -1 for an utterance that is no one's target.

    Whatever target trials link is one speaker, so no utt2spk is needed.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    targets, count, size = trials.labels(), len(trials.models), len(trials.models) + len(trials.utterances)
    links = coo_array(
        (np.ones(targets.sum()), (trials.model_index[targets], count + trials.utterance_index[targets])), (size, size)
    )
    groups = connected_components(links, directed=False)[1]
    numbers = np.full(size, -1, np.int32)
    numbers[np.unique(groups[:count])] = np.arange(len(np.unique(groups[:count])))
    return numbers[groups[:count]], numbers[groups[count:]]


def held_out_ratios(trials: Trials, scores: np.ndarray, model_folds: Mapping[str, str]) -> np.ndarray | None:
    """Log-likelihood ratios, each calibrated on other speakers or, where they are too few, other recordings."""
    models, utterances = trial_speakers(trials)
    folds = np.append(np.arange(models.max() + 1) % _FOLDS, -1)
    if model_folds:
        folds[models] = np.unique([model_folds.get(model, "") for model in trials.models], return_inverse=True)[1]
    by_speaker = folds[models][trials.model_index], folds[utterances][trials.utterance_index]
    by_recording = (trials.utterance_index % 2,) * 2
    ratios = cross_calibrate(scores[None], trials.labels(), *by_speaker)
    return cross_calibrate(scores[None], trials.labels(), *by_recording) if ratios is None else ratios


def _subsets(scores: np.ndarray, trials: Trials, members: Mapping[str, np.ndarray], costs: Costs) -> dict[str, Any]:
    """Error rates of each named set of test utterances that has trials of both kinds."""
    results = {}
    for name, utterances in members.items():
        chosen = utterances[trials.utterance_index]
        labels = trials.labels()[chosen]
        if labels.any() and not labels.all():
            tradeoff = Tradeoff.of(scores[chosen], labels)
            results[name] = {
                "trials": len(labels),
                "eer_percent": 100 * tradeoff.eer(),
                "min_dcf": tradeoff.min_dcf(costs),
            }
    return results


def _for_plots(trials: Trials, scores: np.ndarray, scored: np.ndarray) -> dict[str, Any]:
    low, high = (scores[scored].min(), scores[scored].max()) if scored.any() else (0, 0)
    margin = 1e-6 * max(1, -low, high)  # Saturated scores lie too close together for any bins.
    edges = np.linspace(low - margin, high + margin, 61)
    histogram, worst = {"edges": edges.tolist()}, []
    for kind, members, sign in (("target", trials.labels(), 1), ("nontarget", ~trials.labels(), -1)):
        histogram[kind] = np.histogram(scores[members & scored], edges)[0].tolist()
        places = np.flatnonzero(members)
        places = places[np.argpartition(sign * scores[places], min(_WORST, len(places)) - 1)[:_WORST]]
        worst += [
            [*trials.name(i).split(), kind, float(scores[i])]
            for i in sorted(places.tolist(), key=lambda i: sign * scores[i])
        ]
    return {"histogram": histogram, "worst_trials": worst}


def verification_metrics(
    trials: Trials, scores: np.ndarray, ratios: np.ndarray | None, costs: Costs, facts: TestFacts
) -> dict[str, Any]:
    """`ratios` are the scores as log-likelihood ratios, if known. Cllr and minCllr leave out rejected trials."""
    labels, scored = trials.labels(), scores > REJECTED
    require(labels.any() and not labels.all(), f"{trials.source} needs both target and nontarget trials")
    tradeoff, (models, utterances) = Tradeoff.of(scores, labels), trial_speakers(trials)
    metrics: dict[str, Any] = {"eer_percent": 100 * tradeoff.eer(), "min_dcf": tradeoff.min_dcf(costs)}
    det = tradeoff.det_curve()
    if interval := eer_interval(scores, labels, models[trials.model_index], utterances[trials.utterance_index]):
        metrics["eer_interval_percent"] = [100 * end for end in interval]
    if ratios is not None:
        metrics["act_dcf"] = actual_dcf(ratios, labels, costs)
    if labels[scored].any() and not labels[scored].all():
        metrics["min_cllr"] = (tradeoff if scored.all() else Tradeoff.of(scores[scored], labels[scored])).min_cllr()
        if ratios is not None:
            metrics["cllr"] = cllr(ratios[scored], labels[scored])
    counts = {"trials": len(trials), "target_trials": int(labels.sum()), "rejected_trials": int((~scored).sum())}
    sexes = np.array([facts.sexes.get(facts.speakers.get(key, ""), "").lower() for key in trials.utterances])
    seconds = np.array([facts.seconds.get(key, math.nan) for key in trials.utterances])
    bands = {
        f"{low}-{high} s" if high < math.inf else f"over {low} s": (low <= seconds) & (seconds < high)
        for low, high in pairwise(_DURATION_EDGES)
    }
    metrics |= counts | asdict(costs)
    metrics["by_sex"] = _subsets(scores, trials, {"female": sexes == "f", "male": sexes == "m"}, costs)
    metrics["by_duration"] = _subsets(scores, trials, bands, costs)
    return metrics | {"det": det} | _for_plots(trials, scores, scored)
