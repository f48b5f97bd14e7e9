"""speakerlib prepare"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job

_UBM = keys.path_key("ubm", "FILE", "a UBM of your own, with which the corpus needs no background")


def prepare(job: Job) -> None:
    from speakerlib.pipeline.stages import write_corpus_lists
    from speakerlib.steps.cli.recipe import corpus_request

    write_corpus_lists(*corpus_request(job, job.path("out")), job.path("out"))


COMMAND = Command(
    "corpus -> Kaldi data directories and trials",
    "Writes the Kaldi data directories out/train, out/enroll and out/test, and out/trials.",
    [Form(prepare, [keys.RECIPE, keys.OUT_DIR], [keys.PREPARE, _UBM, keys.CHANNEL])],
    stage=0,
    default_recipe="demo",
)
