"""Kaldi's mfcc.conf, vad.conf and delta_opts, as front-end options. Each option is honoured or refused by name."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from speakerlib.errors import InputError, require
from speakerlib.frontend.settings import Mfcc, Vad
from speakerlib.kaldi.lists import read_lines

_TRUTH = {"true": True, "t": True, "1": True, "": True, "false": False, "f": False, "0": False}

# Kaldi's name -> (our key, a value of its type).
_HONOURED: dict[str, dict[str, tuple[str, Any]]] = {
    "mfcc": {name: (f"features.mfcc.{name}", value) for name, value in asdict(Mfcc()).items()}
    | {"channel": ("channel", 0)},
    "vad": {
        f"vad_{name}": (f"features.vad.{name}", value) for name, value in asdict(Vad()).items() if name != "method"
    },
    "delta": {name: (f"features.{name}", 0) for name in ("delta_order", "delta_window")},
}
# The only value that we implement.
_FIXED: dict[str, Any] = {
    "round_to_power_of_two": True,
    "allow_downsample": True,
    "allow_upsample": False,
    "htk_compat": False,
    "subtract_mean": False,
    "vtln_warp": 1.0,
    "vtln_map": "",
    "utt2spk": "",
    "min_duration": 0.0,
    "output_format": "kaldi",
    "truncate": 0,
}
# These change no feature in Kaldi either, given the values above.
_WITHOUT_EFFECT = {
    "vtln_low",
    "vtln_high",
    "max_feature_vectors",
    "debug_mel",
    "verbose",
    "print_args",
    "omit_unvoiced_utts",
}


def _options(path: Path) -> dict[str, tuple[str, str]]:
    """Each option's value, and where it stands. Of repeated options the last wins."""
    options = {}
    for number, line in read_lines(path):
        text = line.partition("#")[0].strip()
        if not text:
            continue
        for option in re.split(r"\s+(?=--)", text):
            require(option.startswith("--"), f"{path}:{number}: expected --name=value, found {option[:80]!r}")
            name, _, value = option[2:].partition("=")
            name = name.strip().lower().replace("-", "_")
            options[name] = value.strip(), f"{path}:{number}: {option[:80]}"
    return options


def read_conf(path: Path, kind: str) -> dict[str, Any]:
    """Configuration keys and their values. `kind` is mfcc, vad or delta."""
    settings = {}
    for name, (value, where) in _options(path).items():
        if name in _HONOURED[kind]:
            key, example = _HONOURED[kind][name]
            settings[key] = _parse(value, example, where)
        elif name in _FIXED:
            supported = _parse(value, _FIXED[name], where) == _FIXED[name]
            require(
                supported, f"{where} is not supported; remove it, or use Kaldi's own features with {kind}_conf=none"
            )
        else:
            require(name in _WITHOUT_EFFECT, f"{where} is not a known {kind} option; remove it")
    if settings.get("channel") == -1:
        del settings["channel"]
    return settings


def _parse(value: str, example: Any, where: str) -> Any:
    try:
        return _TRUTH[value.lower()] if isinstance(example, bool) else type(example)(value)
    except (KeyError, ValueError):
        raise InputError(f"{where} needs a value such as {str(example).lower()}") from None
