"""Notices several voices in a recording that was expected to hold one."""

import numpy as np

from speakerlib.audio.conditions import TELEPHONE_RATE
from speakerlib.audio.reading import Channel
from speakerlib.data.speech import OpenAudio
from speakerlib.diarization import scatter
from speakerlib.diarization.conversation import cepstra_at, extract_cepstra, share_cepstra
from speakerlib.diarization.separation import MAYBE_SAME, Parts, as_voices, chunks_of, cut, merged, spread
from speakerlib.frontend.settings import FrontEnd
from speakerlib.frontend.speech import Speech
from speakerlib.recognition.background import CalibratedBackground

_SHORTEST_FRAMES = 600
_WINDOW_FRAMES = 200
_MOST_WINDOWS = 16
_UNEVEN = 2.15  # About 6% of the recordings of one person exceed this ratio.
_DISTANT = 2.0  # Of `scatter.distances`.

_EXCERPT_FRAMES = 9000
_RUN_FRAMES = 1500
_EXCERPT_SECONDS = 180.0
_VOICE_FRAMES = 200  # A voice counts if it has so many frames, and this share of all.
_VOICE_SHARE = 0.08


def _is_plainly_one(side: Speech) -> bool:
    """A quick look, by any front end: no two stretches differ much more than the closest neighbours do."""
    windows = len(side.positions) // _WINDOW_FRAMES
    if len(side.positions) < _SHORTEST_FRAMES or windows > _MOST_WINDOWS:
        return False
    cepstra = cepstra_at(side, side.positions)
    starts = np.arange(windows + 1) * len(cepstra) // windows
    distances = scatter.block_distances(cepstra, starts)
    return bool(distances.max() < _UNEVEN * distances.diagonal(1).min())


def _are_distant(parts: Parts, least: float) -> bool:
    """A second look, which still needs no UBM."""
    large = parts.scatters[[len(positions) >= least / 2 for positions in parts.positions]]
    return len(large) > 1 and scatter.distances(large).max() > _DISTANT * parts.chunk.unit


def has_several_voices(
    background: CalibratedBackground, audio: OpenAudio, side: Speech, front_end: FrontEnd, channel: Channel
) -> bool:
    """`side` is one of the results of `extract_speech` for this audio, front end and channel."""
    if side.speech_frames < _SHORTEST_FRAMES or audio.sound.rate < TELEPHONE_RATE or _is_plainly_one(side):
        return False
    if not share_cepstra(front_end, background.front_end):
        start = audio._replace(clip=audio.clip._replace(end=audio.clip.start + min(side.seconds, _EXCERPT_SECONDS)))
        own_channel = (channel or "each") if side.channel is None else side.channel  # A start may seem to have sides.
        side = extract_cepstra(start, background.front_end, own_channel)[0]
    excerpt = side._replace(positions=spread(side.positions, _EXCERPT_FRAMES, _RUN_FRAMES))
    least = max(_VOICE_FRAMES, _VOICE_SHARE * len(excerpt.positions))
    for parts in map(cut, chunks_of(excerpt)):  # An excerpt is one chunk at most.
        if _are_distant(parts, least):
            voices = merged(background, as_voices(background, parts, True), None, MAYBE_SAME)
            return sum(len(voice.positions) >= least for voice in voices) > 1
    return False
