"""Which system made a score file.

Kaldi's format has no room for that, so it is kept in an extended attribute of the file. A copy may lack it, as do
files on some file systems.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from speakerlib.runtime.files import file_checksum, is_stdout
from speakerlib.store.directory import ModelDirectory
from speakerlib.system import FullSystem

_ATTRIBUTE = "user.speakerlib.system"
_UNSUPPORTED = (OSError, AttributeError)  # Python has these calls on Linux only.


class Provenance(msgspec.Struct):
    system: FullSystem
    ubm: str
    checksum: str  # An attribute outlasts the content of a file that is overwritten in place.


def note_provenance(path: Path, directory: ModelDirectory, system: FullSystem) -> None:
    with suppress(*_UNSUPPORTED):
        if not is_stdout(path) and path.is_file():
            record = Provenance(system, directory.background.ubm, file_checksum(path))
            os.setxattr(path, _ATTRIBUTE, msgspec.json.encode(record))


def provenance_of(path: Path) -> Provenance | None:
    with suppress(*_UNSUPPORTED, ValueError):
        record = msgspec.json.decode(os.getxattr(path, _ATTRIBUTE), type=Provenance)
        if record.checksum == file_checksum(path):
            return record
    return None
