"""A model directory's calibration, and decisions from it."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from speakerlib.evaluation.calibration import Calibration
from speakerlib.evaluation.detection import Costs
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.runtime.options import build
from speakerlib.scorers.registry import create_scorer
from speakerlib.store.models import MANIFEST, Models, changing
from speakerlib.system import System

DECISION_PRIOR = 0.5
_FULL_WEIGHT_FRAMES = 100
_FEWEST_FRAMES = 15  # Fewer told speakers apart no better than chance.


@dataclass(frozen=True)
class Calibrated:
    """A calibration, and the system whose scores it is for."""

    system: System
    calibration: Calibration

    @staticmethod
    def of(models: Models) -> "Calibrated | None":
        record = models.manifest["calibration"]
        return build(Calibrated, record, f"{models.folder / MANIFEST}: calibration.") if record else None

    def ratios(self, scores: np.ndarray, frames: int) -> np.ndarray:
        """Of one recording. A mean over a few frames is mostly noise, so it counts in proportion to their number."""
        ratios = self.calibration.apply(scores[None])
        weighted = ratios * min(1.0, frames / _FULL_WEIGHT_FRAMES) if frames >= _FEWEST_FRAMES else 0.0
        return np.where(ratios > REJECTED, weighted, REJECTED)

    def save(self, folder: Path) -> None:
        with changing(folder) as (_, change):
            change.manifest["calibration"] = asdict(self)


def score_scale(system: System) -> dict[str, object]:
    """What a calibration depends on. The selector changes scores too little to matter."""
    scorer = create_scorer(system.scorer)
    return {"scorer": scorer, "top_c": system.top_c, "norm": system.norm, "norm_top": system.norm_top}


def posteriors(ratios: np.ndarray, prior: float) -> np.ndarray:
    """Of each candidate and, last, of a stranger. The candidates share `prior` evenly."""
    logs = np.append(ratios + np.log(prior / len(ratios)), np.log1p(-prior))
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def worth_accepting(posterior: float, costs: Costs) -> bool:
    return bool(posterior * costs.c_miss > (1 - posterior) * costs.c_fa)
