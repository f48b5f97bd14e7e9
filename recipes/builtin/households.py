"""Measures a calibration's decisions on households, and on pairs of recordings."""

from collections.abc import Iterable

import numpy as np

from speakerlib.evaluation.detection import Costs, Tradeoff, cllr
from speakerlib.recipes.builtin.fitting import gallery_stats
from speakerlib.recipes.builtin.scenes import Scene
from speakerlib.recognition.policy import DECISION_PRIOR, FEWEST_FRAMES, People, Policy
from speakerlib.recognition.quality import QualityModel

ENROLMENT = [3.0] * 3
_SHORT = 2.0
TESTS = [_SHORT] * 10 + [10.0] * 3
_DRAWS = 60
_STRANGERS = 3  # The fewest that a household leaves.


def figures(
    scenes: Iterable[tuple[Scene, QualityModel]], c_fa: float, size: int, long_tests: bool = False
) -> list[str]:
    """The members who are named rightly and the strangers who are named, in percent, and Cllr less minCllr."""
    policy = Policy(Costs(DECISION_PRIOR, 1.0, c_fa))
    random = np.random.default_rng(0)
    named: list[bool] = []
    strangers: list[bool] = []
    ratios = []
    labels = []
    for scene, quality in scenes:
        everyone = len(scene.mutual.scores)
        tests = (scene.seconds > 1.5 * _SHORT) == long_tests
        for draw in range(everyone if size == 1 else _DRAWS):
            members = (
                np.array([draw]) if size == 1 else random.permutation(everyone)[: min(size, everyone - _STRANGERS)]
            )
            people = People(list(map(str, members)))
            rows = quality.llrs(scene.tests.of_models(members), gallery_stats(scene, quality.pair, members))[tests]
            rankings = policy.matches(people, rows, rows, np.full(len(rows), FEWEST_FRAMES), 1)
            for owner, [best] in zip(scene.owners[tests], rankings, strict=True):
                answer = best.speaker
                if owner in members:
                    named.append(answer == str(owner))
                else:
                    strangers.append(answer is not None)
            ratios.append(rows.ravel())
            labels.append(scene.is_target[np.ix_(tests, members)].ravel())
    trials = np.concatenate(ratios), np.concatenate(labels)
    loss = cllr(*trials) - Tradeoff.of(*trials).min_cllr()
    return [f"{100 * np.mean(named):.1f}", f"{100 * np.mean(strangers):.1f}", f"{loss:.3f}"]
