"""Writes Kaldi archives. This is the only module that imports kaldi-io."""

import io
import os
import threading
from collections.abc import Mapping
from contextlib import redirect_stderr
from functools import cache
from types import ModuleType

import numpy as np

_importing = threading.Lock()


@cache
def _kaldi_io() -> ModuleType:
    """Imports kaldi-io, and undoes what that does: it prints a banner, and rewrites PATH and KALDI_ROOT."""
    with _importing, redirect_stderr(io.StringIO()):
        saved = {name: os.environ.get(name) for name in ("PATH", "KALDI_ROOT")}
        import kaldi_io

        for name, value in saved.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
    return kaldi_io


class _Pieces(list[bytes]):
    """A stream for kaldi-io. Unlike a BytesIO it never moves its content, and joining releases the GIL."""

    mode = "wb"
    size = 0

    def write(self, piece: bytes) -> None:
        self.append(piece)
        self.size += len(piece)


def archive_of(matrices: Mapping[str, np.ndarray]) -> tuple[memoryview, dict[str, int]]:
    """Returns an archive of float matrices, and the offset that an scp gives for each."""
    stream = _Pieces()
    offsets = {}
    for key, matrix in matrices.items():
        stream.write(key.encode() + b" ")  # kaldi-io would write the key as Latin-1.
        offsets[key] = stream.size
        _kaldi_io().write_mat(stream, matrix)
    return memoryview(b"".join(stream)), offsets
