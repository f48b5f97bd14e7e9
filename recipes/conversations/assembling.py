"""Assembles conversations from read speech, so that their true turns are known."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_closing, find_objects, label

from speakerlib.audio.conditions import Condition, Simulator, Sounds
from speakerlib.audio.folders import audio_files
from speakerlib.audio.samples import samples_of
from speakerlib.audio.sound import as_floats
from speakerlib.kaldi.data_dir import Clip
from speakerlib.kaldi.rttm import RttmTurn

RATE = 16000
_FRAME = RATE // 100
_SPEECH_RANGE = 10**-3  # In power: speech is what lies within 30 dB of a turn's loudest frames.
_SHORTEST_PAUSE_FRAMES = 30  # NIST's references bridge shorter ones.
_FLOOR = 10**-2.5  # Faint noise, 50 dB below the voices, fills the gaps.
_ENROLLED_SECONDS = 30
_LEVEL_DB = 3.0
_TILT = 0.3

Reader = list[list[Clip]]  # The utterances of each chapter, the longest chapter first.


@dataclass(frozen=True)
class Style:
    voices: tuple[int, int]  # Each pair is the least and the most.
    seconds: tuple[float, float]
    turn_seconds: tuple[float, float]
    gap_seconds: tuple[float, float] = (0, 0)  # A negative gap is an overlap.
    condition: Condition | None = None  # All voices share it.
    is_lively: bool = False  # Whether the level and the spectral tilt vary from turn to turn, as in spontaneous speech.


STYLES = {
    "read turns": Style((2, 6), (40, 200), (2, 9)),
    "read turns in a room": Style((2, 6), (40, 200), (2, 9), condition=Condition(room=1)),
    "calls": Style((2, 2), (30, 120), (0.7, 8), (-0.2, 1.5), Condition(telephone=1, noise=0.3, snr_db=(15, 30)), True),
    "meetings": Style((2, 4), (30, 90), (0.7, 10), (-1, 1.5), Condition(room=1, noise=1, snr_db=(15, 30)), True),
    "interviews": Style((2, 3), (60, 200), (1, 30), (-0.5, 1), Condition(room=0.3), True),
    "six people in 22 s": Style((6, 6), (0, 0), (3.7, 3.7)),
    "24 people in five minutes": Style((24, 24), (290, 290), (6, 6)),
    "one reader": Style((1, 1), (60, 60), (6, 6)),
}


class Assembled(NamedTuple):
    samples: np.ndarray
    turns: list[RttmTurn]


def readers_in(part: Path) -> dict[str, Reader]:
    """Returns the readers of a part of LibriSpeech."""
    chapters: dict[str, dict[Path, list[Clip]]] = defaultdict(lambda: defaultdict(list))
    for path in sorted(audio_files(part)):
        chapters[path.stem.partition("-")[0]][path.parent].append(Clip(path.stem, str(path)))
    return {name: sorted(own.values(), key=len, reverse=True) for name, own in chapters.items()}


def enrolment(reader: Reader) -> np.ndarray:
    """Returns speech from other chapters than the one in the conversations."""
    clips = [clip for chapter in reader[1:] for clip in chapter][:_ENROLLED_SECONDS]
    return np.concatenate([samples_of(clip, RATE) for clip in clips])[: _ENROLLED_SECONDS * RATE]


def _utterances(reader: Reader, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Yields the first chapter's utterances at one level, from any of them on."""
    first = random.integers(len(reader[0]))
    for clip in cycle(reader[0][first:] + reader[0][:first]):
        samples = samples_of(clip, RATE)
        yield samples / samples.std()


def _spoken(samples: np.ndarray) -> list[tuple[float, float]]:
    """Returns the stretches of speech in a clean turn, in seconds."""
    powers = np.square(samples).reshape(-1, _FRAME).mean(axis=1)
    is_loud = powers > max(_SPEECH_RANGE * np.percentile(powers, 98), 4 * np.percentile(powers, 2))
    bridged = is_loud | binary_closing(is_loud, np.ones(_SHORTEST_PAUSE_FRAMES))
    return [(run.start / 100, run.stop / 100) for (run,) in find_objects(label(bridged)[0])]


def _varied(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    tilted = samples + random.normal(0, _TILT) * np.roll(samples, 1)
    return tilted * (samples.std() / tilted.std()) * 10 ** (random.normal(0, _LEVEL_DB) / 20)


def assemble(readers: dict[str, Reader], order: Sequence[str], style: Style, random: np.random.Generator) -> Assembled:
    """Returns a conversation with a turn for each name in `order`."""
    utterances = {name: _utterances(readers[name], random) for name in order}
    unsaid = dict.fromkeys(order, np.zeros(0, np.float32))
    longest = len(order) * (style.turn_seconds[1] + style.gap_seconds[1])
    mixed = random.standard_normal(int(longest * RATE) + 1, np.float32) * _FLOOR
    turns = []
    start = end = 0
    for name in order:
        length = _FRAME * int(100 * np.exp(random.uniform(*np.log(style.turn_seconds))))
        while len(unsaid[name]) < length:
            unsaid[name] = np.append(unsaid[name], next(utterances[name]))
        said, unsaid[name] = np.split(unsaid[name], [length])
        mixed[start : start + length] += _varied(said, random) if style.is_lively else said
        turns += [RttmTurn(start / RATE + first, start / RATE + last, name) for first, last in _spoken(said)]
        end = max(end, start + length)
        start = max(start, end + int(RATE * random.uniform(*style.gap_seconds)))
    samples = mixed[:end] / abs(mixed).max()
    if style.condition:
        samples = as_floats(Simulator(samples, RATE, random, Sounds()).copy(style.condition))
    return Assembled(samples, turns)


def random_conversation(readers: dict[str, Reader], style: Style, seed: int) -> Assembled:
    """Returns a conversation in which some speak more than others, and no one has two turns in a row."""
    random = np.random.default_rng(seed)
    count = min(len(readers), int(random.integers(*style.voices, endpoint=True)))
    names = random.choice(list(readers), count, replace=False).tolist()
    shares = random.uniform(0.2, 1, count)
    numbers = list(range(count))
    usual_turn = np.sqrt(np.prod(style.turn_seconds)) + np.mean(style.gap_seconds)
    for _ in range(int(random.uniform(*style.seconds) / usual_turn) - count):
        chances = shares * (np.arange(count) != numbers[-1]) if count > 1 else shares
        numbers.append(random.choice(count, p=chances / chances.sum()))
    return assemble(readers, [names[number] for number in numbers], style, random)


def conversations_of(readers: dict[str, Reader], style: Style, minutes: float) -> Iterator[Assembled]:
    """Yields conversations until they last so long together."""
    seed = samples = 0
    while samples < 60 * minutes * RATE:
        conversation = random_conversation(readers, style, seed)
        yield conversation
        samples += len(conversation.samples)
        seed += 1
