"""Builds dataclasses of options from plain values, and checks their types."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from speakerlib.errors import InputError, require

Options = TypeVar("Options")


def build(kind: type[Options], values: Mapping[str, Any], prefix: str = "") -> Options:
    """`prefix` is what users type before these keys, such as "features."."""
    assert is_dataclass(kind)
    require(isinstance(values, Mapping), f"{prefix.rstrip('.')} is a group of options, not {values!r}")
    hints = get_type_hints(kind)
    names = [field.name for field in fields(kind)]
    for name in values:
        require(name in names, f"{prefix}{name} is not an option; choose from {', '.join(names)}")
    for field in fields(kind):
        require(
            field.name in values or (field.default, field.default_factory) != (MISSING, MISSING),
            f"{prefix}{field.name} is missing",
        )
    return kind(**{name: checked(value, hints[name], prefix + name) for name, value in values.items()})


def checked(value: Any, hint: Any, key: str) -> Any:
    """The value as the type `hint`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        for choice in arguments:
            try:
                return checked(value, choice, key)
            except InputError:
                continue
    elif origin is Literal:
        if value in arguments:
            return value
    elif origin in (list, tuple):
        if isinstance(value, list | tuple):
            return origin(checked(item, arguments[0], key) for item in value)
    elif hint is float:
        if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
            return float(value)
    elif hint is int:
        if isinstance(value, Integral) and not isinstance(value, bool):
            return int(value)
    elif hint in (bool, str, type(None)):
        if type(value) is hint:
            return value
    elif isinstance(hint, type) and is_dataclass(hint) and not isinstance(value, hint):
        return build(hint, value, key + ".")
    else:
        return value
    raise InputError(f"{key}={value} is not valid; expected {_describe(hint)}")


def _describe(hint: Any) -> str:
    if get_origin(hint) in (Union, UnionType, Literal):
        return " or ".join(dict.fromkeys(map(_describe, get_args(hint))))
    words = {int: "a whole number", float: "a number", bool: "true or false", str: "text", type(None): "null"}
    return "a list" if get_origin(hint) else words.get(hint, str(hint))
