"""speakerlib speakers models=DIR [out=FILE]

Lists the enrolled speakers, with their number of recordings and their frames of speech.
"""

from speakerlib.data.names import display_name
from speakerlib.steps.job import Job
from speakerlib.steps.verify import print_rows
from speakerlib.store.models import Models


def main(job: Job) -> None:
    records = sorted(Models(job.path("models")).manifest["speakers"].items())
    rows = [[display_name(key), str(len(record["recordings"])), str(record["frames"])] for key, record in records]
    print_rows(job, [["speaker", "recordings", "frames"], *rows])
