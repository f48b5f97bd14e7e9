"""Separates the voices of a recording, without knowing whose they are."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from speakerlib.diarization import scatter
from speakerlib.diarization.clustering import average, clusters
from speakerlib.diarization.conversation import Conversation, cepstra_at, features_at
from speakerlib.diarization.repeats import originals
from speakerlib.diarization.segmentation import MOST_PARTS, block_starts, parts_of
from speakerlib.diarization.segments import Clusterer, Segment
from speakerlib.diarization.tuning import TUNED, Tuning
from speakerlib.diarization.windows import Networks, speakers_in
from speakerlib.errors import require
from speakerlib.frontend.speech import Speech
from speakerlib.networks.segmentation import WINDOW_FRAMES
from speakerlib.recognition.background import CalibratedBackground
from speakerlib.recognition.policy import FEWEST_FRAMES
from speakerlib.runtime.engine import Engine

# Thresholds of `segments.pair_llr`, counted from `Tuning.same_voice`.
SAME_VOICE = 0.0
SURELY_SAME = 2.0  # For voices that will be tried on enrolled people, where a mixture is worse than a fragment.
MAYBE_SAME = -0.2  # Where one person is expected.
_ON_ONE_SIDE = -3.0

_CHUNK_FRAMES = 24_000  # Of speech. A longer recording is segmented a chunk at a time.
_WHITENING_FRAMES = 20_000
_SEGMENT_FRAMES = 1500  # More of a part adds little to what is known of its voice.
_RUN_FRAMES = 500
_CROWDED_PARTS = MOST_PARTS - 3
_DISTINCT = 1.5  # Of `scatter.distances`.
_AUDIBLE_BELOW = 9.0  # In log energy: 39 dB.


class Voice(NamedTuple):
    positions: np.ndarray  # The number of each of its frames in the recording.
    segment: Segment  # What is known of its sound.
    spoken: np.ndarray | None = None  # Where a network has heard it, which includes overlap.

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


def cut(chunk: Chunk, tuning: Tuning = TUNED) -> Parts:
    side, positions, whitener, unit = chunk
    starts = block_starts(positions)
    audible = _audible(side, positions)
    audible_starts = np.append(np.searchsorted(audible, positions[starts[:-1]]), len(audible))
    blocks = scatter.scatters_of(cepstra_at(side, audible), audible_starts, whitener)
    follows_pause = np.diff(positions, prepend=-2)[starts[:-1]] > 1
    labels = parts_of(blocks, follows_pause, unit, tuning)

    of_frames = labels.repeat(np.diff(starts))
    own = [positions[of_frames == label] for label in range(labels.max() + 1)]
    return Parts(chunk, own, scatter.pooled(blocks, labels))


def _turns_in(positions: np.ndarray, chunk: Chunk) -> tuple[tuple[int, int], ...]:
    """Returns the first and the last frame of each stretch in which no other part of the chunk is heard."""
    breaks = np.flatnonzero(np.diff(chunk.positions.searchsorted(positions)) > 1)
    return tuple(
        zip(positions[np.append(0, breaks + 1)].tolist(), positions[np.append(breaks, -1)].tolist(), strict=True)
    )


def as_voices(background: CalibratedBackground, parts: Parts, is_only_chunk: bool) -> list[Voice]:
    """Describes each part. A recording's only part is compared with nothing, and needs no statistics."""
    side = parts.chunk.side
    if is_only_chunk and len(parts.positions) == 1:
        statistics = np.empty((1, 0, 1))
    else:
        excerpts = [spread(positions, _SEGMENT_FRAMES) for positions in parts.positions]
        statistics = background.statistics([features_at(side, own, background.front_end) for own in excerpts])
    return [
        Voice(positions, Segment(packed, own, side.channel, parts.chunk.unit, _turns_in(positions, parts.chunk)))
        for positions, packed, own in zip(parts.positions, statistics, parts.scatters, strict=True)
    ]


def _is_crowded(parts: Parts) -> bool:
    """Returns whether so many parts are clearly distinct that there may be more voices than parts."""
    if len(parts.positions) < _CROWDED_PARTS or len(parts.chunk.positions) < _CHUNK_FRAMES // 8:
        return False
    closeness = -scatter.distances(parts.scatters) / parts.chunk.unit
    return bool(clusters(closeness, scatter.counts(parts.scatters), average, 1, -_DISTINCT).max() + 1 >= _CROWDED_PARTS)


def _cut_by_gaussians(conversation: Conversation, chunk: Chunk, is_only_chunk: bool) -> list[Voice]:
    parts = cut(chunk, conversation.tuning)
    if not _is_crowded(parts):
        return as_voices(conversation.background, parts, is_only_chunk)
    halves = [chunk._replace(positions=half) for half in np.array_split(chunk.positions, 2)]
    return [voice for half in halves for voice in _cut_by_gaussians(conversation, half, False)]


def _cut_by_networks(
    background: CalibratedBackground, networks: Networks, chunk: Chunk, owners: np.ndarray, window: int
) -> list[Voice]:
    speakers = speakers_in(networks, chunk.side, owners, window)
    if not speakers:
        return []
    own = [speaker.positions for speaker in speakers]
    starts = np.cumsum([0, *map(len, own)])
    scatters = scatter.scatters_of(cepstra_at(chunk.side, np.concatenate(own)), starts, chunk.whitener)
    voices = as_voices(background, Parts(chunk, own, scatters), False)
    return [
        Voice(positions, replace(voice.segment, vector=vector), spoken)
        for voice, (spoken, positions, vector) in zip(voices, speakers, strict=True)
    ]


def parts_in(conversation: Conversation, sides: list[Speech], engine: Engine) -> Iterator[Voice]:
    """Yields parts that each hold one voice. A voice may be spread over many of them."""
    if not conversation.networks:
        chunks = [chunk for side in sides for chunk in chunks_of(side)]
        cutter = partial(_cut_by_gaussians, conversation, is_only_chunk=len(chunks) == 1)
        yield from chain.from_iterable(engine.map(cutter, chunks, "separating" if len(chunks) > 1 else ""))
        return
    for side in sides:
        owners = np.zeros(len(side.positions), int)
        for number, voice in enumerate(
            separate(replace(conversation, sides=[side], networks=None, tuning=TUNED), engine)
        ):
            owners[side.positions.searchsorted(voice.positions)] = number
        whole = chunks_of(side)[0]._replace(positions=side.positions)
        in_window = partial(_cut_by_networks, conversation.background, conversation.networks, whole, owners)
        yield from chain.from_iterable(engine.map(in_window, np.unique(side.positions // WINDOW_FRAMES), "separating"))


def _union(positions: list[np.ndarray], chosen: np.ndarray) -> np.ndarray:
    """Returns those of the chosen parts, in order. The parts are sorted already, which np.unique would not use."""
    joined = np.sort(np.concatenate([positions[number] for number in chosen]), kind="stable")
    return joined[np.diff(joined, prepend=-1) > 0]


def merged(
    background: CalibratedBackground,
    parts: Iterable[Voice],
    speakers: int | None,
    threshold: float,
    tuning: Tuning = TUNED,
) -> list[Voice]:
    """Joins the parts of each person, and returns the people in the order in which they first speak."""
    positions: list[np.ndarray] = []
    spoken: list[np.ndarray] = []

    def segments() -> Iterator[Segment]:
        for part in parts:
            positions.append(part.positions)
            spoken.append(part.positions if part.spoken is None else part.spoken)
            yield part.segment

    least = threshold + tuning.same_voice + (tuning.counted_caution if speakers else 0)
    clusterer = Clusterer(background, segments(), None, least, tuning)
    if threshold <= SAME_VOICE:  # A caller with a higher one prefers fragments to mixtures.
        clusterer.absorb_scraps()
    if speakers:  # Fewer voices are not split further, since those who are missing have mostly said next to nothing.
        clusterer.merge(down_to=speakers)
    voices = []
    for label, person in enumerate(clusterer.people):
        numbers = np.flatnonzero(clusterer.labels == label)
        with_overlap = None if person.vector is None else _union(spoken, numbers)
        voices.append(Voice(_union(positions, numbers), person, with_overlap))
    return sorted(voices, key=lambda voice: voice.positions[0])


def separate(
    conversation: Conversation, engine: Engine, speakers: int | None = None, threshold: float = SAME_VOICE
) -> list[Voice]:
    """Returns the voices in the order in which they first speak. There are at most so many `speakers`.

    Each side of a call is nearly always one person, so there a low threshold replaces the one given.
    """
    sides = {side.channel: side for side in conversation.sides if len(side.positions) >= FEWEST_FRAMES}
    problem = f"speakers={speakers} is fewer than the {len(sides)} channels that speak; give channel=mix to join them"
    require(speakers is None or speakers >= len(sides), problem)
    # For each position, the one at which its sound is first heard. The speaker network is not misled by copies.
    sources = {
        key: side.positions[slice(None) if conversation.networks else originals(side)] for key, side in sides.items()
    }
    new = [side._replace(positions=side.positions[sources[key] == side.positions]) for key, side in sides.items()]
    parts = parts_in(conversation, new, engine)
    threshold = _ON_ONE_SIDE if len(conversation.sides) > 1 else threshold
    voices = merged(conversation.background, parts, speakers, threshold, conversation.tuning)
    if sum(len(side.positions) for side in new) == sum(len(side.positions) for side in sides.values()):
        return voices
    return [
        voice._replace(positions=sides[voice.channel].positions[np.isin(sources[voice.channel], voice.positions)])
        for voice in voices
    ]
