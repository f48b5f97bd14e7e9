"""Fits a `QualityModel` to scenes, by minimising Cllr."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from speakerlib.gmm.measures import QualityMeasures
from speakerlib.recipes.builtin.scenes import Scene
from speakerlib.recognition.quality import (
    GALLERY_SAMPLE,
    DomainCheck,
    GalleryStats,
    QualityModel,
    Stage,
    Terms,
    length_terms,
    pair_terms,
    sides_of,
)

_RIDGE = 1e-4
_OUTLIERS = 0.001  # The share of a term's values, at each end, that are held to the range of the rest.
_UNFAMILIAR_SHARE = 0.05
_GALLERY_SIZES = (1, 2, 2, 3, 4, 4, 6, 9)


class _Trials(NamedTuple):
    """Arrays that broadcast to (tests, models)."""

    scores: np.ndarray
    terms: Terms
    is_target: np.ndarray
    weight: float

    def table(self) -> np.ndarray:
        columns = np.broadcast_arrays(self.scores, self.is_target, self.weight, *self.terms)
        return np.column_stack([column.ravel() for column in columns])


def _fit_stage(parts: Iterable[_Trials]) -> Stage:
    table = np.vstack([part.table() for part in parts])
    scores, labels, weights = table[:, :3].T
    weights = 0.5 * weights / np.where(labels, weights @ labels, weights @ (1 - labels))
    lowest, highest = np.quantile(table[:, 3:], [_OUTLIERS, 1 - _OUTLIERS], axis=0)
    terms = table[:, 3:].clip(lowest, highest)
    mean = terms.mean(axis=0)
    deviation = terms.std(axis=0) + 1e-9
    inputs = np.column_stack([(terms - mean) / deviation, np.ones(len(terms))])
    scale = scores.std()

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, offsets = parameters.reshape(2, -1) @ inputs.T
        stretched = np.exp(np.minimum(slopes, 10)) * scores / scale
        ratios = stretched + offsets
        errors = weights * (expit(ratios) - labels)
        value = weights @ (np.logaddexp(0, ratios) - labels * ratios) + _RIDGE * parameters @ parameters
        return value, (np.array([errors * stretched, errors]) @ inputs).ravel() + 2 * _RIDGE * parameters

    standard = minimize(loss, np.zeros(2 * inputs.shape[1]), jac=True, method="L-BFGS-B").x.reshape(2, -1)
    of_terms = standard[:, :-1] / deviation
    constants = standard[:, -1] - of_terms @ mean - [np.log(scale), 0]
    slope, offset = np.column_stack([of_terms, constants])
    return Stage(*(tuple(values.tolist()) for values in (lowest, highest, slope, offset)))


def _fit_domain(weighted: Sequence[tuple[Scene, float]]) -> DomainCheck:
    """The mean session is that of the enrolments in the scenes of the greatest weight."""
    scenes, weights = zip(*weighted, strict=True)
    at_home = [sides_of(scene.tests)[1].session for scene, weight in weighted if weight == max(weights)]
    measures = QualityMeasures(np.vstack([side.rows for scene in scenes for side in sides_of(scene.tests)]))
    inputs = np.column_stack([*length_terms(measures), np.ones(len(measures.rows))])
    trend = np.linalg.lstsq(inputs, measures.energy)[0]
    excess = measures.energy - inputs @ trend
    trend[-1] += np.quantile(excess, 1 - _UNFAMILIAR_SHARE)
    return DomainCheck(tuple(trend.tolist()), tuple(np.vstack(at_home).mean(axis=0).tolist()))


def gallery_stats(scene: Scene, pair: Stage, members: np.ndarray) -> GalleryStats:
    first = members[:GALLERY_SAMPLE]
    mutual = pair.apply(scene.mutual.scores, pair_terms(scene.mutual))
    return GalleryStats.of(mutual[np.ix_(first, first)], list(map(str, first)))


def _in_galleries(scene: Scene, weight: float, pair: Stage, random: np.random.Generator) -> Iterator[_Trials]:
    ratios = pair.apply(scene.tests.scores, pair_terms(scene.tests))
    for size in _GALLERY_SIZES:
        members = random.permutation(ratios.shape[1])[:size]
        terms = gallery_stats(scene, pair, members).terms(sides_of(scene.tests)[0])
        yield _Trials(ratios[:, members], terms, scene.is_target[:, members], weight / np.sqrt(size))


def fit_quality(weighted: Sequence[tuple[Scene, float]]) -> QualityModel:
    pair = _fit_stage(_Trials(s.tests.scores, pair_terms(s.tests), s.is_target, weight) for s, weight in weighted)
    random = np.random.default_rng(0)
    gallery = _fit_stage(part for scene, weight in weighted for part in _in_galleries(scene, weight, pair, random))
    return QualityModel(pair, gallery, _fit_domain(weighted))
