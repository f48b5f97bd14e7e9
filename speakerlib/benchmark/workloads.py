"""The benchmark's inputs, made from a recipe's data directories."""

import random
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import soundfile

from speakerlib.audio.conditions import CLEAN
from speakerlib.benchmark.commands import step
from speakerlib.data.dataset import Dataset
from speakerlib.data.writing import relist
from speakerlib.kaldi.data_dir import Clip, read_clips, read_speakers, write_data_dir
from speakerlib.kaldi.trials import Trials, write_trials
from speakerlib.store.editing import writing
from speakerlib.store.models import Models, is_model_directory
from speakerlib.store.records import UBM_FILE


def wav_copies(data: Path, out: Path) -> int:
    """Copies the data directories with 16-bit WAV audio, which Kaldi reads. Returns the sample rate."""
    for name in ("train", "enroll", "test"):
        clips, copies = read_clips(data / name), []
        (out / name).mkdir(parents=True, exist_ok=True)
        for number, (clip, speaker) in enumerate(
            zip(clips.values(), read_speakers(data / name, clips).values(), strict=True)
        ):
            with soundfile.SoundFile(clip.source) as sound:
                rate, path = sound.samplerate, Path(clip.source)
                if (sound.format, sound.subtype) != ("WAV", "PCM_16"):
                    path = out / name / f"{number}.wav"
                    soundfile.write(path, sound.read().clip(-1, 1), rate, "PCM_16")
            copies.append((Clip(clip.key, str(path)), speaker))
        write_data_dir(out / name, copies, {})
    return rate


def write_claims(path: Path, data: Path, gallery: Path, count: int | None) -> Path:
    """`count` claimed speakers for each utterance, its own among them; or everyone."""
    tests = Dataset(data)
    keys = list(tests.entries)
    speakers = sorted(speaker.name for speaker in Models.open(gallery).index)
    draw = random.Random(0)
    places = {speaker: place for place, speaker in enumerate(speakers)}
    own = np.array([places.get(tests.speakers[key], -1) for key in keys])
    if count is None or count >= len(speakers):
        rows, columns = np.indices((len(keys), len(speakers))).reshape(2, -1)
    else:
        claims = [
            list(dict.fromkeys([first] * (first >= 0) + draw.sample(range(len(speakers)), count)))[:count]
            for first in own.tolist()
        ]
        rows, columns = np.repeat(np.arange(len(keys)), count), np.ravel(claims)
    write_trials(path, Trials(speakers, keys, columns, rows, columns == own[rows]))
    return path


@dataclass
class Shape:
    """A front end and a UBM size, with galleries of any number of speakers."""

    wav: Path
    folder: Path
    front_end: Sequence[str]
    size: int

    def features(self, name: str) -> Dataset:
        if not (self.folder / name / "feats.scp").exists():
            step("features", *self.front_end, data=self.wav / name, out=self.folder / name)
        return Dataset(self.folder / name)

    @cached_property
    def ubm(self) -> Path:
        folder = self.folder / f"ubm{self.size}"
        if not (folder / UBM_FILE).exists():
            step("train_ubm", f"em.num_gauss={self.size}", data=self.features("train").folder, out=folder)
        return folder / UBM_FILE

    def tests(self, every: int = 1, copies: int = 1) -> Path:
        data = self.features("test")
        names = {
            f"{key}{f'-{copy}' * bool(copy)}": key for copy in range(copies) for key in list(data.entries)[::every]
        }
        return relist(self.folder / f"test-{every}-{copies}", [(data, names)])

    def gallery(self, count: int | str) -> Path:
        """The "enrolled" speakers; "all", with the background ones; or so many, topped up with distractors."""
        folder = self.folder / f"models{self.size}-{count}"
        if is_model_directory(folder):
            return folder
        sets = [self.features(name) for name in (("enroll",) if count == "enrolled" else ("enroll", "train"))]
        speakers = list(dict.fromkeys(speaker for data in sets for speaker in data.speakers.values()))
        chosen = set(speakers[: count if isinstance(count, int) else None])
        parts = [(data, {key: key for key in data.entries if data.speakers[key] in chosen}) for data in sets]
        step("enroll", data=relist(self.folder / "everyone", parts), ubm=self.ubm, out=folder)
        if isinstance(count, int):
            _add_distractors(folder, count, set(sets[0].speakers.values()))
        return folder

    def normalised_gallery(self, count: int) -> Path:
        """The enrolled speakers, topped up with distractors. The background speakers are the cohort."""
        folder = self.folder / f"normalised{self.size}-{count}"
        shutil.rmtree(folder, ignore_errors=True)
        step(
            "enroll",
            data=self.features("enroll").folder,
            cohort=self.features("train").folder,
            ubm=self.ubm,
            out=folder,
        )
        _add_distractors(folder, count, set())
        return folder


def _add_distractors(folder: Path, total: int, tested: set[str]) -> None:
    """Generated speakers, each a random blend of three untested speakers' departures from the UBM."""
    draw = np.random.default_rng(0)
    with writing(folder) as writer:
        real = writer.models
        if total <= len(real.index):
            return
        counts, sums = real.statistics([speaker for speaker in real.index if speaker.name not in tested])
        shifts = (sums - counts[..., None] * real.ubm.means) / (counts[..., None] + 16)
        with writer.changing(real) as edit:
            for number in range(total - len(real.index)):
                parents = draw.integers(len(counts), size=3)
                weights = draw.normal(size=3)
                blend = np.tensordot(weights / np.linalg.norm(weights), shifts[parents], 1)
                count = counts[parents[0]][:, None]
                packed = np.hstack([blend * (count + 16) + count * real.ubm.means, count])
                edit.set_speaker(f"distractor-{number:06d}", {CLEAN: packed}, [])
