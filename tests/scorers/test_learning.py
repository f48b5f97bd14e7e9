"""The scorers that learn, on generated speakers whose sessions differ along a few planted directions."""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from helpers import SCORE, enrolled, random_gmm, read_features, read_scores, sample, score_matrix, write, write_features
from speakerlib import DamagedStoreError, InputError
from speakerlib.data import copies
from speakerlib.data.dataset import Dataset
from speakerlib.recognition.fitting import fit_models
from speakerlib.runtime.engine import Engine
from speakerlib.scorers.gmm import Linear
from speakerlib.scorers.learning import fit_key, learn, learners
from speakerlib.scorers.registry import create_scorer
from speakerlib.store.directory import ModelDirectory
from speakerlib.training.background import BackgroundSpeech

ISV = {"name": "isv", "rank": 3}
IVECTOR = {"name": "ivector", "rank": 12}
ROBUST = "scorer=robust scorer.first.rank=3 scorer.second.rank=12"


@pytest.fixture
def sessions(cli):
    """models/, which have learnt from background/, and test/ with its trials."""
    random = np.random.default_rng(0)
    ubm = random_gmm(random, 16, 6, spread=3)
    voices = random.normal(0, 0.1, (8, 16, 6))
    channels = random.normal(0, 0.3, (3, 16, 6))

    def speech(names, count):
        utterances = {}
        for name in names:
            voice = np.tensordot(random.normal(size=8), voices, 1)
            for number in range(count):
                channel = np.tensordot(random.normal(size=3), channels, 1)
                utterances[f"{name}-{number}"] = sample(random, ubm, 300, voice + channel)
        return utterances

    write_features("background", speech([f"b{n}" for n in range(40)], 5))
    speakers = [f"s{n}" for n in range(10)]
    tests = speech(speakers, 4)
    ubm = enrolled(ubm, {f"{name}-0": tests.pop(f"{name}-0") for name in speakers}, speech(["c1", "c2", "c3"], 2))
    write_features("test", tests)
    write("trials", "".join(f"{model} {key}\n" for model in speakers for key in tests))
    cli(f"fit models=models data=background {ROBUST}")
    return SimpleNamespace(ubm=ubm, tests=list(tests.values()), truth=np.repeat(np.arange(10), 3))


def test_learning_undoes_the_sessions_that_defeat_plain_scoring(sessions):
    def accuracy(scorer):
        return np.mean(score_matrix(sessions.tests, scorer).argmax(axis=1) == sessions.truth)

    assert accuracy("linear") < 0.7
    assert accuracy(ISV) > 0.9
    assert accuracy(IVECTOR) > 0.9


@pytest.mark.parametrize("scorer", [ISV, IVECTOR])
def test_a_frame_stands_in_for_the_skipped_ones(sessions, scorer):
    tripled = [frames.repeat(3, axis=0) for frames in sessions.tests]
    np.testing.assert_allclose(score_matrix(tripled, scorer, frame_step=3), score_matrix(tripled, scorer), atol=1e-3)


def test_a_fusion_adds_up_and_serves_in_a_cascade_and_under_a_norm(sessions):
    fusion = {"name": "fusion", "first": ISV, "second": IVECTOR, "weight": 0.5}
    scores = score_matrix(sessions.tests, fusion)
    expected = score_matrix(sessions.tests, ISV) + 0.5 * score_matrix(sessions.tests, IVECTOR)
    np.testing.assert_allclose(scores, expected, atol=1e-9)
    np.testing.assert_allclose(score_matrix(sessions.tests[:1], fusion), scores[:1], atol=1e-4)

    for norm in ("none", "zt"):
        shortlisted = score_matrix(sessions.tests, {"name": "cascade", "fine": fusion, "n_best": 4}, norm=norm)
        kept = shortlisted > -1e8
        assert (kept.sum(axis=1) == 4).all()
        np.testing.assert_allclose(shortlisted[kept], score_matrix(sessions.tests, fusion, norm=norm)[kept], atol=1e-4)
    with pytest.raises(InputError, match="cannot hold a cascade"):
        create_scorer({"name": "fusion", "first": "cascade"})


def test_kaldi_scores_our_vectors_as_we_do(sessions, cli, kaldi):
    cli("embed models=models data=test out=vectors scorer=ivector scorer.rank=12")
    cli(f"{SCORE} scorer=ivector scorer.rank=12")
    kaldi("ivector-plda-scoring vectors/plda scp:vectors/speakers.scp scp:vectors/vectors.scp trials theirs")
    assert read_scores() == pytest.approx(read_scores("theirs"), abs=1e-3)

    cli("embed models=models data=test out=super scorer=isv scorer.rank=3")
    assert kaldi("copy-vector scp:super/vectors.scp ark,t:- | awk '{print NF - 3}' | uniq").split() == [str(16 * 6)]


def test_a_scorer_without_vectors_says_so(world, cli):
    cli("embed models=models data=test out=super scorer=mllr", fails="has no vectors")


def test_what_was_learnt_is_checked_and_replaces_stored_tables(sessions, cli):
    cli(f"{SCORE} scorer=isv", fails=["Isv rank=50", "speakerlib fit"])
    cli("fit models=models data=background scorer=gmm", fails="nothing to learn")
    cli(f"convert models=models {ROBUST}")
    cli(f"{SCORE} {ROBUST}")
    before = read_scores()
    files = len(list(Path("models/fitted").iterdir()))

    write_features("half", dict(list(read_features("background").items())[:100]))
    cli(f"fit models=models data=half {ROBUST}")
    cli(f"{SCORE} {ROBUST}")
    stored = read_scores()
    cli(f"convert models=models {ROBUST}")
    cli(f"{SCORE} {ROBUST}")
    assert before != stored == read_scores()
    assert len(list(Path("models/fitted").iterdir())) == files

    for path in Path("models/fitted").iterdir():
        path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(DamagedStoreError, match="fitted"):
        score_matrix(sessions.tests, ISV)


def test_a_large_background_is_sampled_and_keeps_each_speaker_in_one_batch(sessions):
    speakers = {f"{speaker}-{number}": str(speaker) for speaker in range(3000) for number in range(12)}
    chosen = copies.background_sample(speakers)
    assert 6 * 3600 < sum(chosen.values()) * copies.PIECE_SECONDS <= 8 * 3600
    assert len(chosen) >= 4 * len({speakers[key] for key in chosen})

    batches = list(BackgroundSpeech(Dataset(Path("background")), sessions.ubm, Engine(2)))
    assert len(batches) > 1
    assert sum(len(set(batch.speakers)) for batch in batches) == 40
    assert sum(batch.totals[..., -1].sum() for batch in batches) == pytest.approx(200 * 300, rel=1e-4)


def test_a_fit_is_named_by_its_own_options_and_must_give_numbers():
    assert fit_key(create_scorer({"name": "isv", "relevance": 4})) == "Isv rank=50 iterations=2"

    @dataclass(frozen=True)
    class Careless(Linear):
        def fit(self, ubm, background):
            return {"basis": np.array([np.nan])}

    with pytest.raises(InputError, match="finite numbers"):
        learn(Careless(), None, [])


def test_a_version_field_parts_a_scorer_from_what_it_learnt_before(sessions):
    @dataclass(frozen=True)
    class Versioned(Linear):
        version: int = 1

        def fit(self, ubm, background):
            return {"centre": np.zeros(1)}

    fit_models(Path("models"), learners([Versioned()]), Dataset(Path("background")), Engine(1))
    models = ModelDirectory.open(Path("models"))
    assert models.fitted(fit_key(Versioned()))["centre"] == 0
    with pytest.raises(InputError, match="speakerlib fit"):
        models.fitted_scorer(Versioned(version=2))
