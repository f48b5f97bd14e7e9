"""What calibrate and fuse share: the record of the score files that a calibration was fitted on."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from speakerlib.evaluation.calibration import Calibration
from speakerlib.evaluation.fusion import CalibratedSystem, Fusion, ScoreFile
from speakerlib.recognition.provenance import provenance_of
from speakerlib.runtime.files import file_checksum, fingerprint, write_json


def described(path: Path) -> ScoreFile:
    """Returns what can be told about the origin of a score file."""
    if not path.is_file():  # A pipe can be read only once.
        return ScoreFile(str(path))
    if made := provenance_of(path):
        system = f"scorer={made.system.name} norm={made.system.norm}"
        return ScoreFile(str(path), made.checksum, system, fingerprint(vars(made.system), made.ubm))
    return ScoreFile(str(path), file_checksum(path))


def write_fusion(
    out: Path, calibration: Calibration, paths: Sequence[Path], scores: np.ndarray, is_target: np.ndarray
) -> None:
    """Writes a calibration with its systems. `scores` is (files, trials)."""
    systems = [CalibratedSystem.of(described(path), row, is_target) for path, row in zip(paths, scores, strict=True)]
    write_json(out, asdict(Fusion(calibration.weights, calibration.offset, tuple(systems))))
