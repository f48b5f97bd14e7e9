"""What is known of one speaker network, and how speech is compared by a network while nothing is stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from speakerlib.data.vectors import VECTOR_KEYS
from speakerlib.gmm.model import BLANK_UBM
from speakerlib.gmm.selection import select_exact
from speakerlib.gmm.statistics import ByCondition, Statistics
from speakerlib.networks.speaker import SpeakerNetwork
from speakerlib.recognition.calibrator import NetworkCalibrator
from speakerlib.recognition.model_set import ModelSet
from speakerlib.scorers.base import Fitted
from speakerlib.scorers.learning import with_fitted
from speakerlib.scorers.vector import Vector
from speakerlib.system import FullSystem

CENTRED = FullSystem({"name": "vector", "backend": "centred"})
_SAME_NETWORK = 0.999  # The cosine of two signatures. Another export of the same weights differs by rounding alone.


@dataclass(frozen=True)
class KnownNetwork:
    """Its calibration holds for any people."""

    signature: tuple[float, ...]
    centre: tuple[float, ...]  # The mean vector of many people.
    telephone: tuple[float, ...]  # How far a telephone moves that mean.
    calibrator: NetworkCalibrator

    def is_of(self, network: SpeakerNetwork) -> bool:
        return network.dim == len(self.signature) and bool(network.signature @ self.signature > _SAME_NETWORK)

    @property
    def fitted(self) -> Fitted:
        """What the scorer of `CENTRED` would have learnt."""
        return {"centre": np.array(self.centre, np.float32), "telephone": np.array(self.telephone, np.float32)}


def vector_statistics(enrolments: Sequence[ByCondition], frames: Sequence[int]) -> Statistics:
    """Returns speakers on the `BLANK_UBM`, from their `enrolled_vectors` and the frames behind those."""
    statistics = Statistics(np.array(frames, float)[:, None], np.zeros((len(frames), 1, 1)))
    statistics.vectors = np.array([[own[key][0] for key in VECTOR_KEYS] for own in enrolments])
    return statistics


def vector_models(fitted: Fitted | None) -> ModelSet:
    """Returns a set without models that scores by cosine, after any centre that has been learnt."""
    scorer = with_fitted(Vector("centred"), lambda _: fitted) if fitted else Vector()
    return ModelSet(BLANK_UBM, CENTRED, partial(select_exact, BLANK_UBM), scorer)
