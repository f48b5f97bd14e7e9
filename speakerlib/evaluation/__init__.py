"""Error rates and calibration."""
