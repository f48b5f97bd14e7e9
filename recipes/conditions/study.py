"""Scores every test again under each condition. The enrolment stays as it was recorded."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.audio.conditions import Condition, Simulator, Sounds
from speakerlib.audio.samples import samples_of
from speakerlib.data.copies import Simulation
from speakerlib.data.extract import audio_tasks
from speakerlib.data.frames import join
from speakerlib.evaluation.detection import Tradeoff
from speakerlib.frontend.chain import features_of_samples
from speakerlib.frontend.settings import FrontEnd
from speakerlib.kaldi.data_dir import Clip, read_clips
from speakerlib.kaldi.trials import positions
from speakerlib.pipeline.experiment import Experiment
from speakerlib.recognition.gallery import Gallery
from speakerlib.reporting.report import Section
from speakerlib.reporting.tables import Metrics, Table
from speakerlib.store.directory import ModelDirectory

_SHORT_SECONDS = 2
_NOISE = Condition(noise=1, microphone=0, recorded=1, snr_db=(10, 10))
_ROOM = Condition(room=1, microphone=0, recorded=1)
_BABBLES = 8
_TALKERS = 6
_BABBLE_SECONDS = 10

_Damages = dict[str, tuple[Condition, Sounds]]


def _babbles(background: Path, rate: int) -> list[np.ndarray]:
    """Real talkers, unlike the babble that the models have learnt from."""
    clips = list(read_clips(background).values())
    chosen = np.random.default_rng(0).integers(len(clips), size=(_BABBLES, _TALKERS))
    babbles: list[Any] = []
    for numbers in chosen:
        voices = [np.resize(samples_of(clips[number], rate), _BABBLE_SECONDS * rate) for number in numbers]
        babbles.append(np.sum([voice / max(voice.std(), 1e-9) for voice in voices], axis=0, dtype=np.float32))
    return babbles


def _damages(experiment: Experiment, rate: int) -> _Damages:
    noises, rooms = (experiment.info.get(key) for key in ("test_noises", "test_rooms"))
    recorded = Simulation(("room", "noise"), noises and Path(noises), rooms and Path(rooms)).sounds(rate)
    damages = {"phone": (Condition(telephone=1, microphone=0), Sounds()), "room": (_ROOM, Sounds())}
    if rooms:
        damages["real room"] = _ROOM, recorded
    damages["noise"] = _NOISE, Sounds()
    if noises:
        damages["real noise"] = _NOISE, recorded
    damages["babble"] = _NOISE, Sounds(noises=_babbles(experiment.data.require() / "train", rate))
    return damages


@dataclass(frozen=True)
class _DamagedTests:
    front_end: FrontEnd
    damages: _Damages
    galleries: Sequence[Gallery]

    def _versions(self, clip: Clip) -> list[np.ndarray]:
        """The features of the clean test, of its middle, and of each damaged copy."""
        rate = int(self.front_end.mfcc.sample_frequency)
        samples = samples_of(clip, rate)
        start = max(0, (len(samples) - _SHORT_SECONDS * rate) // 2)
        versions = [samples, samples[start : start + _SHORT_SECONDS * rate]]
        random = np.random.default_rng(zlib.crc32(clip.key.encode()))
        versions += [Simulator(samples, rate, random, sounds).copy(damage) for damage, sounds in self.damages.values()]
        return [features_of_samples(version, self.front_end) for version in versions]

    def scores(self, clips: Sequence[Clip]) -> np.ndarray:
        """(tests, versions, systems, speakers)."""
        matrices = [matrix for clip in clips for matrix in self._versions(clip)]
        frames = join(matrices, ["a test"] * len(matrices), self.galleries[0].ubm.dim, "the UBM")
        scores = np.stack([gallery.models.score(frames) for gallery in self.galleries], axis=1)
        return scores.reshape(len(clips), -1, *scores.shape[1:]).astype(np.float32)


def sections(experiment: Experiment, results: Sequence[Metrics]) -> list[Section]:
    engine = experiment.engine
    trials = experiment.trials
    damages = _damages(experiment, int(experiment.front_end.mfcc.sample_frequency))
    galleries = [
        Gallery(ModelDirectory.open(experiment.models(row.em).require()), row.system, engine) for row in experiment.rows
    ]
    tasks = audio_tasks(experiment.data.require() / "test")
    damaged = _DamagedTests(experiment.front_end, damages, galleries)
    scores = np.concatenate(list(engine.map(damaged.scores, tasks, "damaging the tests")))

    tests = positions(trials.utterances, [clip.key for task in tasks for clip in task])[trials.utterance_index]
    models = positions(trials.models, galleries[0].speakers)[trials.model_index]
    enrolled = models >= 0
    by_system = scores[tests[enrolled], :, :, models[enrolled]].T
    rows = []
    for row, versions in zip(experiment.rows, by_system, strict=True):
        rates = [100 * Tradeoff.of(version, trials.labels()[enrolled]).eer() for version in versions]
        rows.append([row.label, *(f"{rate:.1f}" for rate in (*rates, np.mean(rates[2:])))])
    table = Table(["EER %", "clean", "short", *damages, "damaged"], rows)
    text = "Noise and babble are 10 dB below the speech. Damaged is the mean of all but clean and short."
    return [Section("Tests under other conditions", table, text=text, name="conditions")]
