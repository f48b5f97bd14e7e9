"""The background that the package ships. This folder is its model directory, which has no speakers."""

from functools import cache
from pathlib import Path

from speakerlib.recognition.background import CalibratedBackground
from speakerlib.store.directory import ModelDirectory


@cache
def builtin() -> CalibratedBackground:
    return CalibratedBackground(ModelDirectory.open(Path(__file__).parent))
