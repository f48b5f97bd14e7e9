"""Stores a system's tables in a model directory, and keeps them up to date through edits."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from speakerlib.errors import InputError, require
from speakerlib.networks.speaker import SpeakerNetwork
from speakerlib.recognition.calibrator import store_calibrators, stored_calibrators, system_of
from speakerlib.recognition.gallery import Gallery
from speakerlib.recognition.known_network import KnownNetwork
from speakerlib.recognition.memory import readable_size
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import STAGING
from speakerlib.runtime.options import build
from speakerlib.scorers.discrete import Discrete
from speakerlib.scorers.learning import fit_key
from speakerlib.scorers.registry import create_scorer
from speakerlib.store.directory import ModelDirectory, is_model_directory
from speakerlib.store.editing import Edit, Writer, writing
from speakerlib.store.tables import Tables
from speakerlib.system import FullSystem, System

log = logging.getLogger(__name__)


def store_tables(folder: Path, system: FullSystem, engine: Engine) -> Gallery:
    """Converts what is not stored yet, and repairs what is damaged."""
    with writing(folder) as writer:
        writer.migrate()
        tables = Tables(writer.folder, store=True)
        gallery = Gallery(writer.directory, system, engine, tables=tables)
        gallery.table.write_scripts(gallery.speakers)
        tables.keep(asdict(system))
    return gallery


def drop_tables(folder: Path, scorer: str) -> None:
    """Deletes the tables of every stored system whose scorer has this name. Edits then no longer convert for them."""
    with writing(folder) as writer:
        tables = Tables(writer.folder, store=True)
        systems = tables.systems()
        names = [build(FullSystem, stored.system).name for stored in systems]
        require(
            scorer in names, f"{folder} stores no tables of {scorer}; it has {', '.join(sorted(set(names))) or 'none'}"
        )
        tables.keep_only([stored for stored, name in zip(systems, names, strict=True) if name != scorer])


def create_gallery(
    folder: Path, background: ModelDirectory, network: SpeakerNetwork | None = None, known: KnownNetwork | None = None
) -> None:
    """Makes a model directory without speakers, on a copy of another's background.

    With a `network`, the background's calibration stays only behind a `known` one, since the first is the default.
    """
    taken = f"{folder} is a model directory already; add people to it, or name another folder"
    require(not is_model_directory(folder), taken)
    is_unfinished = (folder / STAGING).exists()
    in_the_way = folder.is_dir() and not is_unfinished and any(folder.glob("[!.]*"))
    require(not in_the_way, f"{folder} holds other files; name a new or empty folder")
    with writing(folder, background.ubm) as writer:
        require(not is_model_directory(folder), taken)
        with writer.creating(background.ubm, background.background.front_end) as edit:
            edit.adopt_background(background)
            if network:
                edit.set_network(network)
                store_calibrators(edit, [known.calibrator, *stored_calibrators(background)] if known else [])
            if known:
                edit.set_fitted(fit_key(create_scorer(known.calibrator.system.scorer)), known.fitted)
        made = writer.directory
        for system in [own.system for own in stored_calibrators(made)] or [system_of(made, System())]:
            Tables(writer.folder, store=True).keep(asdict(system))


def describe(gallery: Gallery) -> str:
    """Returns the size of its tables, in a line."""
    line = f"{gallery.system.name}: {len(gallery.speakers)} speakers in {readable_size(gallery.size)}"
    if isinstance(gallery.models.scorer, Discrete):
        size = readable_size(gallery.models.scorer.paper_size(gallery.ubm.size, gallery.ubm.dim))
        line += f"; as float32 probabilities, one model would take {size}"
    return line


@contextmanager
def editing_speakers(writer: Writer, before: ModelDirectory, engine: Engine) -> Iterator[Edit]:
    """Yields an edit, after which the groups that it has changed are converted again for every stored system."""
    with writer.changing(before) as edit:
        yield edit
    groups = [number for number in edit.changed_groups if number < len(edit.manifest.groups)]
    for stored in Tables(writer.folder).systems() if groups else ():
        try:
            tables = Tables(writer.folder, store=True)
            Gallery(writer.directory, build(FullSystem, stored.system), engine, groups=groups, tables=tables)
            if len(groups) == len(edit.manifest.groups):  # The tables are whole, so any older ones can go.
                tables.keep(stored.system)
        except (InputError, OSError) as error:  # The edit stands, and readers convert what is missing.
            log.warning("the stored tables are incomplete: %s", error)
