"""Whether two recordings are of one person."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from speakerlib.data.vectors import enrolled_vectors
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.frontend.speech import Speech
from speakerlib.networks.speaker import SpeakerNetwork
from speakerlib.recognition.background import CalibratedBackground
from speakerlib.recognition.known_network import KnownNetwork, vector_models, vector_statistics
from speakerlib.recognition.model_set import Evidence, Pairs
from speakerlib.recognition.policy import FEWEST_FRAMES, Match, People, Policy
from speakerlib.runtime.engine import Engine
from speakerlib.training.enrolment import statistics_by_condition


@dataclass(frozen=True)
class Comparison(Match):
    """It is true if the two are accepted as one person. Its `candidate` is the first recording's name."""

    def __bool__(self) -> bool:
        return bool(self.accepted)


def _evidence(background: CalibratedBackground, both: Sequence[Speech], engine: Engine) -> Evidence:
    """Each is enrolled and tried on the other, so their order does not matter."""
    directory = background.directory
    enrolments = list(engine.map(lambda own: statistics_by_condition(directory.ubm, own.frames, own.copies), both))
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
        is_strange = None if strange is None else np.array([[strange.any()]])
    policy = policy.with_default(background.calibrator.c_fa)
    [[match]] = policy.matches(People([""]), score, llr, np.array([frames]), 1, is_strange)
    return Comparison(**vars(match))


def compare_by_network(
    network: SpeakerNetwork, known: KnownNetwork | None, both: Sequence[Speech], policy: Policy, engine: Engine
) -> Comparison:
    """Does the same with speech that has its samples. A network that is not `known` gives a score alone."""
    frames = min(speech.speech_frames for speech in both)
    score, llr = np.array([[REJECTED]]), np.zeros((1, 1))
    if frames >= FEWEST_FRAMES:
        enrolments = list(engine.map(partial(enrolled_vectors, network), both))
        statistics = vector_statistics(enrolments, [len(speech.frames) for speech in both])
        models = vector_models(known.fitted if known else None).enrolled(statistics)
        evidence = models.mutual_evidence(statistics, np.array([[1], [0]]))
        score = evidence.scores.mean(keepdims=True)
        llr = known.calibrator.judge(evidence).values.mean(keepdims=True) if known else llr
    if known:
        policy = policy.with_default(known.calibrator.c_fa)
    [[match]] = policy.matches(People([""]), score, llr if known else None, np.array([frames]), 1)
    return Comparison(**vars(match))
