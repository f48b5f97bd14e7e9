"""From a command line to a `Job`, through Hydra."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from speakerlib.errors import InputError, require
from speakerlib.frontend.kaldi_conf import read_conf
from speakerlib.frontend.settings import FrontEnd
from speakerlib.gmm.em import Em
from speakerlib.runtime.options import build
from speakerlib.steps.job import Job
from speakerlib.system import System

RECIPES = Path(__file__).parent.parent / "recipes"

# Paths and names stay as typed. Hydra would read 1_2 as 12, and stumble over "," "=" and accents.
_RECIPE_KEYS = {
    "exp",
    "corpus",
    "background",
    "train_data",
    "enroll_data",
    "test_data",
    "trials",
    "ubm",
    "mfcc_conf",
    "vad_conf",
}
_PLAIN_KEYS = _RECIPE_KEYS | {"data", "models", "out", "scores", "cohort", "calibration", "audio", "speaker", "suite"}
_LISTS = {"scores", "audio", "speaker"}
_OVERRIDE = re.compile(r"~[\w./@]+|[+~]{0,2}[\w./@-]+=.*", re.DOTALL)


@contextmanager
def explained() -> Iterator[None]:
    """Turns Hydra's errors, which run to many lines, into ours."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        text = str(error).split("Config search path")[0].split("See https://")[0]
        if unknown := re.match(r"Could not override '(.*?)'", text):
            text = f"{unknown[1]} is not a key of this configuration; --cfg lists the keys"
        raise InputError(" ".join(text.split()) or str(error.__cause__)) from None


def _register_scorer(name: str) -> None:
    """Only the scorers that are asked for are imported, so a broken plugin breaks nothing else."""
    from speakerlib.scorers.registry import children, default_options

    node = {"name": name, **default_options(name)}
    if roles := children(name):
        node["defaults"] = [*({f"/scorer@{role}": default} for role, default in roles.items()), "_self_"]
    ConfigStore.instance().store(name, node, group="scorer")
    for default in roles.values():
        _register_scorer(default)


def _register_recipe(name: str) -> None:
    if (path := RECIPES / name / "recipe.yaml").is_file():
        node: Any = OmegaConf.load(path)
        ConfigStore.instance().store(name, node, group="recipe", package="_global_")
        for parent in node.get("defaults", []):
            _register_recipe(str(parent))


def _recorded_overrides(ubm: Path) -> list[str]:
    """The front end of a UBM that we trained from audio."""
    from speakerlib.store.models import front_end_of_ubm

    record = front_end_of_ubm(ubm)
    if not (record and "mfcc" in record):
        return []
    settings = asdict(build(FrontEnd, record, f"the front end of {ubm}: "))
    nested = {f"{group}.{key}": value for group in ("mfcc", "vad") for key, value in settings.pop(group).items()}
    return [f"features.{key}={value}" for key, value in (settings | nested).items()]


def _kaldi_overrides(step: str, plain: dict[str, list[str]], chosen: dict[str, str]) -> list[str]:
    """What the user's Kaldi files imply. Keys typed on the command line come later, and win."""
    confs = {kind: Path(plain[f"{kind}_conf"][0]) for kind in ("mfcc", "vad") if f"{kind}_conf" in plain}
    folders = [Path(plain[key][0]) for key in ("train_data", "enroll_data", "test_data") if key in plain]
    ubm = Path(plain["ubm"][0]) if "ubm" in plain and (folders or step == "features" or "recipe" in chosen) else None
    if ubm and not (confs or "features" in chosen) and (recorded := _recorded_overrides(ubm)):
        return recorded
    implied = confs or ubm or (folders and all((folder / "feats.scp").exists() for folder in folders))
    overrides = ["features=kaldi_sid"] if implied and "features" not in chosen else []
    unknown = [kind for kind, path in confs.items() if str(path) == "none"]
    if folders and (overrides or chosen.get("features") == "kaldi_sid"):
        for kind in ("mfcc", "vad"):  # Where Kaldi's own scripts look.
            if kind not in confs and (path := Path(f"conf/{kind}.conf")).is_file():
                confs[kind], plain[f"{kind}_conf"] = path, [str(path)]
    for kind in unknown:
        del confs[kind], plain[f"{kind}_conf"]
    if ubm and ubm.with_name("delta_opts").is_file():
        confs["delta"] = ubm.with_name("delta_opts")
    for kind, path in confs.items():
        # Kaldi's own defaults, not the sid scripts', fill the gaps in a delta_opts.
        settings = ({"features.delta_window": 2} if kind == "delta" else {}) | read_conf(path, kind)
        overrides += [f"{key}={value}" for key, value in settings.items()]
    return overrides


@dataclass
class Command:
    step: str
    plain: dict[str, list[str]] = field(default_factory=dict)
    overrides: list[str] = field(default_factory=list)
    config_dir: str | None = None
    multirun: bool = False
    show_config: bool = False

    @staticmethod
    def parse(step: str, arguments: list[str], usage: str) -> "Command":
        command, words = Command(step), iter(arguments)
        for word in words:
            key, _, value = word.partition("=")
            if word in ("-m", "--multirun"):
                command.multirun = True
            elif word == "--cfg":
                command.show_config = True
            elif key in ("--config-dir", "-cd"):
                command.config_dir = value or next(words, "")
            elif key in _PLAIN_KEYS and "=" in word:
                command._set_plain(key, value)
            elif "audio=" in usage and (os.path.isfile(word) or not _OVERRIDE.fullmatch(word)) and word[:2] != "--":
                command._set_plain("audio", word)
            else:
                require(
                    _OVERRIDE.fullmatch(word) and word[:1] != "-",
                    f"expected key=value, not {word!r}; see speakerlib {step} --help",
                )
                command.overrides.append(word)
        if "recipe" not in command.chosen and (step in ("run", "prepare") or "exp" in command.plain):
            require(
                command.plain.keys() <= {"exp", "out"},
                "choose a recipe for these inputs with recipe=NAME; see speakerlib run --help",
            )
            command.overrides.insert(0, "recipe=demo")
        for key in command.plain:
            in_recipe = key in _RECIPE_KEYS and "recipe" in command.chosen and "recipe=" in usage
            require(
                in_recipe or re.search(rf"\b{key}=", usage), f"{step} takes no {key}=; see speakerlib {step} --help"
            )
        return command if command.multirun else command.point(command.overrides)

    def point(self, overrides: list[str]) -> "Command":
        """A single run with these overrides, and with what the user's Kaldi files imply for it."""
        single = replace(self, plain=dict(self.plain), overrides=list(overrides), multirun=False)
        single.overrides[:0] = _kaldi_overrides(self.step, single.plain, single.chosen)
        return single

    def _set_plain(self, key: str, value: str) -> None:
        require(value, f"{key}= needs a value")
        if value.startswith("~/") and key != "speaker":  # Not every shell expands it after "=".
            value = os.path.expanduser(value)
        if key in _LISTS:
            listed = key != "speaker" and value[0] + value[-1] == "[]" and not os.path.exists(value)
            self.plain.setdefault(key, []).extend(value[1:-1].split(",") if listed else [value])
        else:
            self.plain[key] = [value]

    @property
    def chosen(self) -> dict[str, str]:
        """The overrides, by key."""
        return {key.lstrip("+~"): value for key, _, value in (word.partition("=") for word in self.overrides)}

    def hydra(self) -> Hydra:
        store = ConfigStore.instance()
        system = {key: value for key, value in asdict(System()).items() if key != "scorer"}
        store.store("library_defaults", {"features": {"name": "", **asdict(FrontEnd())}, "em": asdict(Em()), **system})
        self._register_groups()
        version.setbase("1.3")
        GlobalHydra.instance().clear()
        search_path = create_config_search_path("pkg://speakerlib.conf")
        if self.config_dir is not None:
            folder = Path(self.config_dir)
            require(folder.is_dir(), f"--config-dir {folder} is not a folder")
            require(
                not (folder / "config.yaml").exists(), f"{folder}/config.yaml would hide ours; make it recipe/NAME.yaml"
            )
            search_path.prepend("user", f"file://{folder.resolve()}")  # First, so that it wins over the packaged files.
        return Hydra.create_main_hydra2("speakerlib", search_path)

    def _register_groups(self) -> None:
        chosen, own = self.chosen, self.config_dir is not None
        if "recipe" in chosen:
            recipes = sorted(path.parent.name for path in RECIPES.glob("*/recipe.yaml"))
            for name in recipes if own else chosen["recipe"].split(","):
                require(name in recipes, f"recipe={name} does not exist; choose from {', '.join(recipes)}")
                _register_recipe(name)
        if not self.step:  # Help needs no scorer, and so no kernels.
            ConfigStore.instance().store("gmm", {}, group="scorer")
            return
        from speakerlib.scorers.registry import installed

        values = [value for key, value in chosen.items() if re.fullmatch(r"scorer(@.*)?", key)]
        asked = {"gmm", *(name for value in values for name in value.split(","))}
        if not own and not any("(" in value for value in values):
            for name in asked:
                _register_scorer(name)
            return
        # A sweep's glob() or choice(), or the user's own files, may ask for any.
        for name in installed():
            try:
                _register_scorer(name)
            except InputError:
                require(name not in asked, f"the scorer plugin {name} is broken; speakerlib scorers says why")

    def compose(self) -> DictConfig:
        with explained():
            config = self.hydra().compose_config("config", self.overrides, RunMode.RUN, from_shell=True)
            OmegaConf.set_struct(config, False)
            del config["hydra"]
            return config

    def as_yaml(self) -> str:
        return OmegaConf.to_yaml(self.compose())

    def job(self) -> Job:
        with explained():
            values: Any = OmegaConf.to_container(self.compose(), resolve=True)
        return Job(self.step, values, self.plain, self.chosen)


def with_defaults(text: str) -> str:
    """Fills in each ${key} of a help text, so that it cannot drift from the configuration."""
    if "${" not in text:
        return text
    config = Command("").compose()
    return re.sub(r"\$\{(.*?)}", lambda match: str(OmegaConf.select(config, match[1])), text)
