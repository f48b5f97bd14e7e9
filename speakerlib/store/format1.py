"""Reads a model directory of format 1 as one of the present format. Its archives serve as they are."""

from pathlib import Path
from typing import Any

import msgspec

from speakerlib.runtime.files import digest, fingerprint
from speakerlib.store import format2
from speakerlib.store.index import IndexEditor
from speakerlib.store.records import Background, Manifest, file_name

PUBLISHED = ".made.json"  # Said which recipe run had made the directory.


def upgraded(folder: Path, data: bytes) -> tuple[Manifest, dict[Path, bytes]]:
    """Returns the new manifest, and the files of its index, which the first edit will write."""
    old = msgspec.json.decode(data)
    record = {key: old[key] for key in ("ubm", "front_end", "cohort", "calibration")}
    background = msgspec.convert(format2.upgraded_background(record), Background)
    manifest = Manifest(background, no_speech=msgspec.convert(old["no_speech"], list[str]), origin=_origin(folder, old))
    files: dict[Path, bytes] = {}

    def keep(content: bytes) -> str:
        files[file_name("index", digest(content))] = content
        return digest(content)

    index = IndexEditor(manifest, lambda name: files[file_name("index", name)])
    for name, record in sorted(old["speakers"].items()):
        index.put(format2.upgraded_speaker({**record, "name": name}))
    index.save(keep)
    return manifest, files


def _origin(folder: Path, manifest: dict[str, Any]) -> str | None:
    try:
        made = msgspec.json.decode((folder / PUBLISHED).read_bytes())
        return made["key"] if made["manifest"] == fingerprint(manifest) else None
    except (OSError, ValueError, LookupError, TypeError):
        return None  # So the directory counts as the user's, and no recipe replaces it.
