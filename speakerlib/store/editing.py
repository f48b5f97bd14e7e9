"""Edits a model directory. Writers take turns, and an edit takes effect whole or not at all.

New files wait in a staging folder, reach the disk, and move in beside the old ones. Replacing the manifest commits the
edit, and only then are the old files erased. The staging folder goes last, so finding one means that a writer was
killed, and the next writer finishes the erasing.
"""

import io
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from speakerlib.audio.conditions import CLEAN
from speakerlib.errors import first_few, require
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.statistics import ByCondition
from speakerlib.kaldi.writing import archive_of
from speakerlib.networks.speaker import SpeakerNetwork
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import LOCK, STAGING, digest, locked, sync, writing_to
from speakerlib.scorers.base import Fitted
from speakerlib.store import format1, tables
from speakerlib.store.directory import ModelDirectory, is_model_directory, require_model_directory
from speakerlib.store.index import IndexEditor
from speakerlib.store.records import (
    CONVERTED,
    DIGEST_PATTERN,
    FORMAT_VERSION,
    MANIFEST,
    NEXT_UBM,
    SPEAKER_NETWORK,
    SUFFIXES,
    UBM_FILE,
    Background,
    CohortSpeaker,
    FittedFiles,
    Manifest,
    Recording,
    Speaker,
    archive_key,
    file_name,
    files_named,
    sealed,
)

_MANY_FILES = 256


class Edit:
    """Changes that take effect together. `before` is the revision that they replace, if there is one."""

    def __init__(self, folder: Path, before: ModelDirectory | None, manifest: Manifest) -> None:
        self.manifest = manifest
        self.index = IndexEditor(manifest, self._index_file)
        self.changed_groups: list[int] = []  # Known after the commit.
        self._folder = folder
        self._before = before
        self._staged: set[Path] = set()

    def _index_file(self, name: str) -> bytes:
        assert self._before
        return self._before.index_file(name)

    def stage(self, name: Path, content: bytes | memoryview) -> None:
        path = self._folder / STAGING / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        self._staged.add(name)

    def _store(self, folder: str, content: bytes | memoryview) -> str:
        name = digest(content)
        self.stage(file_name(folder, name), content)
        return name

    def _store_matrices(self, folder: str, matrices: Mapping[str, np.ndarray]) -> str:
        return self._store(folder, archive_of({key: matrix.astype(np.float32) for key, matrix in matrices.items()})[0])

    def _store_statistics(self, name: str, statistics: ByCondition) -> str:
        return self._store_matrices("stats", {archive_key(name, kind): matrix for kind, matrix in statistics.items()})

    def store_recording(self, name: str, statistics: ByCondition, digests: Sequence[str]) -> Recording:
        """Stores the statistics of a recording of this speaker, and returns its record for `set_speaker`."""
        frames = round(float(statistics[CLEAN][:, -1].sum(dtype=np.float64)))
        return Recording(list(digests), self._store_statistics(name, statistics), frames)

    def set_speaker(self, speaker: Speaker, total: ByCondition, replacing: str | None = None) -> None:
        """`total` is the sum of the statistics of the speaker's recordings. It gives the speaker a new archive."""
        first, *others = speaker.recordings
        archive = self._store_statistics(speaker.name, total) if others else first.archive
        self.index.put(replace(speaker, archive=archive), replacing)
        if speaker.name in self.manifest.no_speech:
            self.manifest.no_speech.remove(speaker.name)

    def set_cohort_speaker(
        self, name: str, utterances: Mapping[str, np.ndarray], vectors: Sequence[np.ndarray] = ()
    ) -> None:
        archive = self._store_matrices("cohort", utterances)
        of_vectors = self._store_matrices("cohort", {"vectors": np.array(vectors)}) if vectors else None
        self.manifest.background.cohort[name] = CohortSpeaker(archive, len(utterances), of_vectors)

    def set_network(self, network: SpeakerNetwork) -> None:
        """Keeps a copy, so that the directory works offline and no upgrade changes its vectors."""
        self.manifest.background.networks[SPEAKER_NETWORK] = self._store("networks", network.content)
        self.manifest.background.vector_dim = network.dim

    def set_fitted(self, key: str, fitted: Fitted) -> None:
        record = self.manifest.background.fitted[key] = FittedFiles({}, {})
        for name, value in fitted.items():
            if isinstance(value, bytes):
                record.files[name] = self._store("fitted", value)
            else:
                stream = io.BytesIO()
                np.save(stream, np.ascontiguousarray(value).reshape(value.shape), allow_pickle=False)
                record.arrays[name] = self._store("fitted", stream.getbuffer())

    def adopt_background(self, other: ModelDirectory) -> None:
        """Copies another directory's background, so that no upgrade can change what the speakers were enrolled with."""
        assert other.background.ubm == self.manifest.background.ubm
        self.manifest.background = deepcopy(other.background)
        for name, content in other.background_files().items():
            self.stage(name, content)

    def remove(self, name: str) -> None:
        """Removes a person's model, and those of their single utterances."""
        while places := self.index.places(name):
            self.index.delete(places[-1])
        self.manifest.no_speech = [other for other in self.manifest.no_speech if other != name]

    def prepare(self) -> None:
        """Brings every new file to the disk, still out of the readers' sight."""
        self.index.save(lambda content: self._store("index", content))
        groups = zip_longest(self._before.manifest.groups if self._before else [], self.manifest.groups)
        self.changed_groups = [number for number, (old, new) in enumerate(groups) if old != new]
        self.stage(Path(MANIFEST), sealed(self.manifest))
        paths = [self._folder / STAGING / name for name in self._staged]
        # These threads use no processor, and the disk serves them together.
        waiters = Engine(8 if len(paths) > _MANY_FILES else 1)
        list(waiters.map(sync, paths))

    def commit(self) -> None:
        folder = self._folder
        outdated = self._outdated_files()
        new_files = sorted(self._staged - {Path(MANIFEST)})
        for name in new_files:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / STAGING / name).replace(folder / name)
        _sync_folders(folder, new_files)
        self._drop_outdated_tables()
        (folder / STAGING / MANIFEST).replace(folder / MANIFEST)
        sync(folder)
        if self._before and self._before.version == FORMAT_VERSION:
            _finish(folder, self.manifest.background.ubm, outdated)
        else:
            _recover(folder)

    def _outdated_files(self) -> set[Path]:
        """Only the changed groups can differ, so the others are not read."""
        if self._before is None:
            return set()
        old, new = (
            [speaker for n in self.changed_groups if n < len(index.manifest.groups) for speaker in index.group(n)]
            for index in (self._before.index, self.index)
        )
        return files_named(self._before.manifest, old) - files_named(self.manifest, new)

    def _drop_outdated_tables(self) -> None:
        """Runs before the commit, so that no kill can leave a removed person's rows behind."""
        before = self._before
        background = self.manifest.background
        if not before or before.version == 1 or before.background.ubm != background.ubm:
            tables.drop_all(self._folder)
            return
        if before.background.cohort != background.cohort:
            tables.drop_cohort_tables(self._folder)
        tables.drop_groups(self._folder, self.changed_groups)


def _sync_folders(folder: Path, names: Sequence[Path] | set[Path]) -> None:
    for parent in {folder, *((folder / name).parent for name in names)}:
        sync(parent)


def _finish(folder: Path, ubm: str | None, outdated: set[Path]) -> None:
    """Does what follows a commit. `ubm` is the digest of the committed UBM."""
    if (folder / NEXT_UBM).exists():
        if digest((folder / NEXT_UBM).read_bytes()) == ubm:
            (folder / NEXT_UBM).replace(folder / UBM_FILE)
        else:
            (folder / NEXT_UBM).unlink()
    for name in outdated:
        (folder / name).unlink(missing_ok=True)
    _sync_folders(folder, outdated)
    shutil.rmtree(folder / STAGING)


def _recover(folder: Path) -> None:
    """Erases whatever the manifest does not name. Unlike an edit, this looks at every file."""
    directory = ModelDirectory.open(folder) if is_model_directory(folder) else None
    present = {
        Path(name, path.name)
        for name, suffix in SUFFIXES.items()
        for path in (folder / name).glob(f"*{suffix}")
        if re.fullmatch(DIGEST_PATTERN, path.stem)
    }
    if directory is None:
        _finish(folder, None, present)
        return
    if directory.version > 1:
        present.add(Path(format1.PUBLISHED))
    _finish(folder, directory.background.ubm, present - files_named(directory.manifest, directory.index))


class Writer:
    """The one writer of a directory, for as long as `writing` lasts."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def directory(self) -> ModelDirectory:
        return ModelDirectory.open(self.folder)

    @contextmanager
    def changing(self, before: ModelDirectory) -> Iterator[Edit]:
        """An edit of the present revision. It migrates a directory of an older format."""
        manifest = deepcopy(before.manifest)
        manifest.origin = None
        with self._editing(before, manifest) as edit:
            for name, content in before.unwritten.items():
                edit.stage(name, content)
            if before.version != FORMAT_VERSION:
                edit.index.migrate(before.index)
            yield edit

    @contextmanager
    def creating(self, ubm: DiagGmm, front_end: dict[str, Any] | None) -> Iterator[Edit]:
        """An edit that starts from nothing. It replaces a model directory that enrolment alone has made."""
        folder = self.folder
        content = ubm.to_bytes()
        before = self.directory if is_model_directory(folder) else None
        if before:
            added = [speaker.name for speaker in before.index if any(own.added for own in speaker.recordings)]
            require(
                not added, f"{folder} holds added recordings of {first_few(added)}; choose another out=, or delete it"
            )
        with self._editing(before, Manifest(Background(digest(content), front_end))) as edit:
            edit.stage(Path(NEXT_UBM), content)
            yield edit

    def migrate(self) -> None:
        if (before := self.directory).version != FORMAT_VERSION:
            with self.changing(before) as edit:
                edit.manifest.origin = before.manifest.origin

    @contextmanager
    def _editing(self, before: ModelDirectory | None, manifest: Manifest) -> Iterator[Edit]:
        staging = self.folder / STAGING
        staging.mkdir()
        manifest.revision = before.manifest.revision + 1 if before else 0
        try:
            edit = Edit(self.folder, before, manifest)
            yield edit
            edit.prepare()
            sync(self.folder)  # The staging folder marks the edit as unfinished, after a power cut too.
        except BaseException:
            shutil.rmtree(staging, ignore_errors=True)
            raise
        edit.commit()


@contextmanager
def writing(folder: Path, new_ubm: DiagGmm | None = None) -> Iterator[Writer]:
    """Waits for other writers, never for readers. With `new_ubm`, the folder need not be a model directory yet."""
    if new_ubm is None:
        require_model_directory(folder)
    elif not is_model_directory(folder):
        _require_free(folder, new_ubm)
        folder.mkdir(parents=True, exist_ok=True)
        sync(folder.absolute().parent)
    with locked(folder / LOCK), writing_to(folder):
        if (folder / STAGING).exists():
            _recover(folder)
        yield Writer(folder.absolute())


def _require_free(folder: Path, ubm: DiagGmm) -> None:
    require(folder.is_dir() or not folder.exists(), f"{folder} is a file; name a folder to write")
    other_ubm = (folder / UBM_FILE).exists() and DiagGmm.read(folder / UBM_FILE).to_bytes() != ubm.to_bytes()
    # Statistics without a manifest are a damaged directory's, unless a first enrolment was killed.
    orphans = (folder / "index").exists() and not (folder / STAGING).exists()
    in_the_way = other_ubm or orphans or (folder / CONVERTED).exists() or (folder / "utt2spk").exists()
    require(not in_the_way, f"{folder} holds other data and is not a model directory; choose another out=")
