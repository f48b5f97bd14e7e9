"""speakerlib speakers"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job


def list_speakers(job: Job) -> None:
    from speakerlib.data.names import display_name
    from speakerlib.steps.cli.answers import write_rows
    from speakerlib.store.models import reading

    speakers = reading(job.path("models"), lambda models: sorted(models.index, key=lambda speaker: speaker.name))
    rows = [
        {"speaker": display_name(speaker.name), "recordings": len(speaker.recordings), "frames": speaker.frames}
        for speaker in speakers
    ]
    write_rows(job, ["speaker", "recordings", "frames"], rows)


COMMAND = Command(
    "list the speakers",
    "Lists the enrolled speakers, with their number of recordings and their frames of speech.",
    [Form(list_speakers, [keys.MODELS], [keys.OUT_TABLE])],
)
