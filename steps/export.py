"""speakerlib export"""

from dataclasses import replace

from speakerlib.errors import InputError, UnknownSpeakerError
from speakerlib.runtime.files import atomic_file
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job

_OUT = keys.out_file("the file to write, in Kaldi's binary form", (".dubm",))
_RELEVANCE = keys.Key("scorer.relevance", "R", "MAP's relevance factor")


def export(job: Job) -> None:
    from speakerlib.data.names import speaker_id
    from speakerlib.scorers.gmm import MapScorer
    from speakerlib.scorers.registry import create_scorer
    from speakerlib.store.directory import ModelDirectory, reading

    scorer = create_scorer(job.system().settled().scorer)
    if not isinstance(scorer, MapScorer):
        raise InputError("export writes MAP models; speakerlib convert stores the others")
    name = job.word("speaker")

    def adapted(models: ModelDirectory) -> bytes:
        speaker = models.index.get(speaker_id(name, models))
        if speaker is None:
            raise UnknownSpeakerError(f"{name} has no model in {models.folder}; speakerlib speakers lists who has")
        means = models.statistics([speaker]).map_means(models.ubm, scorer.relevance)[0]
        return replace(models.ubm, means=means).to_bytes()

    content = reading(job.path("models"), adapted)
    with atomic_file(job.path("out")) as stream:
        stream.write(content)


COMMAND = Command(
    "write a speaker's model as a Kaldi DiagGMM",
    "Writes a speaker's MAP-adapted model as a DiagGMM, which Kaldi's gmm-global-* programs read.",
    [Form(export, [keys.MODELS, keys.SPEAKER, _OUT], [_RELEVANCE])],
)
