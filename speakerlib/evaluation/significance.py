"""Whether the EERs of two systems differ by more than chance, by a paired resampling of the speakers."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

LEVEL = 0.05
_FEWEST_SPEAKERS = 6  # Five speakers who all favour one system still do so by chance once in 16 times.


class Difference(NamedTuple):
    """The first system's EER less the second's, in percentage points."""

    points: float
    margin: float  # Half of the 95% interval.
    p_value: float


def paired_difference(first: Mapping[str, Any], second: Mapping[str, Any]) -> Difference | None:
    """Compares the `verification_metrics` of two systems on the same trials. Returns None for too few speakers."""
    from scipy.special import stdtr, stdtrit

    speakers = first["target_speakers"]
    rates = [metrics["resampled_eer_percent"] for metrics in (first, second)]
    if speakers < _FEWEST_SPEAKERS or len(rates[0]) != len(rates[1]):
        return None
    points = first["eer_percent"] - second["eer_percent"]
    # Resampling understates the spread among few speakers, which Bessel's correction and Student's t make up for.
    spread = float(np.std(np.subtract(*rates))) * math.sqrt(speakers / (speakers - 1))
    t = abs(points) / max(spread, 1e-9)
    margin = spread * float(stdtrit(speakers - 1, 1 - LEVEL / 2))
    return Difference(points, margin, 2 * float(stdtr(speakers - 1, -t)))
