"""Reads one revision of a model directory. Readers take no lock and write nothing."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import msgspec
import numpy as np

from speakerlib.audio.conditions import CLEAN
from speakerlib.data.vectors import VECTOR_KEYS, XVECTORS
from speakerlib.errors import DamagedStoreError, InputError, require
from speakerlib.frontend.settings import RECORD, FrontEnd, Mfcc
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.statistics import ByCondition, Statistics
from speakerlib.kaldi.matrix import read_object, read_token
from speakerlib.networks.speaker import SpeakerNetwork, network_of
from speakerlib.runtime.files import digest, read_json
from speakerlib.runtime.options import build
from speakerlib.scorers.base import Fitted, Scorer
from speakerlib.scorers.learning import inputs_of, learners, with_fitted
from speakerlib.store import format1, format2
from speakerlib.store.index import Index, decode_group
from speakerlib.store.records import (
    FORMAT_VERSION,
    MANIFEST,
    NEXT_UBM,
    SPEAKER_NETWORK,
    UBM_FILE,
    Manifest,
    Recording,
    Speaker,
    archive_key,
    file_name,
    files_named,
    unsealed,
)

Result = TypeVar("Result")

_RESTORE = "restore it from a backup"


class ChangedError(InputError):
    """An edit has erased a file of the revision that was being read."""


class _Version(msgspec.Struct):
    format_version: int


def is_model_directory(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def require_model_directory(folder: Path) -> None:
    if not is_model_directory(folder):
        lost = (folder / "stats").is_dir() and (folder / UBM_FILE).is_file()
        require(not lost, f"{folder / MANIFEST} is missing; {_RESTORE}", DamagedStoreError)
        raise InputError(f"{folder} is not a model directory (it has no {MANIFEST}); speakerlib create makes one")


def reading(
    folder: Path, action: Callable[["ModelDirectory"], Result], latest: "ModelDirectory | None" = None
) -> Result:
    """Runs an action on one revision whole. If an edit erases a file that it needs, it starts over on the new one.

    `latest` is a revision that the caller has open, and serves if it is still current.
    """
    while True:
        with suppress(ChangedError):
            return action(latest if latest and latest.is_current() else ModelDirectory.open(folder))


@lru_cache(maxsize=2)
def _ready_scorers(folder: Path, learnt: str) -> dict[tuple[type, str], Scorer]:
    return {}


@lru_cache(maxsize=2)
def _loaded_network(path: Path) -> list[SpeakerNetwork]:
    """Returns where the revisions of a directory keep their network, which takes long to read and to load."""
    return []


class ModelDirectory:
    """A model directory as it stood at one moment. Files are read, and checked, when they are first needed."""

    def __init__(self, folder: Path, manifest_bytes: bytes) -> None:
        self.folder = folder
        self._manifest_bytes = manifest_bytes
        self.unwritten: dict[Path, bytes] = {}  # Files that an older format lacks.
        try:
            self.version = msgspec.json.decode(manifest_bytes, type=_Version).format_version
            if self.version == FORMAT_VERSION:
                self.manifest = unsealed(manifest_bytes, Manifest)
            elif self.version == 2:
                self.manifest = format2.upgraded_manifest(manifest_bytes)
            elif self.version == 1:
                self.manifest, self.unwritten = format1.upgraded(folder, manifest_bytes)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise DamagedStoreError(f"{folder / MANIFEST} is damaged; {_RESTORE}") from None
        require(
            1 <= self.version <= FORMAT_VERSION,
            f"{folder / MANIFEST} has format version {self.version}, so it is damaged or newer; "
            f"{_RESTORE}, or upgrade speakerlib, which reads {FORMAT_VERSION}",
            DamagedStoreError,
        )
        self.background = self.manifest.background
        self.index = Index(
            self.manifest, self.index_file, format2.upgraded_group if self.version == 2 else decode_group
        )

    @staticmethod
    def open(folder: Path) -> "ModelDirectory":
        require_model_directory(folder)
        return ModelDirectory(folder.absolute(), (folder / MANIFEST).read_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelDirectory, (self.folder, self._manifest_bytes)

    def is_current(self) -> bool:
        try:
            return (self.folder / MANIFEST).read_bytes() == self._manifest_bytes
        except OSError:
            return False

    def _refuse(self, name: Path | str, remedy: str = _RESTORE) -> NoReturn:
        require(self.is_current(), f"{self.folder} changed while it was read; run the step again", ChangedError)
        raise DamagedStoreError(f"{self.folder / name} is missing or damaged; {remedy}")

    def _content(self, name: Path | str, expected: str) -> bytes | None:
        """Returns the file's bytes, or None unless it is there and has this digest."""
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
            if digest(content := (self.folder / name).read_bytes()) == expected:
                return content
        return None

    def _read(self, name: Path, remedy: str = _RESTORE) -> bytes:
        content = self.unwritten.get(name) or self._content(name, name.stem)
        return self._refuse(name, remedy) if content is None else content

    def _matrices(self, name: Path, remedy: str) -> dict[str, np.ndarray]:
        stream = io.BytesIO(self._read(name, remedy))
        return {key.decode(): read_object(stream) for key in iter(lambda: read_token(stream), b"")}

    def index_file(self, name: str) -> bytes:
        return self._read(file_name("index", name))

    @cached_property
    def ubm(self) -> DiagGmm:
        # In this order, a reader finds a new UBM also while it is being renamed.
        content = self._content(NEXT_UBM, self.background.ubm) or self._content(UBM_FILE, self.background.ubm)
        if content is None:
            self._refuse(UBM_FILE, "it is not the UBM that the speakers were enrolled with; restore it or enroll again")
        return DiagGmm.read(self.folder / UBM_FILE, content)

    @cached_property
    def network(self) -> SpeakerNetwork | None:
        """The speaker network that the directory was made with, if any."""
        if SPEAKER_NETWORK not in self.background.networks:
            return None
        name = file_name("networks", self.background.networks[SPEAKER_NETWORK])
        kept = _loaded_network(self.folder / name)
        if not kept:
            kept.append(network_of(self._read(name), str(self.folder / name)))
        return kept[0]

    def inputs_for(self, scorer: Scorer) -> set[str]:
        """Returns what the scorer reads of speech, and refuses one that needs more than the speakers have."""
        inputs = inputs_of(scorer)
        problem = f"the speakers of {self.folder} were enrolled without"
        remedy = f"make the models with network=, or enroll from data with an {XVECTORS}"
        require("vectors" not in inputs or self.background.vector_dim, f"{problem} vectors; {remedy}")
        require("frames" not in inputs or self.background.has_frames, f"{problem} a UBM; give scorer=vector")
        return inputs

    @cached_property
    def front_end(self) -> FrontEnd:
        record = self.background.front_end or {}
        require(self.background.has_frames, f"{self.folder} cannot read audio; give data= with an {XVECTORS}")
        problem = f"{self.folder} cannot read audio, since its MFCC options are unknown; make it with mfcc_conf="
        require("mfcc" in record, problem)
        return build(FrontEnd, record, f"{self.folder / MANIFEST}: front_end.")

    @property
    def frame_seconds(self) -> float:
        """The time from one frame to the next. It is Kaldi's usual one where the features are of unknown origin."""
        return (self.background.front_end or {}).get("mfcc", {}).get("frame_shift", Mfcc.frame_shift) / 1000

    def __contains__(self, name: object) -> bool:
        """Whether this is a model or its owner, or someone whose enrolment held no speech."""
        return isinstance(name, str) and (bool(self.index.places(name)) or name in self.manifest.no_speech)

    def enrolment(self, speaker: Speaker, recording: Recording | None = None) -> ByCondition:
        """Returns the statistics of all of a speaker's speech, or of one of their recordings."""
        name = file_name("stats", (recording or speaker).archive)
        matrices = self._matrices(name, f"{_RESTORE}, or remove the speaker {speaker.name}")
        clean = matrices.pop(archive_key(speaker.name, CLEAN), None)
        if clean is None or clean.shape != (self.ubm.size, self.ubm.dim + 1):
            self._refuse(MANIFEST, f"it gives {speaker.name} the statistics of someone else; {_RESTORE}")
        return {CLEAN: clean} | {key.rpartition("/")[2]: matrix for key, matrix in matrices.items()}

    def statistics(self, speakers: Sequence[Speaker]) -> Statistics:
        return self.stacked([self.enrolment(speaker) for speaker in speakers])

    def stacked(self, enrolments: Sequence[ByCondition]) -> Statistics:
        """Returns them as a scorer takes them, with zeros for a condition that someone lacks."""
        nothing = np.zeros_like(enrolments[0][CLEAN])
        clean, *copies = (
            np.stack([enrolment.get(condition, nothing) for enrolment in enrolments])
            for condition in (CLEAN, *self.background.conditions)
        )
        statistics = Statistics.unpack(clean, copies)
        if VECTOR_KEYS[0] in enrolments[0]:
            none = np.zeros_like(enrolments[0][VECTOR_KEYS[0]])
            statistics.vectors = np.array([[own.get(key, none)[0] for key in VECTOR_KEYS] for own in enrolments])
        return statistics

    def fitted(self, key: str) -> Fitted:
        """What the scorer with this `fit_key` has learnt."""
        record = self.background.fitted.get(key)
        if record is None:
            remedy = f"run speakerlib fit models={self.folder} data=BACKGROUND with the same scorer="
            raise InputError(f"{key} must first learn from other people's speech; {remedy}")
        contents = {name: self._read(file_name("fitted", own)) for name, own in (record.arrays | record.files).items()}
        return contents | {name: np.load(io.BytesIO(contents[name])) for name in record.arrays}

    def fitted_scorer(self, scorer: Scorer) -> Scorer:
        """Getting one ready takes longer than an edit or a question, so the revisions of a directory share it."""
        learnt = [self.background.fitted.get(key) for key in learners([scorer])]
        if not learnt:
            return scorer
        ready = _ready_scorers(self.folder, repr(learnt))
        if (key := (type(scorer), repr(scorer))) not in ready:
            ready[key] = with_fitted(scorer, self.fitted)
        return ready[key]

    def background_files(self) -> dict[Path, bytes]:
        """Returns all the files that the background names, but for the UBM."""
        return {name: self._read(name) for name in files_named(Manifest(self.background), [])}

    @cached_property
    def cohort_owners(self) -> list[str]:
        """The speaker of each of `cohort_features`."""
        return [name for name, member in sorted(self.background.cohort.items()) for _ in range(member.utterances)]

    def cohort_features(self) -> list[np.ndarray]:
        utterances: list[np.ndarray] = []
        for name, member in sorted(self.background.cohort.items()):
            own = self._matrices(file_name("cohort", member.archive), f"{_RESTORE}, or remove the speaker {name}")
            if len(own) != member.utterances or any(frames.shape[1:] != (self.ubm.dim,) for frames in own.values()):
                self._refuse(MANIFEST)
            utterances += own.values()
        return utterances

    def cohort_vectors(self) -> list[np.ndarray]:
        """Returns one for each of `cohort_features`."""
        archives = [member.vectors for _, member in sorted(self.background.cohort.items())]
        require(all(archives), f"norm= needs a cohort with vectors, and that of {self.folder} has none; give norm=none")
        return [row for own in archives for row in self._matrices(file_name("cohort", str(own)), _RESTORE)["vectors"]]

    def is_whole(self) -> bool:
        """Reads every file."""
        try:
            return all(map(self._read, files_named(self.manifest, self.index))) and self.ubm.size > 0
        except DamagedStoreError:
            return False


def front_end_of_ubm(path: Path) -> dict[str, Any] | None:
    """What is recorded beside a UBM that we trained or that lies in a model directory."""
    if not is_model_directory(path.parent):
        return read_json(path.with_name(RECORD)) if path.with_name(RECORD).exists() else None
    background = ModelDirectory.open(path.parent).background
    whole = path.name != UBM_FILE or digest(path.read_bytes()) == background.ubm
    require(whole, f"{path} is not the UBM that its directory was made with; {_RESTORE}", DamagedStoreError)
    return background.front_end
