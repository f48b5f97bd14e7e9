"""Erases what the folder recipe has kept of a person's voice beside the model directory that it published."""

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from speakerlib.errors import InputError
from speakerlib.gmm.model import DiagGmm
from speakerlib.kaldi.data_dir import read_optional
from speakerlib.store.cache import CACHE, SCRATCH, SWEEP, cached, erase
from speakerlib.store.directory import ModelDirectory
from speakerlib.store.records import UBM_FILE

log = logging.getLogger(__name__)


def _is_published(folder: Path) -> bool:
    return re.fullmatch(r"models(\.\d+)?", folder.name) is not None


def _lists(data: Path, people: Collection[str]) -> bool:
    return any(speaker in people for speaker in read_optional(data, "utt2spk").values())


def _is_in_use(ubm: Path, directory: ModelDirectory) -> bool:
    """Compares the means, since a UBM that is read and written again may be rounded otherwise."""
    try:
        return np.allclose(DiagGmm.read(ubm).means, directory.ubm.means, atol=1e-4)
    except (OSError, ValueError, InputError):
        return False


def _made_from(root: Path, people: Collection[str], directory: ModelDirectory) -> Iterator[Path]:
    """Yields the cached folders that may hold their voices. A UBM that the models still use is no secret, and stays."""
    yield from cached(root, "models")
    yield from (root / CACHE).glob(f"{SCRATCH}*")
    for features in cached(root, "features"):
        is_unfinished = not (features / "feats.scp").exists()
        if is_unfinished or _lists(features, people):
            yield features
    if any(_lists(data / "train", people) for data in cached(root, "data")):
        yield from cached(root, "fitted")
        yield from (ubm for ubm in cached(root, "ubm") if not _is_in_use(ubm / UBM_FILE, directory))


def _name_other_galleries(root: Path, own: Path, people: Collection[str]) -> None:
    """Only warns, since the user may want someone in one gallery and not in another."""
    for other in sorted([*root.glob("models*"), *(root / SWEEP).glob("*/models*")]):
        with suppress(InputError):
            if other.resolve() != own and any(person in ModelDirectory.open(other) for person in people):
                log.warning("they are still enrolled in %s; speakerlib remove erases them there too", other)


def _experiment_of(folder: Path) -> Path:
    return folder.parent.parent.parent if folder.parent.parent.name == SWEEP else folder.parent


def _data_sets(root: Path) -> list[Path]:
    return [lists.parent for data in cached(root, "data") for lists in data.glob("*/utt2spk")]


def is_in_cache(directory: ModelDirectory, people: Collection[str]) -> bool:
    """Whether a recipe has published this directory, and its cache lists any of these people."""
    folder = directory.folder.resolve()
    return _is_published(folder) and any(_lists(data, people) for data in _data_sets(_experiment_of(folder)))


def purge_cache(directory: ModelDirectory, people: Collection[str]) -> None:
    """Erases these people from the cache of the recipe that published the directory, if one did.

    The recipe's next run makes again what it needs.
    """
    if not is_in_cache(directory, people):
        return
    folder = directory.folder.resolve()
    root = _experiment_of(folder)
    _name_other_galleries(root, folder, people)
    # Only the folder recipe has this set. The others' features are outputs, which users score against.
    if not any(data.name == "everything" for data in _data_sets(root)):
        log.warning("%s keeps the features of the recipe's corpus, theirs too; delete it to erase those", root / CACHE)
        return
    for product in list(_made_from(root, people, directory)):
        erase(product)
