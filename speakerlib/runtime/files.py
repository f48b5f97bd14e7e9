"""Outputs that appear whole or not at all, and fingerprints of what went into them."""

import fcntl
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

from speakerlib.errors import InputError, require

LOCK = ".lock"
STAGING = ".staging"


def fingerprint(*parts: Any) -> str:
    """A short digest of JSON-like values."""
    return digest(json.dumps(parts, sort_keys=True, default=str).encode())


def digest(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def checksum(data: Any) -> str:
    """Of bytes or a contiguous array. It keeps pace with memory, so it suits caches of any size."""
    return xxhash.xxh3_64_hexdigest(data)


def file_checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_64).hexdigest()


def stamp(path: str | Path) -> tuple[int, int] | None:
    """What changes when a file does, short of reading it."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


@contextmanager
def writing_to(path: Path | str) -> Iterator[None]:
    """The error of a failed write, as on a full disk, names no file. This gives it one."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


def sync(path: Path) -> None:
    """Waits until a file's content, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` once it is complete. A pipe or terminal is written directly."""
    require(not path.is_dir(), f"{path} is a folder; name a file to write")
    with writing_to(path):
        if str(path) in ("-", "/dev/stdout"):
            yield sys.stdout.buffer
        elif path.exists() and not path.is_file():
            with path.open("wb") as stream:
                yield stream
        else:
            path = path.resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.partial")
            try:
                with partial.open("wb") as stream:
                    yield stream
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as stream:
        stream.write(text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}); restore it or make it again") from None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits for a lock file."""
    with path.open("ab") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        yield


@contextmanager
def output_folder(folder: Path, last: str, tidy: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """An empty folder whose files move into `folder` once all are complete. One writer works at a time.

    `last` is the file that readers look for; it moves last, so it never points to missing files.
    Other files in `folder` stay, and `tidy` may then delete those that are out of use.
    """
    require(folder.is_dir() or not folder.exists(), f"{folder} is a file; name a folder to write")
    folder.mkdir(parents=True, exist_ok=True)
    staging = folder / STAGING
    with locked(folder / LOCK), writing_to(folder):
        shutil.rmtree(staging, ignore_errors=True)  # Left by a run that was killed.
        staging.mkdir()
        try:
            yield staging
            files = [path.relative_to(staging) for path in staging.rglob("*") if not path.is_dir()]
            for name in sorted(files, key=lambda name: (str(name) == last, len(name.parts) == 1)):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).replace(folder / name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        tidy()
