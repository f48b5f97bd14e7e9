"""speakerlib export models=DIR speaker=NAME out=FILE

Writes a speaker's MAP-adapted model as a DiagGMM, which Kaldi's gmm-global-* programs read.

  scorer.relevance=R   MAP's relevance factor
"""

from dataclasses import replace

from speakerlib.data.names import speaker_id
from speakerlib.errors import require
from speakerlib.runtime.files import atomic_file
from speakerlib.scorers.gmm import MapScorer
from speakerlib.scorers.registry import create_scorer
from speakerlib.steps.job import Job
from speakerlib.store.models import reading


def main(job: Job) -> None:
    scorer, out = create_scorer(job.system().scorer), job.out_file()
    require(isinstance(scorer, MapScorer), "export writes MAP models; speakerlib convert stores the others")
    name = job.word("speaker")
    assert isinstance(scorer, MapScorer)
    with reading(job.path("models")) as models:
        speaker = speaker_id(name, models.everyone)
        require(
            speaker in models.speakers, f"{speaker} has no model in {models.folder}; speakerlib speakers lists who has"
        )
        means = models.statistics([speaker]).map_means(models.ubm, scorer.relevance)[0]
    with atomic_file(out) as stream:
        stream.write(replace(models.ubm, means=means).to_bytes())
