"""Enrols and tests small groups of people under many conditions, for the calibration to learn from.

A group has a home, which may be a simulated room or line, and may be played faster, slower or backwards to make its
speech foreign. Half of the tests come from that home, and each of the others meets a condition of its own.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from speakerlib.audio.conditions import CONDITIONS, TELEPHONE_RATE, Condition, Simulator, Sounds
from speakerlib.audio.samples import samples_of
from speakerlib.data.copies import NO_SIMULATION
from speakerlib.data.speech import speech_of_voice
from speakerlib.gmm.statistics import ByCondition, added_up
from speakerlib.kaldi.data_dir import Clip, by_speaker, read_clips, read_optional
from speakerlib.recognition.gallery import empty_models
from speakerlib.recognition.model_set import Evidence, ModelSet, ReferenceScores
from speakerlib.recognition.policy import FEWEST_FRAMES
from speakerlib.recognition.quality import mutual_means
from speakerlib.store.directory import ModelDirectory
from speakerlib.system import FullSystem
from speakerlib.training.enrolment import simulation_of, statistics_by_condition

RATE = 16000
_MOST_SECONDS = 60  # Of each of a voice's two parts.
_GAP = RATE // 4  # Between clips that pass through one room together.
_GROUP = 10
_ANY_CHANNEL = Condition(room=0.5, noise=0.35, microphone=0.8, telephone=0.3)
_ELSEWHERE = (*CONDITIONS.values(), Condition(microphone=1), Condition(room=0.4, noise=0.4, babble=0.2, telephone=0.2))
_ENROLMENT_SECONDS = (5, 50)  # Of a group. Each person gets from two thirds of it to half as much again.
_TEST_SECONDS = ((0.6, 2), (1.5, 3), (2, 6), (5, 20))
_FOREIGN_SHARE = 0.35
_CHANNEL_SHARE = 0.45
_NARROW_SHARE = 0.12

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
    is_away: np.ndarray  # Whether a test has met a condition of its own.
    seconds: np.ndarray  # Of each test.

    @property
    def people(self) -> int:
        return len(self.mutual.scores)

    def of_tests(self, chosen: np.ndarray) -> "Scene":
        return Scene(self.tests.of_rows(chosen), self.mutual, *(column[chosen] for column in self[2:]))

    def among(self, members: np.ndarray) -> Evidence:
        return self.mutual.of_rows(members).of_models(members)

    def in_gallery(self, members: np.ndarray, references: np.ndarray) -> Evidence:
        """Returns the evidence that a gallery of these members would give."""
        evidence = self.tests.of_models(members)
        if len(references) < 2:
            return evidence
        scores = ReferenceScores(self.tests.measured.parts[:, :, references], mutual_means(self.among(references)))
        return evidence._replace(references=scores)


class Take(NamedTuple):
    person: int
    samples: np.ndarray
    is_test: bool
    is_away: bool = False


class Test(NamedTuple):
    person: int
    frames: np.ndarray
    is_away: bool
    seconds: float


class Recorded(NamedTuple):
    """A scene before it is scored."""

    enrolments: dict[int, list[ByCondition]]  # The statistics of each person's clips.
    tests: list[Test]

    def shortened(self) -> "Recorded":
        """Returns the scene with a third of each enrolment."""
        return Recorded({person: own[: max(1, len(own) // 3)] for person, own in self.enrolments.items()}, self.tests)

    def joined(self, other: "Recorded") -> "Recorded":
        """Returns half of each of two groups, who must be different people. Such a gallery has two homes."""
        half = _GROUP // 2
        enrolments = {person: own for person, own in self.enrolments.items() if person < half}
        enrolments |= {person + half: own for person, own in other.enrolments.items() if person < half}
        tests = [test for test in self.tests if test.person < half]
        tests += [test._replace(person=test.person + half) for test in other.tests if test.person < half]
        return Recorded(enrolments, tests)


@dataclass(frozen=True)
class Setting:
    """What is done to a scene's audio."""

    shared: Condition | None = None  # One draw for all the clips: the same room, microphone and line.
    speed: float = 1.0  # A negative one plays backwards. Either way, it is speech that no background knows.
    rate: int = RATE

    def applied(self, takes: Sequence[Take], random: np.random.Generator) -> list[Take]:
        clips = [take.samples for take in takes]
        if self.speed != 1:
            direction = 1 if self.speed > 0 else -1
            clips = [soxr.resample(clip[::direction].copy(), RATE * abs(self.speed), RATE, "LQ") for clip in clips]
        if self.shared:
            together = np.concatenate([np.pad(_levelled(clip), (0, _GAP)) for clip in clips])
            together = _levelled(Simulator(together, RATE, random, Sounds()).copy(self.shared))
            ends = np.cumsum([len(clip) + _GAP for clip in clips])
            clips = [padded[:-_GAP] for padded in np.split(together, ends[:-1])]
        if self.rate != RATE:
            clips = [soxr.resample(clip, RATE, self.rate) for clip in clips]
        clips = [np.rint(32767 * _levelled(clip)).astype(np.int16) for clip in clips]
        return [take._replace(samples=clip) for take, clip in zip(takes, clips, strict=True)]


def _levelled(samples: np.ndarray) -> np.ndarray:
    floats = samples.astype(np.float32)
    return floats * (0.5 / max(float(abs(floats).max()), 1e-9))


def _excerpt(samples: np.ndarray, seconds: float, random: np.random.Generator) -> np.ndarray:
    length = int(seconds * RATE)
    start = random.integers(max(1, len(samples) - length))
    return samples[start : start + length]


def takes_of(
    person: int, voice: Voice, enrolment: Sequence[float], tests: Sequence[float], random: np.random.Generator
) -> list[Take]:
    """Returns enrolment clips and then tests, of so many seconds each."""
    first, second = voice
    stretches = zip(np.array_split(first, len(enrolment)), enrolment, strict=True)
    enrolled = [Take(person, _excerpt(stretch, seconds, random), False) for stretch, seconds in stretches]
    return enrolled + [Take(person, _excerpt(second, seconds, random), True) for seconds in tests]


def random_takes(voices: Sequence[Voice], seed: int) -> tuple[list[Take], Setting]:
    """Returns the audio of a group, and its home."""
    random = np.random.default_rng(seed)

    def between(low: float, high: float) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    speed = random.uniform(0.85, 1.18) * random.choice([1, -1]) if random.random() < _FOREIGN_SHARE else 1.0
    channel = _ANY_CHANNEL if random.random() < _CHANNEL_SHARE else None
    home = Setting(channel, speed, TELEPHONE_RATE if random.random() < _NARROW_SHARE else RATE)
    usual_seconds = between(*_ENROLMENT_SECONDS)
    near: list[Take] = []
    away: list[Take] = []
    for person, number in enumerate(random.permutation(len(voices))[:_GROUP]):
        first, second = voices[number][:: random.choice([1, -1])]
        seconds = min(usual_seconds * between(2 / 3, 3 / 2), len(first) / RATE)
        count = max(1, round(seconds / random.choice([2.5, 4, 8])))
        tests = [between(*span) for span in 2 * _TEST_SECONDS]
        takes = takes_of(person, (first, second), [seconds / count] * count, tests, random)
        near += takes[: -len(_TEST_SECONDS)]
        for take in takes[-len(_TEST_SECONDS) :]:
            # It keeps the home's speed, which is part of the voice.
            elsewhere = replace(home, shared=_ELSEWHERE[random.integers(len(_ELSEWHERE))])
            away += elsewhere.applied([take._replace(is_away=True)], random)
    return home.applied(near, random) + away, home


@dataclass(frozen=True)
class TrialSimulator:
    background: ModelDirectory
    system: FullSystem

    @cached_property
    def _models(self) -> ModelSet:
        return empty_models(self.background, self.system)

    def recorded(self, takes: Iterable[Take], rate: int = RATE) -> Recorded:
        """Takes with too little speech are left out."""
        background = self.background
        recorded = Recorded({}, [])
        for take in takes:
            copying = NO_SIMULATION if take.is_test else simulation_of(background)
            speech = speech_of_voice(take.samples, rate, background.front_end, None, copying)
            if speech.speech_frames < FEWEST_FRAMES:
                continue
            if take.is_test:
                recorded.tests.append(Test(take.person, speech.frames, take.is_away, speech.seconds))
            else:
                statistics = statistics_by_condition(background.ubm, speech.frames, speech.copies)
                recorded.enrolments.setdefault(take.person, []).append(statistics)
        return recorded

    def scene(self, recorded: Recorded) -> Scene:
        stacked = self.background.stacked([added_up(own) for own in recorded.enrolments.values()])
        models = self._models.enrolled(stacked)
        places = {person: place for place, person in enumerate(recorded.enrolments)}
        people, frames, is_away, seconds = zip(*recorded.tests, strict=True)
        owners = np.array([places.get(person, -1) for person in people])
        evidence = models.evidence(models.frames_of(frames), measured=True)
        return Scene(evidence, models.mutual_evidence(stacked), owners, np.array(is_away), np.array(seconds))
