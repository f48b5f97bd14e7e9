"""What the commands on audio files share: finding the files, and writing the answers."""

import csv
import io
import json
import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from speakerlib.api import Answer, Recognizer
from speakerlib.audio.folders import recordings_in
from speakerlib.data.recordings import Audio
from speakerlib.errors import AudioError, printable, require
from speakerlib.reporting.tables import spreadsheet_text
from speakerlib.runtime.files import write_text
from speakerlib.search.decisions import Match
from speakerlib.steps.cli.job import Job

log = logging.getLogger(__name__)

Row = dict[str, Any]

_STDIN = "-"


def _find_recordings(job: Job) -> tuple[list[Audio], list[AudioError]]:
    """A folder stands for the audio in it, and is an error if it holds none."""
    require(job.typed["audio"].count(_STDIN) <= 1, f"{_STDIN} can be read only once")
    found: list[Audio] = []
    errors = []
    for word in job.typed["audio"]:
        if word == _STDIN:
            require(not sys.stdin.isatty(), f"{_STDIN} reads audio from a pipe, but stdin is a terminal")
            found.append(sys.stdin.buffer)
        elif not Path(word).is_dir():
            found.append(Path(word))
        elif files := recordings_in(Path(word)):
            found += files
        else:
            errors.append(AudioError(f"{word} holds no audio files"))
    out = job.optional("out")
    if out and out.is_file():
        files_read = {file.resolve() for file in found if isinstance(file, Path)}
        require(out.resolve() not in files_read, f"out={out} would overwrite a recording; choose another file")
    return found, errors


def recordings(job: Job) -> list[Audio]:
    """For a command that needs all of them."""
    found, errors = _find_recordings(job)
    if errors:
        raise errors[0]
    return found


def decision_options(job: Job) -> dict[str, Any]:
    options = {key: getattr(job.settings, key) for key in ("p_target", "c_miss", "c_fa", "threshold", "channel", "nj")}
    return {key: value for key, value in options.items() if value is not None}


def deciding_recognizer(job: Job) -> Recognizer:
    settings = job.settings
    recognizer = Recognizer(job.path("models"), system=job.system(), **decision_options(job))
    if settings.threshold is None and recognizer.is_calibrated:
        costs = recognizer.costs
        log.info("deciding with p_target=%g c_miss=%g c_fa=%g", costs.p_target, costs.c_miss, costs.c_fa)
    elif settings.threshold is None:
        log.warning("these scores have no calibration, so there is no decision; give threshold=, or see calibrate")
    return recognizer


def figures(match: Match) -> Row:
    return {"probability": match.probability, "llr": match.llr, "score": match.score}


def write_answers(
    job: Job,
    ask: Callable[[list[Audio]], Sequence[Answer]],
    columns: Sequence[str],
    rows_of: Callable[[list[Match]], Iterable[Row]],
) -> None:
    """Writes the rows of the good recordings, and then fails if there were bad ones."""
    found, errors = _find_recordings(job)
    columns = ["file", *columns, *(["channel"] if job.settings.channel == "each" else [])]
    rows = []
    for answer in ask(found):
        if answer.error:
            errors.append(answer.error)
            continue
        file = str(answer.recording) if isinstance(answer.recording, Path) else _STDIN
        rows += [{"file": file, "channel": answer.channel, **row} for row in rows_of(answer.matches)]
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


def _cell(value: Any, blank: str, text: Callable[[str], str]) -> str:
    if value is None:
        return blank
    if isinstance(value, str):
        return text(printable(value))
    return f"{value:.4f}" if isinstance(value, float) else str(value)


def write_rows(job: Job, columns: Sequence[str], rows: Sequence[Row]) -> None:
    """As JSON or CSV if the name of out= ends so, and otherwise with tabs. Control characters are shown as escapes."""

    def lines(blank: str, guarded: Callable[[str], str]) -> list[Sequence[str]]:
        return [columns, *([_cell(row[column], blank, guarded) for column in columns] for row in rows)]

    out = job.out_file() if "out" in job.typed else Path("-")
    kind = out.suffix.lower()
    text = io.StringIO()
    if kind == ".json":
        print(json.dumps([{column: row[column] for column in columns} for row in rows], indent=1), file=text)
    elif kind == ".csv":
        csv.writer(text).writerows(lines("", spreadsheet_text))
    elif kind == ".tsv":
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(lines("-", spreadsheet_text))
    else:
        text.writelines("\t".join(line) + "\n" for line in lines("-", str))
    write_text(out, text.getvalue())
