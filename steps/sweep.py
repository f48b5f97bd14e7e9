"""Runs a recipe at every point of a Hydra sweep, and gathers the results."""

import re
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from speakerlib.errors import InputError, require
from speakerlib.reporting.report import write_comparison
from speakerlib.reporting.tables import results_table
from speakerlib.runtime.files import fingerprint, read_json
from speakerlib.steps.config import Command, explained
from speakerlib.steps.experiment import Experiment, experiment_root
from speakerlib.steps.main import set_up_process
from speakerlib.steps.run import run_stages

_QUIET = ["hydra/job_logging=none", "hydra/hydra_logging=none"]


def _run_point(command: Command, _: DictConfig) -> tuple[list[str], list[dict[str, Any]] | str]:
    """The point's overrides, and its metrics or its error. It may run in a launcher's fresh process.

    Its configuration is composed anew, since Kaldi's files apply to some front ends only.
    """
    set_up_process()
    overrides = list(HydraConfig.get().overrides.task)
    name = re.sub(
        r"[^\w.,=@+-]", "_", ",".join(word for word in overrides if not word.startswith(("recipe=", "nj=", "engine")))
    )
    try:
        with command.point(overrides).job() as job:
            experiment = Experiment(job, f"{name[:160]}-{fingerprint(overrides, command.plain)[:6]}".lstrip("-."))
            run_stages(experiment)
            return overrides, [read_json(experiment.scores(row).folder / "metrics.json") for row in experiment.rows]
    except InputError as error:
        return overrides, str(error)


def sweep(command: Command) -> None:
    root = experiment_root(Path(command.plain["exp"][0]) if "exp" in command.plain else None, command.chosen["recipe"])
    command = replace(command, plain=command.plain | {"exp": [str(root)]})
    with tempfile.TemporaryDirectory() as hydra_folder, explained():
        overrides = [*command.overrides, *_QUIET, f"hydra.sweep.dir='{hydra_folder}'"]
        batches = command.hydra().multirun("config", partial(_run_point, command), overrides)
        points = [point.return_value for batch in batches for point in batch]
    common = set.intersection(*(set(words) for words, _ in points))
    results, failures = [], []
    for words, outcome in points:
        swept = [word for word in words if word not in common]
        if isinstance(outcome, str):
            failures.append(f"{' '.join(swept)}: {outcome}")
        else:
            settings = [word for word in swept if not word.startswith("scorer=")]
            results += [metrics | {"label": " ".join([metrics["label"], *settings])} for metrics in outcome]
    if results:
        folder = root / "sweep"
        write_comparison(folder, results)
        print(results_table(results).as_text())
        print(f"\nTable and plot: {folder / 'results.csv'}, {folder / 'error_vs_time.png'}")
    require(not failures, f"{len(failures)} of {len(points)} points failed; {'; '.join(failures[:3])}")
