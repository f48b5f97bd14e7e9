import numpy as np
import pytest

from speakerlib.evaluation.calibration import UNCHANGED, refine_calibration
from speakerlib.evaluation.detection import cllr
from speakerlib.gmm.measures import QualityMeasures
from speakerlib.recipes.builtin.fitting import fit_pairs, fit_quality
from speakerlib.recipes.builtin.scenes import Scene
from speakerlib.recognition.model_set import Evidence, Measures


def evidence_of(scores, tests, models):
    shares = np.random.default_rng(0).dirichlet([30] * 3, scores.shape).transpose(2, 0, 1)
    return Evidence(scores, np.arange(scores.shape[1]), Measures(shares * scores, tests, models))


def measures(random, frames):
    session = random.normal(size=(len(frames), 8))
    session /= np.linalg.norm(session, axis=1, keepdims=True)
    return QualityMeasures(np.column_stack([frames, random.normal(0, 0.1, (len(frames), 4)), session]))


def scene(random, shift):
    """Shorter tests are noisier, and a room that everyone shares adds `shift` to every score."""
    owners = np.arange(60) % 10
    frames = np.exp(random.uniform(np.log(20), np.log(1000), len(owners)))
    people = measures(random, np.full(10, 900.0))
    noise = random.normal(size=(60, 10)) * (12 / frames[:, None] ** 0.5).clip(0.5)
    scores = shift + 2 * (owners[:, None] == np.arange(10)) + noise
    mutual = shift + 2 * np.eye(10) + random.normal(0, 0.3, (10, 10))
    tests = evidence_of(scores, measures(random, frames), people)
    return Scene(tests, evidence_of(mutual, people, people), owners, np.zeros(60, bool), frames / 100)


@pytest.fixture(scope="module")
def lessons():
    random = np.random.default_rng(0)
    return [(scene(random, random.uniform(0, 1.5)), 1.0) for _ in range(40)]


@pytest.fixture(scope="module")
def quality(lessons):
    return fit_quality(lessons, home=np.ones(8))


def test_the_same_score_counts_for_more_with_more_speech(quality, lessons):
    random = np.random.default_rng(1)
    tests, people = measures(random, [25.0, 900.0]), measures(random, [900.0])
    tests.rows[:, 1] = people.rows[:, 1] = -0.1
    evidence = evidence_of(np.full((2, 1), 3.0), tests, people)
    for llrs in (quality.judge(evidence).values, fit_pairs(lessons).llrs(evidence)):
        short, long = llrs[:, 0]
        assert 0 < 2 * short < long


@pytest.mark.parametrize("shift", [0.0, 1.5])
def test_the_enrolled_people_reveal_a_shared_room(quality, shift):
    new = scene(np.random.default_rng(2), shift)
    everyone = np.arange(10)
    is_target = new.owners[:, None] == everyone
    alone, in_gallery = (
        cllr(quality.judge(evidence).values.ravel(), is_target.ravel())
        for evidence in (new.tests, new.in_gallery(everyone, everyone))
    )
    assert in_gallery < 0.9 * alone


def test_strange_audio_cannot_speak_for_a_match_and_keeps_the_order(quality):
    random = np.random.default_rng(3)
    tests, people = measures(random, [900.0, 900.0]), measures(random, [900.0] * 3)
    tests.rows[:, 1] = 0, 2
    people.rows[:, 1] = 0
    (familiar, strange), is_strange = quality.judge(evidence_of(np.array([[4.0, 3.0, -1.0]] * 2), tests, people))
    assert is_strange.tolist() == [[False] * 3, [True] * 3]
    assert familiar[0] > 3
    assert 0 < strange[1] < strange[0] < 0.1
    assert strange[2] < -3


def test_one_person_under_two_names_counts_once_among_the_references(quality):
    people = measures(np.random.default_rng(4), [900.0] * 3)
    people.rows[:, 1] = 0
    twins = np.array([[5.0, 4, 0], [4, 5, 0], [0, 0, 5]])
    assert quality.different_people(evidence_of(twins, people, people)).tolist() == [0, 2]


def test_trials_refine_a_calibration_as_far_as_they_are_many():
    def refined(count):
        labels = np.arange(2 * count) < count
        true_ratios = np.random.default_rng(0).normal(np.where(labels, 2, -2), 2)
        return refine_calibration(true_ratios + 3, labels)

    assert refined(1) == UNCHANGED
    assert abs(refined(8).offset) < 0.2
    assert refined(20000).offset == pytest.approx(-3, abs=0.3)
    assert refined(20000).weights[0] == pytest.approx(1, abs=0.1)
