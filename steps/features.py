"""speakerlib features"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job


def features(job: Job) -> None:
    from speakerlib.data.extract import make_features

    front_end = job.front_end()
    with job.timed():
        make_features(
            job.path("data"), job.path("out"), front_end, job.engine, job.settings.channel, job.describes_mfcc
        )


COMMAND = Command(
    "audio, or Kaldi's raw features -> features ready for modelling",
    "Writes a new data directory whose feats.scp is ready for modelling. It starts from wav.scp, whose commands it "
    "runs, or from Kaldi's raw feats.scp and vad.scp if they are there and the preset can use them.",
    [Form(features, [keys.DATA, keys.OUT_DIR], [*keys.FRONT_END, keys.ENGINE])],
    stage=1,
)
