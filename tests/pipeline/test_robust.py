"""Simulated conditions, from the recipe to add and identify."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from helpers import audio_dir, babble, read_features, snapshot, write
from speakerlib import AudioError, Recognizer
from speakerlib.audio.conditions import CLEAN, CONDITIONS
from speakerlib.data.dataset import Dataset
from speakerlib.steps.cli.main import main
from speakerlib.store.directory import ModelDirectory

RECIPE = ["recipe=kaldi", "train_data=train", "enroll_data=enroll", "test_data=test", "trials=trials", "exp=exp"]
RECIPE += ["em.num_gauss=16"]


def wide(path):
    samples, rate = soundfile.read(path)
    return soxr.resample(samples, rate, 16000)


@pytest.fixture(scope="module")
def recipe(demo, tmp_path_factory):
    """The folder of a finished run of the kaldi recipe, on the demo's voices at 16 kHz."""
    root = tmp_path_factory.mktemp("robust")
    for name in ("train", "enroll", "test"):
        paths = [line.split() for line in (demo / "data" / name / "wav.scp").open()][:: 4 if name == "test" else 1]
        audio_dir(root / name, {key: wide(path) for key, path in paths})
    tests = (root / "test/utt2spk").read_text().split()
    write(root / "trials", "".join(line for line in (demo / "data/trials").open() if line.split()[1] in tests))
    with chdir(root):
        assert main(["run", *RECIPE]) == 0
    return root


@pytest.fixture
def exp(recipe):
    folder = recipe / "exp"
    shutil.copytree(folder / "models", "models")
    return folder


def test_the_recipe_publishes_robust_and_scores_gmm_too(exp):
    assert [line.split(",")[0] for line in (exp / "results.csv").read_text().splitlines()[1:]] == ["robust", "gmm"]
    background = ModelDirectory.open(Path("models")).background
    assert background.calibrations[0]["system"]["scorer"] == "robust"
    assert background.conditions == list(CONDITIONS)


def test_another_scorer_starts_at_stage_5_and_another_rank_learns_alone(exp, recipe, cli):
    with chdir(recipe):
        cli("score", *RECIPE, "scorer=linear")
        log = cli("train_ubm", *RECIPE, "scorer=isv", "scorer.rank=4").err
    assert [line.partition("learning ")[2] for line in log.splitlines() if "learning" in line] == [
        "Isv rank=4 iterations=2"
    ]


def test_add_gives_the_statistics_that_the_recipe_gave(exp, recipe):
    recordings = sorted(recipe.glob("enroll/voice0001*.wav"))
    people = Recognizer("models")
    for recording in reversed(recordings):
        people.add("twin", recording)
    models = ModelDirectory.open(Path("models"))
    first, twin = (models.enrolment(models.index.get(name)) for name in ("voice0001", "twin"))
    assert list(twin) == [CLEAN, *CONDITIONS]
    for condition in first:
        np.testing.assert_allclose(twin[condition], first[condition], atol=1e-3)


def test_telephone_audio_is_taken_as_it_is_or_upsampled(exp, demo):
    people = Recognizer("models")
    samples, rate = soundfile.read(demo / "data/audio/voice0003-test01.wav")
    narrow = soxr.resample(samples, rate, 8000)
    direct = people.identify(narrow, 8000)
    upsampled = people.identify(soxr.resample(narrow, 8000, 16000), 16000)
    assert direct.candidate == upsampled.candidate == "voice0003"
    assert direct.score == pytest.approx(upsampled.score, abs=0.02)
    assert people.add("caller", narrow, sample_rate=8000) == 1
    with pytest.raises(AudioError, match="6000 Hz"):
        people.identify(narrow, 6000)


def test_embed_gives_the_vector_of_the_command(exp, recipe, cli):
    cli(f"embed models=models data={exp}/features/test out=vectors")
    shutil.copy("vectors/vectors.scp", "vectors/feats.scp")
    people = Recognizer("models")
    recording = min(recipe.glob("test/*.wav"))
    np.testing.assert_allclose(people.embed(recording), read_features("vectors")[recording.stem], atol=1e-4)
    assert people.embed(recording, scorer="isv").shape == (16 * 40,)
    with pytest.raises(AudioError, match="no speech"):
        people.embed(np.zeros(16000), 16000)


def test_copies_are_seeded_use_the_users_sounds_and_go_with_their_setting(demo, cli):
    samples = wide(demo / "data/audio/voice0003-test01.wav")
    audio_dir("data", {"a-1": np.resize(samples, 12 * 16000)})
    audio_dir("sounds", {"hum": babble(1, 44100)}, 44100)

    def copies(settings):
        cli(f"features data=data out=out {settings}")
        stored = Dataset(Path("out")).copies.get("a-1", [])
        return {(copy.piece, copy.condition): copy.entry.read().tobytes() for copy in stored}

    plain = copies("conditions=all")
    assert set(plain) == {(piece, name) for piece in (0, 1) for name in (CLEAN, *CONDITIONS)}
    assert plain == copies("conditions=all nj=1") != copies("conditions=all noises=sounds rooms=sounds")
    assert not copies("")

    before = snapshot("out")
    Path("empty").mkdir()
    cli("features data=data out=out conditions=[cave]", fails="not cave")
    cli("features data=data out=out noises=sounds", fails="without conditions=")
    cli("features data=data out=out conditions=all rooms=empty", fails="empty holds no audio")
    assert snapshot("out") == before
