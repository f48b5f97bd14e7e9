"""Measures a calibration's decisions on households."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from speakerlib.evaluation.detection import Costs, Tradeoff, cllr
from speakerlib.recipes.builtin.scenes import Scene
from speakerlib.recognition.policy import DECISION_PRIOR, FEWEST_FRAMES, People, Policy
from speakerlib.recognition.quality import QualityModel
from speakerlib.recognition.references import MOST_REFERENCES

_DRAWS = 60
_STRANGERS = 3  # The fewest that a household leaves.


class Figures(NamedTuple):
    named: float  # The percentage of the members who are named rightly.
    strangers: float  # The percentage of the strangers who are named.
    loss: float  # Cllr less minCllr.

    def __str__(self) -> str:
        return f"{self.named:.1f} / {self.strangers:.1f}"


def _households(people: int, size: int, random: np.random.Generator) -> list[np.ndarray]:
    if size == 1:
        return list(np.arange(people)[:, None])
    return [random.permutation(people)[: min(size, max(1, people - _STRANGERS))] for _ in range(_DRAWS)]


def figures(scenes: Iterable[tuple[Scene, QualityModel]], c_fa: float, size: int) -> Figures:
    """Returns the figures of galleries of this size, which are drawn from each scene."""
    policy = Policy(Costs(DECISION_PRIOR, 1.0, c_fa))
    random = np.random.default_rng(0)
    named: list[bool] = []
    strangers: list[bool] = []
    ratios = []
    labels = []
    for scene, quality in scenes:
        for members in _households(scene.people, size, random):
            candidates = members[:MOST_REFERENCES]
            references = candidates[quality.different_people(scene.among(candidates))]
            llrs = quality.judge(scene.in_gallery(members, references)).values
            rankings = policy.matches(People(list(map(str, members))), llrs, llrs, np.full(len(llrs), FEWEST_FRAMES), 1)
            is_target = scene.owners[:, None] == members
            for owner, is_member, [best] in zip(scene.owners, is_target.any(axis=1), rankings, strict=True):
                if is_member:
                    named.append(best.speaker == str(owner))
                else:
                    strangers.append(best.speaker is not None)
            ratios.append(llrs.ravel())
            labels.append(is_target.ravel())
    trials = np.concatenate(ratios), np.concatenate(labels)
    loss = cllr(*trials) - Tradeoff.of(*trials).min_cllr()
    return Figures(100 * float(np.mean(named)), 100 * float(np.mean(strangers)), loss)
