"""Frames, data directories as datasets, their validation, and names."""
