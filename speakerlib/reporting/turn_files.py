"""Reads the turns of a timeline back, from any RTTM and from the other files that `Timeline.write` makes."""

import csv
import logging
import math
import os
import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from itertools import dropwhile
from pathlib import Path

import msgspec

from speakerlib.audio.folders import has_audio_suffix
from speakerlib.data.names import display_name, speaker_id
from speakerlib.diarization.archive import INDEX, Archive
from speakerlib.diarization.excerpts import spoken_alone
from speakerlib.diarization.turns import Turn
from speakerlib.errors import InputError, as_input_errors, first_few, printable, require
from speakerlib.kaldi.lists import read_lines
from speakerlib.kaldi.rttm import read_rttm
from speakerlib.reporting.tables import spreadsheet_text
from speakerlib.runtime.files import digest, file_checksum

log = logging.getLogger(__name__)

Turns = str | os.PathLike[str] | Iterable[Turn]  # A file, an archive's folder, a `Timeline`, or a list.

_IN_A_PAGE = re.compile(r'<script type="application/json" id="turns">(.*?)</script>')
_HEADER = re.compile(r"(?!#|;;)(?=.*\bstart\b)(?=.*\bend\b)(?=.*\bspeaker\b)\D*$", re.IGNORECASE)
_UNNAMED = ""  # The recording of a format that names none.


class _Row(msgspec.Struct):
    start: float
    end: float
    speaker: str
    channel: int | None = None


def recording_ids(file: str) -> tuple[str, str]:
    """Returns the id of a recording in an RTTM, and the one that it gets in an archive where that id is taken."""
    stem = speaker_id(Path(file).stem.strip(" <>") or "recording")
    place = os.path.join(os.path.realpath(Path(file).parent), Path(file).name)
    return stem, f"{stem}-{digest(os.fsencode(place))[:8]}"


def _rows_of_table(lines: Sequence[str]) -> list[dict[str, str]]:
    separator = next((own for own in "\t;," if own in lines[0]), " ")
    if separator == ";":  # Spreadsheets use it where they write decimal commas.
        lines = [re.sub(r"(?<=\d),(?=\d)", ".", line) for line in lines]
    header, *rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    names = [name.strip().lower() for name in header]
    cells = [zip(names, map(str.strip, row), strict=False) for row in rows if any(row)]
    return [{name: cell for name, cell in row if cell not in ("", "-")} for row in cells]


def _read_turns(path: Path) -> dict[str, list[Turn]]:
    """Returns the turns of each recording. The format is told by the content, since any name may have been chosen."""
    lines = [line for _, line in read_lines(path)]
    first = lines[0] if lines else ""
    try:
        if first.startswith(("[", "<")):
            text = "\n".join(lines)
            in_page = _IN_A_PAGE.search(text)
            rows = msgspec.json.decode(in_page[1] if in_page else text, type=list[_Row])
        elif table := list(dropwhile(lambda line: not _HEADER.match(line), lines)):
            rows = msgspec.convert(_rows_of_table(table), list[_Row], strict=False)
        else:
            return {
                recording: [Turn(turn.start, turn.end, display_name(turn.speaker)) for turn in turns]
                for recording, turns in read_rttm(path).items()
            }
    except (msgspec.DecodeError, csv.Error) as error:
        raise InputError(f"{path} is no timeline with a start, an end and a speaker for each turn: {error}") from None
    return {_UNNAMED: [Turn(row.start, row.end, row.speaker, row.channel) for row in rows]}


def _by_recording(turns: Turns) -> dict[str, list[Turn]]:
    if isinstance(turns, str | os.PathLike):
        with as_input_errors():
            found = _read_turns(Path(turns, "rttm") if os.path.isdir(turns) else Path(turns))
    else:
        require(isinstance(turns, Iterable), f"turns= takes a Timeline or a file, not {type(turns).__name__}")
        found = {_UNNAMED: list(turns)}
    for turn in (turn for own in found.values() for turn in own):
        require(isinstance(turn, Turn), f"turns= takes a Timeline, a list of Turn or a file, but holds {turn!r}")
        require(0 <= turn.start <= turn.end < math.inf, f"no turn can last from {turn.start} to {turn.end} s")
    return {key: [turn._replace(speaker=_plain(turn.speaker)) for turn in own] for key, own in found.items()}


def _plain(label: str) -> str:
    """Returns one spelling for all that look alike, whatever their accents and spaces are made of."""
    return unicodedata.normalize("NFKC", label).strip()


def _recording_id_of(file: str, listed: Container[str]) -> str | None:
    stem, distinct = recording_ids(file)
    return next((key for key in (distinct, stem, Path(file).name, file) if file and key in listed), None)


def _ids_in_archive(folder: Path, files: Sequence[str]) -> list[str | None]:
    """Names repeat from one folder to the next, so a file is known by its place, or by its content if it has moved."""
    entries = Archive(folder).index.recordings
    by_content = {entry.checksum: entry for entry in entries.values()}
    with as_input_errors():
        found = [entries.get(os.path.abspath(file)) or by_content.get(file_checksum(Path(file))) for file in files]
    require(any(found), f"the archive {folder} does not hold {first_few(files)}")
    return [entry.id if entry else None for entry in found]


def _only_recording(turns: Turns, listed: Sequence[str], file: str) -> str:
    """Returns the one id in the turns, which need not be the file's, unless it is that of a recording beside it."""
    neighbours = [path for path in Path(file).parent.glob("*") if has_audio_suffix(path)] if file else []
    is_anothers = any(_recording_id_of(str(path), listed) for path in neighbours)
    require(
        len(listed) == 1 and not is_anothers,
        f"{turns} has no turns of {file or 'this audio'}, but of {first_few(listed)}",
    )
    if file and listed != [_UNNAMED]:
        log.warning("the turns are of %s, which is taken to be %s", printable(listed[0]), printable(file))
    return listed[0]


def parts_of_voice(turns: Turns, voice: str, files: Sequence[str]) -> list[list[Turn]]:
    """Returns, for each file, the parts in which this voice is `spoken_alone`. Raises InputError if there are none."""
    require(isinstance(voice, str), f"voice= takes a label such as unknown-1, not {voice!r}")
    by_recording = _by_recording(turns)
    if isinstance(turns, str | os.PathLike) and os.path.isfile(Path(turns, INDEX)) and all(files):
        keys = _ids_in_archive(Path(turns), files)
    else:
        keys = [_recording_id_of(file, by_recording) for file in files]
        if keys == [None] and by_recording:
            keys = [_only_recording(turns, list(by_recording), files[0])]
    of_files = [[] if key is None else by_recording.get(key, []) for key in keys]
    require(len(files) == 1 or _UNNAMED not in by_recording, "these turns are of one recording; give only that one")

    voices = sorted({turn.speaker for own in of_files for turn in own})
    spellings = map(_plain, [voice, display_name(voice), spreadsheet_text(voice)])
    label = next((spelling for spelling in spellings if spelling in voices), "")
    require(label, f"{voice} has no turn in this audio, whose voices are: {first_few(voices, 20) or 'none'}")
    parts = [spoken_alone(own, label) for own in of_files]
    require(any(parts), f"{voice} never speaks alone in this audio; nothing was added")
    return parts
