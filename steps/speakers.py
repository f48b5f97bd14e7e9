"""speakerlib speakers"""

from dataclasses import replace

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import ENROLLING, Command, Form
from speakerlib.steps.cli.job import Job

_SPEAKER = replace(keys.SPEAKER, help="list this person's recordings")


def list_speakers(job: Job) -> None:
    from speakerlib.data.names import display_name
    from speakerlib.steps.cli.answers import write_rows
    from speakerlib.store.directory import ModelDirectory, reading

    def rows(directory: ModelDirectory) -> list[dict[str, str | int | float]]:
        return [
            {
                "speaker": display_name(speaker.name),
                "recordings": len(speaker.digests),
                "frames": speaker.frames,
                "seconds": speaker.frames * directory.frame_seconds,
            }
            for speaker in sorted(directory.index, key=lambda speaker: speaker.name)
        ]

    write_rows(job, ["speaker", "recordings", "frames", "seconds"], reading(job.path("models"), rows))


def list_recordings(job: Job) -> None:
    from speakerlib import Recognizer, Recording
    from speakerlib.steps.cli.answers import write_rows

    recordings = Recognizer(job.path("models")).recordings(job.word("speaker"))
    write_rows(job, Recording._fields, [recording._asdict() for recording in recordings])


COMMAND = Command(
    "list the speakers, or one's recordings",
    "Lists the enrolled speakers, with their number of recordings and their frames and seconds of speech. With "
    "speaker=, it lists that person's recordings, with the id that speakerlib remove takes. What speakerlib enroll or "
    "an earlier version has pooled is one entry.",
    [
        Form(list_speakers, [keys.MODELS], [keys.OUT_TABLE]),
        Form(list_recordings, [keys.MODELS, _SPEAKER], [keys.OUT_TABLE]),
    ],
    group=ENROLLING,
)
