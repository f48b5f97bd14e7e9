"""Fetches and unpacks archives, never taking a broken download for a whole one."""

import hashlib
import http.client
import logging
import shutil
import tarfile
import urllib.request
import zlib
from pathlib import Path

from speakerlib.errors import InputError, require
from speakerlib.runtime.files import LOCK, locked

log = logging.getLogger(__name__)


def _fetch(url: str, target: Path, md5: str) -> None:
    from tqdm import tqdm

    checksum = hashlib.md5(usedforsecurity=False)
    log.info("downloading %s", url)
    with urllib.request.urlopen(url, timeout=60) as response, target.open("wb") as stream:
        size = int(response.headers.get("Content-Length", 0)) or None
        with tqdm(desc=url.rpartition("/")[2], total=size, unit="B", unit_scale=True, disable=None) as progress:
            while block := response.read(1 << 20):
                checksum.update(block)
                progress.update(stream.write(block))
    require(checksum.hexdigest() == md5, f"the download of {url} is incomplete or damaged (wrong MD5); run again")


def download_part(url: str, md5: str, member: str, root: Path) -> None:
    """Unpacks the folder `member` of a tar archive, and the files beside it, into `root`, unless it is there."""
    root.mkdir(parents=True, exist_ok=True)
    work = root / ".partial"
    with locked(root / LOCK):
        if (root / member).is_dir():
            return
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        try:
            _fetch(url, work / "archive", md5)
            with tarfile.open(work / "archive") as archive:
                archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4 on.
                archive.extractall(work)
            require((work / member).is_dir(), f"{url} does not hold {member}")
            (root / member).parent.mkdir(exist_ok=True)
            for path in sorted((work / member).parent.iterdir(), key=Path.is_dir):  # The folder marks completion.
                path.replace(root / path.relative_to(work))
        except (OSError, EOFError, http.client.HTTPException, tarfile.TarError, zlib.error) as error:
            raise InputError(f"cannot download {url}: {error}; run again, or give corpus=DIR") from None
        finally:
            shutil.rmtree(work, ignore_errors=True)
