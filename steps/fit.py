"""speakerlib fit"""

from speakerlib.errors import require
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job

_DATA = keys.path_key("data", "DIR", "features of many other people, best made with conditions=all sample=true")
_SCORER = keys.Key("scorer", "NAME", "a scorer that learns, such as robust, isv or ivector")
_REPLACE = keys.Key("replace", "false", "true replaces what a calibrated system has learnt, and drops its calibration")


def fit(job: Job) -> None:
    from speakerlib.data.dataset import Dataset
    from speakerlib.recognition.fitting import fit_models
    from speakerlib.scorers.learning import inputs_of, learners
    from speakerlib.scorers.registry import create_scorer

    system = job.system().settled()
    scorers = learners([create_scorer(system.scorer)])
    require(scorers, f"scorer={system.name} has nothing to learn; it works on any model directory as it is")
    with job.timed():
        data = Dataset(job.path("data"), set().union(*map(inputs_of, scorers.values())))
        fit_models(job.path("models"), scorers, data, job.engine, job.settings.replace)


COMMAND = Command(
    "let a scorer learn from background speech",
    "Stores in a model directory what a scorer learns from other people's speech. The speakers need no new "
    "enrolment. Recipes do this in stage 2.",
    [Form(fit, [keys.MODELS, _DATA, _SCORER], [keys.SCORER_OPTION, _REPLACE, keys.ENGINE])],
)
