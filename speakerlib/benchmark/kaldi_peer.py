"""The same work, done by Kaldi's binaries on one core."""

import math
import os
import shlex
import shutil
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from speakerlib.benchmark.inputs import Task
from speakerlib.benchmark.timer import Run, run
from speakerlib.errors import require
from speakerlib.kaldi.lists import read_lines, read_pairs, read_table, write_table

_TIMED_TRIALS = 50_000  # Of more, an even sample of the speakers is timed, who have about so many.
_MOST_TIMED_SPEAKERS = 60
_CHECKED_TESTS = 100

# Every script may call these. The i-vectors have the settings of Kaldi's sid scripts, but take their posteriors from
# the diagonal UBM, which spares Kaldi time.
_FUNCTIONS = """
likelihoods() { gmm-global-get-frame-likes --average=true "--gselect=$1" "$2" "scp:$3" "ark,t:$4"; }
posteriors() {
  gmm-gselect --n=20 "$ubm" "scp:$1/feats.scp" ark:- |
    gmm-global-gselect-to-post --min-post=0.025 "$ubm" "scp:$1/feats.scp" ark:- ark:posteriors
}
extract() { ivector-extract --num-threads=1 extractor "scp:$1/feats.scp" ark:posteriors "ark:$2"; }
projected() {
  ivector-subtract-global-mean mean "ark:$1" ark:- | transform-vec lda ark:- ark:- |
    ivector-normalize-length ark:- "ark:$2"
}
"""
FRONT_END = """
compute-mfcc-feats --dither=0 "scp:$data/wav.scp" ark:mfcc.ark
compute-vad ark:mfcc.ark ark:vad.ark
add-deltas --delta-window=3 ark:mfcc.ark ark:- |
  apply-cmvn-sliding --center=true --cmn-window=300 ark:- ark:- |
  select-voiced-frames ark:- ark,s,cs:vad.ark ark:final.ark
"""
TRAIN_UBM = """
gmm-global-init-from-feats --num-gauss="$gaussians" --num-gauss-init=$((gaussians / 2)) --num-iters=20 \\
  --num-frames=500000 --num-threads=1 "scp:$data/feats.scp" final.dubm
"""
TRAIN_IVECTORS = """
[[ -e trained ]] && exit
gmm-global-to-fgmm "$ubm" - | ivector-extractor-init --ivector-dim="$rank" --use-weights=false - extractor
posteriors "$train"
for iteration in 1 2 3 4 5; do
  ivector-extractor-acc-stats --num-threads=1 extractor "scp:$train/feats.scp" ark:posteriors sums
  ivector-extractor-est --num-threads=1 extractor sums extractor
done
extract "$train" train
ivector-mean ark:train mean
ivector-compute-lda --dim="$lda_dim" "ark:ivector-subtract-global-mean ark:train ark:- |" "ark:$train/utt2spk" lda
projected train train.lda
ivector-compute-plda "ark:$train/spk2utt" ark:train.lda plda
posteriors "$enroll"
extract "$enroll" enroll
ivector-mean "ark:$enroll/spk2utt" ark:enroll ark:speakers ark,t:counts
projected speakers speakers.lda
touch trained
"""
EXTRACT_IVECTORS = 'posteriors "$test"; extract "$test" test'
SCORE_IVECTORS = """
projected test test.lda
cut -d ' ' -f 1,2 "$trials" | ivector-plda-scoring --num-utts=ark:counts plda ark:speakers.lda ark:test.lda - scores
"""
_SELECT = """
gmm-gselect --n=5 "$ubm" "scp:$tests" ark,scp:selection.ark,selection.scp
likelihoods scp:selection.scp "$ubm" "$tests" ubm.likes
"""


def require_kaldi() -> None:
    require(shutil.which("gmm-gselect"), "the benchmark needs Kaldi's binaries on PATH; see docs/benchmark.md")


def shell(script: str, folder: Path, **variables: object) -> Run:
    """Runs a script in this folder. Its piped programs share one core."""
    folder.mkdir(parents=True, exist_ok=True)
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))] if shutil.which("taskset") else []
    settings = [f"{name}={shlex.quote(str(value))}" for name, value in variables.items()]
    lines = ["set -e -o pipefail", f"cd {shlex.quote(str(folder))}", *settings, _FUNCTIONS, script]
    return replace(run(*one_core, "bash", "-c", "\n".join(lines)), megabytes=0)  # Only the shell's would be known.


def _claims(task: Task) -> dict[str, list[tuple[str, str]]]:
    """Returns the lines of feats.scp for each speaker's tests."""
    places = read_table(task.data / "feats.scp")
    claims = defaultdict(list)
    for speaker, key, _ in (line.split() for _, line in read_lines(task.trials)):
        claims[speaker].append((key, places[key][1]))
    return claims


def score(task: Task, folder: Path) -> Run:
    """Selects once, and then runs a process for the UBM and for each speaker. A sample of them stands for all."""
    selection = shell(_SELECT, folder, ubm=task.ubm, tests=task.data / "feats.scp")
    claims = _claims(task)
    trials = sum(map(len, claims.values()))
    timed = list(claims)[:: math.ceil(max(trials / _TIMED_TRIALS, len(claims) / _MOST_TIMED_SPEAKERS))]
    lines = []
    for number, (speaker, model) in enumerate(zip(timed, task.exported(timed), strict=True)):
        write_table(folder / f"{number}.scp", claims[speaker])
        lines.append(f"likelihoods scp:selection.scp {shlex.quote(str(model))} {number}.scp speaker.likes")
    seconds = selection.seconds + shell("\n".join(lines), folder).seconds * len(claims) / len(timed)
    return Run(seconds, seconds, megabytes=0)


def largest_difference(task: Task, folder: Path, ours: Mapping[tuple[str, str], float]) -> float:
    """Returns how far Kaldi's scores are from ours, on some of the first speaker's trials.

    The selection is sorted here. Otherwise Kaldi evaluates the wrong Gaussians for a frame whose last selected number
    happens to be its first plus four.
    """
    speaker, tests = next(iter(_claims(task).items()))
    write_table(folder / "checked.scp", tests[:_CHECKED_TESTS])
    shell('gmm-gselect --n=5 "$ubm" scp:checked.scp ark,t:sorted', folder, ubm=task.ubm)
    write_table(folder / "sorted", [(key, _sorted(row)) for key, (_, row) in read_table(folder / "sorted").items()])

    def likelihoods(model: Path) -> dict[str, float]:
        shell('likelihoods ark:sorted "$model" checked.scp likes', folder, model=model)
        return {key: float(value) for key, value in read_pairs(folder / "likes").items()}

    background = likelihoods(task.ubm)
    adapted = likelihoods(*task.exported([speaker]))
    return max(abs(adapted[key] - background[key] - ours[speaker, key]) for key in adapted)


def _sorted(selection: str) -> str:
    return "".join(" ".join(sorted(frame.split(), key=int)) + " ; " for frame in selection.split(";")[:-1])


def log_likelihood(model: Path, data: Path, folder: Path) -> float:
    """Returns the mean over the frames of a data directory."""
    script = 'gmm-global-get-frame-likes --average=true "$model" "scp:$data/feats.scp" ark,t:likes'
    shell(script, folder, model=model, data=data)
    means = read_pairs(folder / "likes")
    frames = read_pairs(data / "utt2num_frames")
    return float(np.average([float(mean) for mean in means.values()], weights=[int(frames[key]) for key in means]))
