"""Has Hydra run a recipe at every point of a sweep."""

import tempfile
from dataclasses import replace
from functools import partial

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from speakerlib.errors import InputError
from speakerlib.pipeline.sweep import Point, compare, point_name, run_point
from speakerlib.steps.cli.arguments import Arguments
from speakerlib.steps.cli.config import initialised
from speakerlib.steps.cli.job import Job
from speakerlib.steps.cli.kaldi_files import with_kaldi_files
from speakerlib.steps.cli.main import set_up_process
from speakerlib.steps.cli.recipe import experiment_of, experiment_root

_QUIET = ["hydra/job_logging=none", "hydra/hydra_logging=none"]


def _run_point(arguments: Arguments, _: DictConfig) -> Point:
    """Runs one point of a sweep, perhaps in a launcher's fresh process.

    Its configuration is composed anew, since Kaldi's files apply to some front ends only.
    """
    set_up_process()
    # Hydra needlessly escapes the colon of scorer=module:Class.
    overrides = [word.replace("\\:", ":") for word in HydraConfig.get().overrides.task]
    try:
        with Job(with_kaldi_files(replace(arguments, overrides=overrides))) as job:
            return run_point(experiment_of(job, point_name(overrides, arguments.typed)), overrides)
    except InputError as error:
        return Point(overrides, [], error=str(error))


def sweep(arguments: Arguments) -> None:
    root = experiment_root(arguments)
    command = arguments.command_line("run")
    arguments = replace(arguments, typed=arguments.typed | {"exp": [str(root)]})
    with tempfile.TemporaryDirectory() as hydra_folder, initialised(arguments):
        hydra = GlobalHydra.instance().hydra
        assert hydra
        overrides = [*arguments.overrides, *_QUIET, f"hydra.sweep.dir='{hydra_folder}'"]
        batches = hydra.multirun("config", partial(_run_point, arguments), overrides)
        points = [launched.return_value for batch in batches for launched in batch]
    compare(points, root, command)
