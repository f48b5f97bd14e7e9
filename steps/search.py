"""speakerlib search"""

import logging

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import CONVERSATIONS, Command, Form
from speakerlib.steps.cli.job import Job

log = logging.getLogger(__name__)

_ARCHIVE = keys.path_key("data", "DIR", "an archive that timeline has written; its recordings are not opened")
_COLUMNS = ["file", "channel", "start", "end", "probability", "decision", "llr", "score"]


def search(job: Job) -> None:
    from speakerlib.reporting.timeline import clock
    from speakerlib.steps.cli import answers

    people = answers.deciding_recognizer(job)
    with job.timed():
        recordings = None if "data" in job.typed else answers.given_recordings(job)
        hits = people.search(
            job.word("speaker"), recordings, data=job.optional("data"), segmenter=job.optional("segmenter")
        )
        answers.write_rows(
            job, _COLUMNS, [{"file": answers.shown_name(hit.recording), **hit._asdict()} for hit in hits]
        )
    accepted = sum(hit.decision == "accept" for hit in hits)
    log.info(
        "searched %s in %d recordings: %d turns listed, %d accepted",
        clock(hits.seconds),
        hits.recordings,
        len(hits),
        accepted,
    )
    answers.require_no_errors(hits.errors, any_answered=bool(hits.recordings))


COMMAND = Command(
    "where does this person speak?",
    "Lists the turns that may be the speaker's, best first, with their times in seconds. The probability allows for "
    "how much was searched: p_target is the prior that the person speaks anywhere in it. A bad file is named, the "
    "others go on, and the exit status is 1.",
    [
        Form(
            search,
            [keys.MODELS, keys.SPEAKER, keys.AUDIO],
            [keys.OUT_TABLE, *keys.DECISION, keys.LISTEN, keys.CHANNEL_OR_SIDES, keys.SEGMENTER, *keys.SYSTEM],
        ),
        Form(search, [keys.MODELS, keys.SPEAKER, _ARCHIVE], [keys.OUT_TABLE, *keys.DECISION, *keys.SYSTEM]),
    ],
    group=CONVERSATIONS,
)
