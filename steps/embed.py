"""speakerlib embed"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job

_SCORER = keys.Key(
    "scorer", "NAME", "ivector, isv or gmm; by default ivector if the models have learnt it, or else gmm"
)


def embed(job: Job) -> None:
    from speakerlib.data.dataset import Dataset
    from speakerlib.recognition.embedding import write_vectors
    from speakerlib.store.directory import reading

    choice = job.system()
    with job.timed():
        data = Dataset(job.path("data"))
        reading(job.path("models"), lambda models: write_vectors(models, choice, data, job.path("out"), job.engine))


COMMAND = Command(
    "features -> i-vectors or supervectors",
    "Writes out/vectors.scp, a Kaldi archive with a vector for each utterance that holds speech. With i-vectors come "
    "out/speakers.scp for the enrolled speakers and out/plda, which ivector-plda-scoring takes.",
    [Form(embed, [keys.MODELS, keys.DATA, keys.OUT_DIR], [_SCORER, keys.SCORER_OPTION, keys.SELECTOR, keys.ENGINE])],
)
