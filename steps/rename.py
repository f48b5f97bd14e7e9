"""speakerlib rename"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import ENROLLING, Command, Form
from speakerlib.steps.cli.job import Job

_NAME = keys.text_key("name", "NEW", "their new name")


def rename(job: Job) -> None:
    from speakerlib.api import Recognizer
    from speakerlib.errors import printable

    old = job.word("speaker")
    new = job.word("name")
    Recognizer(job.path("models"), nj=job.settings.nj).rename(old, new)
    print(printable(f"{old} is now {new}"))


COMMAND = Command(
    "give a speaker another name",
    "Renames a speaker, who keeps their recordings and their scores. No one else may have the new name.",
    [Form(rename, [keys.MODELS, keys.SPEAKER, _NAME])],
    group=ENROLLING,
)
