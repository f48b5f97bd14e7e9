"""speakerlib prepare recipe=NAME [corpus=DIR] out=DIR

Writes the Kaldi data directories out/train, out/enroll and out/test, and out/trials.
With exp=DIR in place of out=, it is stage 0 of the recipe.

  recipe=demo          synthetic voices; takes no corpus
  recipe=librispeech   corpus=DIR is a LibriSpeech tree; without it, three parts are downloaded
  recipe=folder        corpus=DIR holds a folder of recordings per speaker; background=DIR adds other people's
  recipe=voxceleb      corpus=DIR is VoxCeleb1; trials=FILE is its trial list
  recipe=kaldi         train_data=DIR enroll_data=DIR test_data=DIR trials=FILE
"""

from dataclasses import replace
from pathlib import Path

from speakerlib.errors import require
from speakerlib.local.corpus import INFO
from speakerlib.runtime.files import output_folder
from speakerlib.steps.experiment import SETS, Experiment, corpus_module
from speakerlib.steps.job import Job

_LISTS = ("wav.scp", "segments", "feats.scp", "vad.scp", "utt2spk", "spk2utt", "spk2gender")


def _prepare(job: Job, out: Path) -> None:
    module, request = corpus_module(job)
    in_the_way = [name for name in (*SETS, "trials") if (out / name).exists()]
    require(
        (out / INFO).exists() or not in_the_way, f"{out} already holds {', '.join(in_the_way)}; choose another out="
    )
    stale: list[Path] = []

    def delete_stale() -> None:
        for path in stale:
            path.unlink(missing_ok=True)

    with output_folder(out, "trials", delete_stale) as staging:
        module.prepare(replace(request, destination=out.resolve()), staging)
        names = ["spk2fold", *(f"{folder}/{name}" for folder in SETS for name in _LISTS)]
        stale += [out / name for name in names if (out / INFO).exists() and not (staging / name).exists()]


def stage(experiment: Experiment) -> None:
    experiment.data.make(lambda out: _prepare(experiment.job, out))
    experiment.link("data", experiment.data)


def main(job: Job) -> None:
    if job.in_recipe:
        stage(Experiment(job))
    else:
        _prepare(job, job.path("out"))
