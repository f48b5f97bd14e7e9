"""Outputs that appear whole or not at all, and fingerprints of what went into them."""

import errno
import fcntl
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

from speakerlib.errors import UNSAFE_CHARACTER, InputError, require

LOCK = ".lock"
STAGING = ".staging"
WRITTEN = ".written"  # Lists the files that speakerlib has written in an output folder, and is that folder's lock.
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOLCK)


def fingerprint(*parts: Any) -> str:
    """Returns a short digest of JSON-like values."""
    return digest(json.dumps(parts, sort_keys=True, default=str).encode())


def digest(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def checksum(data: Any) -> str:
    """Returns a checksum of bytes or a contiguous array. It is as fast as memory, so it suits caches of any size."""
    return xxhash.xxh3_64_hexdigest(data)


def file_checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_64).hexdigest()


def stamp(path: str | Path) -> tuple[int, int] | None:
    """Returns a file's size and time of modification, or None if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


@contextmanager
def writing_to(path: Path | str) -> Iterator[None]:
    """Puts this path in the error of a failed write, which names no file when the disk is full."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


def sync(path: Path) -> None:
    """Waits until a file's content is on the disk, or a folder's list of names if the file system can promise that."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED or not path.is_dir():
            raise
    finally:
        os.close(descriptor)


def is_stdout(path: Path) -> bool:
    return str(path) in ("-", "/dev/stdout")


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that replaces `path` once it is complete. A pipe or terminal is written directly."""
    require(not path.is_dir(), f"{path} is a folder; name a file to write")
    with writing_to(path):
        if is_stdout(path):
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
    """Writes text as it was typed, but for unsafe characters, which become JSON's escapes."""
    lines = json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False).split("\n")
    escaped = (UNSAFE_CHARACTER.sub(lambda unsafe: json.dumps(unsafe[0])[1:-1], line) for line in lines)
    write_text(path, "\n".join(escaped) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}); restore it or make it again") from None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits for a lock file."""
    with path.open("ab") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX)
        except OSError as error:
            require(
                error.errno not in _UNSUPPORTED,
                f"{path.parent} is on a file system without locking (flock), which writing there needs; "
                "mount it with locking, or choose another folder",
            )
            raise
        yield


def written_files(folder: Path) -> set[str]:
    """Returns the names of the files that `output_folder` has put in a folder, relative to it."""
    record = folder / WRITTEN
    return set(os.fsdecode(record.read_bytes()).splitlines()) if record.is_file() else set()


def _note_written(folder: Path, names: Iterable[str]) -> None:
    """Records these files of a folder as speakerlib's own, which a later run may replace."""
    new_names = sorted(set(names) - written_files(folder))
    with (folder / WRITTEN).open("ab") as stream:
        stream.write(os.fsencode("".join(f"{name}\n" for name in new_names)))


def _users_files(folder: Path, names: Iterable[str], last: str) -> list[str]:
    """Returns those of the named files that exist, and that speakerlib did not write."""
    listed = written_files(folder)
    if last not in listed and _is_from_version_0_2(folder, last):
        return []
    return sorted(name for name in set(names) - listed if os.path.lexists(folder / name))


def _is_from_version_0_2(folder: Path, last: str) -> bool:
    """Returns whether version 0.2 wrote the folder. It kept no list, but left a lock file or signed the page."""
    main = folder / last
    return main.is_file() and ((folder / LOCK).exists() or is_own_page(main))


def is_own_page(path: Path) -> bool:
    with path.open("rb") as stream:
        return b'<meta name="generator" content="speakerlib ' in stream.read(1024)


def require_room(folder: Path, names: Iterable[str], last: str) -> None:
    """Raises InputError if `output_folder` would have to replace a user's file to write files of these names."""
    require(folder.is_dir() or not folder.exists(), f"{folder} is a file; name a folder to write")
    for name in _users_files(folder, names, last):
        raise InputError(
            f"this would overwrite {folder / name}, which speakerlib did not write; move it, or choose another folder"
        )


@contextmanager
def output_folder(folder: Path, last: str, optional: Sequence[str] = ()) -> Iterator[Path]:
    """Yields an empty folder, whose files move into `folder` once all are complete. One writer works at a time.

    `last` is the file that readers look for; it moves last, so it never points to missing files. `optional` holds glob
    patterns for files that an earlier run may have written. They are deleted if this run does not write them.
    A file that speakerlib did not write is never replaced or deleted.
    """
    require_room(folder, [last], last)
    folder.mkdir(parents=True, exist_ok=True)
    staging = folder / STAGING
    with locked(folder / WRITTEN), writing_to(folder):
        shutil.rmtree(staging, ignore_errors=True)  # A run that was killed may have left it.
        staging.mkdir()
        try:
            yield staging
            names = [str(path.relative_to(staging)) for path in staging.rglob("*") if not path.is_dir()]
            require_room(folder, names, last)
            earlier = {str(path.relative_to(folder)) for pattern in optional for path in folder.glob(pattern)}
            stale = earlier - {*names, *_users_files(folder, earlier, last)}
            _note_written(folder, names)
            for name in sorted(names, key=lambda name: (name == last, "/" not in name)):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).replace(folder / name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        for name in stale:
            (folder / name).unlink()
