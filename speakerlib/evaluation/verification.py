"""Everything that is measured of one system's trial scores."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.data.dataset import listed_speakers
from speakerlib.errors import InputError, require
from speakerlib.evaluation.calibration import cross_calibrate
from speakerlib.evaluation.detection import Costs, Tradeoff, actual_dcf, cllr, eer_interval, resampled_eers
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.kaldi.data_dir import read_optional, require_folder
from speakerlib.kaldi.trials import Trials
from speakerlib.runtime.files import checksum, fingerprint

_DURATION_EDGES = (0, 2, 5, 10, 30, math.inf)
_FOLDS = 4
_WORST = 5
_FEWEST_BINS = 15
_MOST_BINS = 60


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

    # A graph whose nodes are the models and then the utterances.
    targets = trials.labels()
    models = len(trials.models)
    nodes = models + len(trials.utterances)
    ends = trials.model_index[targets], models + trials.utterance_index[targets]
    _, groups = connected_components(coo_array((np.ones(targets.sum()), ends), (nodes, nodes)), directed=False)
    with_a_model = np.unique(groups[:models])
    numbers = np.full(nodes, -1, np.int32)
    numbers[with_a_model] = np.arange(len(with_a_model))
    return numbers[groups[:models]], numbers[groups[models:]]


def held_out_ratios(trials: Trials, scores: np.ndarray, model_folds: Mapping[str, str]) -> np.ndarray | None:
    """Log-likelihood ratios, each calibrated on other speakers or, where they are too few, other recordings."""
    models, utterances = trial_speakers(trials)
    folds = np.append(np.arange(models.max() + 1) % _FOLDS, -1)  # By speaker; the last is for the speaker -1.
    if model_folds:
        folds[models] = np.unique([model_folds.get(model, "") for model in trials.models], return_inverse=True)[1]
    model_fold = folds[models][trials.model_index]
    test_fold = folds[utterances][trials.utterance_index]
    ratios = cross_calibrate(scores[None], trials.labels(), model_fold, test_fold)
    if ratios is not None:
        return ratios
    recording_fold = trials.utterance_index % 2
    return cross_calibrate(scores[None], trials.labels(), recording_fold, recording_fold)


def _has_both_kinds(labels: np.ndarray) -> bool:
    return bool(labels.any() and not labels.all())


def _subsets(scores: np.ndarray, trials: Trials, members: Mapping[str, np.ndarray], costs: Costs) -> dict[str, Any]:
    """Error rates of each named set of test utterances that has trials of both kinds."""
    results = {}
    for name, utterances in members.items():
        chosen = utterances[trials.utterance_index]
        labels = trials.labels()[chosen]
        if _has_both_kinds(labels):
            tradeoff = Tradeoff.of(scores[chosen], labels)
            results[name] = {
                "trials": len(labels),
                "eer_percent": 100 * tradeoff.eer(),
                "min_dcf": tradeoff.min_dcf(costs),
            }
    return results


def _sexes(trials: Trials, facts: TestFacts) -> dict[str, np.ndarray]:
    sexes = np.array([facts.sexes.get(facts.speakers.get(key, ""), "").lower() for key in trials.utterances])
    return {"female": sexes == "f", "male": sexes == "m"}


def _durations(trials: Trials, facts: TestFacts) -> dict[str, np.ndarray]:
    seconds = np.array([facts.seconds.get(key, math.nan) for key in trials.utterances])
    bands = {}
    for low, high in pairwise(_DURATION_EDGES):
        name = f"{low}-{high} s" if high < math.inf else f"over {low} s"
        bands[name] = (low <= seconds) & (seconds < high)
    return bands


def _histogram(scores: np.ndarray, labels: np.ndarray) -> dict[str, list[float]]:
    low, high = (scores.min(), scores.max()) if len(scores) else (0, 0)
    margin = 1e-6 * max(1, -low, high)  # Saturated scores lie too close together for any bins.
    bins = np.clip(math.isqrt(len(scores)), _FEWEST_BINS, _MOST_BINS)
    edges = np.linspace(low - margin, high + margin, bins + 1)
    return {
        "edges": edges.tolist(),
        "target": np.histogram(scores[labels], edges)[0].tolist(),
        "nontarget": np.histogram(scores[~labels], edges)[0].tolist(),
    }


def _worst_trials(trials: Trials, scores: np.ndarray) -> list[list[Any]]:
    """The lowest targets and the highest nontargets."""
    worst = []
    for kind, members, sign in (("target", trials.labels(), 1), ("nontarget", ~trials.labels(), -1)):
        places = np.flatnonzero(members)
        count = min(_WORST, len(places))
        places = places[np.argpartition(sign * scores[places], count - 1)[:count]]
        for trial in places[np.argsort(sign * scores[places], kind="stable")]:
            worst.append([*trials.name(trial).split(), kind, float(scores[trial])])
    return worst


def _with_sorted_names(trials: Trials) -> Trials:
    models, model_places = np.unique(np.array(trials.models, object), return_inverse=True)
    utterances, utterance_places = np.unique(np.array(trials.utterances, object), return_inverse=True)
    return replace(
        trials,
        models=models.tolist(),
        utterances=utterances.tolist(),
        model_index=model_places[trials.model_index],
        utterance_index=utterance_places[trials.utterance_index],
    )


def _digest(trials: Trials) -> str:
    """Returns a digest of the labelled trials, whatever their order."""
    pairs = trials.model_index * len(trials.utterances) + trials.utterance_index
    return fingerprint(trials.models, trials.utterances, checksum(np.sort(2 * pairs + trials.labels())))


def verification_metrics(
    trials: Trials, scores: np.ndarray, ratios: np.ndarray | None, costs: Costs, facts: TestFacts
) -> dict[str, Any]:
    """`ratios` are the scores as log-likelihood ratios, if known. Cllr and minCllr leave out rejected trials."""
    labels = trials.labels()
    require(_has_both_kinds(labels), f"{trials.source} needs both target and nontarget trials")
    scored = scores > REJECTED
    tradeoff = Tradeoff.of(scores, labels)
    metrics: dict[str, Any] = {"eer_percent": 100 * tradeoff.eer(), "min_dcf": tradeoff.min_dcf(costs)}
    ordered = _with_sorted_names(trials)  # The speakers' numbers must not depend on the order of a file's lines.
    models, utterances = trial_speakers(ordered)
    rates = resampled_eers(scores, labels, models[ordered.model_index], utterances[ordered.utterance_index])
    if interval := eer_interval(rates, labels):
        metrics["eer_interval_percent"] = [100 * end for end in interval]
    if ratios is not None:
        metrics["act_dcf"] = actual_dcf(ratios, labels, costs)
    if _has_both_kinds(labels[scored]):
        of_scored = tradeoff if scored.all() else Tradeoff.of(scores[scored], labels[scored])
        metrics["min_cllr"] = of_scored.min_cllr()
        if ratios is not None:
            metrics["cllr"] = cllr(ratios[scored], labels[scored])
    return metrics | {
        "trials": len(trials),
        "target_trials": int(labels.sum()),
        "target_speakers": len(np.unique(utterances[utterances >= 0])),
        "trials_digest": _digest(ordered),
        "rejected_trials": int((~scored).sum()),
        **asdict(costs),
        "by_sex": _subsets(scores, trials, _sexes(trials, facts), costs),
        "by_duration": _subsets(scores, trials, _durations(trials, facts), costs),
        "det": tradeoff.det_curve(),
        "min_dcf_point": tradeoff.cheapest_point(costs),
        "histogram": _histogram(scores[scored], labels[scored]),
        "worst_trials": _worst_trials(trials, scores),
        "resampled_eer_percent": (100 * rates).round(4).tolist(),
    }
