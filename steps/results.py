"""A recipe's last stage: metrics, the report, and a model directory that is ready for use."""

import logging
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.data.dataset import Dataset
from speakerlib.errors import require
from speakerlib.evaluation.calibration import Calibration, can_calibrate, fit_calibration
from speakerlib.evaluation.detection import Tradeoff
from speakerlib.evaluation.identification import identification_metrics
from speakerlib.evaluation.verification import TestFacts, held_out_ratios, verification_metrics
from speakerlib.kaldi.data_dir import read_optional
from speakerlib.kaldi.trials import Trials, read_scores, read_trials, scores_of, write_scores
from speakerlib.pipeline.strangers import MANY_SPEAKERS, stranger_scores
from speakerlib.reporting.report import write_comparison, write_report
from speakerlib.reporting.tables import results_table
from speakerlib.runtime.files import fingerprint, read_json, write_json
from speakerlib.scorers.registry import create_scorer
from speakerlib.search.decisions import Calibrated
from speakerlib.search.gallery import Gallery
from speakerlib.steps.enroll import enroll_set
from speakerlib.steps.experiment import Experiment
from speakerlib.steps.systems import Row
from speakerlib.store import models

log = logging.getLogger(__name__)

_AS_MADE = ".made.json"


def _measure(experiment: Experiment, row: Row, trials: Trials, facts: TestFacts) -> dict[str, Any]:
    folder, job = experiment.scores(row).require(), experiment.job
    metrics = {"label": row.label, "system": asdict(row.system), **read_json(folder / "cost.json")}
    if trials.is_target is not None and 0 < trials.is_target.sum() < len(trials):
        scores = scores_of(trials, folder / "scores")
        ratios = held_out_ratios(trials, scores, read_optional(experiment.data.require(), "spk2fold"))
        if ratios is not None:
            write_scores(folder / "llr", trials, ratios)
        raw = scores if row.system.norm == "none" else scores_of(trials, folder / "raw_scores")
        metrics["raw_eer_percent"] = 100 * Tradeoff.of(raw, trials.is_target).eer()
        metrics |= verification_metrics(trials, scores, ratios, job.costs(), facts)
    if (folder / "identified").exists():
        truth = read_optional(experiment.data.require() / "strangers", "utt2spk") | facts.speakers
        answers = read_scores(folder / "identified")
        metrics["identification"] = identification_metrics(
            *answers, truth, set(experiment.groups), job.config["threshold"]
        )
    write_json(folder / "metrics.json", metrics)
    return metrics


def _calibration(experiment: Experiment, row: Row, trials: Trials) -> Calibration | None:
    """For new audio, so it may learn from all the trials."""
    if trials.is_target is None:
        return None
    job, folder = experiment.job, experiment.scores(row).require()
    scores, labels = scores_of(trials, folder / "scores"), trials.is_target
    own_ubm = "ubm" not in job.plain and experiment.features("train") == experiment.features("enroll")
    if own_ubm and len(trials.models) < MANY_SPEAKERS and row.system.norm == "none":
        log.info("calibrating on speakers who take turns as strangers")
        train, test = (Dataset(experiment.features(name).require()) for name in ("train", "test"))
        em = replace(row.em, num_gauss=read_json(folder / "cost.json")["num_gauss"])
        scores = np.append(scores[labels], stranger_scores(train, test, em, row.system, job.engine, folder))
        labels = np.arange(len(scores)) < labels.sum()
    calibration = fit_calibration(scores[None], labels) if can_calibrate(scores[None], labels) else None
    if calibration and calibration.weights[0] > 0:  # Otherwise the worse a voice fits, the likelier it would be.
        return calibration
    log.warning("the trials are too few or too hard to calibrate on, so the models give scores but no decisions")
    return None


def _is_ours(folder: Path) -> bool:
    """Whether replacing this would lose nothing that a user put there."""
    if not (folder / _AS_MADE).exists():
        return not folder.exists() or not any(path.name[0] != "." for path in folder.iterdir())
    made = read_json(folder / _AS_MADE)["manifest"]
    return made is None or made == fingerprint(read_json(folder / models.MANIFEST))


def _is_published(folder: Path, key: str) -> bool:
    present = all((folder / name).exists() for name in (_AS_MADE, models.MANIFEST, models.UBM_FILE))
    return present and read_json(folder / _AS_MADE)["key"] == key


def _publish_models(experiment: Experiment, row: Row, trials: Trials) -> Path:
    """The first system's models, apart from the cache, since users may change them."""
    folder, number = experiment.output / "models", 1
    key = fingerprint(experiment.scores(row).key, [experiment.features(name).key for name in experiment.sets])
    while not _is_published(folder, key):
        if _is_ours(folder):
            write_json(folder / _AS_MADE, {"key": None, "manifest": None})
            enroll_set(experiment, "everything" if "everything" in experiment.sets else "enroll", row.em, folder)
            if calibration := _calibration(experiment, row, trials):
                Calibrated(row.system, calibration).save(folder)
            Gallery.open(folder, row.system, experiment.job.engine, store=True)
            write_json(folder / _AS_MADE, {"key": key, "manifest": fingerprint(read_json(folder / models.MANIFEST))})
        else:
            log.warning("%s has changes of yours, and stays as it is", folder)
            number += 1
            folder = folder.with_name(f"models.{number}")
    return folder


def conclude(experiment: Experiment) -> None:
    job, out, trials = experiment.job, experiment.output, read_trials(experiment.trials)
    facts = TestFacts.read(experiment.features("test").require())
    results = [_measure(experiment, row, trials, facts) for row in experiment.rows]
    if experiment.is_point:
        return
    notes, sections = list(experiment.info.get("notes", [])), []
    if "eer_percent" not in results[0]:
        notes.append("The trials lack target or nontarget labels, so there are scores but no error rates.")
    if results[0].get("rejected_trials") and not create_scorer(experiment.rows[0].system.scorer).shortlist():
        notes.append(f"{results[0]['rejected_trials']} trials were rejected because a side held no speech.")
    if study := job.config["study"]:
        require(str(study).isidentifier(), f"study={study} must name a recipe")
        sections = import_module(f"speakerlib.recipes.{study}.study").sections(experiment, results)
    write_comparison(out, results, sections)
    write_report(out / "report.html", f"Recipe {job.chosen['recipe']}", results, notes, sections)
    published = _publish_models(experiment, experiment.rows[0], trials)
    tables = [f"{section.title}\n{section.table.as_text()}" for section in sections if section.table]
    places = f"Scores: {out / 'results'}\nReport: {out / 'report.html'}\nModels: {published}"
    print("", *notes, "", "\n\n".join([results_table(results).as_text(), *tables, places]), sep="\n")
