"""Separates the voices of a recording, without knowing whose they are."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from speakerlib.diarization import scatter
from speakerlib.diarization.conversation import Conversation, cepstra_at, features_at
from speakerlib.diarization.segmentation import block_starts, parts_of
from speakerlib.diarization.segments import Clusterer, Segment
from speakerlib.errors import require
from speakerlib.frontend.speech import Speech
from speakerlib.recognition.background import CalibratedBackground
from speakerlib.recognition.policy import FEWEST_FRAMES
from speakerlib.runtime.engine import Engine

# Thresholds of `segments.pair_llr`.
SAME_VOICE = 0.0
SURELY_SAME = 2.0  # For voices that will be tried on enrolled people, where a mixture is worse than a fragment.
MAYBE_SAME = -1.0  # Where one person is expected.
_ON_ONE_SIDE = -3.0

_CHUNK_FRAMES = 24_000  # Of speech. A longer recording is segmented a chunk at a time.
_WHITENING_FRAMES = 20_000
_SEGMENT_FRAMES = 1500  # More of a part adds little to what is known of its voice.
_RUN_FRAMES = 500
_SECOND_ROUND_FRAMES = 6000
_AUDIBLE_BELOW = 9.0  # In log energy: 39 dB.


class Voice(NamedTuple):
    positions: np.ndarray  # The number of each of its frames in the recording.
    segment: Segment  # What is known of its sound.

    @property
    def channel(self) -> int | None:
        return self.segment.channel


def spread(positions: np.ndarray, most: int, run: int = _RUN_FRAMES) -> np.ndarray:
    """Returns at most so many of them, in runs from the first to the last."""
    if len(positions) <= most:
        return positions
    starts = np.linspace(0, len(positions) - run, most // run).astype(int)
    return positions[(starts[:, None] + np.arange(run)).ravel()]


class Chunk(NamedTuple):
    side: Speech
    positions: np.ndarray
    whitener: np.ndarray
    unit: float


def _audible(side: Speech, positions: np.ndarray) -> np.ndarray:
    """Drops digital silence, which the detector keeps at the edges of words, and which would pass for a voice."""
    energies = side.cepstra[positions, -1]
    return positions[energies >= np.percentile(energies, 90) - _AUDIBLE_BELOW]


def chunks_of(side: Speech) -> list[Chunk]:
    if len(side.positions) < FEWEST_FRAMES:
        return []
    sample = cepstra_at(side, _audible(side, spread(side.positions, _WHITENING_FRAMES, 100)))
    whitener = scatter.whitening(sample)
    unit = scatter.unit_of_distance(sample, whitener)
    count = -(-len(side.positions) // _CHUNK_FRAMES)
    return [Chunk(side, positions, whitener, unit) for positions in np.array_split(side.positions, count)]


class Parts(NamedTuple):
    """The parts of a chunk, each of which holds one voice."""

    chunk: Chunk
    positions: list[np.ndarray]
    scatters: np.ndarray


def cut(chunk: Chunk, fewest: int = 1) -> Parts:
    side, positions, whitener, unit = chunk
    starts = block_starts(positions)
    audible = _audible(side, positions)
    audible_starts = np.append(np.searchsorted(audible, positions[starts[:-1]]), len(audible))
    blocks = scatter.scatters_of(cepstra_at(side, audible), audible_starts, whitener)
    follows_pause = np.diff(positions, prepend=-2)[starts[:-1]] > 1
    labels = parts_of(blocks, follows_pause, unit, fewest)

    of_frames = labels.repeat(np.diff(starts))
    own = [positions[of_frames == label] for label in range(labels.max() + 1)]
    return Parts(chunk, own, scatter.pooled(blocks, labels))


def as_voices(background: CalibratedBackground, parts: Parts, is_only_chunk: bool) -> list[Voice]:
    """Describes each part. A recording's only part is compared with nothing, and needs no statistics."""
    side = parts.chunk.side
    if is_only_chunk and len(parts.positions) == 1:
        statistics = np.empty((1, 0, 1))
    else:
        excerpts = [spread(positions, _SEGMENT_FRAMES) for positions in parts.positions]
        statistics = background.statistics([features_at(side, own, background.front_end) for own in excerpts])
    return [
        Voice(positions, Segment(packed, own, side.channel, parts.chunk.unit))
        for positions, packed, own in zip(parts.positions, statistics, parts.scatters, strict=True)
    ]


def merged(
    background: CalibratedBackground, parts: Iterable[Voice], speakers: int | None, threshold: float
) -> list[Voice]:
    """Joins the parts of each person, and returns the people in the order in which they first speak."""
    positions: list[np.ndarray] = []

    def segments() -> Iterator[Segment]:
        for part in parts:
            positions.append(part.positions)
            yield part.segment

    clusterer = Clusterer(background, segments(), speakers, threshold)
    if sum(map(len, positions)) > _SECOND_ROUND_FRAMES:
        clusterer.merge()  # Much speech of one voice falls into groups of parts that match only as wholes.
    voices = []
    for label, person in enumerate(clusterer.people):
        own = [positions[number] for number in np.flatnonzero(clusterer.labels == label)]
        voices.append(Voice(np.sort(np.concatenate(own)), person))
    return sorted(voices, key=lambda voice: voice.positions[0])


def separate(
    conversation: Conversation, engine: Engine, speakers: int | None = None, threshold: float = SAME_VOICE
) -> list[Voice]:
    """Returns the voices in the order in which they first speak.

    Each side of a call is nearly always one person, so there a low threshold replaces the one given.
    """
    background = conversation.background
    chunks = [chunk for side in conversation.sides for chunk in chunks_of(side)]
    calling = len({chunk.side.channel for chunk in chunks})
    problem = f"speakers={speakers} is fewer than the {calling} channels that speak; give channel=mix to join them"
    require(speakers is None or speakers >= calling, problem)
    fewest = -(-(speakers or 1) // max(1, len(chunks)))

    def parts_in(chunk: Chunk) -> list[Voice]:
        return as_voices(background, cut(chunk, fewest), len(chunks) == 1)

    parts = chain.from_iterable(engine.map(parts_in, chunks, "separating" if len(chunks) > 1 else ""))
    return merged(background, parts, speakers, _ON_ONE_SIDE if len(conversation.sides) > 1 else threshold)
