"""The front end that a user's Kaldi files imply."""

import logging
from dataclasses import asdict, replace
from pathlib import Path

from speakerlib.errors import require
from speakerlib.frontend.kaldi_conf import read_conf
from speakerlib.frontend.settings import FrontEnd
from speakerlib.runtime.options import build, flattened
from speakerlib.steps.cli.arguments import Arguments

log = logging.getLogger(__name__)

_RECIPE_FOLDERS = ("train_data", "enroll_data", "test_data")
_KINDS = ("mfcc", "vad")


def _recorded_overrides(ubm: Path) -> list[str]:
    """Returns the front end of a UBM that we trained from audio."""
    from speakerlib.store.directory import front_end_of_ubm

    record = front_end_of_ubm(ubm)
    if not (record and "mfcc" in record):
        return []
    front_end = build(FrontEnd, record, f"the front end of {ubm}: ")
    return [f"{key}={value}" for key, value in flattened(asdict(front_end), "features.")]


def _default_conf(kind: str, folders: list[Path], in_recipe: bool) -> Path | None:
    """Returns the copy that Kaldi's scripts leave beside the features or, for a recipe, the egs folder's own."""
    copies = [path for folder in folders if (path := folder / "conf" / f"{kind}.conf").is_file()]
    for path in copies[1:]:
        same = read_conf(path, kind) == read_conf(copies[0], kind)
        require(same, f"{copies[0]} and {path} differ; make all the features with one, or choose with {kind}_conf=")
    shared = Path(f"conf/{kind}.conf")
    return copies[0] if copies else shared if in_recipe and shared.is_file() else None


def with_kaldi_files(arguments: Arguments) -> Arguments:
    """Returns the arguments with the overrides that the files imply. The user's own come later, and win."""
    typed = dict(arguments.typed)
    preset = arguments.chosen.get("features")
    confs = {kind: Path(typed[f"{kind}_conf"][0]) for kind in _KINDS if f"{kind}_conf" in typed}
    recipe_folders = [Path(typed[key][0]) for key in _RECIPE_FOLDERS if key in typed]
    ubm = Path(typed["ubm"][0]) if "ubm" in typed else None
    if ubm and not (confs or preset) and (recorded := _recorded_overrides(ubm)):
        return replace(arguments, overrides=recorded + arguments.overrides)

    has_features = recipe_folders and all((folder / "feats.scp").exists() for folder in recipe_folders)
    overrides = []
    if preset is None and (confs or ubm or has_features):
        preset = "kaldi_sid"
        overrides.append(f"features={preset}")
    for kind in _KINDS:
        if kind not in confs and preset == "kaldi_sid":
            folders = recipe_folders or [Path(word) for word in typed.get("data", [])]
            if path := _default_conf(kind, folders, bool(recipe_folders)):
                log.info("options from %s", path)
                confs[kind] = path
                typed[f"{kind}_conf"] = [str(path)]
        elif str(confs.get(kind)) == "none":
            del confs[kind], typed[f"{kind}_conf"]
    if ubm and ubm.with_name("delta_opts").is_file():
        confs["delta"] = ubm.with_name("delta_opts")
        overrides.append("features.delta_window=2")  # Kaldi's own default, not the sid scripts', fills a gap there.
    for kind, path in confs.items():
        overrides += [f"{key}={value}" for key, value in read_conf(path, kind).items()]
    return replace(arguments, typed=typed, overrides=overrides + arguments.overrides)
