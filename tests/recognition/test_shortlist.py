"""The shortlist of a very large gallery picks by signs, and changes no one's score."""

from pathlib import Path

import numpy as np
import pytest

from helpers import (
    SCORE,
    enrolled,
    frames_of,
    open_gallery,
    open_models,
    random_gmm,
    read_scores,
    sample,
    write_features,
)
from speakerlib import InputError, Recognizer, System
from speakerlib.evaluation.detection import Costs
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.kernels.signs import differing_bits
from speakerlib.recognition.policy import People, Policy


def test_the_kernel_counts_the_differing_bits_within_the_masks():
    random = np.random.default_rng(0)
    groups = random.integers(0, 256, (3, 80, 64), np.uint8)
    places = np.array([random.permutation(80)[:48] for _ in range(5)], np.int32)
    signs, masks = random.integers(0, 256, (2, 5, 48), np.uint8)
    groups[1, :, 7] = 255  # More differences than a byte can count.
    signs[0] = 0
    masks[0] = 255
    counts = np.empty((5, 3 * 64), np.int32)
    differing_bits(groups.reshape(3, -1), places, signs, masks, counts)
    by_speaker = groups.transpose(0, 2, 1).reshape(3 * 64, 80)
    expected = np.unpackbits((by_speaker[:, places] ^ signs) & masks, axis=2).sum(axis=2).T
    np.testing.assert_array_equal(counts, expected)
    assert counts[0, 64 + 7] == 48 * 8


@pytest.fixture
def population():
    """150 speakers, which is two groups and a part of a third, and a test of every tenth."""
    random = np.random.default_rng(0)
    ubm = random_gmm(random, 32, 7, spread=2)
    voices = {f"s{n:03d}": random.normal(0, 0.5, ubm.means.shape) for n in range(150)}
    cohort = {f"c{n}-0": sample(random, ubm, 200) for n in range(4)}
    enrolled(ubm, {f"{name}-e": sample(random, ubm, 600, voice) for name, voice in voices.items()}, cohort)
    tests = {f"{name}-t": sample(random, ubm, 300, voices[name]) for name in list(voices)[9::10]}
    write_features("test", tests)
    return tests


@pytest.mark.parametrize("norm", ["none", "zt"])
def test_it_finds_the_speaker_and_keeps_their_score(population, norm):
    frames = frames_of([*population.values(), np.empty((0, 7), "f")])
    everyone = open_models(norm=norm).score(frames)
    columns, scores = open_gallery(norm=norm, shortlist=4).ranking_models.best(frames, 4)
    assert (columns[:-1] == np.arange(9, 150, 10)[:, None]).any(axis=1).all()
    np.testing.assert_allclose(scores, np.take_along_axis(everyone, columns, axis=1), atol=1e-4)
    assert (scores[-1] == REJECTED).all()


def test_it_shares_tables_follows_edits_and_prunes_no_claim(population, cli):
    cli("convert models=models")
    cli("convert models=models shortlist=2")
    assert len(list(Path("models/converted").glob("gmm-*"))) == 1
    cli("remove models=models speaker=s000")  # s149 takes their place.
    assert len(list(Path("models/converted").glob("signs-*/*.ark"))) == 3
    cli("identify models=models data=test out=answers shortlist=2 top=3")
    answers = list(read_scores("answers"))
    assert answers[::3] == [(key, key[:4]) for key in population]
    Path("trials").write_text("".join(f"s{n:03d} s009-t\n" for n in range(1, 150)))
    cli(SCORE, "shortlist=2")
    assert min(read_scores().values()) > REJECTED
    cli(SCORE, "shortlist=2", "scorer=cascade", fails="n_best")
    with pytest.raises(InputError, match="shortlist=-1"):
        System(shortlist=-1)


def test_those_left_off_count_as_rejected():
    people = People(["a", "b", "a", "c", "d", "d"])
    llrs = np.array([[2.0, REJECTED, REJECTED, 1.5, REJECTED, REJECTED]])
    frames = np.array([500])
    kept = np.array([0, 3])
    policy = Policy(Costs(p_target=0.5))
    expected = policy.matches(people, llrs, llrs, frames, 2)
    assert policy.matches(people.among(kept), llrs[:, kept], llrs[:, kept], frames, 2) == expected


def test_the_built_in_calibration_decides_with_it(demo):
    def take(person, name):
        return demo / f"data/audio/voice000{person}-{name}.wav"

    everyone = Recognizer.create("home")
    for person in range(4):
        everyone.add(f"p{person}", take(person, "enroll00"))
    shortlisting = Recognizer("home", system=System(shortlist=2))
    recordings = [take(1, "enroll00"), np.zeros(16000), take(3, "enroll00")]
    expected, found = (
        [answer.matches[0] for answer in people.rank_all(recordings, 16000, top=1)]
        for people in (everyone, shortlisting)
    )
    assert [match.candidate for match in found] == ["p1", "", "p3"]
    for ours, theirs in zip(found[::2], expected[::2], strict=True):
        assert ours.llr == pytest.approx(theirs.llr, abs=1e-3)
        assert ours.decision == theirs.decision != "undecided"
    assert shortlisting.verify("p0", take(3, "test00")) == everyone.verify("p0", take(3, "test00"))
