"""speakerlib enroll"""

from pathlib import Path

from speakerlib.errors import require
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job

_UBM = keys.path_key("ubm", "FILE", "the final.dubm to adapt; leave it out to enrol the vectors of xvector.scp alone")
_OPTIONAL = (
    keys.path_key("trials", "FILE", "also, or only, enrol the single utterances that these trials name as models"),
    keys.path_key("cohort", "DIR", "features of other people, which norm= needs"),
    keys.Key("cohort_size", str(keys.Settings.cohort_size), "how many of their utterances to keep", needs="cohort"),
    keys.ENGINE,
)


def enroll(job: Job) -> None:
    from speakerlib.data.dataset import Dataset
    from speakerlib.data.vectors import XVECTORS
    from speakerlib.kaldi.trials import read_trials
    from speakerlib.training.enrolment import Enrolment, model_utterances

    has_vectors = (job.path("data") / XVECTORS).exists()
    require(has_vectors or "ubm" in job.typed, f"enroll needs ubm=, unless the data has an {XVECTORS}")

    def opened(folder: Path) -> Dataset:
        vectors = ["vectors"] if has_vectors and (folder / XVECTORS).exists() else []
        return Dataset(folder, ["frames", *vectors] if "ubm" in job.typed else ["vectors"])

    data = opened(job.path("data"))
    known = {*data.speakers, *data.speakers.values()}
    trials = read_trials(job.path("trials"), known=known) if "trials" in job.typed else None
    cohort = opened(job.path("cohort")) if "cohort" in job.typed else None
    utterances = model_utterances(data.speakers, trials)
    Enrolment(data, job.optional("ubm"), utterances, cohort, job.settings.cohort_size).write(
        job.path("out"), job.engine
    )


COMMAND = Command(
    "features -> a model directory",
    "Writes a self-contained model directory, with one model for each speaker of utt2spk. It serves every scorer. It "
    "replaces an earlier one, unless speakerlib add has put recordings there.",
    [Form(enroll, [keys.DATA, keys.OUT_MODELS], [_UBM, *_OPTIONAL])],
    stage=3,
)
