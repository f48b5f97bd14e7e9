"""Tries the built-in background on a recipe's speakers, beside the one that the recipe has trained."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from speakerlib.audio.conditions import TELEPHONE_RATE
from speakerlib.builtin import builtin
from speakerlib.data.copies import Simulation
from speakerlib.gmm.em import Em
from speakerlib.pipeline import stages
from speakerlib.pipeline.experiment import Experiment
from speakerlib.pipeline.plan import Plan, Row
from speakerlib.pipeline.strangers import MANY_SPEAKERS
from speakerlib.recognition.calibrator import system_of
from speakerlib.recognition.gallery import Gallery
from speakerlib.recognition.references import tried_on_each_other
from speakerlib.reporting.tables import Metrics
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import fingerprint
from speakerlib.scorers.base import Scorer
from speakerlib.store.cache import BUILTIN
from speakerlib.store.directory import ModelDirectory
from speakerlib.store.records import UBM_FILE
from speakerlib.system import System

_FEWEST_TARGETS = 100


class OnBuiltin(Experiment):
    """An experiment on the built-in background, which trains nothing."""

    adopted: ModelDirectory

    def __init__(self, plan: Plan, engine: Engine, point: str | None = None) -> None:
        self.adopted = builtin().directory
        plan = replace(
            plan,
            ubm=self.adopted.folder / UBM_FILE,
            front_end=self.adopted.front_end,
            rate_is_fixed=True,
            simulation=Simulation(tuple(self.adopted.background.conditions)),
        )
        super().__init__(plan, engine, point)

    @cached_property
    def sets(self) -> list[str]:
        return [name for name in super().sets if name != "train"]

    @cached_property
    def rows(self) -> list[Row]:
        choice = System(selector=self.plan.choice.selector, shortlist=self.plan.choice.shortlist)
        return [Row(BUILTIN, self.plan.ems[0], system_of(self.adopted, choice))]

    def learners(self, em: Em) -> dict[str, Scorer]:
        return {}

    def _ubm_identity(self, em: Em) -> str:
        return fingerprint(repr(self.adopted.background))


class BuiltinBaseline(OnBuiltin):
    """It shares another experiment's data and, where the front ends agree, its features."""

    def __init__(self, own: Experiment) -> None:
        super().__init__(own.plan, own.engine)
        self.output = own.output / BUILTIN
        self.data = own.data

    def cannot_judge(self) -> bool:
        """Returns whether most people's speech is so strange that the calibration will hardly ever accept a match."""
        [row] = self.rows
        directory = ModelDirectory.open(self.models(row.em).require())
        gallery = Gallery(directory, replace(row.system, shortlist=0), self.engine, groups=[0])
        _, mutual = tried_on_each_other(gallery)
        return bool(np.median(builtin().calibrator.quality.domain.excess(mutual).diagonal()) > 0)


def try_builtin(own: Experiment) -> BuiltinBaseline | None:
    """Runs the baseline up to its scores, unless the user has chosen a system or the audio is too narrow."""
    if not own.plan.offers_builtin or own.info["sample_rate"] < TELEPHONE_RATE:
        return None
    baseline = BuiltinBaseline(own)
    for stage in (stages.features, stages.enroll, stages.score):
        stage(baseline)
    return baseline


def is_measurably_better(own: Experiment, of_own: Metrics, of_builtin: Metrics) -> bool:
    """Returns whether the own background wins. Trials among few people say nothing about strangers."""
    speakers = own.background_speakers
    interval = of_own.get("eer_interval_percent")
    if not interval or speakers.enrolled + speakers.strangers < MANY_SPEAKERS:
        return False
    return of_own["target_trials"] >= _FEWEST_TARGETS and interval[1] < of_builtin["eer_percent"]
