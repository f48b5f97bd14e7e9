"""speakerlib remove models=DIR speaker=NAME [speaker=NAME ...]

Deletes speakers from a model directory: their statistics, their features in the cohort, and all
converted tables. speakerlib convert stores the tables again.
"""

from speakerlib.api import Recognizer
from speakerlib.steps.job import Job


def main(job: Job) -> None:
    Recognizer(job.path("models")).remove(*job.words("speaker"))
    print("removed", ", ".join(job.words("speaker")))
