"""NIST's RTTM files, which say who speaks when, and UEM files, which say what is to be scored."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from speakerlib.errors import first_few, require
from speakerlib.kaldi.lists import read_lines, refuse

_TURN = "SPEAKER recording channel start duration <NA> <NA> speaker <NA> <NA>"
_OTHER_TYPES = (
    *("SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"),
    *("FILLER", "EDIT", "IP", "SU", "CB", "A/P"),
)


class RttmTurn(NamedTuple):
    start: float  # Seconds.
    end: float
    speaker: str  # As it is written, with any percent-escapes.
    channel: str = "1"


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yields the place and the fields of each line that is no comment."""
    for number, line in read_lines(path):
        if not line.startswith((";", "#")):
            yield f"{path}:{number}", line.split()


def _seconds(field: str, place: str) -> float:
    try:
        seconds = float(field)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        refuse(f"{place}: expected seconds from 0 up, such as 1.5, found {field!r}")
    return seconds


def read_rttm(path: Path) -> dict[str, list[RttmTurn]]:
    """Returns the turns of each recording that the file names, by their start."""
    turns: dict[str, list[RttmTurn]] = {}
    for place, fields in _rows(path):
        kind = fields[0].upper()
        if kind in _OTHER_TYPES:
            continue
        require(kind == "SPEAKER" and len(fields) >= 8, f"{place}: expected '{_TURN}', found {' '.join(fields)!r}")
        # After the speaker come a confidence and a time. A word there is the rest of a name.
        is_whole = len(fields) <= 10 and not any(field[0].isalpha() and field != "NA" for field in fields[8:])
        require(is_whole, f"{place}: expected '{_TURN}'; names cannot hold spaces")
        start, duration = (_seconds(field, place) for field in fields[3:5])
        turns.setdefault(fields[1], []).append(RttmTurn(start, start + duration, fields[7], fields[2]))
    return {recording: sorted(own) for recording, own in turns.items()}


def read_rttms(path: Path) -> dict[str, list[RttmTurn]]:
    """Like `read_rttm`, but a folder stands for its files that are named rttm or end in .rttm."""
    if not path.is_dir():
        return read_rttm(path)
    files = [file for file in sorted(path.iterdir()) if file.name.lower().rpartition(".")[2] == "rttm"]
    require(files, f"{path} holds no .rttm file")
    turns: dict[str, list[RttmTurn]] = {}
    for file in files:
        own = read_rttm(file)
        repeated = sorted(own.keys() & turns.keys())
        require(not repeated, f"{file} is about {first_few(repeated)}, as another file in its folder is; keep one")
        turns |= own
    return turns


def read_uem(path: Path) -> dict[str, list[tuple[float, float]]]:
    """Returns the start and the end of each stretch that is to be scored, for each recording."""
    stretches: dict[str, list[tuple[float, float]]] = {}
    for place, fields in _rows(path):
        require(len(fields) == 4, f"{place}: expected 'recording channel start end', found {' '.join(fields)!r}")
        start, end = (_seconds(field, place) for field in fields[2:])
        require(start <= end, f"{place}: the stretch ends before it starts")
        stretches.setdefault(fields[0], []).append((start, end))
    return stretches
