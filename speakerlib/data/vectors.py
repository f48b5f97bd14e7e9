"""Speaker vectors: those that a network makes of a `Speech`, and those in a data directory's xvector.scp."""

import zlib
from collections.abc import Iterable
from functools import partial

import numpy as np

from speakerlib.audio.conditions import Condition, Simulator, Sounds
from speakerlib.data.frames import Frames, require_finite
from speakerlib.errors import InputError, require
from speakerlib.frontend.speech import Speech
from speakerlib.frontend.waveform import Waveform
from speakerlib.kaldi.script import Entry
from speakerlib.networks.speaker import SpeakerNetwork, unit

XVECTORS = "xvector.scp"
# The keys of a recording's vectors among its statistics: as it was recorded, and by telephone.
VECTOR_KEYS = ("vector", "vector_phone")
NO_VECTORS = f"this scorer needs vectors; give audio to models that were made with network=, or data with an {XVECTORS}"

_GOLDEN_RATIO = 0.618034  # Steps of this share of a recording cover it evenly, however many are taken.
_MARGIN_FRAMES = 15
_ENROLLED_PIECE_FRAMES = 600
_MOST_ENROLLED_PIECES = 20  # Two minutes of one recording. More of it hardly changes its vector.
_MOST_TELEPHONE_PIECES = 5
_TELEPHONE = Condition(telephone=1)


def read_vector(entry: Entry, dim: int) -> np.ndarray:
    """Returns a vector of an xvector.scp, which must be as long as the others."""
    vector = entry.read()
    require(dim and vector.shape in ((dim,), (1, dim)), f"{entry.where} has the shape {vector.shape}, not ({dim},)")
    require_finite(vector, entry.where)
    return vector.ravel().astype(np.float32)


def vector_of(network: SpeakerNetwork | None, speech: Speech) -> np.ndarray:
    """Returns the vector of all the speech, which must have a frame."""
    if speech.vector is not None:
        return speech.vector
    if network is None or speech.samples is None:
        raise InputError(NO_VECTORS)
    return network.embed_frames(speech.samples, with_margins(speech))


def with_margins(speech: Speech) -> np.ndarray:
    """Returns the speech's positions and those close to them. A network learns from speech that has its pauses."""
    assert speech.samples is not None
    starts = np.flatnonzero(np.diff(speech.positions, prepend=-np.inf) > 2 * _MARGIN_FRAMES)
    runs = np.split(speech.positions, starts[1:])
    positions = np.concatenate([np.arange(run[0] - _MARGIN_FRAMES, run[-1] + _MARGIN_FRAMES + 1) for run in runs])
    return positions[(positions >= 0) & (positions < max(speech.samples.frames, speech.positions[-1] + 1))]


def with_vectors(frames: Frames, speech: Iterable[Speech], network: SpeakerNetwork | None) -> Frames:
    """Returns the frames of these recordings, able to give a scorer their vectors too."""
    return frames._replace(vectors=[partial(vector_of, network, own) for own in speech])


def spread_pieces(positions: np.ndarray, frames: int) -> list[np.ndarray]:
    """Cuts frame positions into pieces of about so many. The middle comes first, and any first few lie far apart."""
    pieces = np.array_split(positions, max(1, round(len(positions) / frames)))
    turns = (np.arange(len(pieces)) * _GOLDEN_RATIO + 0.5) % 1
    return [pieces[place] for place in turns.argsort().argsort()]


def _by_telephone(network: SpeakerNetwork, waveform: Waveform, positions: np.ndarray) -> np.ndarray:
    rate = int(waveform.rate)
    samples = np.concatenate(list(waveform.runs(positions)))
    random = np.random.default_rng(zlib.crc32(samples.data))  # So that a copy depends on the sound alone.
    return network.embed(Simulator(samples, rate, random, Sounds()).copy(_TELEPHONE), rate)


def enrolled_vectors(network: SpeakerNetwork, speech: Speech) -> dict[str, np.ndarray]:
    """Returns a row of [sum, count] under each of the `VECTOR_KEYS`. A piece counts for its share of a usual one."""
    assert speech.samples is not None
    pieces = spread_pieces(speech.positions, _ENROLLED_PIECE_FRAMES)[:_MOST_ENROLLED_PIECES]
    count = sum(map(len, pieces)) / _ENROLLED_PIECE_FRAMES
    recorded = [network.embed_frames(speech.samples, piece) for piece in pieces]
    by_telephone = [_by_telephone(network, speech.samples, piece) for piece in pieces[:_MOST_TELEPHONE_PIECES]]
    rows = (count * packed_vector(unit(np.sum(vectors, axis=0))) for vectors in (recorded, by_telephone))
    return dict(zip(VECTOR_KEYS, rows, strict=True))


def packed_vector(vector: np.ndarray) -> np.ndarray:
    """Returns one row of [sum, count], which adds up with others as the statistics of a GMM do."""
    return np.append(vector, np.float32(1))[None]
