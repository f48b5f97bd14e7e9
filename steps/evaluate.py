"""speakerlib evaluate scores=FILE trials=FILE out=DIR [data=DIR]

Writes out/metrics.json and out/report.html, and prints the EER with its interval, minDCF, actDCF, Cllr
and minCllr. actDCF and Cllr take the scores for log-likelihood ratios; see speakerlib calibrate.
With recipe=NAME exp=DIR, it is stage 6 of the recipe, and leaves a calibrated model directory.

  data=DIR        the tests' data directory, for results by sex and by duration
  p_target=0.01   the DCF's prior of a target trial
  c_miss=${c_miss}      its cost of a miss
  c_fa=${c_fa}        and of a false alarm
"""

from speakerlib.evaluation.verification import TestFacts, verification_metrics
from speakerlib.kaldi.trials import read_trials, scores_of
from speakerlib.reporting.report import write_report
from speakerlib.reporting.tables import results_table
from speakerlib.runtime.files import output_folder, write_json
from speakerlib.steps.experiment import Experiment
from speakerlib.steps.job import Job
from speakerlib.steps.results import conclude


def stage(experiment: Experiment) -> None:
    conclude(experiment)


def main(job: Job) -> None:
    if job.in_recipe:
        stage(Experiment(job))
        return
    out, costs, data = job.path("out"), job.costs(), job.optional("data")
    trials = read_trials(job.path("trials"))
    scores = scores_of(trials, job.path("scores"))
    facts = TestFacts.read(data) if data else TestFacts()
    metrics = {"label": job.path("scores").name, **verification_metrics(trials, scores, scores, costs, facts)}
    with output_folder(out, "metrics.json") as staging:
        write_json(staging / "metrics.json", metrics)
        write_report(staging / "report.html", str(job.path("scores")), [metrics])
    print(results_table([metrics]).as_text())
