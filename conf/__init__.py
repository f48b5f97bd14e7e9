"""Hydra's configuration."""
