"""Finds scorers, built in or not, in the entry-point group `speakerlib.scorers`.

An entry point names a `Scorer` dataclass, or an instance of one, which is a preset. A user may also name one as
`module:Class`. Stored files hold scorers' names too, so such a module is imported only once the user has named it.
"""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from speakerlib.errors import InputError, require
from speakerlib.runtime.code import code_digest, named_by_user
from speakerlib.runtime.options import build
from speakerlib.scorers.base import Scorer

GROUP = "speakerlib.scorers"


@cache
def installed() -> dict[str, EntryPoint]:
    """By name, without importing any. No package can take over a built-in name."""
    points = sorted(entry_points(group=GROUP), key=lambda point: (point.value.startswith("speakerlib."), point.value))
    return dict(sorted({point.name: point for point in points}.items()))


def is_built_in(name: str) -> bool:
    return name in installed() and installed()[name].value.startswith("speakerlib.")


def _entry_point(name: str) -> EntryPoint:
    if name in installed():
        return installed()[name]
    problem = f"scorer={name} is not installed; choose from {', '.join(installed())}, or give module:Class"
    require(re.fullmatch(r"[\w.]+:[\w.]+", name), problem)
    require(name in named_by_user, f"scorer={name} would run code, so it is used only if you name it yourself")
    return EntryPoint(name, name, GROUP)


def _load(point: EntryPoint) -> Any:
    """Imports a scorer. One that is not installed is looked for in the working directory first."""
    if point.name in installed():
        return point.load()
    folder = os.getcwd()
    sys.path.insert(0, folder)
    try:
        return point.load()
    finally:
        sys.path.remove(folder)


@cache
def default_scorer(name: str) -> Scorer:
    point = _entry_point(name)
    try:
        target = _load(point)
        scorer = target() if isinstance(target, type) else target
        if not isinstance(scorer, Scorer):
            raise TypeError("it is not a speakerlib.Scorer")
    except (Exception, SystemExit) as error:
        raise InputError(
            f"the scorer plugin {name} ({point.value}) is broken: {type(error).__name__}: {error}"
        ) from error
    return scorer


def children(name: str) -> dict[str, str]:
    """The fields that hold other scorers, with their default names."""
    return {
        field.name: field.metadata["scorer"] for field in fields(default_scorer(name)) if "scorer" in field.metadata
    }


def default_options(name: str) -> dict[str, Any]:
    """The other fields."""
    scorer = default_scorer(name)
    return {field.name: getattr(scorer, field.name) for field in fields(scorer) if field.name not in children(name)}


def _as_options(spec: str | Mapping[str, Any]) -> dict[str, Any]:
    return {"name": spec} if isinstance(spec, str) else dict(spec)


def with_option(spec: str | Mapping[str, Any], key: str, value: Any) -> dict[str, Any] | None:
    """The spec with this option wherever the scorer or a child takes it and has none yet; None if nowhere."""
    options = _as_options(spec)
    name = str(options.get("name"))
    changes = {key: value} if key in default_options(name) and key not in options else {}
    for role, default in children(name).items():
        if changed := with_option(options.get(role, default), key, value):
            changes[role] = changed
    return options | changes if changes else None


def chosen_scorer(spec: str | Mapping[str, Any]) -> Scorer:
    """Returns the scorer that the user has asked for, which may be `module:Class`. Never give it a stored spec."""
    options = _as_options(spec)
    name = str(options.get("name"))
    named_by_user.add(name)
    for role, default in children(name).items():
        chosen_scorer(options.get(role, default))
    return create_scorer(spec)


def create_scorer(spec: str | Mapping[str, Any]) -> Scorer:
    """From a name, or from {"name": ..., option: value, ...}, where a child's value is such a spec again."""
    options = _as_options(spec)
    name = str(options.pop("name", None))
    chosen = {role: create_scorer(options.get(role, default)) for role, default in children(name).items()}
    return build(type(default_scorer(name)), default_options(name) | options | chosen, "scorer.")


@cache
def _code_digest(kind: type) -> str:
    """Of all the code behind a scorer, so that an edited or upgraded one never meets stale results."""
    return code_digest(*(base.__module__ for base in kind.__mro__ if issubclass(base, Scorer)))


def identity(scorer: Scorer, tables_only: bool = False) -> list[Any]:
    """All that a scorer's scores, or just its tables, depend on."""
    left_out = scorer.scoring_options if tables_only else ()
    options = {field.name: getattr(scorer, field.name) for field in fields(scorer) if field.name not in left_out}
    described = {
        name: identity(value, tables_only) if isinstance(value, Scorer) else value for name, value in options.items()
    }
    return [type(scorer).__qualname__, _code_digest(type(scorer)), described]
