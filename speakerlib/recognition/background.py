"""A calibrated background, on which speech is compared with speech while nothing is stored."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from speakerlib.gmm.statistics import Statistics, packed_totals
from speakerlib.recognition.calibrator import QualityCalibrator, stored_calibrators
from speakerlib.recognition.gallery import empty_models
from speakerlib.recognition.model_set import Evidence, ModelSet
from speakerlib.store.directory import ModelDirectory


class CalibratedBackground:
    """A model directory whose default calibration holds for any people. `compare` and diarization are given one."""

    def __init__(self, directory: ModelDirectory) -> None:
        calibrator = stored_calibrators(directory)[0]
        assert isinstance(calibrator, QualityCalibrator)
        self.directory = directory
        self.calibrator = calibrator
        self.front_end = directory.front_end

    @cached_property
    def models(self) -> ModelSet:
        """A set without models, which selects Gaussians exactly."""
        return empty_models(self.directory, replace(self.calibrator.system, selector="exact"))

    @cached_property
    def _fast_models(self) -> ModelSet:
        return empty_models(self.directory, self.calibrator.system)

    def statistics(self, features: Sequence[np.ndarray]) -> np.ndarray:
        """Returns the packed statistics of each matrix, from its frames' best Gaussians. Each must have a frame."""
        models = self._fast_models
        return packed_totals(models.ubm, models.batch(models.frames_of(features)).totals)

    def mutual_evidence(self, packed: np.ndarray) -> Evidence:
        """Enrols each of these `statistics`, and tries them all on each other."""
        statistics = Statistics.unpack(packed)
        return self.models.enrolled(statistics).mutual_evidence(statistics)
