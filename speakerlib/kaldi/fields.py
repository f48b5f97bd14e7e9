"""The fields of trial lists and score files: the known layouts, the names in a header, and the words in a cell."""

import re
from dataclasses import dataclass

Row = list[str]
Columns = dict[str, int]  # The column of each field, such as {"model": 0, "utterance": 1, "score": 2}.

_TARGET = ("target", "tgt", "1", "1.0", "true", "yes", "genuine", "same", "match")
_NONTARGET = (
    *("nontarget", "non-target", "non_target", "imp", "0", "0.0", "false", "no", "impostor", "imposter", "different"),
    *("nomatch", "no-match", "no_match", "nonmatch", "non-match", "non_match", "mismatch"),
)
LABELS = dict.fromkeys(_TARGET, True) | dict.fromkeys(_NONTARGET, False)
_NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)

_ID_ENDING = "(id|name|file|path|wav|audio|utt|utterance|segment|model|speaker){0,2}"
_FILE = "(utt|file|path|wav)"
_NAMES = {
    "model": f"(model|speaker|spk|enroll?(ment)?|claim(ed)?|ref(erence)?){_ID_ENDING}|{_FILE}1"
    "|bioref(template|reference)id",
    "utterance": f"(test|probe|utterance|utt|segment|seg){_ID_ENDING}|{_FILE}2|probe(template|reference)id",
    "side": "side|channel",
    "label": "label|(is)?(target(type)?|same(speaker)?|match|genuine)|key|(ground)?truth|trialstatus",
    "score": "scores?|llr",
    "truth": "label|(is)?target(type)?|(ground)?truth",  # A label beside a score.
    "claimed": "biorefsubjectid",  # In place of a label, bob names the claimed person and the real one.
    "real": "probesubjectid",
}


@dataclass(frozen=True)
class Kind:
    """What tells a trial list from a score file."""

    usual_line: str
    value: str  # The field that goes with each pair of ids.
    layouts: tuple[str, ...]  # If several fit a file without a header, the first is taken.
    wants_truth: bool = False

    def is_value(self, cell: str) -> bool:
        return cell.lower() in LABELS if self.value == "label" else bool(_NUMBER.fullmatch(cell))


_TRIAL_LAYOUTS = (
    "model utterance label",  # Kaldi
    "model utterance side label",  # NIST
    "label model utterance",  # VoxCeleb
    "model utterance",
    "model utterance side",
)
_SCORE_LAYOUTS = (
    "model utterance score",  # Kaldi
    "model utterance side score",  # NIST
    "score model utterance",  # VoxCeleb
    "model utterance truth score",  # SpeechBrain, and bob's "claimed real utterance score"
)
_WESPEAKER_LAYOUT = "model utterance score truth"

TRIAL_LIST = Kind("model utterance target|nontarget", "label", _TRIAL_LAYOUTS)
SCORE_FILE = Kind("model utterance score", "score", _SCORE_LAYOUTS)
LABELLED_SCORE_FILE = Kind("model utterance score", "score", (_WESPEAKER_LAYOUT, *_SCORE_LAYOUTS), wants_truth=True)


def plain(name: str) -> str:
    """Returns a column's name without capitals, spaces and punctuation."""
    return re.sub(r'[\s_.#?"-]', "", name.lower())


def is_name_of(field: str, cell: str) -> bool:
    return bool(re.fullmatch(_NAMES[field], plain(cell)))


def named_columns(header: Row, kind: Kind) -> Columns:
    """Returns the columns of the fields that this row names, or nothing unless it names both ids."""
    named: Columns = {}
    for column, cell in enumerate(header):
        for field in _NAMES:
            if is_name_of(field, cell):
                named.setdefault(field, column)
    for field, person in (("model", "claimed"), ("utterance", "real")):
        if person in named:
            named.setdefault(field, named[person])
    if "model" not in named or "utterance" not in named:
        return {}
    wanted = ["model", "utterance", "side", kind.value]
    if kind.wants_truth:
        wanted += ["claimed", "real"] if "claimed" in named and "real" in named else ["truth"]
    return {field: named[field] for field in wanted if field in named}
