"""Reads the records of format 2 as those of the present format. Its archives serve as they are."""

from typing import Any

import msgspec

from speakerlib.store.records import Digest, Manifest, Recording, Speaker, unsealed

SUPERSEDED = "quality-1"  # The kind of format 2's built-in calibration.


class _Speaker(msgspec.Struct):
    name: str
    archive: Digest
    frames: int
    recordings: list[str]
    owner: str | None = None
    added: bool = False


def upgraded_speaker(record: dict[str, Any]) -> Speaker:
    """Format 2 kept only the sum of a speaker's statistics, so their recordings become one pooled entry."""
    old = msgspec.convert(record, _Speaker)
    return Speaker(old.name, old.archive, [Recording(old.recordings, old.archive, old.frames, old.added)], old.owner)


def upgraded_group(data: bytes) -> list[Speaker]:
    return [upgraded_speaker(record) for record in msgspec.json.decode(data)]


def upgraded_background(record: dict[str, Any]) -> dict[str, Any]:
    """Format 2 had one calibration at most."""
    record = dict(record)
    calibration = record.pop("calibration")
    return record | {"calibrations": [_upgraded_calibration(dict(calibration))] if calibration else []}


def _upgraded_calibration(record: dict[str, Any]) -> dict[str, Any]:
    """The weights of the built-in calibration are dropped, since better ones have replaced them."""
    is_builtin = record.pop("quality", None)
    return record | {"kind": SUPERSEDED if is_builtin else "linear"}


def upgraded_manifest(data: bytes) -> Manifest:
    record = unsealed(data, dict[str, Any])
    return msgspec.convert(record | {"background": upgraded_background(record["background"])}, Manifest, str_keys=True)
