"""Which systems a recipe compares: the rows of its results."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from speakerlib.errors import require
from speakerlib.gmm.em import Em
from speakerlib.scorers.registry import create_scorer, with_option
from speakerlib.steps.job import Job
from speakerlib.system import System


@dataclass(frozen=True)
class Row:
    """A UBM and a way to score."""

    label: str
    em: Em
    system: System


def _system(job: Job, entry: dict[str, Any]) -> System:
    return job.system(**{key: value for key, value in entry.items() if key != "only"})


def _share_option(entries: list[dict[str, Any]], default: str, key: str, value: Any) -> None:
    """Gives scorer.KEY=VALUE to each listed scorer that takes it."""
    changed = [with_option(entry.get("scorer", default), key, value) for entry in entries]
    require(any(changed), f"none of the listed scorers takes scorer.{key}; choose one with scorer=NAME")
    for entry, spec in zip(entries, changed, strict=True):
        if spec and entry.get("scorer", default) != default:
            entry["scorer"] = spec


def listed_systems(job: Job) -> list[dict[str, Any]]:
    """Each system's own settings, checked. `only` is the one UBM size that it is for."""
    listed, default = [] if "scorer" in job.chosen else job.config["scorers"], job.config["scorer"]
    entries = [dict(entry) if isinstance(entry, dict) else {"scorer": entry} for entry in listed or [{}]]
    for key, value in default.items() if listed else ():
        if f"scorer.{key}" in job.chosen:
            _share_option(entries, default["name"], key, value)
    for entry in entries:
        if entry.get("scorer") == default["name"]:
            del entry["scorer"]  # So that the configured scorer's options apply to it.
        create_scorer(_system(job, entry).scorer)
    return entries


def listed_ubms(job: Job) -> list[Em]:
    sizes = [] if "em.num_gauss" in job.chosen or "ubm" in job.plain else job.config["ubm_sizes"]
    return [replace(job.em(), num_gauss=size) for size in sizes] or [job.em()]


def _tuned_settings(job: Job, has_cohort: Callable[[], bool]) -> dict[str, Any]:
    """Those that the user has left alone."""
    config, plain = job.config, asdict(System())
    settings = config["tuned_system"] if config["features"]["name"] == "tuned" else {}
    left = [key for key in settings if key not in job.chosen and config.get(key) == plain.get(key)]
    return {key: settings[key] for key in left if key != "norm" or has_cohort()}


def result_rows(job: Job, has_cohort: Callable[[], bool]) -> list[Row]:
    rows: dict[str, Row] = {}
    tuned, ems, entries = _tuned_settings(job, has_cohort), listed_ubms(job), listed_systems(job)
    for em in ems:
        for entry in entries:
            if entry.get("only", em.num_gauss) == em.num_gauss:
                system = _system(job, tuned | entry)
                parts = [system.name, *(entry[key] for key in ("selector", "norm") if key in entry)]
                label = "_".join(parts) + f"_{em.num_gauss}" * (len(ems) > 1)
                label += f"_{len(rows)}" * (label in rows)
                rows[label] = Row(label, em, system)
    return list(rows.values())
