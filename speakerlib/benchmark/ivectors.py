"""Our i-vectors beside Kaldi's, each trained on the same features with the same UBM."""

import shlex
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from speakerlib.benchmark.bench import Bench
from speakerlib.benchmark.commands import Run, fastest_in_turns, run, step
from speakerlib.benchmark.peer import on_one_core
from speakerlib.benchmark.workloads import write_claims
from speakerlib.evaluation.detection import Tradeoff
from speakerlib.kaldi.trials import read_trials, scores_of
from speakerlib.reporting.tables import Table
from speakerlib.scorers.ivector import Ivector

_RANK = Ivector.rank
_LDA_DIM = Ivector.lda_dim

# The settings of Kaldi's sid scripts. The posteriors come from the diagonal UBM, which spares Kaldi time.
_FUNCTIONS = """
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
_TRAIN = """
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
"""
_EXTRACT = 'posteriors "$test"; extract "$test" test'
_SCORE = """
posteriors "$enroll"
extract "$enroll" enroll
ivector-mean "ark:$enroll/spk2utt" ark:enroll ark:speakers ark,t:counts
projected speakers speakers.lda
projected test test.lda
cut -d ' ' -f 1,2 "$trials" | ivector-plda-scoring --num-utts=ark:counts plda ark:speakers.lda ark:test.lda - scores
"""


def _kaldi(work: Path, values: dict[str, object], script: str) -> Run:
    settings = [f"{name}={shlex.quote(str(value))}" for name, value in values.items()]
    lines = ["set -e -o pipefail", f"cd {shlex.quote(str(work))}", *settings, _FUNCTIONS, script]
    return run([*on_one_core(), "bash", "-c", "\n".join(lines)])


def ivectors(bench: Bench) -> Iterator[tuple[str, Table]]:
    shape = bench.tuned
    train, enroll, test = (shape.features(name).folder for name in ("train", "enroll", "test"))
    work = bench.work / "ivectors"
    models = work / "models"
    shutil.rmtree(work, ignore_errors=True)
    step("enroll", data=enroll, ubm=shape.ubm, out=models)
    trial_list = write_claims(work / "trials", test, models, None)
    trials = read_trials(trial_list)

    def eer(scores: Path) -> str:
        return f"{100 * Tradeoff.of(scores_of(trials, scores), trials.labels()).eer():.2f}"

    paths = {"ubm": shape.ubm, "train": train, "enroll": enroll, "test": test, "trials": trial_list}
    kaldi = partial(_kaldi, work, {**paths, "rank": _RANK, "lda_dim": _LDA_DIM})
    their_training = kaldi(_TRAIN)
    our_training = step("fit", models=models, data=train, scorer="ivector", nj=1)
    ours = partial(step, models=models, data=test, scorer="ivector", nj=1)
    embeddings = [partial(ours, "embed", out=work / "vectors", selector=selector) for selector in ("exact", "sq")]
    theirs, exact, shortlisted = fastest_in_turns([partial(kaldi, _EXTRACT), *embeddings], 2)
    kaldi(_SCORE)
    for selector in ("exact", "sq"):
        ours("score", trials=trial_list, out=work / selector, selector=selector)

    rows = [
        [name, f"{training.seconds:.1f}", f"{extraction.work:.2f}", f"{theirs.work / extraction.work:.1f}", eer(scores)]
        for name, training, extraction, scores in (
            ("Kaldi", their_training, theirs, work / "scores"),
            ("ivector", our_training, exact, work / "exact"),
            ("ivector selector=sq", our_training, shortlisted, work / "sq"),
        )
    ]
    title = f"i-vectors of rank {_RANK} with LDA and PLDA: {bench.frames(test)} frames, {len(trials)} trials"
    yield title, Table(["", "training s", "extraction s", "x Kaldi", "EER %"], rows)
