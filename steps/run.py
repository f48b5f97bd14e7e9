"""speakerlib run"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import RECIPES, Command, Form
from speakerlib.steps.cli.job import Job

_SWEEP = (
    keys.Key("-m", "", "sweep over comma-separated values, as in -m scorer=gmm,mllr em.num_gauss=16,32"),
    keys.Key("hydra.KEY", "VALUE", "an option of the sweep, such as hydra/launcher=joblib", needs="-m"),
)


def run(job: Job) -> None:
    from speakerlib.pipeline.results import STAGES
    from speakerlib.reporting.report import require_room_for_report
    from speakerlib.steps.cli.recipe import experiment_of

    experiment = experiment_of(job)
    require_room_for_report(experiment.output)  # So that a refusal does not come after hours of work.
    for stage in STAGES:
        stage(experiment)


COMMAND = Command(
    "every stage of a recipe; with -m, a sweep",
    "Runs every stage of a recipe, by default the demo, and prints the results. What is up to date is not made again. "
    "A sweep ends in one report on all its points.",
    [Form(run, [keys.RECIPE], [*keys.OF_RECIPES, *_SWEEP])],
    default_recipe="demo",
    group=RECIPES,
)
