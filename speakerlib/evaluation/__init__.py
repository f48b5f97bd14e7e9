"""Error rates, calibration and reports."""
