import numpy as np
import pytest

from speakerlib.evaluation.calibration import UNCHANGED, refine_calibration
from speakerlib.evaluation.detection import cllr
from speakerlib.gmm.measures import QualityMeasures
from speakerlib.recipes.builtin.fitting import fit_quality, gallery_stats
from speakerlib.recipes.builtin.scenes import Scene
from speakerlib.recognition.model_set import Evidence
from speakerlib.recognition.quality import GalleryStats


def evidence_of(scores, tests, models):
    return Evidence(scores, np.arange(scores.shape[1]), tests, models)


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
    return Scene(
        evidence_of(scores, measures(random, frames), people), evidence_of(mutual, people, people), owners, frames / 100
    )


@pytest.fixture(scope="module")
def quality():
    random = np.random.default_rng(0)
    return fit_quality([(scene(random, random.uniform(0, 1.5)), 1.0) for _ in range(40)])


def test_the_same_score_counts_for_more_with_more_speech(quality):
    random = np.random.default_rng(1)
    evidence = evidence_of(np.full((2, 1), 3.0), measures(random, [25.0, 900.0]), measures(random, [900.0]))
    short, long = quality.llrs(evidence, GalleryStats())[:, 0]
    assert 0 < 2 * short < long


@pytest.mark.parametrize("shift", [0.0, 1.5])
def test_the_enrolled_people_reveal_a_shared_room(quality, shift):
    new = scene(np.random.default_rng(2), shift)
    alone, in_gallery = (
        cllr(quality.llrs(new.tests, stats).ravel(), new.is_target.ravel())
        for stats in (GalleryStats(), gallery_stats(new, quality.pair, np.arange(10)))
    )
    assert in_gallery < 0.9 * alone


def test_unfamiliar_audio_loses_its_confidence_but_may_still_be_rejected(quality):
    random = np.random.default_rng(3)
    tests = measures(random, [900.0, 900.0])
    tests.rows[1, 1] += 2
    familiar, strange = quality.llrs(
        evidence_of(np.array([[4.0, -1.0]] * 2), tests, measures(random, [900.0] * 2)), GalleryStats()
    )
    assert familiar[0] > 3
    assert 0 <= strange[0] < 0.01
    assert strange[1] < -3


def test_one_person_under_two_names_or_with_two_models_says_nothing_of_strangers():
    twins = np.array([[20.0, 15, -4], [15, 20, -2], [-4, -2, 20]])
    assert GalleryStats.of(twins, ["a", "b", "c"]) == GalleryStats(3, -3.0)
    assert GalleryStats.of(twins[:2, :2], ["a", "b"]) == GalleryStats()
    assert GalleryStats.of(twins[1:, 1:], ["b", "b"]) == GalleryStats()


def test_trials_refine_a_calibration_as_far_as_they_are_many():
    def refined(count):
        labels = np.arange(2 * count) < count
        true_ratios = np.random.default_rng(0).normal(np.where(labels, 2, -2), 2)
        return refine_calibration(true_ratios + 3, labels)

    assert refined(1) == UNCHANGED
    assert abs(refined(8).offset) < 0.2
    assert refined(20000).offset == pytest.approx(-3, abs=0.3)
    assert refined(20000).weights[0] == pytest.approx(1, abs=0.1)
