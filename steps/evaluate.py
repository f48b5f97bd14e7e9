"""speakerlib evaluate"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from speakerlib.errors import first_few, printable, require
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job

_SCORES = keys.path_key("scores", "FILE", "a score file; give one scores= for each system", repeats=True)
_TRIALS = keys.path_key("trials", "FILE", "a trial list with labels, unless the score files hold their own")
_NAME = keys.text_key("name", "TEXT", "what to call a system; give one for each scores=, in their order", repeats=True)
_DATA = keys.path_key("data", "DIR", "the tests' data directory, for results by sex and by duration")
_FILES = ("report.html", "metrics.json", "results.csv", "results.tex", "det.pdf", "det.png")
_OUT = keys.out_folder("the folder to write", files=_FILES)
_REFERENCE = keys.path_key("reference", "PATH", "the true turns: an RTTM file, or a folder of them")
_HYPOTHESIS = keys.path_key("hypothesis", "PATH", "the turns that were found, likewise")
_UEM = keys.path_key("uem", "FILE", "the recordings and the stretches to score; by default all of the reference's")
_COLLAR = keys.Key("collar", "0.5", "seconds left out around each reference boundary, half of them on each side")
_DER_FILES = ("metrics.json", "der.csv")
_DER_OUT = keys.out_folder("the folder to write", files=_DER_FILES)
_CALIBRATION_LOSS = 0.25  # In bits of Cllr above minCllr. A calibration on a few trials can lose nearly so much.


def _telling_names(paths: Sequence[Path]) -> list[str]:
    """Returns the files' names or, if some are alike, the parts of their paths that differ."""
    shared = set.intersection(*(set(path.parts) for path in paths))
    differing = ["/".join(part for part in path.parts if part not in shared) for path in paths]
    for names in ([path.name for path in paths], differing):
        if all(names) and len(set(names)) == len(paths):
            return names
    return [str(path) for path in paths]


def _measure(job: Job, names: Sequence[str]) -> list[dict[str, Any]]:
    from speakerlib.evaluation.verification import TestFacts, verification_metrics
    from speakerlib.kaldi.trials import read_scores, read_trials, scores_of

    facts = TestFacts.read(job.path("data")) if "data" in job.typed else TestFacts()
    listed = read_trials(job.path("trials"), known=facts.speakers) if "trials" in job.typed else None
    results = []
    for name, path in zip(names, job.paths("scores"), strict=True):
        if listed is None:
            trials, scores = read_scores(path, known=facts.speakers, with_labels=True)
            require(len(trials), f"{path} is empty")
            require(trials.is_target is not None, f"{path} does not say which trials are targets; give trials=")
        else:
            trials = listed
            scores = scores_of(trials, path)
        results.append({"label": name, **verification_metrics(trials, scores, scores, job.costs(), facts)})
    return results


def _is_uncalibrated(path: Path, metrics: dict[str, Any]) -> bool:
    from speakerlib.recognition.provenance import provenance_of

    return "cllr" in metrics and (
        metrics["cllr"] - metrics["min_cllr"] > _CALIBRATION_LOSS or bool(provenance_of(path))
    )


def _notes(paths: Sequence[Path], results: Sequence[dict[str, Any]]) -> list[str]:
    notes = []
    if len({metrics["trials_digest"] for metrics in results}) > 1:
        notes.append("The files hold different trials, so their figures do not compare. trials= chooses the same ones.")
    if upside_down := [metrics["label"] for metrics in results if metrics["eer_percent"] > 60]:
        notes.append(f"Targets score lower than nontargets in {first_few(upside_down)}. Distances must be negated.")
    if raw := [
        metrics["label"] for path, metrics in zip(paths, results, strict=True) if _is_uncalibrated(path, metrics)
    ]:
        notes.append(
            f"The scores in {first_few(raw)} are not calibrated log-likelihood ratios, so actDCF and Cllr do not "
            "measure the system. speakerlib calibrate and fuse make such ratios."
        )
    return notes


def evaluate(job: Job) -> None:
    from speakerlib.reporting.report import Report, require_room_for_report, write_report
    from speakerlib.reporting.tables import differences_table, results_table

    names = job.typed.get("name") or _telling_names(job.paths("scores"))
    files = len(job.typed["scores"])
    require(len(names) == files, f"there are {files} scores= but {len(names)} name=; give one for each")
    require_room_for_report(job.path("out"), _FILES)
    results = _measure(job, names)
    notes = _notes(job.paths("scores"), results)
    data = job.word("trials") if "trials" in job.typed else f"The trials in {first_few(job.typed['scores'])}"
    title = f"Scores of {first_few(names)}"
    report = Report(title, data, job.arguments.command_line("evaluate"), results, notes=notes)
    write_report(job.path("out"), report, metrics=results if files > 1 else results[0])
    print(results_table(results).as_text(), *map(printable, notes), sep="\n")
    if differences := differences_table(results):
        print(f"\n{differences.as_text()}")


def evaluate_turns(job: Job) -> None:
    from speakerlib.evaluation.diarization import COLLAR, Errors
    from speakerlib.reporting.diarization import errors_by_recording, errors_table
    from speakerlib.reporting.tables import write_csv
    from speakerlib.runtime.files import output_folder, require_room, write_json

    collar = COLLAR if job.settings.collar is None else job.settings.collar
    errors, notes = errors_by_recording(job.path("reference"), job.path("hypothesis"), collar, job.optional("uem"))
    table = errors_table(errors)
    if out := job.optional("out"):
        metrics = Errors.pooled(errors.values()).metrics()
        recordings = {name: own.metrics() for name, own in errors.items()}
        require_room(out, _DER_FILES, "der.csv")
        with output_folder(out, "der.csv") as staging:
            write_json(staging / "metrics.json", {**metrics, "collar": collar, "recordings": recordings})
            write_csv(staging / "der.csv", table.as_csv())
    notes.insert(0, f"Overlap counts, and {collar / 2:g} s on each side of a reference boundary is left out.")
    print(table.as_text(), *map(printable, notes), sep="\n")


COMMAND = Command(
    "error rates, and a report",
    "Prints the EER with its interval, minDCF, actDCF, Cllr and minCllr of each score file, which may come from Kaldi, "
    "bob, SpeechBrain, WeSpeaker or the VoxCeleb trainer. For each pair of systems, it says whether their EERs differ "
    "by more than chance. Into out it writes report.html, metrics.json, the table as results.csv and results.tex, and "
    "the DET plot as det.pdf and det.png. actDCF and Cllr take the scores for log-likelihood ratios; see speakerlib "
    "calibrate. With reference= and hypothesis=, it gives the diarization error rate (DER) and its parts for each "
    "recording and pooled, and writes metrics.json and der.csv.",
    [
        Form(evaluate, [_SCORES, _OUT], [_TRIALS, _NAME, _DATA, *keys.DCF]),
        Form(evaluate_turns, [_REFERENCE, _HYPOTHESIS], [_DER_OUT, _COLLAR, _UEM]),
    ],
    stage=6,
)
