"""speakerlib evaluate"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job

_DATA = keys.path_key("data", "DIR", "the tests' data directory, for results by sex and by duration")


def evaluate(job: Job) -> None:
    from speakerlib.evaluation.verification import TestFacts, verification_metrics
    from speakerlib.kaldi.trials import read_trials, scores_of
    from speakerlib.reporting.report import write_report
    from speakerlib.reporting.tables import results_table
    from speakerlib.runtime.files import output_folder, write_json

    facts = TestFacts.read(job.path("data")) if "data" in job.typed else TestFacts()
    trials = read_trials(job.path("trials"), known=facts.speakers)
    scores = scores_of(trials, job.path("scores"))
    metrics = {"label": job.path("scores").name, **verification_metrics(trials, scores, scores, job.costs(), facts)}
    with output_folder(job.path("out"), "metrics.json") as staging:
        write_json(staging / "metrics.json", metrics)
        write_report(staging / "report.html", str(job.path("scores")), [metrics])
    print(results_table([metrics]).as_text())


COMMAND = Command(
    "error rates, and a report",
    "Writes out/metrics.json and out/report.html, and prints the EER with its interval, minDCF, actDCF, Cllr and "
    "minCllr. actDCF and Cllr take the scores for log-likelihood ratios; see speakerlib calibrate.",
    [Form(evaluate, [keys.SCORES, keys.TRIALS, keys.OUT_DIR], [_DATA, *keys.DCF])],
    stage=6,
)
