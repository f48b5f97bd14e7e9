"""One large array as a Kaldi archive that can be written in parts and memory-mapped.

uint8 and uint16 arrays are CM3 and CM2 matrices whose range makes each code stand for itself.
"""

import math
import mmap
import struct
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.errors import require
from speakerlib.kaldi.matrix import BINARY, COMPRESSED_HEADER
from speakerlib.kernels.buffers import LINE

DATA_OFFSET = 4 * LINE
_TYPES = {"float32": b"FM ", "float64": b"DM ", "uint16": b"CM2 ", "uint8": b"CM3 "}


def _matrix_header(shape: list[int], dtype: str) -> bytes:
    rows, columns = math.prod(shape[:-1]), shape[-1]
    if dtype.startswith("uint"):
        return BINARY + _TYPES[dtype] + COMPRESSED_HEADER.pack(0, np.iinfo(dtype).max, rows, columns)
    return BINARY + _TYPES[dtype] + struct.pack("<bibi", 4, rows, 4, columns)


def _header(key: str, shape: list[int], dtype: str) -> bytes:
    """Kaldi skips spaces before a key, so they can put the data on a cache line."""
    return (key.encode() + b" " + _matrix_header(shape, dtype)).rjust(DATA_OFFSET)


def append_array(path: Path, part: np.ndarray, layout: dict[str, Any] | None) -> dict[str, Any]:
    """Extends the array along its first axis. `layout` is what the last call returned, and None at first."""
    # Kaldi has no type for signed integers and truth values; float64 holds them exactly.
    stored = part if part.dtype.name in _TYPES else part.astype(np.float64)
    shape = [len(part) + (layout["shape"][0] if layout else 0), *part.shape[1:]]
    with path.open("r+b" if layout else "wb") as stream:
        stream.write(_header(path.stem, shape, stored.dtype.name))
        if layout:
            stream.seek(-LINE, 2)
        stream.write(np.ascontiguousarray(stored).data)
        stream.write(b"\n" * LINE)  # For vector loads to overrun into.
    return {"shape": shape, "dtype": part.dtype.name}


def map_array(path: Path, layout: dict[str, Any]) -> np.ndarray:
    shape, dtype = layout["shape"], layout["dtype"] if layout["dtype"] in _TYPES else "float64"
    with path.open("rb") as stream:
        size = DATA_OFFSET + math.prod(shape) * np.dtype(dtype).itemsize + LINE
        whole = stream.read(DATA_OFFSET) == _header(path.stem, shape, dtype) and stream.seek(0, 2) == size
        require(whole, f"{path} is damaged")
        memory = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    return (
        np.frombuffer(memory, dtype, math.prod(shape), DATA_OFFSET).reshape(shape).astype(layout["dtype"], copy=False)
    )


def row_ranges(path: Path, layout: dict[str, Any]) -> list[str]:
    """For each index of the first axis, where an scp finds it."""
    shape = layout["shape"]
    offset, rows = DATA_OFFSET - len(_matrix_header(shape, layout["dtype"])), math.prod(shape[1:-1])
    return [f"{path}:{offset}[{i * rows}:{(i + 1) * rows - 1}]" for i in range(shape[0])]
