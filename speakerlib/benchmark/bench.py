"""What the benchmark's suites share."""

from collections.abc import Callable
from functools import cached_property
from itertools import cycle
from pathlib import Path

import soundfile

from speakerlib.benchmark.commands import Run, step
from speakerlib.benchmark.workloads import Shape, wav_copies
from speakerlib.data.dataset import Dataset
from speakerlib.kaldi.data_dir import read_clips
from speakerlib.runtime.engine import Engine
from speakerlib.store import tables
from speakerlib.training.ubm import count_frames


class Bench:
    def __init__(self, data: Path, work: Path) -> None:
        """`data` holds the data directories train, enroll and test."""
        self.work = work
        self.wav = work / "wav"
        self.out = work / "out"
        self.rate = wav_copies(data, self.wav)
        self.at_rate = f"features.mfcc.sample_frequency={self.rate}"

    def shape(self, name: str, size: int, *front_end: str) -> Shape:
        return Shape(self.wav, self.work / name, front_end, size)

    @cached_property
    def verification_shape(self) -> Shape:
        """The first paper's: 512 x 24."""
        return self.shape("mfcc24", 512, "features=mfcc24_warp", self.at_rate)

    @cached_property
    def identification_shape(self) -> Shape:
        """The second paper's: 2048 x 39."""
        return self.shape("mfcc39", 2048, "features=mfcc39_cmvn")

    @cached_property
    def tuned(self) -> Shape:
        """The defaults'."""
        return self.shape("tuned", 512, self.at_rate)

    def recording(self, seconds: float) -> Path:
        """Test speech, joined up to this length."""
        path = self.work / f"{seconds}s.wav"
        left = int(seconds * self.rate)
        clips = cycle(read_clips(self.wav / "test").values())
        with soundfile.SoundFile(path, "w", self.rate, 1, "PCM_16") as sound:
            while left:
                samples = soundfile.read(next(clips).source, left, dtype="int16")[0]
                sound.write(samples)
                left -= len(samples)
        return path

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
        tables.drop_all(models)

    @staticmethod
    def frames(data: Path) -> int:
        features = Dataset(data)
        return count_frames(features, list(features.entries), Engine(1))
