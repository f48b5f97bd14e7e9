"""From scores and log-likelihood ratios to decisions. Every interface decides here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from speakerlib.data.names import display_name
from speakerlib.evaluation.detection import Costs
from speakerlib.evaluation.ranking import REJECTED, best_columns
from speakerlib.runtime.options import build, checked

DECISION_PRIOR = 0.5
FEWEST_FRAMES = 15  # Fewer told speakers apart no better than chance.

Decision = Literal["accept", "reject", "undecided", "too_little_speech"]

# The reasons for an undecided match.
UNCALIBRATED = "the models have no calibration for this system"
TOO_STRANGE = "the audio is too unlike the speech that the calibration has learnt from"


@dataclass(frozen=True)
class Match:
    """How a recording fits one speaker. Without a calibration, only `score` is known."""

    candidate: str  # Empty when identifying a recording that holds no speech.
    score: float
    decision: Decision
    llr: float | None = None  # The natural log of the likelihood ratio, this speaker against another.
    probability: float | None = None
    p_unknown: float | None = None  # The probability of none of the candidates.
    several_voices: bool = False  # Then one name cannot be the whole answer, and a timeline can.
    reason: str | None = None  # Why the decision is undecided.

    @property
    def accepted(self) -> bool | None:
        return None if self.decision == "undecided" else self.decision == "accept"

    @property
    def speaker(self) -> str | None:
        """The answer: the candidate, but only if accepted."""
        return self.candidate if self.accepted else None


NO_SPEECH = Match("", REJECTED, "too_little_speech")


class People:
    """The people behind some models. Several models of one person are one candidate."""

    def __init__(self, owners: Sequence[str], enrolled: "People | None" = None) -> None:
        """`enrolled` is everyone, if these models are only a shortlist."""
        self._owners = owners
        self._numbers: dict[str, int] = {}
        person_of_model = np.array([self._numbers.setdefault(owner, len(self._numbers)) for owner in owners])
        self.names = list(self._numbers)
        self._order = np.argsort(person_of_model, kind="stable")
        counts = np.bincount(person_of_model)
        self._starts = np.cumsum(counts) - counts
        # Those who are left off a shortlist keep their share of the prior, as if their ratios were 0.
        self.population: int = enrolled.population if enrolled else len(self.names)
        self._counts: np.ndarray = enrolled._model_counts(self.names) if enrolled else counts
        self._have_one_each = bool((self._counts == 1).all())

    def _model_counts(self, names: Sequence[str]) -> np.ndarray:
        return self._counts[[self._numbers[name] for name in names]]

    def among(self, columns: np.ndarray) -> "People":
        return People([self._owners[column] for column in columns.tolist()], enrolled=self)

    def best_scores(self, scores: np.ndarray) -> np.ndarray:
        """Turns (tests, models) into (tests, people), by each person's best model."""
        return scores if self._have_one_each else np.maximum.reduceat(scores[:, self._order], self._starts, axis=1)

    def mean_llrs(self, llrs: np.ndarray) -> np.ndarray:
        """Does the same by the mean likelihood ratio, or else a person would draw more strangers with every model."""
        if self._have_one_each:
            return llrs
        sums = np.logaddexp.reduceat(llrs[:, self._order], self._starts, axis=1)
        return np.maximum(sums - np.log(self._counts), REJECTED)


def posteriors(llrs: np.ndarray, prior: float, population: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns each test's probabilities of its candidates, and of a stranger. The `population` shares the `prior`."""
    logs = np.column_stack([llrs + np.log(prior / population), np.full(len(llrs), np.log1p(-prior))])
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    return weights[:, :-1], weights[:, -1]


def _undecided_if_rejected(ranking: list[Match]) -> list[Match]:
    """That strange speech fits no one well enough does not show that its speaker is a stranger."""
    if ranking[0].decision != "reject":
        return ranking
    return [replace(match, decision="undecided", reason=TOO_STRANGE) for match in ranking]


@dataclass(frozen=True)
class Policy:
    """How to decide: by the least expected cost, or by a threshold on the score."""

    costs: Costs
    threshold: float | None = None
    has_own_c_fa: bool = True  # Otherwise the calibration's holds.

    @staticmethod
    def chosen(
        p_target: float = DECISION_PRIOR, c_miss: float = 1.0, c_fa: float | None = None, threshold: float | None = None
    ) -> "Policy":
        """Checks a user's values."""
        costs = build(Costs, {"p_target": p_target, "c_miss": c_miss, "c_fa": 1.0 if c_fa is None else c_fa})
        return Policy(costs, checked(threshold, float | None, "threshold"), c_fa is not None)

    def with_default(self, c_fa: float) -> "Policy":
        """Returns the policy with a calibration's cost of a false acceptance, unless the user has named one."""
        return self if self.has_own_c_fa else Policy(replace(self.costs, c_fa=c_fa), self.threshold)

    def matches(
        self,
        people: People,
        scores: np.ndarray,
        llrs: np.ndarray | None,
        frames: np.ndarray,
        top: int,
        is_strange: np.ndarray | None = None,
    ) -> list[list[Match]]:
        """Returns each test's `top` people, best first. Only the first can be accepted.

        `scores`, `llrs` and `is_strange` are (tests, models), and `frames` counts the speech in each test.
        """
        scores = order = people.best_scores(scores)
        figures = [scores]
        if llrs is not None:
            llrs = people.mean_llrs(llrs)
            probabilities, p_unknown = posteriors(llrs, self.costs.p_target, people.population)
            figures += [llrs, probabilities, np.broadcast_to(p_unknown[:, None], scores.shape)]
            if self.threshold is None:
                order = np.where(frames[:, None] >= FEWEST_FRAMES, llrs, scores)
        best = best_columns(order, top)
        tests = np.arange(len(best))[:, None]
        best_figures = np.stack([figure[tests, best] for figure in figures], axis=-1)
        rankings = [
            [self._match(people.names[person], rank, length, *own[rank]) for rank, person in enumerate(ranking)]
            for ranking, own, length in zip(best.tolist(), best_figures.tolist(), frames.tolist(), strict=True)
        ]
        if is_strange is not None and self.threshold is None:
            for test in np.flatnonzero(people.best_scores(is_strange)[tests, best[:, :1]]):
                rankings[test] = _undecided_if_rejected(rankings[test])
        return rankings

    def _match(self, key: str, rank: int, frames: int, score: float, *belief: Any) -> Match:
        """`belief` is the LLR, the probability and that of a stranger, if there is a calibration."""
        decision = self.decide(score, frames, *belief[1:])
        if decision == "undecided":
            return Match(display_name(key), score, decision, reason=UNCALIBRATED)
        return Match(display_name(key), score, "reject" if rank and decision == "accept" else decision, *belief)

    def decide(self, score: float, frames: int, probability: float | None = None, p_unknown: float = 1.0) -> Decision:
        if frames < FEWEST_FRAMES:
            return "too_little_speech"
        if score <= REJECTED:
            return "reject"
        if self.threshold is not None:
            return "accept" if score >= self.threshold else "reject"
        if probability is None:
            return "undecided"
        # Only a stranger is weighed against the candidate: that two names fit a voice is no reason to call it unknown.
        return "accept" if probability * self.costs.c_miss > p_unknown * self.costs.c_fa else "reject"
