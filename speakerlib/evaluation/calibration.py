"""Turns the scores of one or more systems into log-likelihood ratios, by logistic regression."""

from dataclasses import dataclass

import numpy as np

from speakerlib.errors import require
from speakerlib.evaluation.ranking import REJECTED

MIN_TRIALS = 2  # Of each kind.
_PRIOR_TRIALS = 300  # Of each kind: what an existing calibration counts as.
_NEWTON_STEPS = 100
_SMALLEST_STEP = 1e-7


@dataclass(frozen=True)
class Calibration:
    weights: tuple[float, ...]
    offset: float

    def apply(self, scores: np.ndarray) -> np.ndarray:
        """From (systems, trials). A trial that any system rejected stays rejected."""
        require(
            len(scores) == len(self.weights),
            f"the calibration takes {len(self.weights)} score files, not {len(scores)}",
        )
        ratios = np.maximum(np.asarray(self.weights) @ scores + self.offset, REJECTED)
        return np.where((scores > REJECTED).all(axis=0), ratios, REJECTED)


UNCHANGED = Calibration((1.0,), 0.0)


def can_calibrate(scores: np.ndarray, is_target: np.ndarray) -> bool:
    labels = is_target[(scores > REJECTED).all(axis=0)]
    return MIN_TRIALS <= int(labels.sum()) <= len(labels) - MIN_TRIALS


def fit_calibration(scores: np.ndarray, is_target: np.ndarray) -> Calibration:
    """Minimises Cllr on (systems, trials), leaving out rejected trials.

    Labels are softened by Laplace's rule, as in Platt scaling, so that a few well separated trials
    cannot claim certainty.
    """
    require(
        can_calibrate(scores, is_target), f"calibration needs {MIN_TRIALS} scored target and nontarget trials at least"
    )
    scored = (scores > REJECTED).all(axis=0)
    scores = scores[:, scored]
    is_target = is_target[scored]
    mean = scores.mean(axis=1)
    deviation = np.maximum(scores.std(axis=1), 1e-12)
    inputs = np.vstack([(scores - mean[:, None]) / deviation[:, None], np.ones(len(is_target))])
    class_size = np.where(is_target, np.count_nonzero(is_target), np.count_nonzero(~is_target))
    soft_labels = np.where(is_target, class_size + 1, 1) / (class_size + 2)
    parameters = _logistic_regression(inputs, soft_labels, weights=0.5 / class_size)
    slopes = parameters[:-1] / deviation
    return Calibration(tuple(slopes.tolist()), float(parameters[-1] - slopes @ mean))


def refine_calibration(ratios: np.ndarray, is_target: np.ndarray) -> Calibration:
    """For scores that are ratios already. Imagined trials that bear them out are weighed against the real ones."""
    if not can_calibrate(ratios[None], is_target):
        return UNCHANGED
    labels = is_target[ratios > REJECTED]
    class_size = np.where(labels, labels.sum(), (~labels).sum())
    imagined = np.linspace(-6, 6, 25)
    inputs = np.append(ratios[ratios > REJECTED], imagined)
    weights = np.append(class_size.min() / class_size, np.full(len(imagined), 2 * _PRIOR_TRIALS / len(imagined)))
    slope, offset = _logistic_regression(
        np.vstack([inputs, np.ones(len(inputs))]),
        np.append(labels, 1 / (1 + np.exp(-imagined))),
        weights / weights.sum(),
    ).tolist()
    return Calibration((slope,), offset) if slope > 0 else UNCHANGED


def _logistic_regression(inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Newton's method on (parameters, trials). A step that would raise the loss is halved."""

    def loss(parameters: np.ndarray) -> float:
        ratios = parameters @ inputs
        return float(weights @ (np.logaddexp(0, ratios) - labels * ratios))

    parameters = np.zeros(len(inputs))
    for _ in range(_NEWTON_STEPS):
        posteriors = 0.5 + 0.5 * np.tanh(parameters @ inputs / 2)
        hessian = (inputs * (weights * posteriors * (1 - posteriors))) @ inputs.T + 1e-9 * np.eye(len(inputs))
        step = np.linalg.solve(hessian, inputs @ (weights * (labels - posteriors)))
        before = loss(parameters)
        while abs(step).max() > _SMALLEST_STEP and loss(parameters + step) > before:
            step /= 2
        parameters += step
        if abs(step).max() <= _SMALLEST_STEP:
            break
    return parameters


def cross_calibrate(
    scores: np.ndarray, is_target: np.ndarray, model_fold: np.ndarray, test_fold: np.ndarray
) -> np.ndarray | None:
    """Each trial's ratio by a calibration that saw no one from its model's fold; None if a fold leaves too little."""
    ratios = np.empty(len(is_target))
    for fold in np.unique(model_fold):
        apart = (model_fold != fold) & (test_fold != fold)
        if not can_calibrate(scores[:, apart], is_target[apart]):
            return None
        calibration = fit_calibration(scores[:, apart], is_target[apart])
        inside = model_fold == fold
        ratios[inside] = calibration.apply(scores[:, inside])
    return ratios
