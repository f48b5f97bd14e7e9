"""Enrols and tests small groups of people under many conditions, for the calibration to learn from.

Many groups share a simulated room or line, or are played faster, slower or backwards to make their speech foreign.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from speakerlib.audio.conditions import CONDITIONS, TELEPHONE_RATE, Condition, Simulator, Sounds
from speakerlib.audio.samples import samples_of
from speakerlib.data.copies import Simulation
from speakerlib.data.speech import speech_of_voice
from speakerlib.gmm.statistics import added_up
from speakerlib.kaldi.data_dir import Clip, by_speaker, read_clips, read_optional
from speakerlib.recognition.gallery import empty_models
from speakerlib.recognition.model_set import Evidence
from speakerlib.recognition.policy import FEWEST_FRAMES
from speakerlib.store.directory import ModelDirectory
from speakerlib.system import FullSystem
from speakerlib.training.enrolment import simulation_of, statistics_by_condition

RATE = 16000
_MOST_SECONDS = 60  # Of each of a voice's two parts.
_GAP = RATE // 4  # Between clips that pass through one room together.
_GROUP = 10
_ANY_CHANNEL = Condition(room=0.5, noise=0.35, microphone=0.8, telephone=0.3)
_ENROLMENT_SECONDS = (2, 40)
_TEST_SECONDS = ((0.6, 2), (1.2, 3), (1.5, 4), (3, 8), (6, 25))

Voice = tuple[np.ndarray, np.ndarray]  # Samples of one person, from different sessions where there are any.


def _joined(clips: Iterable[Clip]) -> np.ndarray:
    parts = []
    for clip in clips:
        parts.append(samples_of(clip, RATE))
        if sum(map(len, parts)) >= _MOST_SECONDS * RATE:
            break
    return np.concatenate(parts)


def clips_by_speaker(data: Path) -> dict[str, list[Clip]]:
    clips = read_clips(data)
    return {name: [clips[key] for key in keys] for name, keys in by_speaker(read_optional(data, "utt2spk")).items()}


def read_voice(parts: tuple[list[Clip], list[Clip]]) -> Voice:
    """Without clips for the second part, the first is halved."""
    first, second = parts
    if second:
        return _joined(first), _joined(second[:: len(second) // 8 + 1])
    samples = _joined(first)
    return samples[: len(samples) // 2], samples[len(samples) // 2 :]


class Scene(NamedTuple):
    tests: Evidence
    mutual: Evidence  # Of each person's enrolment against each person.
    owners: np.ndarray  # The person in each test.
    seconds: np.ndarray  # Of each test.

    @property
    def is_target(self) -> np.ndarray:
        return self.owners[:, None] == np.arange(len(self.mutual.scores))


@dataclass(frozen=True)
class Setting:
    """What is done to a scene's audio."""

    shared: Condition | None = None  # One draw for all the clips: the same room, microphone and line.
    each_test: bool = False  # Every test meets a condition of its own.
    speed: float = 1.0  # A negative one plays backwards. Either way, it is speech that no background knows.
    rate: int = RATE

    def applied(
        self, clips: list[np.ndarray], is_test: Sequence[bool], random: np.random.Generator
    ) -> list[np.ndarray]:
        def damaged(samples: np.ndarray, condition: Condition) -> np.ndarray:
            return _levelled(Simulator(samples, RATE, random, Sounds()).copy(condition))

        if self.speed != 1:
            direction = 1 if self.speed > 0 else -1
            clips = [soxr.resample(clip[::direction].copy(), RATE * abs(self.speed), RATE, "LQ") for clip in clips]
        if self.shared:
            together = damaged(np.concatenate([np.pad(_levelled(clip), (0, _GAP)) for clip in clips]), self.shared)
            ends = np.cumsum([len(clip) + _GAP for clip in clips])
            clips = [padded[:-_GAP] for padded in np.split(together, ends[:-1])]
        if self.each_test:
            kinds = list(CONDITIONS.values())
            clips = [
                damaged(clip, kinds[random.integers(len(kinds))]) if test else clip
                for clip, test in zip(clips, is_test, strict=True)
            ]
        if self.rate != RATE:
            clips = [soxr.resample(clip, RATE, self.rate) for clip in clips]
        return [np.rint(32767 * _levelled(clip)).astype(np.int16) for clip in clips]


def _levelled(samples: np.ndarray) -> np.ndarray:
    floats = samples.astype(np.float32)
    return floats * (0.5 / max(float(abs(floats).max()), 1e-9))


def _excerpt(samples: np.ndarray, seconds: float, random: np.random.Generator) -> np.ndarray:
    length = int(seconds * RATE)
    start = random.integers(max(1, len(samples) - length))
    return samples[start : start + length]


@dataclass(frozen=True)
class TrialSimulator:
    background: ModelDirectory
    system: FullSystem

    def scene(
        self,
        voices: Sequence[Voice],
        setting: Setting,
        lengths: Callable[[], tuple[list[float], list[float]]],
        random: np.random.Generator,
    ) -> Scene:
        """`lengths` draws the seconds of one person's enrolment clips and tests."""
        labelled = []
        for person, (first, second) in enumerate(voices):
            enrolment, tests = lengths()
            for stretch, seconds in zip(np.array_split(first, len(enrolment)), enrolment, strict=True):
                labelled.append((person, False, _excerpt(stretch, seconds, random)))
            labelled += [(person, True, _excerpt(second, seconds, random)) for seconds in tests]
        people, is_test, clips = zip(*labelled, strict=True)

        ubm = self.background.ubm
        front_end = self.background.front_end
        copying = simulation_of(self.background)
        statistics: dict[int, list[dict[str, np.ndarray]]] = {}
        spoken = []
        for person, test, clip in zip(people, is_test, setting.applied(list(clips), is_test, random), strict=True):
            voice = speech_of_voice(clip, setting.rate, front_end, None, Simulation() if test else copying)
            if voice.speech_frames >= FEWEST_FRAMES and test:
                spoken.append((person, voice))
            elif voice.speech_frames >= FEWEST_FRAMES:
                statistics.setdefault(person, []).append(statistics_by_condition(ubm, voice.frames, voice.copies))

        enrolments = [added_up(own) for own in statistics.values()]
        stacked = self.background.stacked(enrolments)
        models = empty_models(self.background, replace(self.system, selector="exact")).enrolled(stacked)
        places = {person: place for place, person in enumerate(statistics)}
        owners = np.array([places.get(person, -1) for person, _ in spoken])
        test_seconds = np.array([voice.seconds for _, voice in spoken])
        evidence = models.evidence(models.frames_of([voice.frames for _, voice in spoken]), measured=True)
        return Scene(evidence, models.mutual_evidence(stacked), owners, test_seconds)

    def random_scene(self, voices: Sequence[Voice], seed: int) -> tuple[Scene, Setting]:
        random = np.random.default_rng(seed)

        def between(low: float, high: float) -> float:
            return float(np.exp(random.uniform(np.log(low), np.log(high))))

        def lengths() -> tuple[list[float], list[float]]:
            seconds = between(*_ENROLMENT_SECONDS)
            count = max(1, round(seconds / random.choice([3, 5, 9])))
            return [seconds / count] * count, [between(*span) for span in _TEST_SECONDS]

        speed = random.uniform(0.85, 1.18) * random.choice([1, -1]) if random.random() < 0.35 else 1.0
        shared = _ANY_CHANNEL if random.random() < 0.45 else None
        rate = TELEPHONE_RATE if random.random() < 0.12 else RATE
        setting = Setting(shared, not shared and random.random() < 0.2, speed, rate)
        chosen = [voices[number] for number in random.permutation(len(voices))[:_GROUP]]
        swapped = [voice if random.random() < 0.5 else (voice[1], voice[0]) for voice in chosen]
        return self.scene(swapped, setting, lengths, random), setting
