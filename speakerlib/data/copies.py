"""The features of a recording's simulated copies, which teach a back end what rooms, noise and telephones do."""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from speakerlib.audio.conditions import CLEAN, CONDITIONS, Simulator, Sounds
from speakerlib.audio.folders import audio_files
from speakerlib.audio.reading import naming, open_audio
from speakerlib.audio.samples import read_samples
from speakerlib.audio.sound import Blocks, as_floats
from speakerlib.errors import require
from speakerlib.frontend.chain import features_of_samples
from speakerlib.frontend.settings import FrontEnd
from speakerlib.frontend.speech import Copy
from speakerlib.kaldi.data_dir import by_speaker
from speakerlib.runtime.files import fingerprint, stamp

PIECE_SECONDS = 5  # Each piece of a recording gets its own room, noise and so on.

# Where copies are thinned, the first pieces get every condition, and the later ones get one each, in turn. After two
# minutes, ever more pieces are skipped. With a minute of enrolment, that moves the EER by under 0.2 points.
# With under half a minute in each condition, a model is noisier than the built-in calibration expects of its length.
_FULLY_COPIED = 6
_COPIED_IN_A_ROW = 24

_BACKGROUND_SPEAKERS = 1000
_BACKGROUND_SECONDS = 8 * 3600
_SECONDS_OF_A_SPEAKER = 120
_MOST_SOUNDS = 256
_SOUND_SECONDS = 30

_Files = tuple[tuple[str, object], ...]  # Paths, with their sizes and times.


@dataclass(frozen=True)
class Simulation:
    conditions: tuple[str, ...] = ()
    noises: Path | None = None  # A folder of recorded noises, which are used beside the simulated ones.
    rooms: Path | None = None  # Likewise, of impulse responses.
    sample: Mapping[str, int] | None = None  # The utterances to copy, and how many pieces of each; None is all.
    thinned: bool = False  # Whether a long recording gets only as many copies as an enrolment needs.

    def __post_init__(self) -> None:
        for name in self.conditions:
            require(name in CONDITIONS, f"conditions= takes {', '.join(CONDITIONS)}, not {name}")
        require(len(set(self.conditions)) == len(self.conditions), "conditions= names a condition twice")
        for key, folder in (("noises", self.noises), ("rooms", self.rooms)):
            if folder:
                require(self.conditions, f"{key}= does nothing without conditions=")
                require(folder.is_dir(), f"{key}={folder} is not a folder")

    def inputs(self) -> object:
        """All that the copies depend on, beside the speech."""
        return self.conditions, self._files

    @cached_property
    def _files(self) -> list[_Files]:
        return [_stamped_files(folder) for folder in (self.noises, self.rooms)]

    def sounds(self, rate: int) -> Sounds:
        return Sounds(*(_read_sounds(files, rate) for files in self._files))

    def suiting(self, front_end: FrontEnd) -> FrontEnd:
        """Models that know the telephone can take its audio."""
        has_telephone = any(CONDITIONS[name].telephone for name in self.conditions)
        return replace(front_end, upsample=True) if has_telephone else front_end


NO_SIMULATION = Simulation()


def _stamped_files(folder: Path | None) -> _Files:
    """Of a large folder, an even spread."""
    if folder is None:
        return ()
    files = audio_files(folder)
    require(files, f"{folder} holds no audio files")
    return tuple((str(path.absolute()), stamp(path)) for path in files[:: -(-len(files) // _MOST_SOUNDS)])


@lru_cache(maxsize=4)
def _read_sounds(files: _Files, rate: int) -> list[np.ndarray]:
    return [_start_of(path, rate) for path, _ in files]


def _start_of(path: str, rate: int) -> np.ndarray:
    """Of the first channel, since mixing a room's channels would make echoes of its own."""
    with naming(path), open_audio(path) as sound:
        samples = read_samples(sound, rate, channel=0, most=_SOUND_SECONDS * rate)
        require(samples.any(), "it is silent")
    return samples


def background_sample(speakers: Mapping[str, str]) -> dict[str, int]:
    """The utterances that a back end learns from, by speaker, and how many pieces of each. The total is bounded.

    A speaker's share is spread over as many utterances as it can be, since they show how one voice varies.
    """
    groups = by_speaker(speakers)
    chosen = sorted(groups, key=fingerprint)[:_BACKGROUND_SPEAKERS]
    share = min(_SECONDS_OF_A_SPEAKER, _BACKGROUND_SECONDS // len(chosen)) // PIECE_SECONDS
    sample: dict[str, int] = {}
    for speaker in chosen:
        keys = sorted(groups[speaker], key=fingerprint)[:share]
        sample |= dict.fromkeys(sorted(keys), share // len(keys))
    return sample


class _Cutter:
    """Cuts blocks into float32 pieces. The last takes what is left, so none is under half the usual length."""

    def __init__(self, rate: int) -> None:
        self._length = PIECE_SECONDS * rate
        self._waiting = np.zeros(0, np.float32)

    def feed(self, block: np.ndarray) -> Iterator[np.ndarray]:
        self._waiting = np.concatenate([self._waiting, as_floats(block)])
        while len(self._waiting) >= 1.5 * self._length:
            piece, self._waiting = np.split(self._waiting, [self._length])
            yield piece

    def finish(self) -> Iterator[np.ndarray]:
        if len(self._waiting):
            yield self._waiting


def pieces(blocks: Blocks, rate: int) -> Iterator[np.ndarray]:
    cutter = _Cutter(rate)
    for block in blocks:
        yield from cutter.feed(block)
    yield from cutter.finish()


class Copier:
    """Makes the copies of one recording while its samples pass by."""

    def __init__(self, front_end: FrontEnd, simulation: Simulation, key: str) -> None:
        self._copies: list[Copy] = []
        self._front_end = front_end
        self._rate = int(front_end.mfcc.sample_frequency)
        self._simulation = simulation
        self._sounds = simulation.sounds(self._rate)
        self._most = None if simulation.sample is None else simulation.sample.get(key, 0)
        self._pieces = 0  # Those that have been copied.
        self._to_skip = 0
        self._copied_frames: Counter[str] = Counter()  # For each condition, the clean speech behind its copies.

    def watching(self, blocks: Blocks) -> Iterator[np.ndarray]:
        cutter = _Cutter(self._rate)
        for block in blocks:
            for piece in cutter.feed(block) if self._pieces != self._most else ():
                self._copy(piece)
            yield block
        for piece in cutter.finish():
            self._copy(piece)

    def copies(self, frames: int) -> list[Copy]:
        """Returns the copies that hold speech. Thinned ones are weighted to stand for all the recording's `frames`."""
        if not (self._simulation.thinned and self._pieces > _FULLY_COPIED):
            return self._copies
        return [copy._replace(weight=frames / self._copied_frames[copy.condition]) for copy in self._copies]

    def _next_conditions(self) -> Sequence[str]:
        conditions = self._simulation.conditions
        if self._simulation.thinned and self._pieces >= _FULLY_COPIED:
            return [conditions[self._pieces % len(conditions)]]
        return conditions

    def _copy(self, piece: np.ndarray) -> None:
        if self._to_skip:
            self._to_skip -= 1
            return
        if self._pieces == self._most:
            return
        clean = features_of_samples(piece, self._front_end)
        if not len(clean):
            return
        self._copies.append(Copy(self._pieces, CLEAN, clean))
        # Seeded by the sound itself, a copy depends on no name, order or number of jobs.
        random = np.random.default_rng(zlib.crc32(piece.data))
        simulator = Simulator(piece, self._rate, random, self._sounds)
        conditions = self._next_conditions()
        for name in conditions:
            frames = features_of_samples(simulator.copy(CONDITIONS[name]), self._front_end)
            if len(frames):
                self._copies.append(Copy(self._pieces, name, frames))
        self._copied_frames.update(dict.fromkeys([CLEAN, *conditions], len(clean)))
        self._pieces += 1
        if self._simulation.thinned:
            self._to_skip = max(0, self._pieces - _COPIED_IN_A_ROW) // 2
