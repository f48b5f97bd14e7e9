import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from speakerlib.data import writing
from speakerlib.data.dataset import Dataset
from speakerlib.data.frames import join
from speakerlib.data.speech import extract_speech, opened
from speakerlib.gmm.model import DiagGmm
from speakerlib.kaldi.matrix import read_object, read_token
from speakerlib.kaldi.script import read_script
from speakerlib.recognition.gallery import Gallery
from speakerlib.recognition.model_set import Pairs
from speakerlib.runtime.engine import Engine
from speakerlib.store.directory import ModelDirectory
from speakerlib.system import System
from speakerlib.training.enrolment import Enrolment

CHECKOUT = Path(__file__).resolve().parent.parent
SPEAKERLIB = str(Path(sys.executable).with_name("speakerlib"))
SCORE = "score models=models data=test trials=trials out=scores"
SMALL_DEMO = ["recipe=demo", "prepare.speakers=8", "prepare.background_speakers=6", "em.num_gauss=16"]
PARTS = ("dev-clean", "dev-other", "train-clean-5")
TINY = [*SMALL_DEMO, "prepare.speakers=4", "prepare.background_speakers=4", "scorer=gmm"]
OWN_VENV = os.environ | {"SPEAKERLIB_VENV": sys.prefix}


def random_gmm(random, size, dim, spread=1.0):
    return DiagGmm(
        random.dirichlet(np.full(size, 5.0)),
        random.normal(0, spread, (size, dim)),
        random.uniform(0.3, 1.5, (size, dim)),
    )


def sample(random, gmm, count, shift=0.0):
    chosen = random.choice(gmm.size, count, p=gmm.weights / gmm.weights.sum())
    return (
        (gmm.means + shift * gmm.deviations)[chosen] + gmm.deviations[chosen] * random.normal(size=(count, gmm.dim))
    ).astype("f")


def write_features(folder, matrices):
    """An utterance's speaker is its id up to the first dash."""
    return writing.write_features(Path(folder).absolute(), matrices, {key: key.split("-")[0] for key in matrices})


def read_features(folder):
    return {key: entry.read() for key, entry in read_script(Path(folder) / "feats.scp").items()}


def read_archive(path):
    with path.open("rb") as stream:
        while key := read_token(stream):
            yield key.decode(), read_object(stream)


def enrolled(ubm, enrolment, cohort=None):
    """Writes final.dubm, enroll/ and models/, and returns the UBM as stored."""
    Path("final.dubm").write_bytes(ubm.to_bytes())
    background = Dataset(write_features("cohort", cohort)) if cohort else None
    data = Dataset(write_features("enroll", enrolment))
    Enrolment(data, Path("final.dubm"), None, background, 100).write(Path("models"), Engine(1))
    return DiagGmm.read(Path("final.dubm"))


def open_gallery(scorer="gmm", jobs=1, **settings):
    return Gallery(ModelDirectory.open(Path("models")), System(scorer, **settings).settled(), Engine(jobs))


def open_models(scorer="gmm", jobs=1, **settings):
    return open_gallery(scorer, jobs, **settings).models


def score_pairs(models, frames, utterances, columns):
    return models.evidence(frames, Pairs(utterances[:, None], columns[:, None])).scores[:, 0]


def speech_in(audio, rate, front_end, channel):
    with opened(audio, rate) as source:
        return extract_speech(source, front_end, channel)


def frames_of(matrices):
    matrices = list(matrices)
    return join(matrices, ["x"] * len(matrices), matrices[0].shape[1], "")


def score_matrix(matrices, scorer="gmm", **settings):
    return open_models(scorer, **settings).score(frames_of(matrices))


def read_scores(path="scores"):
    return {(a, b): float(score) for a, b, score in map(str.split, Path(path).read_text().splitlines())}


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(path)


def babble(seconds, rate=16000, seed=0):
    """Bursts of harmonics below 3.5 kHz over faint noise: the same sound at any rate."""
    random, time = np.random.default_rng(seed), np.arange(int(seconds * rate)) / rate
    tones = sum(
        random.uniform(0.3, 1) * np.sin(2 * np.pi * pitch * time) * (1.2 + np.sin(random.uniform(5, 30) * time + pitch))
        for pitch in np.arange(100, 3500, 90)
    )
    return 0.01 * tones * np.clip(np.sin(5 * time) + 0.6, 0.002, 1) + random.normal(0, 1e-4, len(time))


def audio_dir(folder, recordings, rate=16000):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for key, samples in recordings.items():
        soundfile.write(f"{folder}/{key}.wav", samples, rate, "PCM_16")
    return lists(folder, {key: Path(folder, f"{key}.wav").absolute() for key in recordings})


def lists(folder, sources):
    write(f"{folder}/wav.scp", "".join(f"{key} {source}\n" for key, source in sorted(sources.items())))
    write(f"{folder}/utt2spk", "".join(f"{key} {key.split('-')[0]}\n" for key in sorted(sources)))
    return Path(folder)


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


FEATURES = "features data=data out=out"


PLAIN = "features=kaldi_sid features.mfcc.dither=0 features.delta_order=0 features.norm=none features.vad.method=none"


def assert_same_features(ours, theirs, tolerance):
    ours, theirs = read_features(ours), read_features(theirs)
    assert list(ours) == list(theirs)
    for key in ours:
        np.testing.assert_allclose(ours[key], theirs[key], atol=tolerance)


def shell(command):
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def run_sh(*words, check=True):
    done = subprocess.run([CHECKOUT / "run.sh", *words], env=OWN_VENV, capture_output=True, text=True)
    assert (done.returncode == 0) == check, done.stderr
    return done


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def stored_anywhere(folder, content):
    return any(content in data for data in snapshot(folder).values())


_watchers = []


def _tell_watchers(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if _watchers and (writes or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")):
        watcher = _watchers.pop()  # Its own file operations do not count.
        try:
            watcher()
        finally:
            _watchers.append(watcher)


sys.addaudithook(_tell_watchers)


def killed_copies(folder, action):
    """Runs the action, and returns copies of the folder as a kill before each file operation would have left it."""
    copies, seen = [], []

    def copy():
        state = snapshot(folder), sorted(Path(folder).rglob("*"))
        if state not in seen[-1:]:
            seen.append(state)
            copies.append(shutil.copytree(folder, Path(tempfile.mkdtemp(dir="."), "killed")))

    _watchers.append(copy)
    try:
        action()
    finally:
        _watchers.pop()
    return copies
