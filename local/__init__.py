"""From corpora to Kaldi data directories. `corpus.py` says what the module of a corpus holds."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

from speakerlib.errors import require


@cache
def corpora() -> dict[str, ModuleType]:
    """Returns every module here that declares its `PATHS`."""
    modules = {module.name: import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)}
    return {name: module for name, module in modules.items() if hasattr(module, "PATHS")}


def corpus_module(name: str) -> ModuleType:
    require(name in corpora(), f"prepare.name={name} must be one of {', '.join(corpora())}")
    return corpora()[name]
