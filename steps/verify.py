"""speakerlib verify models=DIR speaker=NAME audio=FILE [FILE ...]

Prints, for each file, whether it is the claimed speaker: accept or reject, the probability, the
log-likelihood ratio and the score. The decision comes from the directory's calibration.

  p_target=0.5      the prior that a claim is true
  c_miss=${c_miss}        the cost of rejecting a true claim
  c_fa=${c_fa}          the cost of accepting a false one
  threshold=X       decide on the score instead; models without a calibration need it
  channel=N         for audio whose channels differ: 0, 1, ... or mix
  out=FILE          write here instead of to stdout
"""

import logging
from pathlib import Path

from speakerlib.api import Match, Recognizer
from speakerlib.errors import printable
from speakerlib.runtime.files import write_text
from speakerlib.search.decisions import DECISION_PRIOR, Calibrated
from speakerlib.steps.job import Job
from speakerlib.store.models import Models

log = logging.getLogger(__name__)


def recognizer(job: Job) -> Recognizer:
    costs, threshold = job.costs(DECISION_PRIOR), job.config["threshold"]
    calibrated = Calibrated.of(Models(job.path("models"))) if job.system_keys else None
    kept = (
        {key: value for key, value in vars(calibrated.system).items() if key not in job.system_keys}
        if calibrated
        else {}
    )
    system = job.system(**kept) if job.system_keys else None
    speakers = Recognizer(
        job.path("models"), **vars(costs), threshold=threshold, channel=job.config["channel"], system=system
    )
    if threshold is None and speakers.is_calibrated:
        log.info("deciding with p_target=%g c_miss=%g c_fa=%g", *vars(costs).values())
    elif threshold is None:
        log.warning(
            "these scores have no calibration, so there is no decision; give threshold=, or see speakerlib calibrate"
        )
    return speakers


def figures(match: Match) -> list[str]:
    return ["-" if value is None else f"{value:.4f}" for value in (match.probability, match.llr, match.score)]


def print_rows(job: Job, rows: list[list[str]]) -> None:
    """Tab-separated. Control characters in names are shown as escapes."""
    text = "".join("\t".join(map(printable, row)) + "\n" for row in rows)
    write_text(job.out_file() if "out" in job.plain else Path("-"), text)


def main(job: Job) -> None:
    name = job.word("speaker")
    paths, speakers, rows = (
        job.paths("audio"),
        recognizer(job),
        [["file", "speaker", "decision", "probability", "llr", "score"]],
    )
    for path in paths:
        match = speakers.verify(name, path)
        rows.append(
            [str(path), match.candidate, {True: "accept", False: "reject", None: "-"}[match.accepted], *figures(match)]
        )
    print_rows(job, rows)
