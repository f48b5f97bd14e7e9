"""speakerlib add"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job


def add(job: Job) -> None:
    from speakerlib.api import Recognizer
    from speakerlib.errors import printable
    from speakerlib.recognition.advice import ENOUGH_SECONDS
    from speakerlib.steps.cli.answers import recordings

    name = job.word("speaker")
    files = recordings(job)
    added = Recognizer(job.path("models"), channel=job.settings.channel, nj=job.settings.nj).add(name, *files)
    print(f"{printable(name)}: added {added} of {len(files)} recordings, with {added.seconds:.1f} s of speech")
    verdict = "enough" if added.is_enough else f"too little to be named reliably; add some to reach {ENOUGH_SECONDS} s"
    print(f"{added.total_seconds:.1f} s in all is {verdict}")


COMMAND = Command(
    "add a speaker, or more recordings of one",
    "Adds a speaker, or more recordings of an enrolled one, without retraining. A recording that the speaker already "
    "has is skipped. If any recording is bad or holds no speech, nothing is added. It says how much speech the "
    "speaker has, and remarks if a recording sounds like someone else who is enrolled.",
    [Form(add, [keys.MODELS, keys.SPEAKER, keys.AUDIO], [keys.CHANNEL])],
)
