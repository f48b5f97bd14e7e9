"""From a job with recipe= to the pipeline's plan."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from speakerlib.builtin import builtin
from speakerlib.errors import require
from speakerlib.gmm.em import Em
from speakerlib.gmm.model import DiagGmm
from speakerlib.local import corpus_module
from speakerlib.local.corpus import Request
from speakerlib.networks.speaker import open_network
from speakerlib.pipeline.builtin_baseline import OnBuiltin
from speakerlib.pipeline.experiment import Experiment
from speakerlib.pipeline.plan import Listed, Plan
from speakerlib.runtime.options import build, checked
from speakerlib.scorers.learning import inputs_of
from speakerlib.scorers.registry import chosen_scorer, create_scorer, with_option
from speakerlib.steps.cli.arguments import Arguments
from speakerlib.steps.cli.command import corpus_keys
from speakerlib.steps.cli.job import Job
from speakerlib.steps.cli.keys import OWN_SYSTEM
from speakerlib.system import System

_HOW_TO_SCORE = {"selector", "shortlist", "top_c", "frame_step"}  # These ask for no other background.


def experiment_root(arguments: Arguments) -> Path:
    default = f"exp/{arguments.chosen['recipe'].replace(',', '_')}"
    return Path(arguments.typed.get("exp", [default])[0]).resolve()


def corpus_request(job: Job, output: Path) -> tuple[str, Request]:
    """Returns the corpus's name, and what it is asked for."""
    require(isinstance(job.config["prepare"], dict), f"{job.step} needs a recipe that sets prepare.name")
    options = dict(job.config["prepare"])
    name = str(options.pop("name", None))
    taken = corpus_module(name).PATHS
    for key in corpus_keys():
        require(key.name in taken or key.name not in job.typed, f"the {name} recipe takes no {key.name}=")
    paths = {key: job.path(key) for key in taken if key in job.typed}
    is_of_vectors = "scorer" in job.chosen and "frames" not in inputs_of(create_scorer(job.config["scorer"]))
    needs_no_ubm = "ubm" in job.typed or (is_of_vectors and "network" not in job.typed)
    return name, Request(
        paths, options, needs_no_ubm, output.resolve(), jobs=job.settings.nj, channel=job.settings.channel
    )


def _share_option(entries: list[dict[str, Any]], default: str, key: str, value: Any) -> None:
    """Gives scorer.KEY=VALUE to each listed scorer that takes it."""
    changed = [with_option(entry.get("scorer", default), key, value) for entry in entries]
    require(any(changed), f"none of the listed scorers takes scorer.{key}; choose one with scorer=NAME")
    for entry, spec in zip(entries, changed, strict=True):
        if spec and entry.get("scorer", default) != default:
            entry["scorer"] = spec


def _listed_systems(job: Job, usual: list[Any]) -> list[Listed]:
    """Returns the systems to compare. `usual` is the list that holds if there is no other."""
    default = job.config["scorer"]
    chosen_scorer(default)  # A bad setting fails before any stage starts.
    require(not {"scorer", "scorers"} <= job.chosen.keys(), "give scorer= or scorers=, not both")
    listed = [] if "scorer" in job.chosen else checked(job.config["scorers"], list[Any], "scorers") or usual
    entries = [dict(entry) if isinstance(entry, dict) else {"scorer": entry} for entry in listed]
    for entry in entries:
        chosen_scorer(System(entry.get("scorer")).scorer or default)
    for key, value in default.items() if entries else ():
        if f"scorer.{key}" in job.chosen:
            _share_option(entries, default["name"], key, value)
    systems = []
    for entry in entries or [{}]:
        only = checked(entry.pop("only", None), int | None, "scorers.only")
        if entry.get("scorer") == default["name"]:
            del entry["scorer"]  # So that the configured scorer's options apply to it.
        system = build(System, entry, "scorers.")
        create_scorer(system.scorer or default)
        systems.append(Listed(system, only))
    return systems


def _ems(job: Job) -> list[Em]:
    if "ubm" in job.typed:
        training = sorted(key for key in job.chosen if key.startswith(("em.", "ubm_sizes")))
        if "em.num_gauss" in training and job.em().num_gauss == DiagGmm.read(job.path("ubm")).size:
            training.remove("em.num_gauss")  # It holds as it is.
        require(not training, f"{'= '.join(training)}= would do nothing, since ubm= is not trained again")
        return [job.em()]
    sizes = [] if "em.num_gauss" in job.chosen else checked(job.config["ubm_sizes"], list[int], "ubm_sizes")
    return [replace(job.em(), num_gauss=size) for size in sizes] or [job.em()]


def _uses_builtin(job: Job, recipe: str) -> bool:
    """Returns whether the job is of this recipe, and the user leaves the background and the system to it."""
    system_keys = {key.group for key in OWN_SYSTEM} - _HOW_TO_SCORE
    own_system = system_keys & job.arguments.groups or job.arguments.config_dir
    if job.chosen["recipe"] != recipe or not job.settings.builtin or own_system:
        return False
    for key in ("top_c", "frame_step"):
        usual = getattr(builtin().calibrator.system, key)
        require(
            job.system().given.get(key, usual) == usual,
            f"the built-in background is calibrated for {key}={usual} only; leave {key}= out, or give builtin=false "
            "for a background of your own, which accepts many strangers unless it has many people",
        )
    return True


def experiment_of(job: Job, point: str | None = None) -> Experiment:
    """Returns the experiment that a job asks for. `point` names a point of a sweep."""
    root = experiment_root(job.arguments)
    corpus, request = corpus_request(job, root)
    is_tuned = job.config["features"]["name"] == "tuned"
    tuned_scorers = checked(job.config["tuned_scorers"], list[str], "tuned_scorers") if is_tuned else []
    tuned_conditions = checked(job.config["tuned_conditions"], list[str], "tuned_conditions") if is_tuned else []
    network = open_network(job.word("network")) if "network" in job.typed else None
    usual = ["vector", *(tuned_scorers or ["gmm"])] if network else tuned_scorers
    plan = Plan(
        name=job.chosen["recipe"],
        command=job.arguments.command_line("run"),
        root=root,
        corpus=corpus,
        request=request,
        front_end=job.front_end(),
        rate_is_fixed=bool(job.typed.keys() & {"mfcc_conf", "ubm"}) or "features.mfcc.sample_frequency" in job.chosen,
        describes_mfcc=job.describes_mfcc,
        channel=job.settings.channel,
        ubm=job.optional("ubm"),
        ems=_ems(job),
        cohort_size=job.settings.cohort_size,
        simulation=job.simulation(tuned_conditions),
        listed=_listed_systems(job, usual),
        usual_scorers=tuned_scorers,
        scorers_are_chosen="scorer" in job.chosen or bool(job.config["scorers"]),
        choice=job.system(),
        tuned=build(System, job.config["tuned_system"] if is_tuned else {}, "tuned_system."),
        top=job.settings.top,
        threshold=job.settings.threshold,
        costs=job.costs(),
        study=checked(job.config["study"], str | None, "study"),
        network=network,
        offers_builtin=_uses_builtin(job, "folder"),
        redo_before=job.arguments.started if "--force" in job.arguments.flags else 0.0,
    )
    kind = OnBuiltin if _uses_builtin(job, "builtin") else Experiment
    return kind(plan, job.engine, point)
