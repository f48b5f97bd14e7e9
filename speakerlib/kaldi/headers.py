"""Tells the titles and the header of a trial list or a score file from its data."""

import re
from collections.abc import Container
from itertools import islice
from string import digits

from speakerlib.kaldi.fields import Kind, Row, is_name_of, named_columns, plain

Rows = dict[int, Row]  # By their line numbers.

_MOST_TITLE_LINES = 12
_PAIR_OF_NAMES = re.compile(
    r"(speaker|spk|person|voice|utt|seg|rec|file|path|wav|audio|clip|sample|id)([a-z]*)[a1] \1\2[b2]"
)
_OPPOSITE_NAME = re.compile("(is)?(non|not?(target|match|same)|mismatch|imp|diff|neg).*")
_TRUTH_VALUE = re.compile(r"[01](\.0)?|true|false|yes|no", re.IGNORECASE)


def find_header(rows: Rows, kind: Kind, known: Container[str]) -> int:
    """Returns the line that names the columns of both ids, or 0. "utt1 utt2 target" may be data after all."""
    for number, row in islice(rows.items(), _MOST_TITLE_LINES):
        if not (columns := named_columns(row, kind)):
            continue
        model, utterance = row[columns["model"]], row[columns["utterance"]]
        rest = [cell for cell in row if cell not in (model, utterance)]
        other_cells = {cell for other in rows.values() if other != row for cell in other}
        are_known = model in known and utterance in known
        has_value = any(kind.is_value(cell) and not is_name_of(kind.value, cell) for cell in rest)
        is_one_of_a_series = model.rstrip(digits) in {cell.rstrip(digits) for cell in other_cells}
        recurs = is_one_of_a_series if all(map(kind.is_value, rest)) else model in other_cells
        if not (are_known or has_value or recurs):
            return number
    return 0


def has_row_numbers(rows: Rows, kind: Kind) -> bool:
    """Returns whether the first column has no name and numbers the rows, as R and pandas write it."""
    if len(rows) < 2:
        return False
    header, *data = rows.values()
    numbers = {row[0] for row in data if row[0].isdigit()}
    id_count = len(data[-1]) - 1 - kind.is_value(data[-1][-1])
    return not header[0] and len(numbers) == len(data) and len(header) == len(data[-1]) and id_count >= 2


def is_vague_header(row: Row, below: list[Row], kind: Kind, known: Container[str]) -> bool:
    """Returns whether a row is a header that does not say which id is which, such as "speaker_a speaker_b same".

    Each row holds the two ids, and then the value if there is one.
    """
    stems = {_stem(key) for other in below for key in other[:2]}
    if not below or any(name in known or _stem(name) in stems for name in row[:2]):
        return False
    is_pair = bool(_PAIR_OF_NAMES.fullmatch(" ".join(map(plain, row[:2]))))
    if len(row) == 2:
        return is_pair
    return is_name_of(kind.value, row[2]) and (is_pair or not kind.is_value(row[2]) or _are_true_or_false(below))


def means_the_opposite(heading: str, below: list[Row]) -> bool:
    """Returns whether true would mean nontarget under this heading. Each row ends in its label."""
    return bool(_OPPOSITE_NAME.fullmatch(plain(heading))) and _are_true_or_false(below)


def is_like_the_data(ids: Row, data: list[Row], known: Container[str]) -> bool:
    """Returns whether these ids are of a mistyped row, which must be reported, and not the words of a title."""
    alike = 0
    for place, key in enumerate(ids):
        others = {row[place] for row in data}
        if key in others or key in known:
            return True
        alike += _shape(key) in map(_shape, others)
    return alike == 2


def _are_true_or_false(rows: list[Row]) -> bool:
    return bool(rows) and all(_TRUTH_VALUE.fullmatch(row[-1]) for row in rows)


def _stem(key: str) -> str:
    """Returns an id without the number or letter that tells it from the others of its series."""
    return re.sub(r"\d+$|(?<![A-Z])[A-Z]$|(?<=[-_])[a-z]$", "", key)


def _shape(word: str) -> tuple[bool, bool, bool]:
    return any(map(str.isdigit, word)), any(map(str.isalpha, word)), "/" in word
