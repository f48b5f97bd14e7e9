"""speakerlib convert"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job

_DROP = keys.path_key("drop", "NAME", "the scorer whose stored tables are to go")


def convert(job: Job) -> None:
    from speakerlib.recognition.calibrator import system_of
    from speakerlib.recognition.conversion import describe, store_tables
    from speakerlib.store.directory import ModelDirectory

    system = system_of(ModelDirectory.open(job.path("models")), job.system())
    print(describe(store_tables(job.path("models"), system, job.engine)))


def drop(job: Job) -> None:
    from speakerlib.recognition.conversion import drop_tables

    drop_tables(job.path("models"), job.word("drop"))


COMMAND = Command(
    "store a system's tables in a model directory",
    "Stores a system's tables or transforms under models/converted as Kaldi archives, repairs damaged ones, and "
    "reports their size. Other steps map them in a moment, and add and remove keep them up to date. Without them, "
    "each run converts in memory. With drop=, it deletes a scorer's tables, which saves disk space and time in edits.",
    [Form(convert, [keys.MODELS], [*keys.SYSTEM, keys.ENGINE]), Form(drop, [keys.MODELS, _DROP])],
    stage=4,
)
