"""The report on a timeline's errors."""

from collections.abc import Mapping
from pathlib import Path

from speakerlib.errors import first_few, require
from speakerlib.evaluation.diarization import Errors, diarization_errors
from speakerlib.kaldi.rttm import read_rttms, read_uem
from speakerlib.reporting.tables import Table


def errors_by_recording(
    reference: Path, hypothesis: Path, collar: float, uem: Path | None
) -> tuple[dict[str, Errors], list[str]]:
    """Scores RTTM files or folders. Returns the errors, and notes on the recordings that only one side has."""
    truth = read_rttms(reference)
    found = read_rttms(hypothesis)
    require(truth, f"{reference} holds no turns")
    scored = read_uem(uem) if uem else dict.fromkeys(truth)
    for path, names in ((hypothesis, found), (uem, scored)):
        problem = f"{path} is about {first_few(list(names))}, but {reference} is about {first_few(list(truth))}"
        require(not names or names.keys() & truth.keys(), f"{problem}; the recordings' ids must agree")
    require(scored, f"{uem} is empty")
    errors = {
        name: diarization_errors(truth.get(name, []), found.get(name, []), collar, scored[name]) for name in scored
    }
    remarks = {
        "The hypothesis has no turns in {}, so all speech there is missed.": errors.keys() - found.keys(),
        "The reference has no turns in {}, so all that was found there is false alarm.": errors.keys() - truth.keys(),
        f"Not scored, since {uem or reference} lacks them: {{}}.": (truth.keys() | found.keys()) - errors.keys(),
    }
    return errors, [text.replace("{}", first_few(sorted(names))) for text, names in remarks.items() if names]


def errors_table(errors: Mapping[str, Errors], title: str = "recording", pooled: bool = True) -> Table:
    rows = [*errors.items(), *([("pooled", Errors.pooled(errors.values()))] if pooled else [])]
    header = [title, "DER %", "missed %", "false alarm %", "confusion %", "speech s"]
    return Table(header, [[name, *(f"{value:.1f}" for value in own.metrics().values())] for name, own in rows])
