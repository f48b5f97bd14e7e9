"""What the commands on audio files share: finding the files, and writing the answers."""

import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speakerlib.audio.folders import with_folders_opened
from speakerlib.data.speech import Audio
from speakerlib.errors import AudioError, require
from speakerlib.recognition.answers import Answer, remark_on_undecided
from speakerlib.recognition.policy import Match
from speakerlib.reporting.records import Row, write_records
from speakerlib.steps.cli.job import Job

if TYPE_CHECKING:
    from speakerlib.api import Recognizer

log = logging.getLogger(__name__)

_STDIN = "-"


def given_recordings(job: Job) -> list[Audio]:
    """Returns the files, folders and stdin that audio= names."""
    require(job.typed["audio"].count(_STDIN) <= 1, f"{_STDIN} can be read only once")
    is_unreadable = _STDIN in job.typed["audio"] and sys.stdin.isatty()
    require(not is_unreadable, f"{_STDIN} reads audio from a pipe, but stdin is a terminal")
    return [sys.stdin.buffer if word == _STDIN else Path(word) for word in job.typed["audio"]]


def recordings(job: Job) -> list[Audio]:
    """Returns the recordings of audio=, for a command that cannot go on without all of them."""
    found, errors = with_folders_opened(given_recordings(job))
    if errors:
        raise errors[0]
    return found


def decision_options(job: Job) -> dict[str, Any]:
    options = {key: getattr(job.settings, key) for key in ("p_target", "c_miss", "c_fa", "threshold", "channel", "nj")}
    return {key: value for key, value in options.items() if value is not None}


def recognizer_of(job: Job) -> "Recognizer":
    from speakerlib.api import Recognizer

    return Recognizer(job.path("models"), system=job.system(), listen=job.settings.listen, **decision_options(job))


def deciding_recognizer(job: Job) -> "Recognizer":
    settings = job.settings
    recognizer = recognizer_of(job)
    if settings.threshold is None and recognizer.is_calibrated:
        costs = recognizer.costs
        log.info("deciding with p_target=%g c_miss=%g c_fa=%g", costs.p_target, costs.c_miss, costs.c_fa)
    elif settings.threshold is None:
        log.warning("these scores have no calibration, so there is no decision; give threshold=, or see calibrate")
    return recognizer


def shown_name(recording: Audio) -> str:
    return str(recording) if isinstance(recording, Path) else _STDIN


def figures(match: Match) -> Row:
    return {"probability": match.probability, "llr": match.llr, "score": match.score}


def write_answers(
    job: Job,
    ask: Callable[[list[Audio]], Sequence[Answer]],
    columns: Sequence[str],
    rows_of: Callable[[list[Match]], Iterable[Row]],
) -> None:
    """Writes the rows of the good recordings, and then fails if there were bad ones."""
    found, errors = with_folders_opened(given_recordings(job))
    columns = ["file", *columns, *(["channel"] if job.settings.channel == "each" else [])]
    rows = []
    with job.timed():
        answers = ask(found)
    for answer in answers:
        if answer.error:
            errors.append(answer.error)
            continue
        file = shown_name(answer.recording)
        rows += [{"file": file, "channel": answer.channel, **row} for row in rows_of(answer.matches)]
    remark_on_undecided((shown_name(own.recording), own.matches[0]) for own in answers if own.matches)
    if rows or "out" in job.typed:  # An earlier out= must not pass for this run's.
        write_rows(job, columns, rows)
    require_no_errors(errors, any_answered=bool(rows))


def require_no_errors(errors: Sequence[AudioError], any_answered: bool) -> None:
    """Names each bad recording, and fails if there is one."""
    if len(errors) == 1 and not any_answered:
        raise errors[0]
    for error in errors:
        log.warning("skipping %s", error)
    if errors:
        raise AudioError(f"{len(errors)} of the recordings could not be used; the first is {errors[0]}")


def write_rows(job: Job, columns: Sequence[str], rows: Sequence[Row]) -> None:
    """Writes a table to out=, or else to stdout."""
    write_records(job.optional("out") or Path("-"), columns, rows)
