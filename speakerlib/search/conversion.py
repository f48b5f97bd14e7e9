"""Stores a system's tables in a model directory, and keeps them up to date through edits."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from speakerlib.errors import InputError
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.options import build
from speakerlib.scorers.discrete import Discrete
from speakerlib.search.bank import readable_size
from speakerlib.search.gallery import Gallery
from speakerlib.store.editing import Edit, Writer, writing
from speakerlib.store.models import Models
from speakerlib.store.tables import Tables
from speakerlib.system import FullSystem

log = logging.getLogger(__name__)


def store_tables(folder: Path, system: FullSystem, engine: Engine) -> Gallery:
    """Converts what is not stored yet, and repairs what is damaged."""
    with writing(folder) as writer:
        writer.migrate()
        tables = Tables(writer.folder, store=True)
        gallery = Gallery(writer.models, system, engine, tables=tables)
        gallery.table.write_scripts(gallery.speakers)
        tables.keep(asdict(system))
    return gallery


def describe(gallery: Gallery) -> str:
    """The size of its tables, in a line."""
    line = f"{gallery.system.name}: {len(gallery.speakers)} speakers in {readable_size(gallery.size)}"
    if isinstance(gallery.scorer, Discrete):
        size = readable_size(gallery.scorer.paper_size(gallery.ubm.size, gallery.ubm.dim))
        line += f"; as float32 probabilities, one model would take {size}"
    return line


@contextmanager
def editing_speakers(writer: Writer, before: Models, engine: Engine) -> Iterator[Edit]:
    """An edit, after which the groups that it has changed are converted again for every stored system."""
    with writer.changing(before) as edit:
        yield edit
    groups = [number for number in edit.changed_groups if number < len(edit.manifest.groups)]
    tables = Tables(writer.folder, store=True)
    for stored in tables.systems() if groups else ():
        try:
            Gallery(writer.models, build(FullSystem, stored.system), engine, groups=groups, tables=tables)
        except (InputError, OSError) as error:  # The edit stands, and readers convert what is missing.
            log.warning("the stored tables are incomplete: %s", error)
