"""Whether two recordings are of one person."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from speakerlib.audio.conditions import CLEAN
from speakerlib.audio.reading import WHOLE
from speakerlib.data.copies import Simulation
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.frontend.speech import Speech
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.statistics import ByCondition
from speakerlib.recognition.background import CalibratedBackground
from speakerlib.recognition.model_set import Evidence, Pairs
from speakerlib.recognition.policy import FEWEST_FRAMES, Match, People, Policy
from speakerlib.runtime.engine import Engine
from speakerlib.training.enrolment import simulation_of, statistics_by_condition

_MOST_PIECES = 24  # All is tested, but only two minutes are enrolled, since their copies take most of the time.


@dataclass(frozen=True)
class Comparison(Match):
    """It is true if the two are accepted as one person. Its `candidate` is the first recording's name."""

    def __bool__(self) -> bool:
        return bool(self.accepted)


def simulation_for(background: CalibratedBackground) -> Simulation:
    """Returns the copies that `compare_speech` needs of each recording."""
    return replace(simulation_of(background.directory), sample={WHOLE.key: _MOST_PIECES})


def _enrolment(ubm: DiagGmm, speech: Speech) -> ByCondition:
    """Takes only as much speech as has been copied, so that the conditions keep their shares."""
    pieces = [copy.frames for copy in speech.copies if copy.condition == CLEAN]
    frames = speech.frames[: sum(map(len, pieces))] if len(pieces) == _MOST_PIECES else speech.frames
    return statistics_by_condition(ubm, frames, speech.copies)


def _evidence(background: CalibratedBackground, both: Sequence[Speech], engine: Engine) -> Evidence:
    """Each is enrolled and tried on the other, so their order does not matter."""
    directory = background.directory
    enrolments = list(engine.map(partial(_enrolment, directory.ubm), both))
    models = background.models.enrolled(directory.stacked(enrolments))
    on_the_other = Pairs.each_on(2, np.array([[1], [0]]))
    return models.evidence(models.frames_of([speech.frames for speech in both]), on_the_other, measured=True)


def compare_speech(
    background: CalibratedBackground, both: Sequence[Speech], policy: Policy, engine: Engine
) -> Comparison:
    frames = min(speech.speech_frames for speech in both)
    score, llr, is_strange = np.array([[REJECTED]]), np.zeros((1, 1)), None
    if frames >= FEWEST_FRAMES:
        evidence = _evidence(background, both, engine)
        llrs, strange = background.calibrator.judge(evidence)
        score, llr = evidence.scores.mean(keepdims=True), llrs.mean(keepdims=True)
        is_strange = None if strange is None else strange.any(keepdims=True)
    policy = policy.with_default(background.calibrator.c_fa)
    [[match]] = policy.matches(People([""]), score, llr, np.array([frames]), 1, is_strange)
    return Comparison(**vars(match))
