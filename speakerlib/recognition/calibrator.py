"""From a system's scores to log-likelihood ratios (LLRs), and the calibrators that a model directory keeps."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from speakerlib.errors import InputError, require
from speakerlib.evaluation.calibration import Calibration, can_calibrate, fit_calibration, refine_calibration
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.recognition.cosine_model import CosineModel, references_among
from speakerlib.recognition.gallery import Gallery
from speakerlib.recognition.model_set import Evidence, References
from speakerlib.recognition.pair_model import PairModel
from speakerlib.recognition.policy import FEWEST_FRAMES
from speakerlib.recognition.quality import Judgement, QualityModel
from speakerlib.recognition.references import references_of, tried_on_each_other
from speakerlib.runtime.options import build
from speakerlib.scorers.registry import create_scorer
from speakerlib.store.directory import ModelDirectory
from speakerlib.store.editing import Edit
from speakerlib.store.format2 import SUPERSEDED
from speakerlib.store.records import MANIFEST
from speakerlib.system import FullSystem, System

_FULL_WEIGHT_FRAMES = 100  # Of 50 to 500, this gives the lowest Cllr on clips of 0.06 to 4 s.
_SHIPPED = Path(__file__).parents[1] / "builtin"  # Its manifest has the present weights of the built-in kind.


@dataclass(frozen=True, kw_only=True)
class Calibrator(ABC):
    """Turns the evidence of one system into LLRs, in two steps: `judge`, and then an affine map in `llrs`.

    Its fields are what a model directory stores. A new kind is a subclass that is listed in `_KINDS`.
    """

    kind: ClassVar[str]
    needs_measures: ClassVar[bool] = False  # Whether the evidence must hold quality measures.

    system: FullSystem
    calibration: Calibration  # The affine map.
    c_fa: float = 1.0  # The cost of a false acceptance, unless the user names one.

    def references(self, gallery: Gallery) -> References | None:
        """Returns the enrolled people on whom the evidence must try every test too, if there are any."""
        return None

    def judge(self, evidence: Evidence) -> Judgement:
        """Returns the inputs of the affine map, and which of them are of speech that is too strange to reject."""
        return Judgement(evidence.scores)

    @abstractmethod
    def refitted(self, inputs: np.ndarray, is_target: np.ndarray) -> Self | None:
        """Returns a copy whose affine map suits these trials, or None if they give no usable one."""

    def weights(self, frames: np.ndarray) -> np.ndarray:
        """Returns the share of its LLRs that a test of so many frames keeps."""
        return (frames >= FEWEST_FRAMES).astype(float)

    def llrs(self, inputs: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Maps (tests, models) inputs to LLRs. `frames` counts the speech in each test."""
        llrs = self.calibration.apply(inputs.reshape(1, -1)).reshape(inputs.shape)
        weights = self.weights(frames)[:, None]
        return np.where(llrs > REJECTED, np.where(weights > 0, weights * llrs, 0.0), REJECTED)


@dataclass(frozen=True, kw_only=True)
class LinearCalibrator(Calibrator):
    """Logistic regression on the score alone. `speakerlib calibrate` and the recipes fit one."""

    kind = "linear"

    def refitted(self, inputs: np.ndarray, is_target: np.ndarray) -> Self | None:
        if not can_calibrate(inputs[None], is_target):
            return None
        calibration = fit_calibration(inputs[None], is_target)
        # With a falling slope, the worse a voice fits, the likelier it would be.
        return replace(self, calibration=calibration) if calibration.weights[0] > 0 else None

    def weights(self, frames: np.ndarray) -> np.ndarray:
        """A mean over a few frames is mostly noise. This calibrator does not know so, and must count it for less."""
        return super().weights(frames) * np.minimum(1.0, frames / _FULL_WEIGHT_FRAMES)


@dataclass(frozen=True, kw_only=True)
class QualityCalibrator(Calibrator):
    """The built-in kind. Its `quality` model gives LLRs already, which the affine map only refines."""

    kind = "quality"
    needs_measures = True

    quality: QualityModel
    pairs: PairModel  # For diarization.

    def references(self, gallery: Gallery) -> References | None:
        return references_of(gallery, self.quality)

    def judge(self, evidence: Evidence) -> Judgement:
        return self.quality.judge(evidence)

    def refitted(self, inputs: np.ndarray, is_target: np.ndarray) -> Self:
        return replace(self, calibration=refine_calibration(inputs, is_target))


@dataclass(frozen=True, kw_only=True)
class NetworkCalibrator(Calibrator):
    """The kind that is shipped for a speaker network. It heeds how much was heard, so the network may stop early."""

    kind = "network"
    needs_measures = True

    model: CosineModel

    def references(self, gallery: Gallery) -> References | None:
        return references_among(*tried_on_each_other(gallery))

    def judge(self, evidence: Evidence) -> Judgement:
        return Judgement(self.model.llrs(evidence))

    def refitted(self, inputs: np.ndarray, is_target: np.ndarray) -> Self:
        return replace(self, calibration=refine_calibration(inputs, is_target))


_KINDS: dict[str, type[Calibrator]] = {
    kind.kind: kind for kind in (LinearCalibrator, QualityCalibrator, NetworkCalibrator)
}


def _present_records(directory: ModelDirectory) -> Iterator[dict[str, Any]]:
    """A superseded built-in calibration gets the shipped weights, and keeps its system and the user's affine map."""
    for record in directory.background.calibrations:
        if record.get("kind") != SUPERSEDED:
            yield dict(record)
        elif (shipped := ModelDirectory.open(_SHIPPED).background).ubm == directory.background.ubm:
            yield shipped.calibrations[0] | {key: record[key] for key in ("system", "calibration")}


def stored_calibrators(directory: ModelDirectory) -> list[Calibrator]:
    """Returns one for each calibrated system. The first is the default."""
    calibrators = []
    for record in _present_records(directory):
        where = f"{directory.folder / MANIFEST}: calibration"
        kind = record.pop("kind", None)
        require(kind in _KINDS, f"{where} is of the unknown kind {kind}; upgrade speakerlib")
        calibrators.append(build(_KINDS[kind], record, f"{where}."))
    return calibrators


def store_calibrators(edit: Edit, calibrators: list[Calibrator]) -> None:
    """Replaces all that the directory keeps."""
    edit.manifest.background.calibrations = [{"kind": own.kind, **asdict(own)} for own in calibrators]


def keep_calibrator(directory: ModelDirectory, edit: Edit, new: Calibrator, as_default: bool = False) -> None:
    """Stores a calibrator in place of that of its own system, or else beside the others."""
    kept = [new if are_alike(own.system, new.system) else own for own in stored_calibrators(directory)]
    others = [own for own in kept if own is not new]
    store_calibrators(edit, [new, *others] if as_default or new in kept[:1] else [*others, new])


def system_of(directory: ModelDirectory, choice: System) -> FullSystem:
    """Returns the system that scores this directory when a user asks for `choice`."""
    calibrators = stored_calibrators(directory)
    is_of_vectors = directory.background.networks or not directory.background.has_frames
    uncalibrated = FullSystem("vector") if is_of_vectors else None
    system = choice.settled(calibrators[0].system if calibrators else uncalibrated)
    # A choice of norm=none may keep its norm_top, as one point of a sweep does.
    is_idle = choice.norm_top is not None and choice.norm is None and system.norm == "none"
    require(not is_idle, f"norm_top={choice.norm_top} does nothing without a norm; add one, such as norm=s")
    return system


def calibrator_for(directory: ModelDirectory, system: FullSystem) -> Calibrator | None:
    return next((own for own in stored_calibrators(directory) if are_alike(own.system, system)), None)


def are_alike(own: FullSystem, system: FullSystem) -> bool:
    """Whether one calibration holds for both. The selector hardly changes scores, and a shortlist changes none."""
    if own.scorer != system.scorer:
        scorer = create_scorer(system.scorer)
        try:
            if scorer != create_scorer(own.scorer):
                return False
        except InputError:  # A stored scorer that is gone, or may not be imported, stops no other.
            return False
    if system.norm == "none":  # Then no cohort is used, whatever its size.
        system = replace(system, norm_top=own.norm_top)
    return own == replace(system, scorer=own.scorer, selector=own.selector, shortlist=own.shortlist)
