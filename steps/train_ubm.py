"""speakerlib train_ubm"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job


def train(job: Job) -> None:
    from speakerlib.data.dataset import Dataset
    from speakerlib.training.ubm import train_ubm

    em = job.em()
    with job.timed():
        train_ubm(Dataset(job.path("data")), job.path("out"), em, job.engine)


COMMAND = Command(
    "features -> final.dubm",
    "Trains a diagonal UBM on finished features, and writes out/final.dubm, which Kaldi's binaries read.",
    [Form(train, [keys.DATA, keys.OUT_DIR], [*keys.EM, keys.ENGINE])],
    stage=2,
)
