"""What the benchmark's suites share."""

import shutil
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from speakerlib.benchmark.commands import Run, step
from speakerlib.benchmark.workloads import Shape, wav_copies
from speakerlib.data.dataset import Dataset
from speakerlib.runtime.engine import Engine
from speakerlib.store.models import CONVERTED
from speakerlib.training.ubm import count_frames


class Bench:
    def __init__(self, data: Path, work: Path) -> None:
        """`data` holds the data directories train, enroll and test."""
        self.work, self.wav, self.out = work, work / "wav", work / "out"
        self.rate = wav_copies(data, self.wav)
        self.at_rate = f"features.mfcc.sample_frequency={self.rate}"

    def shape(self, name: str, size: int, *front_end: str) -> Shape:
        return Shape(self.wav, self.work / name, front_end, size)

    @cached_property
    def v(self) -> Shape:
        """The first paper's: 512 x 24."""
        return self.shape("mfcc24", 512, "features=mfcc24_warp", self.at_rate)

    @cached_property
    def i(self) -> Shape:
        """The second paper's: 2048 x 39."""
        return self.shape("mfcc39", 2048, "features=mfcc39_cmvn")

    @staticmethod
    def scoring(system: str, models: Path, data: Path, trials: Path) -> Callable[[int, Path], Run] | None:
        """Converts, and returns the score command, which takes nj and out. None if it is refused for its size.

        `system` is a scorer's name and any further settings.
        """
        settings = f"scorer={system}".split()
        if "over the limit" in step("convert", *settings, may_fail=True, models=models).output:
            return None
        return lambda nj, out: step("score", *settings, models=models, data=data, trials=trials, out=out, nj=nj)

    @staticmethod
    def drop_tables(models: Path) -> None:
        shutil.rmtree(models / CONVERTED, ignore_errors=True)

    @staticmethod
    def frames(data: Path) -> int:
        features = Dataset(data)
        return count_frames(features, list(features.entries), Engine(1))
