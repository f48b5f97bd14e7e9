"""Data directories that hold an xvector.scp and nothing else."""

from pathlib import Path

import kaldi_io
import numpy as np
import pytest

from helpers import metrics, read_scores, write
from speakerlib.kaldi.script import read_script
from speakerlib.networks.speaker import unit

SCORE = "score models=models data=test trials=trials out=scores"


def write_xvectors(folder, vectors):
    lines = []
    write(f"{folder}/utt2spk", "".join(f"{key} {key.split('-')[0]}\n" for key in vectors))
    with open(f"{folder}/xvector.ark", "wb") as stream:
        for key, vector in vectors.items():
            lines.append(f"{key} {folder}/xvector.ark:{stream.tell() + len(key) + 1}\n")
            kaldi_io.write_vec_flt(stream, vector.astype(np.float32), key)
    write(f"{folder}/xvector.scp", "".join(lines))
    return vectors


@pytest.fixture
def vectors():
    """Voices differ in eight dimensions, and sessions far more in four others."""
    random = np.random.default_rng(0)
    deviations = np.array([0.2] * 8 + [3] * 4)

    def takes(voices, names):
        return {f"{s}-{n}": 2 + voice + random.normal(0, deviations) for s, voice in voices.items() for n in names}

    people, others = ({f"{p}{n:02d}": np.pad(random.normal(0, 1, 8), (0, 4)) for n in range(24)} for p in "sb")
    write_xvectors("train", takes(others, "abcde"))
    made = write_xvectors("enroll", takes(people, "ab")) | write_xvectors("test", takes(people, "tu"))
    tests = [key for key in made if key[-1] in "tu"]
    write("trials", "".join(f"{s} {key} {'non' * (key[:3] != s)}target\n" for s in people for key in tests))
    return made


def test_the_score_is_the_cosine_with_the_speakers_mean(vectors, cli):
    cli("validate data=test")
    cli("enroll data=enroll out=models")
    cli(SCORE)
    for line in Path("scores").read_text().splitlines():
        model, test, score = line.split()
        expected = unit(vectors[f"{model}-a"] + vectors[f"{model}-b"]) @ unit(vectors[test])
        assert float(score) == pytest.approx(expected, abs=1e-5)


def test_plda_learns_what_cosine_cannot_and_serves_in_any_system(vectors, cli):
    def identified(keys):
        out = cli(f"identify models=models data=test out=best.tsv {keys}").out
        return float(next(line for line in out.splitlines() if line.startswith("accuracy")).split()[-1])

    cli("enroll data=enroll cohort=train out=models")
    cli(f"{SCORE} scorer=vector scorer.backend=plda", fails="must first learn")
    cli("fit models=models data=train scorer=vector scorer.backend=plda")
    assert identified("scorer=vector") < 70
    for keys in (
        "scorer=vector scorer.backend=plda",
        "scorer=vector scorer.backend=plda norm=s",
        "scorer=fusion scorer@scorer.first=vector scorer@scorer.second=vector scorer.second.backend=plda",
        "scorer=cascade scorer@scorer.coarse=vector scorer@scorer.fine=vector scorer.fine.backend=plda scorer.n_best=24",
    ):
        assert identified(keys) > 90


def test_normalisation_standardises_by_the_cohorts_vectors(vectors, cli):
    cli("enroll data=enroll cohort=train out=models")
    cli(f"{SCORE} norm=z")
    cohort = unit(np.array([entry.read() for entry in read_script(Path("train/xvector.scp")).values()]))
    model = unit(vectors["s00-a"] + vectors["s00-b"])
    impostors = cohort @ model
    assert read_scores()["s00", "s00-t"] == pytest.approx(
        (model @ unit(vectors["s00-t"]) - impostors.mean()) / impostors.std(), 1e-3
    )


def test_what_vectors_cannot_serve_is_refused(vectors, cli):
    cli("enroll data=enroll out=models")
    cli(f"{SCORE} scorer=gmm", fails="give scorer=vector")
    cli("add models=models speaker=x a.wav", fails="cannot read audio")
    write_xvectors("test", {key: vector[:5] for key, vector in vectors.items()})
    cli(SCORE, fails="vectors of 5 values")
    write_xvectors("test", vectors | {"s03-t": np.full(12, np.nan)})
    cli(SCORE, fails=["s03-t", "NaN"])
    write_xvectors("test", vectors | {"s03-t": np.ones(3)})
    cli(SCORE, fails=["s03-t", "not (12,)"])


def test_a_recipe_needs_no_audio_and_no_ubm(vectors, cli):
    recipe = "run recipe=kaldi enroll_data=enroll test_data=test trials=trials exp=exp"
    cli(f"{recipe} train_data=train", fails="give scorer=vector")
    cli(f"{recipe} scorer=vector")
    by_cosine = metrics("exp/results/vector")["eer_percent"]
    cli(f"{recipe} train_data=train scorer=vector scorer.backend=plda")
    assert metrics("exp/results/vector")["eer_percent"] < by_cosine / 3
    assert not Path("exp/ubm").exists()
