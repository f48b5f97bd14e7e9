"""speakerlib embed"""

from typing import TYPE_CHECKING

from speakerlib.errors import require
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job

if TYPE_CHECKING:
    from speakerlib.frontend.settings import FrontEnd
    from speakerlib.networks.speaker import SpeakerNetwork

_SCORER = keys.Key(
    "scorer", "NAME", "ivector, isv or gmm; by default ivector if the models have learnt it, or else gmm"
)


def _embed_audio(job: Job, network: "SpeakerNetwork", front_end: "FrontEnd") -> None:
    from speakerlib.data.audio_dataset import AudioDataset
    from speakerlib.recognition.embedding import write_network_vectors

    data = job.path("data")
    require((data / "wav.scp").is_file(), f"{data} has no wav.scp; a network needs the audio")
    with job.timed():
        audio = AudioDataset(data, front_end, job.settings.channel, True, network)
        write_network_vectors(audio, job.path("out"), job.engine)


def embed_by_network(job: Job) -> None:
    from speakerlib.builtin import builtin
    from speakerlib.networks.speaker import open_network

    _embed_audio(job, open_network(job.word("network")), builtin().front_end)


def embed(job: Job) -> None:
    from speakerlib.data.dataset import Dataset
    from speakerlib.recognition.embedding import embedding_network, write_vectors
    from speakerlib.store.directory import reading

    choice = job.system()
    if network := reading(job.path("models"), lambda models: embedding_network(models, choice)):
        _embed_audio(job, network, reading(job.path("models"), lambda models: models.front_end))
        return
    with job.timed():
        data = Dataset(job.path("data"))
        reading(job.path("models"), lambda models: write_vectors(models, choice, data, job.path("out"), job.engine))


COMMAND = Command(
    "audio or features -> one vector for each utterance",
    "Writes out/vectors.scp, a Kaldi archive with a vector for each utterance that holds speech. With i-vectors come "
    "out/speakers.scp for the enrolled speakers and out/plda, which ivector-plda-scoring takes. With "
    "network=, or models that have one, it reads audio, and out= becomes a data directory with an xvector.scp.",
    [
        Form(embed, [keys.MODELS, keys.DATA, keys.OUT_DIR], [_SCORER, keys.SCORER_OPTION, keys.SELECTOR, keys.ENGINE]),
        Form(embed_by_network, [keys.NETWORK, keys.DATA, keys.OUT_DIR], [keys.CHANNEL, keys.ENGINE]),
    ],
)
