"""Composes the configuration with Hydra."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from speakerlib.errors import InputError, require
from speakerlib.local import corpora
from speakerlib.steps.cli.arguments import Arguments
from speakerlib.steps.cli.plain import library_defaults

_RECIPES = Path(__file__).parents[2] / "recipes"


class _UsersFolder(SearchPathPlugin):
    """Puts --config-dir first, so that its files win over the packaged ones."""

    folder: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.folder:
            search_path.prepend("user", f"file://{self.folder}")


@contextmanager
def _explained() -> Iterator[None]:
    """Turns Hydra's errors, which run to many lines, into ours."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        text = str(error).split("Config search path")[0].split("See https://")[0]
        if unknown := re.match(r"Could not override '(.*?)'", text):
            text = f"{unknown[1]} is not a key of this configuration; --cfg lists the keys"
        raise InputError(" ".join(text.split()) or str(error.__cause__)) from None


def packaged_recipes() -> list[str]:
    return sorted({*corpora(), *(path.parent.name for path in _RECIPES.glob("*/recipe.yaml"))})


def recipe_summary(name: str) -> str:
    """Returns the first line of the corpus's docstring, or else the comment that the recipe's file starts with."""
    text = corpora()[name].__doc__ if name in corpora() else (_RECIPES / name / "recipe.yaml").read_text()
    return (text or "").partition("\n")[0].lstrip("# ")


def _register_recipe(name: str) -> None:
    """Tells Hydra of a recipe. A corpus without a recipe.yaml gets the tuned defaults."""
    node: Any = {"defaults": ["/tuned@_global_", "_self_"], "prepare": {"name": name}}
    if (path := _RECIPES / name / "recipe.yaml").is_file():
        node = OmegaConf.load(path)
    ConfigStore.instance().store(name, node, group="recipe", package="_global_")


def _register_recipes(arguments: Arguments) -> None:
    if "recipe" in arguments.chosen:
        recipes = packaged_recipes()
        for name in recipes:
            _register_recipe(name)
        for name in arguments.chosen["recipe"].split(",") if arguments.config_dir is None else ():
            require(name in recipes, f"recipe={name} does not exist; choose from {', '.join(recipes)}")


def _register_scorer(name: str) -> None:
    from speakerlib.scorers.registry import children, chosen_scorer, default_options

    chosen_scorer(name)
    node = {"name": name, **default_options(name)}
    if roles := children(name):
        node["defaults"] = [*({f"/scorer@{role}": default} for role, default in roles.items()), "_self_"]
    ConfigStore.instance().store(name, node, group="scorer")
    for default in roles.values():
        _register_scorer(default)


def _register_scorers(arguments: Arguments) -> None:
    """Tells Hydra of the scorers that are asked for. No other is imported, so a broken plugin breaks nothing else."""
    from speakerlib.scorers.registry import installed

    values = [value for key, value in arguments.chosen.items() if re.fullmatch(r"scorer(@.*)?", key)]
    asked = {"gmm", *(name for value in values for name in value.split(","))}
    if arguments.config_dir is None and not any("(" in value for value in values):
        for name in asked:
            _register_scorer(name)
        return
    # A sweep's glob() or choice(), or the user's own files, may ask for any.
    for name in [*installed(), *(name for name in asked if ":" in name)]:
        try:
            _register_scorer(name)
        except InputError:
            if name in asked:
                raise


def _users_folder(arguments: Arguments) -> Path | None:
    if arguments.config_dir is None:
        return None
    folder = Path(arguments.config_dir)
    require(folder.is_dir(), f"--config-dir {folder} is not a folder")
    require(not (folder / "config.yaml").exists(), f"{folder}/config.yaml would hide ours; make it recipe/NAME.yaml")
    return folder.resolve()


@contextmanager
def initialised(arguments: Arguments) -> Iterator[None]:
    """Starts hydra, with the groups that these arguments may choose from."""
    ConfigStore.instance().store("library_defaults", library_defaults())
    _register_recipes(arguments)
    _register_scorers(arguments)
    _UsersFolder.folder = _users_folder(arguments)
    Plugins.instance().register(_UsersFolder)
    GlobalHydra.instance().clear()  # A sweep's point starts inside the sweep's own.
    with _explained(), hydra.initialize_config_module("speakerlib.conf", version_base="1.3"):
        yield


def _composed(arguments: Arguments) -> DictConfig:
    with initialised(arguments):
        return hydra.compose("config", arguments.overrides)


def as_yaml(arguments: Arguments) -> str:
    return OmegaConf.to_yaml(_composed(arguments))


def compose(arguments: Arguments) -> Any:
    """Returns the whole configuration, as plain dicts and lists."""
    with _explained():
        return OmegaConf.to_container(_composed(arguments), resolve=True)
