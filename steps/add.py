"""speakerlib add"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import ENROLLING, Command, Form
from speakerlib.steps.cli.job import Job

_TURNS = keys.path_key("turns", "FILE", "a timeline of the recording: any RTTM, or what timeline wrote with out=")
_VOICE = keys.text_key("voice", "LABEL", "the voice in turns= that is this person's, such as unknown-1")


def add(job: Job) -> None:
    from speakerlib.api import Recognizer
    from speakerlib.errors import printable
    from speakerlib.steps.cli.answers import recordings

    name = job.word("speaker")
    files = recordings(job)
    people = Recognizer(job.path("models"), channel=job.settings.channel, nj=job.settings.nj)
    voice = job.word("voice") if "voice" in job.typed else None
    added = people.add(name, *files, turns=job.optional("turns"), voice=voice)
    print(f"{printable(name)}: added {added} of {len(files)} recordings, with {added.seconds:.1f} s of speech")
    verdict = "enough" if added.is_enough else f"not yet enough to be named reliably; {added.advice}"
    print(f"{added.total_seconds:.1f} s in all is {verdict}")


COMMAND = Command(
    "add a speaker, or more recordings of one",
    "Adds a speaker, or more recordings of an enrolled one, without retraining. A recording that the speaker already "
    "has is skipped. If any recording is bad or holds no speech, nothing is added. It says whether the speaker has "
    "enough, and remarks if a recording holds several voices, is unlike the speaker's others, or sounds like someone "
    "else who is enrolled. With turns=, it takes only what "
    "one voice says while no one else speaks.",
    [
        Form(add, [keys.MODELS, keys.SPEAKER, keys.AUDIO], [keys.CHANNEL]),
        Form(add, [keys.MODELS, keys.SPEAKER, _TURNS, _VOICE, keys.AUDIO], [keys.CHANNEL]),
    ],
    group=ENROLLING,
)
