"""speakerlib remove"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import ENROLLING, Command, Form
from speakerlib.steps.cli.job import Job

_RECORDING = keys.path_key("recording", "FILE", "erase only this recording: its file, or its listed id")


def remove(job: Job) -> None:
    from speakerlib.api import Recognizer
    from speakerlib.errors import printable

    Recognizer(job.path("models"), nj=job.settings.nj).remove(*job.typed["speaker"])
    print("removed", printable(", ".join(job.typed["speaker"])))


def remove_recording(job: Job) -> None:
    from speakerlib.api import Recognizer
    from speakerlib.errors import printable

    name = job.word("speaker")
    people = Recognizer(job.path("models"), channel=job.settings.channel, nj=job.settings.nj)
    people.remove(name, recording=job.word("recording"))
    print(printable(f"removed {job.word('recording')} from {name}"))


COMMAND = Command(
    "erase a speaker, or one of their recordings",
    "Erases speakers from a model directory: their statistics, their rows in the converted tables, and their features "
    "in the cohort. If the folder recipe made the directory, what its cache holds of their voices goes too. speaker= "
    "may be given several times. With recording=, the answers become what they would be had that recording never "
    "been added, and a person goes with their last one.",
    [
        Form(remove, [keys.MODELS, keys.SPEAKER]),
        Form(remove_recording, [keys.MODELS, keys.SPEAKER, _RECORDING], [keys.CHANNEL]),
    ],
    group=ENROLLING,
)
