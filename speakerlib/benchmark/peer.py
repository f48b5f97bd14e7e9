"""The same work, done by Kaldi's binaries on one thread."""

import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from speakerlib.benchmark.commands import run
from speakerlib.data.dataset import Dataset
from speakerlib.errors import require
from speakerlib.kaldi.lists import read_table, write_table
from speakerlib.kaldi.trials import read_trials
from speakerlib.store.models import Models
from speakerlib.store.records import UBM_FILE

_MOST_PROCESSES = 320


def require_kaldi() -> None:
    require(shutil.which("gmm-gselect"), "the benchmark needs Kaldi's binaries on PATH; see docs/benchmark.md")


def _likelihoods(model: Path, script: Path, out: Path, *options: str) -> float:
    return run(
        ["gmm-global-get-frame-likes", "--average=true", *options, model, f"scp:{script}", f"ark,t:{out}"]
    ).seconds


def _read_values(path: Path) -> dict[str, float]:
    return {key: float(value) for key, (_, value) in read_table(path).items()}


def score(gallery: Path, data: Path, trial_list: Path, work: Path, checking: bool = False) -> tuple[float, np.ndarray]:
    """The seconds, and the scores. Selects once, then runs a process for the UBM and one for each speaker.

    Of more than 320 speakers, that many are timed and scaled up; the others' scores are NaN. `checking`
    runs fewer, on a sorted selection: Kaldi evaluates the wrong Gaussians for a frame whose last
    selected number happens to be its first plus four.
    """
    models = Models.open(gallery)
    enrolled = {speaker.name: speaker for speaker in models.index}
    trials = read_trials(trial_list)
    places = read_table(data / "feats.scp")
    work.mkdir(parents=True, exist_ok=True)
    ubm, script, likes, selection = gallery / UBM_FILE, data / "feats.scp", work / "likes", work / "gselect"
    shared = run(
        [
            "gmm-gselect",
            "--n=5",
            ubm,
            f"scp:{script}",
            f"ark,t:{selection}" if checking else f"ark,scp:{selection}.ark,{selection}",
        ]
    ).seconds
    if checking:
        rows = read_table(selection).items()
        write_table(
            selection,
            (
                (key, "".join(" ".join(sorted(frame.split(), key=int)) + " ; " for frame in row.split(";")[:-1]))
                for key, (_, row) in rows
            ),
        )
    selected = f"--gselect={'ark' if checking else 'scp'}:{selection}"
    shared += _likelihoods(ubm, script, likes, selected)
    background, scores, seconds = _read_values(likes), np.full(len(trials), np.nan), []
    for number in range(0, len(trials.models), -(-len(trials.models) // (10 if checking else _MOST_PROCESSES))):
        own = np.flatnonzero(trials.model_index == number)
        keys = [trials.utterances[index] for index in trials.utterance_index[own]]
        means = models.statistics([enrolled[trials.models[number]]]).map_means(models.ubm)[0]
        (work / "speaker.gmm").write_bytes(replace(models.ubm, means=means).to_bytes())
        write_table(work / "claims.scp", ((key, places[key][1]) for key in keys))
        seconds.append(_likelihoods(work / "speaker.gmm", work / "claims.scp", likes, selected))
        values = _read_values(likes)
        scores[own] = [values[key] - background[key] for key in keys]
    return shared + float(np.mean(seconds)) * len(trials.models), scores


def train(data: Path, size: int, out: Path) -> float:
    options = [
        f"--num-gauss={size}",
        f"--num-gauss-init={size // 2}",
        "--num-iters=20",
        "--num-frames=500000",
        "--num-threads=1",
    ]
    return run(["gmm-global-init-from-feats", *options, f"scp:{data / 'feats.scp'}", out]).seconds


def log_likelihood(model: Path, data: Path, work: Path) -> float:
    """Per frame."""
    _likelihoods(model, data / "feats.scp", work / "likes")
    entries, values = Dataset(data).entries, _read_values(work / "likes")
    return float(np.average(list(values.values()), weights=[len(entries[key].read()) for key in values]))


def front_end(data: Path, rate: int, work: Path) -> float:
    """The sid chain. Its piped programs share one core."""
    folder, script = shlex.quote(str(work)), shlex.quote(str(data / "wav.scp"))
    chain = f"""set -e -o pipefail; cd {folder}
        compute-mfcc-feats --dither=0 --sample-frequency={rate} scp:{script} ark:mfcc.ark
        compute-vad ark:mfcc.ark ark:vad.ark
        add-deltas --delta-window=3 ark:mfcc.ark ark:- |
            apply-cmvn-sliding --center=true --cmn-window=300 ark:- ark:- |
            select-voiced-frames ark:- ark,s,cs:vad.ark ark:final.ark"""
    return min(run([*on_one_core(), "bash", "-c", chain]).seconds for _ in range(2))


def on_one_core() -> list[str]:

    return ["taskset", "-c", str(min(os.sched_getaffinity(0)))] if shutil.which("taskset") else []


def compress(data: Path, out: Path) -> Path:
    out.mkdir(exist_ok=True)
    run(
        [
            "copy-feats",
            "--compress=true",
            f"scp:{data / 'feats.scp'}",
            f"ark,scp:{out / 'feats.ark'},{out / 'feats.scp'}",
        ]
    )
    shutil.copy(data / "utt2spk", out)
    return out
