"""speakerlib compare"""

from dataclasses import replace

from speakerlib.errors import require
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import RECOGNISING, Command, Form
from speakerlib.steps.cli.job import Job

_TWO_FILES = replace(
    keys.AUDIO, value="A B", help="two audio files, of which one may be - for stdin; audio= may be left out"
)


def compare(job: Job) -> None:
    from speakerlib import blind
    from speakerlib.recognition.answers import remark_on_undecided
    from speakerlib.steps.cli.answers import decision_options, figures, recordings, write_rows

    names = job.typed["audio"]
    require(len(names) == 2, f"compare takes two recordings, not {len(names)}")
    for path in job.paths("audio"):
        require(not path.is_dir(), f"{path} is a folder; compare takes two recordings")
    first, second = recordings(job)
    match = blind.compare(first, second, network=job.network_name, **decision_options(job))
    remark_on_undecided([(" and ".join(names), match)])
    row = {"first": names[0], "second": names[1], "decision": match.decision, **figures(match)}
    write_rows(job, list(row), [row])


COMMAND = Command(
    "are two recordings of the same person?",
    "Says whether one person is speaking in both: accept, reject or too_little_speech, with the probability, the "
    "log-likelihood ratio and the score. It uses the built-in background or network=, and stores nothing.",
    [Form(compare, [_TWO_FILES], [keys.OUT_TABLE, *keys.DECISION, keys.CHANNEL, keys.NETWORK])],
    group=RECOGNISING,
)
