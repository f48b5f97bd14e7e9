"""The configuration of a command line that only sets plain values. Hydra would take a third of a short command's time.

Anything else, and any mistake, is left to Hydra.
"""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from speakerlib.frontend.settings import FrontEnd
from speakerlib.gmm.em import Em
from speakerlib.steps.cli.arguments import Arguments
from speakerlib.steps.cli.keys import DEFAULT_PRESET, Settings
from speakerlib.system import System

_PRESETS = Path(__file__).parents[2] / "conf" / "features"
_JSON_VALUE = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?|true|false|null", re.IGNORECASE)
_WORD = re.compile(r"(?!inf$|nan$)[a-z][a-z0-9_]*")

Config = dict[str, Any]


def library_defaults() -> Config:
    open_system = {key: None for key in asdict(System()) if key != "scorer"}
    return {"features": {"name": "", **asdict(FrontEnd())}, "em": asdict(Em()), **asdict(Settings()), **open_system}


def _merge(config: Config, changes: Config) -> None:
    for key, value in changes.items():
        if isinstance(value, dict):
            _merge(config[key], value)
        else:
            config[key] = value


def _set(config: Config, key: str, text: str) -> bool:
    """Sets a key. Returns False unless the key exists and the value is a single number or word."""
    name, _, rest = key.partition(".")
    if name not in config or isinstance(config[name], dict) != bool(rest):
        return False
    if rest:
        return _set(config[name], rest, text)
    is_json = bool(_JSON_VALUE.fullmatch(text))
    config[name] = json.loads(text.lower()) if is_json else text
    return is_json or bool(_WORD.fullmatch(text))


def _scorer(name: str) -> Config:
    from speakerlib.scorers.registry import children, default_options

    # Hydra gives lists for tuples.
    options = {key: json.loads(json.dumps(value)) for key, value in default_options(name).items()}
    return {role: _scorer(default) for role, default in children(name).items()} | {"name": name, **options}


def plain_config(arguments: Arguments, with_preset: bool) -> Config | None:
    """Returns the library's keys, the engine and any chosen scorer, or None if the arguments need Hydra."""
    words = [word.partition("=")[::2] for word in arguments.overrides]
    chosen = dict(words)
    preset = chosen.get("features", DEFAULT_PRESET)
    names = [preset, chosen.get("scorer", "none")]
    if arguments.config_dir is not None or not all(map(_WORD.fullmatch, names)):
        return None
    preset_file = _PRESETS / f"{preset}.yaml"
    if not preset_file.is_file():
        return None
    config = library_defaults()
    if with_preset:
        import yaml

        _merge(config["features"], yaml.safe_load(preset_file.read_bytes()))
    if "scorer" in chosen:
        from speakerlib.scorers.registry import is_built_in

        if not is_built_in(chosen["scorer"]):
            return None
        config["scorer"] = _scorer(chosen["scorer"])
    if all(_set(config, key, text) for key, text in words if key not in ("features", "scorer")):
        return config | {"engine": {"name": "local"}}
    return None
