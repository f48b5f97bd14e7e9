"""A shard holds a scorer's arrays for one group of speakers, as a Kaldi archive beside a sealed header.

Shards never change, so an edit replaces only its own and a reader keeps those that it has mapped. uint8 and uint16
arrays are CM3 and CM2 matrices whose range makes each code stand for itself.
"""

import ctypes
import math
import mmap
import os
import struct
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from msgspec import Struct

from speakerlib.gmm.selection import Arrays
from speakerlib.kaldi.matrix import BINARY, COMPRESSED_HEADER
from speakerlib.kernels.buffers import LINE, round_up
from speakerlib.runtime.files import checksum
from speakerlib.store.records import sealed, unsealed

_KALDI_TYPES = {"float32": b"FM ", "float64": b"DM ", "uint16": b"CM2 ", "uint8": b"CM3 "}
_LARGE_ROW = 1 << 15  # Bytes.
_MAP_FIXED = 0x10  # On Linux, macOS and the BSDs; the mmap module lacks it.


class StoredArray(Struct, frozen=True):
    """One array of a shard."""

    shape: tuple[int, ...]
    dtype: str
    offset: int
    checksums: list[str]  # Of its `blocks`.


class ShardHeader(Struct, frozen=True):
    source: str  # A digest of what the shard was made from.
    size: int
    arrays: dict[str, StoredArray]


def blocks(array: np.ndarray) -> np.ndarray:
    """The parts of an array that have a checksum each. Large rows do, so that one can be read without the rest."""
    return array if array[:1].nbytes >= _LARGE_ROW else array[None]


def _stored_type(dtype: str) -> str:
    """Kaldi has no type for signed integers and truth values; float64 holds them exactly."""
    return dtype if dtype in _KALDI_TYPES else "float64"


def _matrix_header(shape: tuple[int, ...], dtype: str) -> bytes:
    rows = math.prod(shape[:-1])
    columns = shape[-1]
    start = BINARY + _KALDI_TYPES[_stored_type(dtype)]
    if dtype in ("uint8", "uint16"):
        return start + COMPRESSED_HEADER.pack(0, np.iinfo(dtype).max, rows, columns)
    return start + struct.pack("<bibi", 4, rows, 4, columns)


def write_shard(path: Path, arrays: Arrays, source: str, number: int) -> None:
    """Writes PATH.ark, and then PATH.json. `number` is the shard's position in its table."""
    delete_shard(path)  # Readers may have mapped the old file, so it is never written over.
    stored_arrays = {}
    try:
        with path.with_suffix(".ark").open("wb") as stream:
            for name, array in arrays.items():
                header = name.encode() + b" " + _matrix_header(array.shape, array.dtype.name)
                # Kaldi skips spaces before a key. They put the data where it will lie in a page of the joined array.
                padding = (number * array.nbytes - stream.tell() - len(header)) % mmap.PAGESIZE
                stream.write(b" " * padding + header)
                checksums = [checksum(block) for block in blocks(array)]
                stored_arrays[name] = StoredArray(array.shape, array.dtype.name, stream.tell(), checksums)
                stream.write(array.astype(_stored_type(array.dtype.name), copy=False).data)
            shard = ShardHeader(source, stream.tell(), stored_arrays)
        path.with_suffix(".json").write_bytes(sealed(shard))
    except BaseException:
        delete_shard(path)
        raise


def delete_shard(path: Path) -> None:
    for suffix in (".json", ".ark"):
        path.with_suffix(suffix).unlink(missing_ok=True)


def read_header(path: Path) -> ShardHeader:
    """Raises OSError if the shard is not there, and ValueError if it is damaged."""
    return unsealed(path.with_suffix(".json").read_bytes(), ShardHeader)


def row_ranges(path: Path, stored: StoredArray) -> list[str]:
    """For each index of an array's first axis, where an scp finds it."""
    offset = stored.offset - len(_matrix_header(stored.shape, stored.dtype))
    rows = math.prod(stored.shape[1:-1])
    return [f"{path.with_suffix('.ark')}:{offset}[{i * rows}:{(i + 1) * rows - 1}]" for i in range(stored.shape[0])]


def reserve(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """An array for `load_array` to fill, followed by a line that loads may touch. Untouched pages cost nothing."""
    count = math.prod(shape)
    memory = mmap.mmap(-1, count * np.dtype(dtype).itemsize + LINE, flags=mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # Where there are huge pages, they speed up what is converted in memory.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype, count).reshape(shape)


@cache
def _map_at() -> Any:
    """The system's mmap. Python's cannot lay several files end to end."""
    function = ctypes.CDLL(None, use_errno=True).mmap
    function.restype = ctypes.c_void_p
    function.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
    return function


@cache
def _advise() -> Any:
    function = ctypes.CDLL(None).madvise
    function.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    return function


def read_ahead(rows: np.ndarray) -> None:
    """Asks the disk for mapped rows without waiting. Left to page faults, it would read many neighbours too."""
    address = rows.ctypes.data
    before = address % mmap.PAGESIZE
    _advise()(address - before, before + rows.nbytes, mmap.MADV_WILLNEED)


def load_array(stream: BinaryIO, stored: StoredArray, target: np.ndarray) -> None:
    """Fills rows of a reserved array. Whole pages are mapped, so they are read only if someone needs them."""
    if stored.dtype not in _KALDI_TYPES:
        stream.seek(stored.offset)
        with np.errstate(invalid="ignore", over="ignore"):  # Damage shows in the checksum.
            target[...] = np.frombuffer(stream.read(8 * target.size)).reshape(target.shape)
        return
    memory = target.reshape(-1).view(np.uint8)
    address = target.ctypes.data
    first = round_up(address, mmap.PAGESIZE) - address
    mapped = (len(memory) - first) // mmap.PAGESIZE * mmap.PAGESIZE
    copied = [slice(0, len(memory))]
    if mapped > 0 and (stored.offset + first) % mmap.PAGESIZE == 0:
        copied = [slice(0, first), slice(first + mapped, len(memory))]
        # Private and writable, so that damaged rows can be replaced in memory.
        access = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_FIXED
        if _map_at()(address + first, mapped, *access, stream.fileno(), stored.offset + first) != address + first:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), stream.name)
    for span in copied:
        stream.seek(stored.offset + span.start)
        stream.readinto(memory[span].data)  # type: ignore[attr-defined]
