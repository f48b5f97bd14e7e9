"""The model directory: a UBM, and each speaker's sufficient statistics in an archive of its own.

Archives are named by their content and never change. Replacing the manifest commits a change, and
whatever it no longer names is then deleted. docs/formats.md describes the layout.
"""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.errors import first_few, require
from speakerlib.frontend.settings import RECORD
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.statistics import Statistics
from speakerlib.kaldi.script import read_archive
from speakerlib.kaldi.writing import archive_of
from speakerlib.runtime.files import LOCK, digest, fingerprint, locked, output_folder, read_json, write_json

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
UBM_FILE = "final.dubm"
CONVERTED = "converted"
_ARCHIVE_FOLDERS = {"speakers": "stats", "cohort": "cohort"}
_ARCHIVE_NAME = re.compile(r"[0-9a-f]{16}")


class Models:
    """A model directory as it stood when it was opened."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.manifest = _read_manifest(folder)
        self.ubm = DiagGmm.read(folder / UBM_FILE)
        same = digest((folder / UBM_FILE).read_bytes()) == self.manifest["ubm"]
        require(
            same, f"{folder / UBM_FILE} is not the UBM that the speakers were enrolled with; restore it or enroll again"
        )
        self.speakers: list[str] = sorted(self.manifest["speakers"])
        self.front_end: dict[str, Any] | None = self.manifest["front_end"]

    def revision(self, part: str) -> str:
        """Changes whenever the "speakers" or the "cohort" do."""
        return self._revisions[part]

    @cached_property
    def _revisions(self) -> dict[str, str]:
        archives = {part: [record["archive"] for record in self.manifest[part].values()] for part in _ARCHIVE_FOLDERS}
        return {part: fingerprint(self.manifest["ubm"], "".join(sorted(names))) for part, names in archives.items()}

    @cached_property
    def everyone(self) -> set[str]:
        """The speakers, and those whose enrolment held no speech."""
        return {*self.speakers, *self.manifest["no_speech"]}

    def matrices(self, part: str, speaker: str) -> list[np.ndarray]:
        name = self.manifest[part][speaker]["archive"]
        path = self.folder / _ARCHIVE_FOLDERS[part] / f"{name}.ark"
        whole = path.is_file() and digest(path.read_bytes()) == name
        require(whole, f"{path}, of the speaker {speaker}, is missing or damaged; restore it, or remove the speaker")
        return [matrix for _, matrix in read_archive(path)]

    def statistics(self, speakers: Sequence[str]) -> Statistics:
        packed = np.stack([self.matrices("speakers", speaker)[0] for speaker in speakers])
        require(
            packed.shape[1:] == (self.ubm.size, self.ubm.dim + 1), f"the statistics in {self.folder} do not fit its UBM"
        )
        return Statistics.unpack(packed)

    @cached_property
    def owners(self) -> list[str]:
        """The person behind each of `speakers`."""
        return [self.manifest["speakers"][name].get("owner", name) for name in self.speakers]

    @cached_property
    def removable(self) -> set[str]:
        """Every name that the directory holds data under."""
        return {*self.everyone, *self.owners, *self.manifest["cohort"]}

    @property
    def cohort_owners(self) -> list[str]:
        """The speaker of each of `cohort_features`."""
        return [
            speaker for speaker, record in sorted(self.manifest["cohort"].items()) for _ in range(record["utterances"])
        ]

    def cohort_features(self) -> list[np.ndarray]:
        matrices = [
            frames for speaker in sorted(self.manifest["cohort"]) for frames in self.matrices("cohort", speaker)
        ]
        require(
            all(m.shape[1:] == (self.ubm.dim,) for m in matrices), f"the cohort in {self.folder} does not fit its UBM"
        )
        return matrices


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    require(
        path.is_file(), f"{folder} is not a model directory (it has no {MANIFEST}); make one with speakerlib enroll"
    )
    manifest = read_json(path)
    try:
        version = manifest["format_version"]
        require(
            version == FORMAT_VERSION,
            f"{folder} has format version {version}; upgrade speakerlib, which reads {FORMAT_VERSION}",
        )
        records = [record for part in _ARCHIVE_FOLDERS for record in manifest[part].values()]
        sound = all(_ARCHIVE_NAME.fullmatch(record["archive"]) for record in records)
        sound &= manifest.keys() >= _new_manifest("", None).keys()
    except (KeyError, TypeError, AttributeError):
        sound = False
    require(sound, f"{path} is damaged; restore it or enroll again")
    return manifest


def front_end_of_ubm(path: Path) -> dict[str, Any] | None:
    """What is recorded beside a UBM that we trained or that lies in a model directory."""
    if path.with_name(MANIFEST).exists():
        return _read_manifest(path.parent)["front_end"]
    return read_json(path.with_name(RECORD)) if path.with_name(RECORD).exists() else None


def _new_manifest(ubm: str, front_end: Mapping[str, Any] | None) -> dict[str, Any]:
    empty: dict[str, Any] = {"speakers": {}, "no_speech": [], "cohort": {}, "calibration": None}
    return {"format_version": FORMAT_VERSION, "ubm": ubm, "front_end": front_end, **empty}


class Change:
    """Edits that take effect together."""

    def __init__(self, staging: Path, manifest: dict[str, Any]) -> None:
        self.manifest, self._staging = manifest, staging

    def _store(self, part: str, matrices: Mapping[str, np.ndarray]) -> str:
        content = archive_of({key: matrix.astype(np.float32) for key, matrix in matrices.items()})[0]
        name, folder = digest(content), self._staging / _ARCHIVE_FOLDERS[part]
        folder.mkdir(exist_ok=True)
        (folder / f"{name}.ark").write_bytes(content)
        return name

    def set_speaker(self, speaker: str, packed: np.ndarray, recordings: list[str], owner: str | None = None) -> None:
        """`recordings` are digests of the features, by which one that is added again is recognised.

        `owner` is the speaker of a model that is named after one utterance.
        """
        archive, frames = self._store("speakers", {speaker: packed}), round(float(packed[:, -1].sum(dtype=np.float64)))
        self.manifest["speakers"][speaker] = {"archive": archive, "frames": frames, "recordings": recordings}
        if owner not in (None, speaker):
            self.manifest["speakers"][speaker]["owner"] = owner
        if speaker in self.manifest["no_speech"]:
            self.manifest["no_speech"].remove(speaker)

    def set_cohort_speaker(self, speaker: str, utterances: Mapping[str, np.ndarray]) -> None:
        self.manifest["cohort"][speaker] = {"archive": self._store("cohort", utterances), "utterances": len(utterances)}

    def remove(self, speaker: str) -> None:
        for part in _ARCHIVE_FOLDERS:
            self.manifest[part].pop(speaker, None)
        self.manifest["no_speech"] = [other for other in self.manifest["no_speech"] if other != speaker]


@contextmanager
def reading(folder: Path) -> Iterator[Models]:
    """No writer changes the directory meanwhile."""
    with locked(folder / LOCK, shared=True):
        yield Models(folder)


@contextmanager
def holding(folder: Path) -> Iterator[Models]:
    """No one else reads or changes the directory meanwhile."""
    _read_manifest(folder)
    with locked(folder / LOCK):
        yield Models(folder)


@contextmanager
def changing(folder: Path) -> Iterator[tuple[Models, Change]]:
    _read_manifest(folder)
    with _committing(folder, {}) as change:
        models = Models(folder)
        change.manifest = deepcopy(models.manifest)
        yield models, change


@contextmanager
def creating(folder: Path, ubm: DiagGmm, front_end: Mapping[str, Any] | None) -> Iterator[Change]:
    """Replaces the model directory, if `folder` is one and enrolment alone made it."""
    content = ubm.to_bytes()
    if (folder / MANIFEST).exists():
        added = [name for name, record in _read_manifest(folder)["speakers"].items() if record.get("added")]
        require(not added, f"{folder} holds added recordings of {first_few(added)}; choose another out=, or delete it")
    else:
        other_ubm = (folder / UBM_FILE).exists() and DiagGmm.read(folder / UBM_FILE).to_bytes() != content
        in_the_way = other_ubm or (folder / CONVERTED).exists() or (folder / "utt2spk").exists()
        require(not in_the_way, f"{folder} holds other data and is not a model directory; choose another out=")
    with _committing(folder, _new_manifest(digest(content), front_end), content) as change:
        yield change


@contextmanager
def _committing(folder: Path, manifest: dict[str, Any], ubm: bytes | None = None) -> Iterator[Change]:
    def sweep() -> None:
        for part, name in _ARCHIVE_FOLDERS.items():
            used = {record["archive"] for record in change.manifest[part].values()}
            for path in (folder / name).glob("*.ark"):
                if _ARCHIVE_NAME.fullmatch(path.stem) and path.stem not in used:
                    path.unlink()

    with output_folder(folder, MANIFEST, sweep) as staging:
        change = Change(staging, manifest)
        yield change
        if ubm:
            (staging / UBM_FILE).write_bytes(ubm)
        write_json(staging / MANIFEST, change.manifest)
        before = read_json(folder / MANIFEST) if (folder / MANIFEST).exists() else {}
        if (
            any(before.get(part) != change.manifest[part] for part in ("ubm", *_ARCHIVE_FOLDERS))
            and (folder / CONVERTED).exists()
        ):
            shutil.rmtree(folder / CONVERTED)
