"""Fits the built-in calibration's two models to scenes, by logistic regression."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from speakerlib.gmm.measures import QualityMeasures
from speakerlib.recipes.builtin.scenes import Scene
from speakerlib.recognition.pair_model import PairModel, length_terms, pair_terms
from speakerlib.recognition.quality import (
    FACTORS,
    HIGH_SCORE,
    MODEL_TERMS,
    PARTS,
    TEST_TERMS,
    Domain,
    QualityModel,
    mutual_means,
    side_terms,
)

_RIDGE = 1e-4
_LOG_ODDS = -2.0  # About those at which households decide.
_OUTLIERS = 0.001  # The share of a term's values, at each end, that are held to the range of the rest.
_STRANGE_SHARE = 0.015  # Of the scenes' recordings, which lie beyond the limit of energy.
_STRANGE_SEGMENT_SHARE = 0.05
_GALLERY_SIZES = (1, 1, 2, 3, 4, 8)
_STRANGER_SHARE = 0.3  # Of their trials, which are many.
_AWAY_WEIGHT = 0.6
_ALIKE_WEIGHT = 1.7  # Of strangers in the few scenes whose people all sound alike.
_LONG_FRAMES = 1500
_LONG_WEIGHT = 0.7  # Of strangers elsewhere, against a longer enrolment, where few come near the threshold.

# The terms that each of the model's weighted sums heeds.
_HEEDED = {
    "slope": ["gallery", "test_shortness", "test_likeness", "model_shortness", "model_likeness"],
    **{part: ["one", "test_likeness", "test_length", "model_length"] for part in PARTS},
    "sessions": ["one"],
    "likenesses": ["one"],
    "constant": [
        *(term for term in TEST_TERMS if not term.startswith("test_")),
        *("test_length", "test_energy", "test_offset", "test_likeness"),
        *("model_length", "model_energy", "model_voice_energy", "model_likeness"),
    ],
    "offset": ["one", "gallery", "test_length", "model_length"],
}

Lessons = Sequence[tuple[Scene, float]]  # Each with its weight.


def _regression(tables: list[np.ndarray], labels: np.ndarray, weights: np.ndarray, log_odds: float) -> list[np.ndarray]:
    """Returns the weights of three tables' columns, such that the trials' LLRs are exp(first) * second + third."""
    prior = expit(log_odds)
    weights = weights * np.where(labels, prior / (weights @ labels), (1 - prior) / (weights @ ~labels))
    weights /= -prior * np.log(prior) - (1 - prior) * np.log1p(-prior)

    # The search converges far sooner on columns that are uncorrelated.
    centre = tables[0].mean(axis=0, dtype=float)
    tables = [tables[0] - centre, tables[1].astype(float), tables[2].astype(float)]
    moments = [table.T @ table / len(table) + 1e-9 * np.eye(table.shape[1]) for table in tables]
    whiteners = [np.linalg.inv(np.linalg.cholesky(own)).T for own in moments]
    ridges = [_RIDGE * table.var(axis=0) for table in tables]
    tables = [table @ whitener for table, whitener in zip(tables, whiteners, strict=True)]
    cuts = np.cumsum([table.shape[1] for table in tables])

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        parts = np.split(parameters, cuts[:-1])
        slope, score, offset = map(np.matmul, tables, parts)
        stretch = np.exp(np.minimum(slope, 10))
        ratios = stretch * score + offset + log_odds
        value = weights @ (np.logaddexp(0, ratios) - labels * ratios)
        errors = weights * (expit(ratios) - labels)
        gradients = list(map(np.matmul, (errors * stretch * score, errors * stretch, errors), tables))
        for gradient, part, whitener, ridge in zip(gradients, parts, whiteners, ridges, strict=True):
            plain = whitener @ part
            value += ridge @ plain**2
            gradient += 2 * (ridge * plain) @ whitener
        return value, np.concatenate(gradients)

    found = minimize(loss, np.zeros(cuts[-1]), jac=True, method="L-BFGS-B").x
    slope, score, offset = map(np.matmul, whiteners, np.split(found, cuts[:-1]))
    return [slope, score * np.exp(-centre @ slope), offset]


def _all_sides(lessons: Lessons) -> QualityMeasures:
    measures = [scene.tests.measured for scene, _ in lessons]
    return QualityMeasures(np.vstack([side.rows for own in measures for side in (own.tests, own.models)]))


def _energy_limit(energy: np.ndarray, lengths: Sequence[np.ndarray], share: float) -> np.ndarray:
    """Returns the energy's trend in two terms of the length, raised until only this share lies above it."""
    inputs = np.column_stack([*lengths, np.ones(len(energy))])
    limit = np.linalg.lstsq(inputs, energy)[0]
    limit[-1] += np.quantile(energy - inputs @ limit, 1 - share)
    return limit


def _tuples(*arrays: np.ndarray) -> list[tuple[float, ...]]:
    return [tuple(values.tolist()) for values in arrays]


def _fit_domain(lessons: Lessons, home: np.ndarray) -> Domain:
    home = home / (home @ home)
    sides = _all_sides(lessons)
    terms = side_terms(sides, home)
    limit = _energy_limit(sides.energy, list(terms[:2]), _STRANGE_SHARE)
    return Domain(*_tuples(home, limit, *np.quantile(terms, [_OUTLIERS, 1 - _OUTLIERS], axis=1)))


def _trials(scene: Scene, weight: float, domain: Domain, random: np.random.Generator) -> Iterator[list[np.ndarray]]:
    """Yields the three tables, the labels and the weights, for galleries of several sizes."""
    are_alike = mutual_means(scene.mutual)[: len(PARTS)].sum() > HIGH_SCORE
    for size in _GALLERY_SIZES:
        members = random.permutation(scene.people)[: min(size, scene.people - 1)]
        is_target = scene.owners[:, None] == members
        is_stranger = ~is_target.any(axis=1, keepdims=True) & (random.random(is_target.shape) < _STRANGER_SHARE)
        tests, models = (is_target | is_stranger).nonzero()
        labels = is_target[tests, models]
        # The fewer people there are, the less they show of foreign audio, so a stranger must count for more.
        is_long = scene.tests.measured.models.frames[members][models] > _LONG_FRAMES
        caution = (1 + 1 / size) * (_ALIKE_WEIGHT if are_alike else np.where(is_long, _LONG_WEIGHT, 1))
        shares = np.where(labels, 1 / max(1, labels.sum()), caution / max(1, is_stranger.sum()))
        weights = weight * shares * np.where(scene.is_away, _AWAY_WEIGHT, 1)[tests]

        terms = domain.terms(scene.in_gallery(members, members))
        values = [*terms.tests[:, tests, 0], *terms.models[:, 0, models], *terms.factors[:, tests, models]]
        named = dict(zip([*TEST_TERMS, *MODEL_TERMS, *FACTORS], values, strict=True))
        slope, offset = ([named[term] for term in _HEEDED[name]] for name in ("slope", "offset"))
        score = [named[factor] * named[term] for factor in FACTORS for term in _HEEDED[factor]]
        yield [*map(np.column_stack, (slope, score, offset)), labels, weights]


def fit_quality(lessons: Lessons, home: np.ndarray) -> QualityModel:
    """`home` is the mean session of the background's read speech."""
    domain = _fit_domain(lessons, home)
    random = np.random.default_rng(0)
    trials = [part for scene, weight in lessons for part in _trials(scene, weight, domain, random)]
    *tables, labels, weights = map(np.concatenate, zip(*trials, strict=True))
    found = iter(np.concatenate(_regression(tables, labels, weights, _LOG_ODDS)).tolist())
    named = {name: {term: next(found) for term in _HEEDED[name]} for name in ("slope", *FACTORS, "offset")}
    return QualityModel(named, domain)


def fit_pairs(lessons: Lessons) -> PairModel:
    """Learns from every test on every person of its scene."""
    rows = []
    for scene, weight in lessons:
        is_target = scene.owners[:, None] == np.arange(scene.people)
        columns = np.broadcast_arrays(scene.tests.scores, is_target, weight, *pair_terms(scene.tests))
        rows.append(np.column_stack([column.ravel() for column in columns]))
    scores, labels, weights, *terms = np.vstack(rows).T
    lowest, highest = np.quantile(terms, [_OUTLIERS, 1 - _OUTLIERS], axis=1)
    held = np.column_stack(terms).clip(lowest, highest)
    tables = [held, scores[:, None], np.column_stack([held, np.ones(len(held))])]
    slope, scale, offset = _regression(tables, labels > 0, weights, log_odds=0.0)
    sides = _all_sides(lessons)
    limit = _energy_limit(sides.energy, length_terms(sides), _STRANGE_SEGMENT_SHARE)
    return PairModel(*_tuples(lowest, highest, np.append(slope, np.log(abs(scale))), offset, limit))
