"""The Python interface to a model directory."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from speakerlib.audio.reading import Channel
from speakerlib.data.frames import join
from speakerlib.data.names import display_name, speaker_id
from speakerlib.data.recordings import Audio, features_of_audio
from speakerlib.errors import require
from speakerlib.evaluation.detection import Costs
from speakerlib.evaluation.ranking import REJECTED, best_columns
from speakerlib.frontend.settings import FrontEnd
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.options import build, checked
from speakerlib.scorers.registry import create_scorer
from speakerlib.search.decisions import DECISION_PRIOR, Calibrated, posteriors, score_scale, worth_accepting
from speakerlib.search.gallery import Gallery
from speakerlib.store.models import MANIFEST, Models
from speakerlib.system import System
from speakerlib.training.enrolment import add_recordings, remove_speakers


@dataclass(frozen=True)
class Match:
    """How a recording fits one speaker. Without a calibration, only `score` is known."""

    candidate: str  # Empty when identifying a recording that holds no speech.
    score: float
    accepted: bool | None = None  # None without a calibration or a threshold.
    llr: float | None = None  # The natural log of the likelihood ratio, this speaker against another.
    probability: float | None = None
    p_unknown: float | None = None  # The probability of none of the candidates.

    @property
    def speaker(self) -> str | None:
        """The answer: the candidate, unless rejected."""
        return None if self.accepted is False else self.candidate


def _manifest_state(folder: Path) -> tuple[int, ...] | None:
    try:
        status = os.stat(os.path.join(folder, MANIFEST))
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


class _Snapshot:
    """A model directory as it stood at one moment. A change replaces it whole, so threads may share it."""

    def __init__(self, folder: Path, system: System | None) -> None:
        self.state, self.models = _manifest_state(folder), Models(folder)
        calibrated = Calibrated.of(self.models)
        self._system = system or (calibrated.system if calibrated else System())
        self._shortlist, self._galleries = create_scorer(self._system.scorer).shortlist(), dict[int, Gallery]()
        fits = calibrated and score_scale(calibrated.system) == score_scale(self._system)
        self.calibrated = calibrated if fits else None

    @cached_property
    def front_end(self) -> FrontEnd:
        folder, record = self.models.folder, self.models.front_end or {}
        require(
            "mfcc" in record, f"{folder} cannot read audio, since its MFCC options are unknown; make it with mfcc_conf="
        )
        return build(FrontEnd, record, f"{folder / MANIFEST}: front_end.")

    def gallery(self, answers: int = 1) -> Gallery:
        if answers <= (self._shortlist or answers):
            answers = 1
        if answers not in self._galleries:
            self._galleries[answers] = Gallery.open(self.models.folder, self._system, Engine(), answers)
        return self._galleries[answers]

    def ratios(self, scores: np.ndarray, frames: int) -> np.ndarray | None:
        return self.calibrated.ratios(scores, frames) if self.calibrated else None


class Recognizer:
    """Identifies and verifies speakers, and adds and removes them. Bad input raises `InputError`.

    Decisions minimise the expected cost, where `p_target` is the prior that a claim is true or that the
    voice is enrolled. `threshold` decides on the score instead. By default, scores come from the system that
    the directory is calibrated for. Another `system` gives scores without probabilities.
    """

    def __init__(
        self,
        models: str | os.PathLike[str],
        *,
        p_target: float = DECISION_PRIOR,
        c_miss: float = 1.0,
        c_fa: float = 1.0,
        threshold: float | None = None,
        channel: Channel = None,
        system: System | None = None,
    ) -> None:
        require(isinstance(system, System | None), f"system= takes a System, such as System({system!r})")
        self._folder, self._system = Path(models).absolute(), system
        self._costs = build(Costs, {"p_target": p_target, "c_miss": c_miss, "c_fa": c_fa})
        self._threshold = checked(threshold, float | None, "threshold")
        self._channel = checked(channel, Channel, "channel")
        self._snapshot = _Snapshot(self._folder, system)

    def _current(self) -> _Snapshot:
        """Another process may have added or removed someone."""
        if _manifest_state(self._folder) != self._snapshot.state:
            self._snapshot = _Snapshot(self._folder, self._system)
        return self._snapshot

    @property
    def speakers(self) -> list[str]:
        """The enrolled names, in the order of `score_features`."""
        return [display_name(key) for key in self._current().models.speakers]

    @property
    def is_calibrated(self) -> bool:
        return self._current().calibrated is not None

    def features(self, audio: Audio, sample_rate: float | None = None) -> np.ndarray:
        """(frames of speech, D), by the front end that the models were made with."""
        front_end = self._current().front_end
        return features_of_audio(audio, sample_rate, front_end, self._channel)

    def score_features(self, features: np.ndarray) -> np.ndarray:
        """One score for each of `speakers`, from finished (frames, D) features."""
        return self._score(self._current().gallery(), features)

    def _score(self, gallery: Gallery, features: np.ndarray, wanted: np.ndarray | None = None) -> np.ndarray:
        return gallery.score(join([np.asarray(features)], ["the features"], gallery.ubm.dim, "the UBM"), wanted)[0]

    def _matches(self, keys: list[str], scores: np.ndarray, ratios: np.ndarray | None, top: int) -> list[Match]:
        chances = None if ratios is None else posteriors(ratios, self._costs.p_target)
        matches: list[Match] = []
        for column in best_columns(scores[None], top)[0]:
            score, accepted = float(scores[column]), None
            if score <= REJECTED:
                accepted = False
            elif self._threshold is not None:
                accepted = not matches and score >= self._threshold
            elif chances is not None:
                accepted = not matches and worth_accepting(chances[column], self._costs)
            known = () if chances is None or ratios is None else (ratios[column], chances[column], chances[-1])
            matches.append(Match(display_name(keys[column]), score, accepted, *map(float, known)))
        return matches

    def rank(self, audio: Audio, sample_rate: float | None = None, *, top: int = 5) -> list[Match]:
        """The `top` most likely speakers, best first. At most the first is accepted."""
        require(checked(top, int, "top") >= 1, f"top={top} must be at least 1")
        features, snapshot = self.features(audio, sample_rate), self._current()
        gallery = snapshot.gallery(top)
        if not len(features):
            return [Match("", REJECTED, False)]
        scores = self._score(gallery, features)
        return self._matches(gallery.speakers, scores, snapshot.ratios(scores, len(features)), top)

    def identify(self, audio: Audio, sample_rate: float | None = None) -> Match:
        """Who is speaking. The match's `speaker` is None for a voice that is probably not enrolled."""
        return self.rank(audio, sample_rate, top=1)[0]

    def verify(self, speaker: str, audio: Audio, sample_rate: float | None = None) -> Match:
        """Whether this is the claimed speaker."""
        snapshot = self._current()
        key = speaker_id(speaker, snapshot.models.everyone)
        require(key in snapshot.models.everyone, f"{speaker} is not enrolled in {self._folder}")
        features, gallery = self.features(audio, sample_rate), snapshot.gallery()
        claimed = np.array([other == key for other in gallery.speakers])
        score = self._score(gallery, features, claimed[None]).max(keepdims=True)
        return self._matches([key], score, snapshot.ratios(score, len(features)), 1)[0]

    def add(self, speaker: str, *recordings: Audio, sample_rate: float | None = None) -> int:
        """Adds a speaker, or extends one. Returns how many of the recordings were new."""
        require(recordings, f"there is no recording of {speaker} to add")
        key, features = (
            speaker_id(speaker, self._current().models.everyone),
            [self.features(audio, sample_rate) for audio in recordings],
        )
        for audio, frames in zip(recordings, features, strict=True):
            require(
                len(frames),
                f"{'an array' if isinstance(audio, np.ndarray) else audio} holds no speech; nothing was added",
            )
        return add_recordings(self._folder, key, features)

    def remove(self, *speakers: str) -> None:
        """Deletes their data from the model directory, converted tables included."""
        known = self._current().models.removable
        remove_speakers(self._folder, [speaker_id(speaker, known) for speaker in speakers])
