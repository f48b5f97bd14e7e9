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
from speakerlib.audio.folders import audio_files
from speakerlib.data.recordings import Audio
from speakerlib.errors import AudioError, printable, require
from speakerlib.reporting.tables import spreadsheet_text
from speakerlib.runtime.files import write_text
from speakerlib.search.decisions import DECISION_PRIOR, Match
from speakerlib.steps.cli.job import Job

log = logging.getLogger(__name__)

Row = dict[str, Any]

_STDIN = "-"


def recordings(job: Job) -> list[Audio]:
    """A folder stands for the audio files in it."""
    require(job.typed["audio"].count(_STDIN) <= 1, f"{_STDIN} can be read only once")
    found: list[Audio] = []
    for word in job.typed["audio"]:
        if word == _STDIN:
            require(not sys.stdin.isatty(), f"{_STDIN} reads audio from a pipe, but stdin is a terminal")
            found.append(sys.stdin.buffer)
        elif Path(word).is_dir():
            files = audio_files(Path(word))
            require(files, f"{word} holds no audio files")
            found += files
        else:
            found.append(Path(word))
    out = job.optional("out")
    if out and out.is_file():
        files_read = {file.resolve() for file in found if isinstance(file, Path)}
        require(out.resolve() not in files_read, f"out={out} would overwrite a recording; choose another file")
    return found


def deciding_recognizer(job: Job) -> Recognizer:
    settings = job.settings
    costs = job.costs(DECISION_PRIOR)
    recognizer = Recognizer(
        job.path("models"),
        **vars(costs),
        threshold=settings.threshold,
        channel=settings.channel,
        system=job.system(),
        nj=settings.nj,
    )
    if settings.threshold is None and recognizer.is_calibrated:
        log.info("deciding with p_target=%g c_miss=%g c_fa=%g", costs.p_target, costs.c_miss, costs.c_fa)
    elif settings.threshold is None:
        log.warning("these scores have no calibration, so there is no decision; give threshold=, or see calibrate")
    return recognizer


def figures(match: Match) -> Row:
    return {"probability": match.probability, "llr": match.llr, "score": match.score}


def write_answers(job: Job, answers: Sequence[Answer], rows_of: Callable[[list[Match]], Iterable[Row]]) -> None:
    """Writes the rows of the good recordings, and then fails if there were bad ones."""
    errors = [answer.error for answer in answers if answer.error]
    if len(errors) == len(answers) == 1:
        raise errors[0]
    rows = []
    for answer in answers:
        if answer.error:
            log.warning("skipping %s", answer.error)
            continue
        file = str(answer.recording) if isinstance(answer.recording, Path) else _STDIN
        side = {"channel": answer.channel} if job.settings.channel == "each" else {}
        rows += [{"file": file, **row, **side} for row in rows_of(answer.matches)]
    if rows:
        write_rows(job, list(rows[0]), rows)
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
    out = job.out_file() if "out" in job.typed else Path("-")
    kind = out.suffix.lower()
    text = io.StringIO()
    if kind == ".json":
        print(json.dumps(rows, indent=1), file=text)
    elif kind == ".csv":
        cells = [[_cell(row[column], "", spreadsheet_text) for column in columns] for row in rows]
        csv.writer(text).writerows([columns, *cells])
    else:
        guarded = spreadsheet_text if kind == ".tsv" else str
        cells = [[_cell(row[column], "-", guarded) for column in columns] for row in rows]
        text.writelines("\t".join(line) + "\n" for line in [columns, *cells])
    write_text(out, text.getvalue())
