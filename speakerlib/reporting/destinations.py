"""Refuses a place to write where an output would destroy something, or would not be what its name promises."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from speakerlib.audio.folders import AUDIO_SUFFIXES, is_recording
from speakerlib.errors import require
from speakerlib.store.records import MANIFEST, UBM_FILE

# These promise a format to a reader or a program. Any other suffix, as in scores.dev, is only a part of a name.
_OTHER_FORMATS = """
    txt csv tsv json jsonl ndjson xml yaml yml toml html htm md tex rtf doc docx odt xls xlsx ods
    rttm srt vtt ass ssa sub sbv ttml lrc textgrid eaf trs ctm stm uem edl cue
    pdf png svg jpg jpeg gif eps gz bz2 xz zst zip tar tgz 7z
    ark scp dubm conf npy npz pkl pickle pt onnx h5 hdf5 mat parquet feather db sqlite py sh
"""
_KNOWN_SUFFIXES = AUDIO_SUFFIXES | {f".{suffix}" for suffix in _OTHER_FORMATS.split()}


def require_file_destination(path: Path, suffixes: Sequence[str], inputs: Iterable[Path]) -> None:
    """Raises InputError unless a file may be written here, by a writer that has the formats of these suffixes."""
    require(not path.is_dir(), f"{path} is a folder; name a file to write")
    require_outside_models(path)
    holds_sound = path.is_file() and is_recording(path.resolve())
    require(not holds_sound, f"writing {path} would overwrite a recording; choose another place")
    require_no_input_among([path], inputs)
    suffix = path.suffix.lower()
    require(
        suffix in suffixes or suffix not in _KNOWN_SUFFIXES,
        f"{path} cannot be written as {suffix}; end the name in {' or '.join(suffixes)}, or leave the suffix out",
    )


def require_folder_destination(path: Path) -> None:
    """Raises InputError unless this may be the folder for many recordings' results."""
    require_outside_models(path)
    promises_file = path.suffix.lower() in _KNOWN_SUFFIXES and not path.is_dir()
    require(not promises_file, f"{path} is named like a file, but many recordings need a folder; give out=DIR")


def require_outside_models(path: Path, may_be_models: bool = False) -> None:
    """Raises InputError if the path lies in a model directory or, unless it `may_be_models`, is one."""
    target = Path(os.path.realpath(path))
    folders = [*target.parents] if may_be_models else [target, *target.parents]
    if path.is_symlink():  # A model directory may hold links to files elsewhere.
        holder = Path(os.path.realpath(path.parent))
        folders += [holder, *holder.parents]
    for folder in folders:
        # Other programs write a manifest.json too, so that file alone does not mark a model directory.
        is_models = os.path.isfile(folder / MANIFEST) and os.path.isfile(folder / UBM_FILE)
        require(not is_models, f"{folder} is a model directory, and {path} would lie in it; choose another place")


def require_no_input_among(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raises InputError if one of the output files is an input, under any name.

    `inputs` is read only if an output exists, so it may be a generator that takes a while.
    """
    existing = {_file_id(path): path for path in outputs if path.is_file()}
    if not existing:
        return
    for source in inputs:
        clash = existing.get(_file_id(source))
        require(not clash, f"writing {clash} would overwrite the input {source}; choose another place")


def _file_id(path: Path) -> tuple[int, int] | None:
    """Returns what all the names of one file share, or None if the path names no file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
