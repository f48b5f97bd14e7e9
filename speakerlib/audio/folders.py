"""Finds the recordings below a folder."""

import logging
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import soundfile

from speakerlib.audio.reading import open_audio
from speakerlib.audio.sndfile import is_for_libsndfile
from speakerlib.audio.sound import NotAudioError
from speakerlib.errors import AudioError, printable

log = logging.getLogger(__name__)

# Names only pick files out of a folder. How a file is decoded depends on its content.
_SUFFIXES = """
    aac ac3 aif aifc aiff amr ape au awb caf dss flac g722 gsm m4a m4b m4r mka mp2 mp3 mpga nist oga ogg opus qta rf64
    shn snd sph spx tta voc w64 wav wave weba wma wv wv1 wv2
    3g2 3ga 3gp 3gpp asf avi flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts vob webm wmv
"""
AUDIO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())
_TEXT_SAMPLE = 4096
_NOT_IN_TEXT = re.compile(rb"[\0-\x08\x0e-\x1a]")


def has_audio_suffix(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


def is_recording(path: Path) -> bool:
    """Returns whether a file is named like audio or video, or holds sound whatever its name."""
    return has_audio_suffix(path) or _holds_sound(path)


def audio_files(root: Path) -> list[Path]:
    """Returns the files below a folder that are named like audio or video, sorted."""
    return sorted(filter(has_audio_suffix, walk(root)))


def with_folders_opened(given: Iterable[Any]) -> tuple[list[Any], list[AudioError]]:
    """Returns these recordings with each folder replaced by its audio, and an error for each folder without any."""
    found = []
    errors = []
    for audio in given:
        if not (isinstance(audio, str | os.PathLike) and os.path.isdir(audio)):
            found.append(audio)
        elif files := sorted(filter(is_recording, walk(Path(audio)))):
            found += files
        else:
            errors.append(AudioError(f"{audio} holds no audio files"))
    return found, errors


def _holds_sound(path: Path) -> bool:
    """Returns whether the file holds sound. Damaged sound counts, so that whoever reads it reports it."""
    try:
        with path.open("rb") as stream:
            head = stream.read(_TEXT_SAMPLE)
        if not (_NOT_IN_TEXT.search(head) or is_for_libsndfile(head, len(head))):
            return False  # Notes and transcripts are not worth loading FFmpeg for.
        with open_audio(path) as sound:
            return next(sound.blocks(0, 1), None) is not None
    except NotAudioError:
        return False
    except AudioError:
        return True
    except (OSError, soundfile.SoundFileError) as error:
        log.warning("skipping %s: %s", printable(str(path)), getattr(error, "strerror", "it cannot be read"))
        return False


def walk(root: Path) -> Iterator[Path]:
    """Yields the files below a folder, but for hidden ones. Broken links count."""
    return (path for path, _ in walk_counting_links(root))


def walk_counting_links(root: Path, skipped: Path | None = None) -> Iterator[tuple[Path, int]]:
    """Yields each file, and how many links lead to it. A folder is visited once, through the fewest links."""
    real_root = Path(os.path.realpath(root))
    visited = {os.path.realpath(skipped)} if skipped else set()
    waiting = deque([(root, 0)])
    while waiting:
        folder, links = waiting.popleft()
        real = os.path.realpath(folder)
        if real in visited:
            continue
        visited.add(real)
        subfolders = []
        for entry in _visible_entries(folder):
            path = Path(entry)
            if not entry.is_symlink():
                if entry.is_dir():
                    subfolders.append((path, links))
                elif entry.is_file():
                    yield path, links
            elif os.path.isdir(path):
                target = os.path.realpath(path)
                leads_upwards = real_root.is_relative_to(target) or Path(real).is_relative_to(target)
                if not leads_upwards:
                    waiting.append((path, links + 1))
            elif os.path.isfile(path) or not os.path.exists(path):
                yield path, links + 1
        waiting.extendleft(reversed(subfolders))


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except PermissionError:
        log.warning("skipping %s, which may not be read", folder)
        return []
    return [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]
