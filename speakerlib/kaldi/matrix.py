"""Reads Kaldi's matrices and vectors: binary, compressed and text. No header is trusted beyond the file's size."""

import math
import os
import struct
from typing import BinaryIO

import numpy as np

from speakerlib.errors import InputError, require
from speakerlib.kernels.buffers import aligned, scratch

BINARY = b"\0B"
MAX_TEXT_MATRIX = 1 << 30
COMPRESSED_HEADER = struct.Struct("<ffii")
_SIZE = struct.Struct("<bi")  # An integer, after its width in bytes.
_FLOATS = {b"F": np.float32, b"D": np.float64}
_INTEGERS = {b"CM2": np.uint16, b"CM3": np.uint8}


def read_object(stream: BinaryIO) -> np.ndarray:
    """Returns the matrix or vector that starts here, as in an archive after its key."""
    return read_array(stream, starts_binary(stream))


def starts_binary(stream: BinaryIO) -> bool:
    """Consumes the mark of binary mode, if it is there."""
    start = stream.tell()
    mark = stream.read(2)
    require(mark, "the file ends before the entry; it is truncated, or its scp is out of date")
    if mark != BINARY:
        stream.seek(start)
    return mark == BINARY


def read_token(stream: BinaryIO, limit: int = 4096) -> bytes:
    """Returns the next word, or nothing at the end of the file, and consumes the one space after it."""
    token = b""
    while len(token) < limit and (byte := stream.read(1)):
        if not byte.isspace():
            token += byte
        elif token:
            break
    return token


def read_array(stream: BinaryIO, binary: bool) -> np.ndarray:
    if not binary:
        return _read_text(stream)
    kind = read_token(stream, 4)
    if kind in (b"FM", b"DM", b"FV", b"DV"):
        dimensions = 2 if kind.endswith(b"M") else 1
        shape = tuple(_read_size(stream) for _ in range(dimensions))
        return _take(stream, shape, _FLOATS[kind[:1]])
    require(kind in (b"CM", *_INTEGERS), f"expected a matrix or vector, found type {kind!r}")
    return _read_compressed(stream, kind)


def _read_size(stream: BinaryIO) -> int:
    width, size = _SIZE.unpack(_take(stream, (_SIZE.size,), np.uint8).data)
    require(width == 4, "the matrix header is damaged")
    return size


def _read_compressed(stream: BinaryIO, kind: bytes) -> np.ndarray:
    lowest, span, rows, columns = COMPRESSED_HEADER.unpack(_take(stream, (COMPRESSED_HEADER.size,), np.uint8).data)
    if kind != b"CM":
        return _expand(_take(stream, (rows, columns), _INTEGERS[kind]), lowest, span)
    from speakerlib.kernels.decompress import SCRATCH_SIZE, expand_columns

    quartiles = _expand(_take(stream, (columns, 4), np.uint16), lowest, span)
    data = _take(stream, (columns, rows), np.uint8)
    matrix = aligned((rows, columns))
    expand_columns(data, quartiles, scratch(SCRATCH_SIZE), matrix)
    return matrix


def array_bytes(array: np.ndarray, dtype: type = np.float32) -> bytes:
    """Returns a binary vector or matrix, as `read_array` reads it."""
    kind = (b"D" if dtype is np.float64 else b"F") + (b"V " if array.ndim == 1 else b"M ")
    sizes = [struct.pack("<bi", 4, size) for size in array.shape]
    return b"".join([kind, *sizes, array.astype(dtype).tobytes()])


def _expand(codes: np.ndarray, lowest: float, span: float) -> np.ndarray:
    with np.errstate(all="ignore"):  # A damaged header gives values that are not finite, which readers refuse.
        return codes * np.float32(span / (256**codes.itemsize - 1)) + np.float32(lowest)


def _take(stream: BinaryIO, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if min(shape) < 0 or (size == 0 and max(shape) >= 1 << 16):
        raise InputError(f"the matrix header is damaged: it claims the size {shape}")
    if size < 1 << 20 or size <= bytes_left(stream):
        array = aligned(shape, dtype)
        if not size or stream.readinto(array.data) == size:  # type: ignore[attr-defined]
            return array
    raise InputError(f"the file ends inside an entry of {size} bytes; it is truncated or damaged")


def bytes_left(stream: BinaryIO) -> int:
    here = stream.tell()
    end = stream.seek(0, os.SEEK_END)
    stream.seek(here)
    return end - here


def _read_text(stream: BinaryIO) -> np.ndarray:
    start = stream.tell()
    text = bytearray(stream.read(4096))
    require(text.lstrip()[:1] == b"[", "no Kaldi matrix starts here; the file is damaged, or its scp is out of date")
    searched = 0
    while (end := text.find(b"]", searched)) < 0:
        searched = len(text)
        require(searched < MAX_TEXT_MATRIX, "a text matrix is over the limit of 1 GiB; store it as binary")
        text += stream.read(searched)
        require(len(text) > searched, "the file ends inside a text matrix; it is truncated")
    stream.seek(start + end + 1)
    body = bytes(text[text.index(b"[") + 1 : end])
    rows = [row for row in body.splitlines() if row.strip()]
    try:
        matrix = np.loadtxt(rows, np.float64, comments=None, ndmin=2) if rows else np.empty((0, 0))
    except ValueError as error:
        raise InputError(f"a text matrix is damaged: {str(error).split(';')[0]}") from None
    return matrix if b"\n" in body else matrix.ravel()
