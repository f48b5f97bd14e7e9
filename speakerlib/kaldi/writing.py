"""Writes Kaldi archives. This is the only module that imports kaldi-io."""

import io
import os
import threading
from contextlib import redirect_stderr
from functools import cache
from types import ModuleType
from typing import BinaryIO

import numpy as np

_importing = threading.Lock()


@cache
def _kaldi_io() -> ModuleType:
    """Importing kaldi-io prints a banner and rewrites PATH and KALDI_ROOT; neither may reach the user."""
    with _importing, redirect_stderr(io.StringIO()):
        saved = {name: os.environ.get(name) for name in ("PATH", "KALDI_ROOT")}
        import kaldi_io

        for name, value in saved.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
    return kaldi_io


def write_entry(stream: BinaryIO, key: str, matrix: np.ndarray) -> int:
    """Appends a float matrix to an archive, and returns the offset that an scp gives for it."""
    stream.write(key.encode() + b" ")  # kaldi-io would write the key as Latin-1.
    offset = stream.tell()
    _kaldi_io().write_mat(stream, matrix)
    return offset
