"""The names of a model directory's files, and the records in them. docs/formats.md describes the layout.

The manifest names every other file by a digest of its content, directly or through the index. So one check of each
file, when it is read, proves that it belongs to this revision.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Struct

from speakerlib.audio.conditions import CLEAN
from speakerlib.runtime.files import digest, fingerprint
from speakerlib.scorers.base import CONVERT_CHUNK

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
UBM_FILE = "final.dubm"
NEXT_UBM = "next.dubm"  # Holds a new UBM from before the commit until it has replaced final.dubm.
SPEAKER_NETWORK = "speaker"  # The job of the network that makes vectors.
CONVERTED = "converted"
GROUP_SIZE = CONVERT_CHUNK  # Speakers who share a file of the index, and a shard of each converted table.

# The folders of files that are named by their digest and never change, with their suffixes.
SUFFIXES = {"stats": ".ark", "cohort": ".ark", "index": ".json", "fitted": "", "networks": ".onnx"}
DIGEST_PATTERN = "[0-9a-f]{16}"
_BUCKETS = 64

Record = TypeVar("Record")
Digest = Annotated[str, msgspec.Meta(pattern=f"^{DIGEST_PATTERN}$")]  # So it can name no file elsewhere.
Bucket = dict[str, list[int]]  # For a name, the places in the gallery of its own model and of those that it owns.


class Recording(Struct, frozen=True, omit_defaults=True):
    """One recording of a speaker, or all those that `enroll` or an older format has pooled."""

    digests: list[str]  # Of each recording's features, by which one that is added again is recognised.
    archive: Digest  # Its statistics are in stats/ARCHIVE.ark.
    frames: int
    added: bool = False  # Whether it came through `add`, so that no enrolment would bring it back.
    name: str = ""  # Of the file, as it was given to `add`.
    date: str = ""  # When it was added, in ISO 8601.

    @property
    def id(self) -> str:
        return self.digests[0] if len(self.digests) == 1 else fingerprint(self.digests)


class Speaker(Struct, frozen=True, omit_defaults=True):
    """An enrolled model. The sum of its recordings' statistics is in stats/ARCHIVE.ark."""

    name: str
    archive: Digest
    recordings: list[Recording]
    owner: str | None = None  # The speaker of a model that is named after one utterance.
    enrolled_as: str | None = None  # The name by which a recipe's cache knows a person who has been renamed.

    @property
    def person(self) -> str:
        return self.owner or self.name

    @property
    def frames(self) -> int:
        return sum(recording.frames for recording in self.recordings)

    @property
    def digests(self) -> list[str]:
        return [own for recording in self.recordings for own in recording.digests]


class CohortSpeaker(Struct, frozen=True, omit_defaults=True):
    archive: Digest
    utterances: int
    vectors: Digest | None = None  # Another archive, with a row for each utterance.


class FittedFiles(Struct, frozen=True):
    """What one scorer has learnt, by name, in fitted/."""

    arrays: dict[str, Digest]  # In numpy's format.
    files: dict[str, Digest]  # In formats of their own, such as Kaldi's PLDA.


class Background(Struct, forbid_unknown_fields=True):
    """Everything but the enrolled speakers."""

    ubm: str
    front_end: dict[str, Any] | None = None
    cohort: dict[str, CohortSpeaker] = {}
    calibrations: list[dict[str, Any]] = []  # One for each calibrated system. The first is the default.
    conditions: list[str] = []  # The simulated ones in which speakers are enrolled.
    fitted: dict[str, FittedFiles] = {}  # By `fit_key`.
    networks: dict[str, Digest] = {}  # The directory's own copy of each network, by its job.
    vector_dim: int = 0  # The length of the vectors that speakers are enrolled with, if they are.
    has_frames: bool = True  # Speakers who are enrolled from vectors alone have `BLANK_UBM`.


class Manifest(Struct):
    background: Background
    revision: int = 0  # Tells the directory from its former self when an edit is undone.
    count: int = 0  # The speakers fill the places from 0 on, without gaps.
    groups: list[Digest] = []  # Files of the index, each a list of GROUP_SIZE speakers; the last may hold fewer.
    buckets: dict[int, Digest] = {}  # Files of the index that find a name.
    no_speech: list[str] = []
    origin: str | None = None  # The fingerprint of the recipe run that made the directory, until someone edits it.


class _Sealed(Struct):
    format_version: int
    checksum: str
    contents: msgspec.Raw


def sealed(record: Any) -> bytes:
    """Returns the record as JSON that carries its own checksum."""
    contents = msgspec.json.encode(record)
    return msgspec.json.encode(_Sealed(FORMAT_VERSION, digest(contents), msgspec.Raw(contents))) + b"\n"


def unsealed(data: bytes, kind: type[Record]) -> Record:
    """Raises ValueError unless the data is as it was sealed."""
    envelope = msgspec.json.decode(data, type=_Sealed)
    if digest(bytes(envelope.contents)) != envelope.checksum:
        raise ValueError("its checksum is wrong")
    return msgspec.json.decode(envelope.contents, type=kind)


def file_name(folder: str, content_digest: str) -> Path:
    return Path(folder, content_digest + SUFFIXES[folder])


def bucket_number(name: str) -> int:
    return int(digest(name.encode(errors="surrogatepass")), 16) % _BUCKETS


def archive_key(speaker: str, kind: str) -> str:
    """The key of one of a speaker's matrices. Holding the name, it ties the archive to its speaker."""
    return speaker if kind == CLEAN else f"{speaker}/{kind}"


def files_named(manifest: Manifest, speakers: Iterable[Speaker]) -> set[Path]:
    """Returns the files that a manifest names itself, and those of these speakers."""
    speakers = list(speakers)
    learnt = [name for own in manifest.background.fitted.values() for name in (own.arrays | own.files).values()]
    return {
        *(file_name("fitted", name) for name in learnt),
        *(file_name("index", name) for name in (*manifest.groups, *manifest.buckets.values())),
        *(file_name("cohort", member.archive) for member in manifest.background.cohort.values()),
        *(file_name("cohort", member.vectors) for member in manifest.background.cohort.values() if member.vectors),
        *(file_name("networks", name) for name in manifest.background.networks.values()),
        *(file_name("stats", speaker.archive) for speaker in speakers),
        *(file_name("stats", recording.archive) for speaker in speakers for recording in speaker.recordings),
    }
