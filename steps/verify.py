"""speakerlib verify"""

from functools import partial

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import RECOGNISING, Command, Form
from speakerlib.steps.cli.job import Job


def verify(job: Job) -> None:
    from speakerlib.steps.cli.answers import deciding_recognizer, figures, write_answers

    write_answers(
        job,
        partial(deciding_recognizer(job).verify_all, job.word("speaker")),
        ["speaker", "decision", "probability", "llr", "score"],
        lambda matches: [
            {"speaker": match.candidate, "decision": match.decision, **figures(match)} for match in matches
        ],
    )


COMMAND = Command(
    "is this audio the claimed speaker?",
    "Says for each recording whether it is the claimed speaker: accept, reject, undecided or too_little_speech, with "
    "the probability, the log-likelihood ratio and the score. The decision comes from the directory's calibration; "
    "models without one need threshold=. A bad file is named, the others go on, and the exit status is 1.",
    [
        Form(
            verify,
            [keys.MODELS, keys.SPEAKER, keys.AUDIO],
            [keys.OUT_TABLE, *keys.DECISION, keys.LISTEN, keys.CHANNEL_OR_EACH, *keys.SYSTEM],
        )
    ],
    group=RECOGNISING,
)
