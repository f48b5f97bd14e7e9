"""Finds the scorers that learn from the background, wherever they are held, and hands them what they have learnt."""

import re
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import fields
from typing import Any

import numpy as np

from speakerlib.errors import require
from speakerlib.gmm.model import DiagGmm
from speakerlib.scorers.base import Fitted, Scorer


def _children(scorer: Scorer) -> dict[str, Scorer]:
    options = {field.name: getattr(scorer, field.name) for field in fields(scorer)}
    return {name: value for name, value in options.items() if isinstance(value, Scorer)}


def inputs_of(scorer: Scorer) -> set[str]:
    """Returns the `inputs` of a scorer and of all that it holds."""
    return set(scorer.inputs).union(*map(inputs_of, _children(scorer).values()))


def fit_key(scorer: Scorer) -> str:
    """Names what `fit` returns, such as "Isv rank=50 iterations=2". No code is in it, so it outlasts an upgrade."""
    names = scorer.fitting_options
    if names is None:
        names = tuple(field.name for field in fields(scorer) if field.name not in scorer.scoring_options)
    owner = next(kind for kind in type(scorer).__mro__ if "fit" in vars(kind))
    return " ".join([owner.__name__, *(f"{name}={getattr(scorer, name)!r}" for name in names)])


def learners(scorers: Iterable[Scorer]) -> dict[str, Scorer]:
    """By `fit_key`."""
    found: dict[str, Scorer] = {}
    for scorer in scorers:
        found |= learners(_children(scorer).values())
        if scorer.learns:
            found[fit_key(scorer)] = scorer
    return found


def learn(scorer: Scorer, ubm: DiagGmm, background: Iterable[Any]) -> Fitted:
    """`fit`, with the checks that any plugin needs."""
    fitted = dict(scorer.fit(ubm, background))
    for name, value in fitted.items():
        problem = f"{type(scorer).__name__}.fit returned {name!r}, which is not"
        require(isinstance(name, str) and re.fullmatch(r"\w{1,100}", name), f"{problem} a plain name")
        is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        is_sound = isinstance(value, bytes) or (is_numeric and np.isfinite(value).all())
        require(is_sound, f"{problem} an array of finite numbers")
    return fitted


def with_fitted(scorer: Scorer, look_up: Callable[[str], Fitted]) -> Scorer:
    """A copy that is ready to convert and to score. `look_up` takes a `fit_key`."""
    if not learners([scorer]):
        return scorer
    ready = copy(scorer)
    vars(ready).update({role: with_fitted(held, look_up) for role, held in _children(scorer).items()})
    if scorer.learns:
        vars(ready)["_fitted"] = look_up(fit_key(scorer))
    return ready
