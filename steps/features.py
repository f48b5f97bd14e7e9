"""speakerlib features"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job


def features(job: Job) -> None:
    from speakerlib.data.extract import make_features, sampled

    data = job.path("data")
    simulation = sampled(job.simulation(), data) if job.settings.sample else job.simulation()
    front_end = simulation.suiting(job.front_end())
    with job.timed():
        make_features(
            data, job.path("out"), front_end, job.engine, job.settings.channel, job.describes_mfcc, simulation
        )


COMMAND = Command(
    "audio, or Kaldi's raw features -> features ready for modelling",
    "Writes a new data directory whose feats.scp is ready for modelling. It starts from wav.scp, whose commands it "
    "runs, or from Kaldi's raw feats.scp and vad.scp if they are there and the preset can use them. With "
    "conditions=, it adds the features of simulated copies, which train_ubm, enroll and fit then use.",
    [Form(features, [keys.DATA, keys.OUT_DIR], [*keys.FRONT_END, *keys.SIMULATION, keys.SAMPLE, keys.ENGINE])],
    stage=1,
)
