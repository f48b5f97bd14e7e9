"""Matches the ids that a trial list writes with those of the data, which Kaldi's recipes spell in other ways."""

import re
import unicodedata
from collections.abc import Container, Iterator, Sequence

from speakerlib.errors import require

_AUDIO_SUFFIX = re.compile(r"\.(wav|flac|m4a|sph|mp3|ogg|opus)$", re.IGNORECASE)
_VIDEO_AND_NUMBER = re.compile(r"(.{11})_(\d{7})")  # A file of VoxCeleb1's first release.


class _EveryId:
    def __contains__(self, key: object) -> bool:
        return True


EVERY_ID: Container[str] = _EveryId()  # The known ids of a list that needs no respelling, such as one that we wrote.


def is_audio_path(key: str) -> bool:
    return ("/" in key or "\\" in key) and bool(_AUDIO_SUFFIX.search(key))


def voxceleb_id(path: str) -> str:
    """Returns Kaldi's id of the file speaker/video/00001.wav, or of speaker/video_0000001.wav."""
    *folders, name = path.replace("\\", "/").split("/")
    stem = name.rpartition(".")[0] or name
    if len(folders) == 1 and (parts := _VIDEO_AND_NUMBER.fullmatch(stem)):
        return "-".join([*folders, *parts.groups()])
    return "-".join([*folders[-2:], stem])


def with_side(segment: str, side: str) -> str:
    """Returns how one side of a call is written here. No real id holds a space."""
    return f"{segment} {side.lower()}"


def _spellings(written: str) -> Iterator[str]:
    """Yields the ways in which the data may spell an id, the likeliest first."""
    key, _, side = written.partition(" ")
    stem = _AUDIO_SUFFIX.sub("", key)
    if side:
        yield from (f"{name}{mark}{end}" for name in (stem, key) for mark in "_-:" for end in (side.upper(), side))
    yield key
    yield unicodedata.normalize("NFC", key)
    yield unicodedata.normalize("NFD", key)
    yield key.replace("\\", "/")
    yield stem
    if "/" in key or "\\" in key:
        yield voxceleb_id(key)
        yield re.sub(r"[/\\]", "-", stem)


def _known_spelling(written: str, known: Container[str]) -> str | None:
    if written in known and " " not in written:
        return written
    return next((key for key in _spellings(written) if key in known), None) if known else None


def respelled(written: Sequence[str], known: Container[str], source: str, rename_paths: bool = False) -> list[str]:
    """Returns each id as the data knows it. One that is known as it is written stays.

    Of those with no known spelling, paths get Kaldi's VoxCeleb ids if `rename_paths`, and the sides of a call become
    segment_A and segment_B unless the list has only one side.
    """
    sides = {key.partition(" ")[2] for key in written}
    if sides == {""} and not (known or rename_paths):
        return list(written)
    if rename_paths:  # Unless two files would get one id.
        paths = {word.replace("\\", "/") for word in written}
        rename_paths = len(set(map(voxceleb_id, paths))) == len(paths)
    keys = []
    sides_by_key: dict[str, str] = {}
    for word in written:
        segment, _, side = word.partition(" ")
        key = _known_spelling(word, known)
        if key is None and len(sides) > 1:
            key = next(_spellings(word))
        elif key is None:
            key = voxceleb_id(segment) if rename_paths else segment
        if side:
            require(
                sides_by_key.setdefault(key, side) == side,
                f"{source} tests both sides of {segment}, but only {key} is known; "
                "give each side an id of its own that ends in _A or _B",
            )
        keys.append(key)
    return keys
