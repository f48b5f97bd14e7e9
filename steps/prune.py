"""speakerlib prune"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job


def prune(job: Job) -> None:
    from speakerlib.recognition.memory import readable_size
    from speakerlib.store import cache

    count, size = cache.prune(job.path("exp"))
    print(f"deleted {count} cached folders, {readable_size(size)}")


COMMAND = Command(
    "drop what a recipe's cache no longer needs",
    "Deletes from exp/cache whatever neither the latest run nor a point under exp/sweep has used. Results, model "
    "directories and any files of your own stay.",
    [Form(prune, [keys.path_key("exp", "DIR", "where a recipe has run")])],
)
