"""Fetches and unpacks archives, never taking a broken download for a whole one."""

import logging
import shutil
import sys
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from speakerlib.errors import InputError, require
from speakerlib.runtime.files import LOCK, locked

log = logging.getLogger(__name__)


def download_part(url: str, md5: str, member: str, root: Path) -> None:
    """Unpacks the folder `member` of a tar archive, and the files beside it, into `root`, unless it is there."""
    if (root / member).is_dir():
        return
    root.mkdir(parents=True, exist_ok=True)
    with locked(root / LOCK):
        if (root / member).is_dir():  # Another run fetched it while this one waited.
            return
        work = root / ".partial"
        shutil.rmtree(work, ignore_errors=True)  # Left by a run that was killed.
        try:
            _unpack(_fetch(url, md5, work), work / "unpacked")
            part = work / "unpacked" / member
            require(part.is_dir(), f"{url} does not hold {member}")
            _move_into_place(part, root / member)
        except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
            raise InputError(f"cannot download {url}: {error}; run again, or give corpus=DIR") from None
        finally:
            shutil.rmtree(work, ignore_errors=True)


def _fetch(url: str, md5: str, folder: Path) -> Path:
    import pooch

    log.info("downloading %s", url)
    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 20, timeout=60)
    try:
        return Path(pooch.retrieve(url, f"md5:{md5}", PurePosixPath(url).name, folder, downloader=downloader))
    except OSError:  # Some network errors are ValueErrors too.
        raise
    except ValueError:
        raise InputError(f"the download of {url} is incomplete or damaged (wrong MD5); run again") from None


def _unpack(path: Path, folder: Path) -> None:
    """Unpacks an archive. Before Python 3.12, pooch's Untar lets one write outside its folder."""
    with tarfile.open(path) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4 on.
        archive.extractall(folder, _plain_members(archive, path.name))


def _plain_members(archive: tarfile.TarFile, archive_name: str) -> Iterator[tarfile.TarInfo]:
    for member in archive:
        name = PurePosixPath(member.name)
        is_inside = not name.is_absolute() and ".." not in name.parts
        require(
            is_inside and (member.isfile() or member.isdir()),
            f"{archive_name} holds {member.name}, which is not a plain file or folder inside the archive",
        )
        yield member


def _move_into_place(part: Path, target: Path) -> None:
    """Moves the folder after the files beside it, since it marks the download as complete."""
    target.parent.mkdir(parents=True, exist_ok=True)
    for path in part.parent.iterdir():
        if path.is_file():
            path.replace(target.parent / path.name)
    part.replace(target)
