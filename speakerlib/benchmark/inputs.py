"""What the workloads work on. speakerlib's commands make each input when it is first needed, and it is kept."""

import random
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle
from os import cpu_count
from pathlib import Path
from typing import NamedTuple

from speakerlib.api import Recognizer
from speakerlib.benchmark import recordings
from speakerlib.benchmark.timer import Run, speakerlib
from speakerlib.kaldi.data_dir import by_speaker, write_speakers
from speakerlib.kaldi.lists import read_pairs, read_table, write_table
from speakerlib.runtime.files import file_checksum, fingerprint, write_text

PEOPLE = 300  # In a gallery of the usual size.
_FILLER_FRAMES = 200  # Of a speaker who only fills a large gallery.


class Shape(NamedTuple):
    """A front end and the size of a UBM."""

    front_end: str  # The settings of speakerlib features.
    gaussians: int


@dataclass(frozen=True)
class Task:
    """What speakerlib score takes."""

    models: Path
    data: Path
    trials: Path

    @property
    def ubm(self) -> Path:
        return self.models / "final.dubm"

    @property
    def frames(self) -> int:
        return sum(map(int, _listed(self.data, "utt2num_frames").values()))

    def score(self, system: str, out: Path, nj: int = 1) -> Run:
        return speakerlib(f"score {system}", models=self.models, data=self.data, trials=self.trials, out=out, nj=nj)

    def exported(self, speakers: Sequence[str]) -> list[Path]:
        """Returns these speakers' models as Kaldi's files, from which the peers score."""

        def export(speaker: str) -> Path:
            path = Path(f"{self.models}-exported", f"{speaker}.dubm")
            if not path.exists():
                speakerlib("export", models=self.models, speaker=speaker, out=path)
            return path

        with ThreadPoolExecutor(cpu_count()) as pool:
            return list(pool.map(export, speakers))


def _listed(data: Path, name: str) -> dict[str, str]:
    return {key: value for key, (_, value) in read_table(data / name).items()}


class Inputs:
    def __init__(self, data: Path, folder: Path) -> None:
        """`data` holds the data directories train, enroll and test."""
        self.folder = folder / fingerprint([file_checksum(data / name / "wav.scp") for name in recordings.SETS])
        self.wav = self.folder / "wav"
        self.out = self.folder / "out"  # For answers that no one reads.
        recordings.wav_copies(data, self.wav)

    def _folder_of(self, shape: Shape) -> Path:
        return self.folder / f"features-{fingerprint(shape.front_end)}"

    def features(self, shape: Shape, name: str) -> Path:
        folder = self._folder_of(shape) / name
        if not (folder / "feats.scp").exists():
            speakerlib(f"features {shape.front_end}", data=self.wav / name, out=folder)
        return folder

    def ubm(self, shape: Shape) -> Path:
        folder = self._folder_of(shape) / f"ubm{shape.gaussians}"
        if not (folder / "final.dubm").exists():
            speakerlib(f"train_ubm em.num_gauss={shape.gaussians}", data=self.features(shape, "train"), out=folder)
        return folder / "final.dubm"

    def speakers(self, *sets: str) -> list[str]:
        return [speaker for name in sets for speaker in by_speaker(read_pairs(self.wav / name / "utt2spk"))]

    def gallery(self, shape: Shape, count: int) -> Path:
        """Returns a model directory of so many speakers: the enrolled ones, then the background's, and then fillers.

        A filler is the start of one utterance of the background.
        """
        folder = self._folder_of(shape) / f"models{shape.gaussians}-{count}"
        if (folder / "manifest.json").exists():
            return folder
        enroll, train = self.features(shape, "enroll"), self.features(shape, "train")
        places = _listed(enroll, "feats.scp") | _listed(train, "feats.scp")
        everyone = _listed(enroll, "utt2spk") | _listed(train, "utt2spk")
        real = set(self.speakers("enroll", "train")[:count])
        speakers = {key: speaker for key, speaker in everyone.items() if speaker in real}
        lengths = _listed(train, "utt2num_frames")
        long_enough = cycle(key for key, frames in lengths.items() if int(frames) >= _FILLER_FRAMES)
        for name in (f"filler{number}" for number in range(len(real), count)):
            speakers[name] = name
            places[name] = f"{places[next(long_enough)]}[0:{_FILLER_FRAMES - 1}]"
        data = Path(f"{folder}-data")
        data.mkdir(exist_ok=True)
        write_table(data / "feats.scp", ((key, places[key]) for key in speakers))
        write_speakers(data, speakers, {})
        shutil.copy(enroll / "front_end.json", data)
        speakerlib("enroll", data=data, ubm=self.ubm(shape), out=folder)
        return folder

    def fit(self, models: Path, shape: Shape, scorer: str) -> None:
        """Lets a scorer learn from the background, unless an earlier run has done so."""
        done = Path(f"{models}-{scorer}-fitted")
        if not done.exists():
            speakerlib("fit", models=models, data=self.features(shape, "train"), scorer=scorer)
            done.touch()

    def tests(self, shape: Shape, every: int = 1) -> Path:
        """Returns a data directory of every so many of the tests' features."""
        source = self.features(shape, "test")
        folder = self._folder_of(shape) / f"test-{every}"
        folder.mkdir(exist_ok=True)
        for name in ("feats.scp", "utt2spk", "utt2num_frames"):
            write_table(folder / name, list(_listed(source, name).items())[::every])
        shutil.copy(source / "front_end.json", folder)
        return folder

    def task(self, shape: Shape, speakers: int, claims: int, every: int = 1) -> Task:
        """Returns trials with so many claims for each test. Its own speaker is among them, if they are enrolled."""
        models = self.gallery(shape, speakers)
        data = self.tests(shape, every)
        names = sorted(set(_listed(Path(f"{models}-data"), "utt2spk").values()))
        draw = random.Random(0)
        lines = []
        for key, own in _listed(data, "utt2spk").items():
            claimed = draw.sample(names, min(claims, len(names)))
            if own in names and own not in claimed:
                claimed[0] = own
            lines += [f"{name} {key} {'target' if name == own else 'nontarget'}\n" for name in sorted(claimed)]
        trials = Path(f"{models}-trials-{claims}-{every}")
        write_text(trials, "".join(lines))
        return Task(models, data, trials)

    def people(self) -> Path:
        """Returns a gallery made by create, in which each person has added one recording."""
        folder = self.folder / "people"
        if not folder.exists():
            unfinished = self.folder / "people.unfinished"
            shutil.rmtree(unfinished, ignore_errors=True)
            speakerlib("create", models=unfinished)
            gallery = Recognizer(unfinished)
            files: dict[str, str] = {}
            for data in (self.wav / "enroll", self.wav / "train"):
                sources = _listed(data, "wav.scp")
                files |= {speaker: sources[key] for key, speaker in _listed(data, "utt2spk").items()}
            for speaker, file in list(files.items())[:PEOPLE]:
                gallery.add(speaker, file)
            unfinished.rename(folder)
        return folder

    def recording(self, seconds: int, voices: int = 1, suffix: str = "wav") -> Path:
        """Returns a recording in which the first speakers of the tests take turns."""
        path = self.folder / "recordings" / f"{voices}-{seconds}s.{suffix}"
        if not path.exists():
            if suffix == "wav":
                recordings.write_turns(path, self.wav / "test", voices, seconds)
            else:
                recordings.encode(self.recording(seconds, voices), path)
        return path

    def files(self, count: int) -> Path:
        return recordings.linked_files(self.wav / "test", count, self.folder / "recordings" / f"{count}-files")
