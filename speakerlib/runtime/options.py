"""Builds dataclasses of options from plain values. msgspec checks the types; the messages name the user's key."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec

from speakerlib.errors import InputError, require

Options = TypeVar("Options")

_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text", type(None): "null"}
_type_hints = cache(get_type_hints)


def build(kind: type[Options], values: Mapping[str, Any], prefix: str = "") -> Options:
    """Returns the dataclass with these values. `prefix` is what users type before the keys, such as "features."."""
    assert is_dataclass(kind)
    require(isinstance(values, Mapping), f"{prefix.rstrip('.')} is a group of options, not {values!r}")
    names = [field.name for field in fields(kind)]
    for name in values:
        require(name in names, f"{prefix}{name} is not an option; choose from {', '.join(names)}")
    for field in fields(kind):
        has_default = field.default is not MISSING or field.default_factory is not MISSING
        require(has_default or field.name in values, f"{prefix}{field.name} is missing")
    hints = _type_hints(kind)
    return kind(**{name: checked(value, hints[name], prefix + name) for name, value in values.items()})


def checked(value: Any, hint: Any, key: str) -> Any:
    """Returns the value as the type `hint`."""
    if isinstance(hint, type) and is_dataclass(hint):
        return value if isinstance(value, hint) else build(hint, value, key + ".")
    if getattr(value, "ndim", None) == 0:  # One of numpy's numbers.
        value = value.item()
    try:
        converted = msgspec.convert(value, hint)
        if not isinstance(converted, float) or math.isfinite(converted):
            return converted
    except msgspec.ValidationError:
        pass
    except TypeError:
        return value  # A plugin's option may have a type that msgspec cannot check.
    raise InputError(f"{key}={value} is not valid; expected {_describe(hint)}")


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the values of nested options, each with the dotted key that users type."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def checked_path(value: Any, key: str) -> Path:
    is_path = isinstance(value, str | bytes | os.PathLike) and "\0" not in os.fsdecode(value)
    require(is_path, f"{key}={value!r} is not valid; expected a path")
    return Path(os.fsdecode(value))


def _describe(hint: Any) -> str:
    if get_origin(hint) in (Union, UnionType, Literal):
        return " or ".join(dict.fromkeys(map(_describe, get_args(hint))))
    return "a list" if get_origin(hint) else _TYPE_NAMES.get(hint, str(hint))
