"""Engines, files, options and progress: what every other part runs on."""
