"""Sorts the words of a command line into paths, Hydra's overrides and flags."""

import os
import re
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from speakerlib.errors import require
from speakerlib.steps.cli.command import Command
from speakerlib.steps.cli.keys import AUDIO, SPEAKER, Key

_OVERRIDE = re.compile(r"~[\w./@]+|[+~]{0,2}\w[\w./@-]*=.*", re.DOTALL)
_FLAGS = {"-m": "-m", "--multirun": "-m", "--force": "--force"}


@dataclass
class Arguments:
    step: str
    typed: dict[str, list[str]] = field(default_factory=dict)  # Paths and names, which Hydra never sees.
    overrides: list[str] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)
    config_dir: str | None = None
    show_config: bool = False
    started: float = field(default_factory=time.time)

    @property
    def chosen(self) -> dict[str, str]:
        """The overrides, by key."""
        return {key.lstrip("+~"): value for key, _, value in (word.partition("=") for word in self.overrides)}

    @property
    def groups(self) -> set[str]:
        """Every key that was given, up to its first dot."""
        return {*self.typed, *self.flags, *(re.split("[.@/]", key)[0] for key in self.chosen)}

    def command_line(self, step: str) -> str:
        """Returns the shell command that runs this step with these arguments."""
        typed = [f"{key}={value}" for key, values in self.typed.items() for value in values]
        config_dir = ["--config-dir", self.config_dir] if self.config_dir else []
        return shlex.join(["speakerlib", step, *sorted(self.flags), *config_dir, *self.overrides, *typed])

    def _add_typed(self, key: Key, value: str) -> None:
        require(value, f"{key.name}= needs a value")
        if key.is_path and value.startswith("~/"):  # Not every shell expands it after "=".
            value = os.path.expanduser(value)
        if not key.repeats:
            self.typed.pop(key.name, None)  # The last one counts, as in Hydra.
        takes_list = key.repeats and key.name != SPEAKER.name  # A person's name may have brackets and commas.
        is_list = takes_list and value[0] + value[-1] == "[]" and not os.path.exists(value)
        self.typed.setdefault(key.name, []).extend(value[1:-1].split(",") if is_list else [value])

    def _add(self, word: str, keys: Mapping[str, Key]) -> None:
        name, equals, value = word.partition("=")
        is_override = bool(_OVERRIDE.fullmatch(word))
        if word in _FLAGS:
            self.flags.add(_FLAGS[word])
        elif word == "--cfg":
            self.show_config = True
        elif equals and name in keys and keys[name].as_typed:
            self._add_typed(keys[name], value)
        elif AUDIO.name in keys and not word.startswith("--") and (os.path.exists(word) or not is_override):
            self._add_typed(AUDIO, word)
        else:
            require(is_override, f"expected key=value, not {word!r}; see speakerlib {self.step} --help")
            self.overrides.append(word)


def parse(step: str, command: Command, words: Sequence[str]) -> Arguments:
    arguments = Arguments(step)
    in_recipe = any(word.startswith(("recipe=", "exp=")) for word in words)
    forms = command.possible_forms(in_recipe)
    keys = {group: key for form in forms for group, key in form.keys_by_group().items()}
    remaining = iter(words)
    for word in remaining:
        name, _, value = word.partition("=")
        if name in ("--config-dir", "-cd"):
            arguments.config_dir = value or next(remaining, "")
        else:
            arguments._add(word, keys)
    is_stage = "exp" in arguments.typed and command.stage is not None
    if "recipe" not in arguments.chosen and (command.default_recipe or is_stage):
        problem = "choose a recipe for these inputs with recipe=NAME; see speakerlib run --help"
        require(arguments.typed.keys() <= {"exp", "out"}, problem)
        arguments.overrides.insert(0, f"recipe={command.default_recipe or 'demo'}")
    return arguments
