"""Stage 6 of a recipe: the metrics and the report."""

from dataclasses import asdict
from importlib import import_module
from typing import Any

from speakerlib.errors import require
from speakerlib.evaluation.detection import Tradeoff
from speakerlib.evaluation.verification import TestFacts, held_out_ratios, verification_metrics
from speakerlib.kaldi.data_dir import read_optional
from speakerlib.kaldi.spelling import EVERY_ID
from speakerlib.kaldi.trials import read_scores, scores_of, write_scores
from speakerlib.pipeline import stages
from speakerlib.pipeline.builtin_baseline import is_measurably_better, try_builtin
from speakerlib.pipeline.calibrating import CalibrationTrials
from speakerlib.pipeline.experiment import Experiment
from speakerlib.pipeline.plan import Row
from speakerlib.pipeline.publishing import publish
from speakerlib.recognition.scoring import accuracy
from speakerlib.reporting import household
from speakerlib.reporting.report import PAGE, Report, Section, counted, write_report
from speakerlib.reporting.tables import results_table, with_norms_named
from speakerlib.runtime.files import read_json, write_json
from speakerlib.scorers.registry import create_scorer
from speakerlib.store.directory import ModelDirectory

Metrics = dict[str, Any]


def _measure(experiment: Experiment, row: Row, facts: TestFacts) -> Metrics:
    folder = experiment.scores(row).require()
    trials = experiment.trials
    metrics = {"label": row.label, "system": asdict(row.system), **read_json(folder / "cost.json")}
    if trials.is_target is not None and 0 < trials.is_target.sum() < len(trials):
        scores = scores_of(trials, folder / "scores")
        ratios = held_out_ratios(trials, scores, read_optional(experiment.data.require(), "spk2fold"))
        if ratios is not None:
            write_scores(folder / "llr", trials, ratios)
        raw = scores if row.system.norm == "none" else scores_of(trials, folder / "raw_scores")
        metrics["raw_eer_percent"] = 100 * Tradeoff.of(raw, trials.is_target).eer()
        metrics |= verification_metrics(trials, scores, ratios, experiment.plan.costs, facts)
    if (folder / "identified").exists():
        truth = read_optional(experiment.data.require() / "strangers", "utt2spk") | facts.speakers
        models = ModelDirectory.open(experiment.models(row.em).require())
        answers = read_scores(folder / "identified", known=EVERY_ID)
        metrics["identification"] = accuracy(models, *answers, truth, experiment.plan.threshold)
    write_json(folder / "metrics.json", metrics)
    return metrics


def measure(experiment: Experiment) -> list[Metrics]:
    facts = TestFacts.read(experiment.features("test").require())
    return [_measure(experiment, row, facts) for row in experiment.rows]


def _notes(experiment: Experiment, first: Metrics) -> list[str]:
    notes = list(experiment.info.get("notes", []))
    rate = experiment.front_end.mfcc.sample_frequency
    if (
        "narrowest" in experiment.info
        and experiment.info["sample_rate"] == rate < experiment.plan.front_end.mfcc.sample_frequency
    ):
        notes.append(f"All audio is used at {rate:g} Hz, the rate of {experiment.info['narrowest']}.")
    if len(experiment.trials.models) == 1 and "eer_percent" not in first:
        notes.append("With one speaker there are no impostors, and so no error rates.")
    elif "eer_percent" not in first:
        notes.append("The trials lack target or nontarget labels, so there are scores but no error rates.")
    if first.get("rejected_trials") and not create_scorer(experiment.rows[0].system.scorer).shortlist():
        notes.append(f"{first['rejected_trials']} trials were rejected because a side held no speech.")
    return notes


def describe_data(experiment: Experiment) -> str:
    plan = experiment.plan
    trials = experiment.trials
    paths = [f"{key}={path.absolute()}" for key, path in plan.request.paths.items()]
    sizes = (
        f"{counted(len(trials), 'trial')} of {counted(len(trials.utterances), 'test')} "
        f"against {counted(len(trials.models), 'model')}"
    )
    if trials.is_target is not None:
        sizes += f", with {counted(trials.is_target.sum(), 'target')}"
    return f"{sizes}, from {', '.join(paths) or f'the {plan.corpus} corpus'}"


def _study_sections(experiment: Experiment, results: list[Metrics]) -> list[Section]:
    if not (study := experiment.plan.study):
        return []
    require(study.isidentifier(), f"study={study} must name a recipe")
    return import_module(f"speakerlib.recipes.{study}.study").sections(experiment, results)


def conclude(experiment: Experiment) -> None:
    """Measures, reports, and leaves a model directory that is ready for use."""
    out = experiment.output
    results = measure(experiment)
    notes = _notes(experiment, results[0])
    sections = _study_sections(experiment, results)
    chosen = experiment
    if baseline := try_builtin(experiment):
        [of_builtin] = measure(baseline)
        if is_measurably_better(experiment, results[0], of_builtin):
            choice = "The models use your own background, which did measurably better than the built-in one."
        elif "eer_percent" in results[0] and baseline.cannot_judge():
            choice = "The models use your own background, since the built-in one knows no audio like yours."
        else:
            chosen = baseline
            choice = "The models use the built-in background, since your own did not do measurably better."
        results.insert(0 if chosen is baseline else len(results), of_builtin)
        notes.insert(0, choice)
    trials = CalibrationTrials(chosen)
    published = publish(trials, out)
    title = f"Recipe {experiment.plan.name}"
    summary = []
    if experiment.plan.corpus == "folder":
        people = trials.people()
        title = f"Recognising {counted(len(people), 'person', 'people')}"
        summary = household.summary(people)
        sections.insert(0, household.people_section(people))
    # The usual systems keep the names of their folders, and the table's column shows their normalisation.
    rows = with_norms_named(results) if experiment.plan.scorers_are_chosen else results
    report = Report(title, describe_data(experiment), experiment.plan.command, rows, summary, notes, sections)
    write_report(out, report)
    _print(report)
    print(f"Scores: {out / 'results'}\nReport: {out / PAGE}\nModels: {published}")


def _print(report: Report) -> None:
    tables = [
        f"{section.title}\n{section.table.as_text()}\n{section.text}".strip()
        for section in report.sections
        if section.table
    ]
    parts = ["\n".join(report.summary), "\n".join(report.notes), results_table(report.results).as_text(), *tables]
    print("\n" + "\n\n".join(filter(None, parts)), end="\n\n")


# A stage's number is its place here.
STAGES = (*stages.TO_SCORES, conclude)
