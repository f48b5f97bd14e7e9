"""Cuts a recording into parts with networks: each speaker of each window of 10 s gives a part."""

from typing import NamedTuple

import numpy as np

from speakerlib.errors import require
from speakerlib.frontend.speech import Speech
from speakerlib.networks.segmentation import WINDOW_FRAMES, Segmenter, open_segmenter
from speakerlib.networks.speaker import NetworkName, SpeakerNetwork, open_network

_HEARD_FRAMES = 200  # The speaker network is dear, and gains little from more of one window.
_FEWEST_FRAMES = 15
_FEWEST_SPLIT_FRAMES = 120
_DETECTOR_REACH = 50  # Frames.


class Networks(NamedTuple):
    segmenter: Segmenter
    speaker: SpeakerNetwork


def open_networks(speaker: NetworkName | SpeakerNetwork | None, segmenter: NetworkName | None) -> Networks | None:
    """Returns what network= and segmenter= ask for."""
    if speaker is None:
        require(segmenter is None, "segmenter= needs network=, or a gallery that was created with one")
        return None
    loaded = speaker if isinstance(speaker, SpeakerNetwork) else open_network(speaker)
    return Networks(open_segmenter(segmenter), loaded)


class WindowSpeaker(NamedTuple):
    spoken: np.ndarray  # The positions of all their frames, overlap included.
    positions: np.ndarray  # Those that describe their voice.
    vector: np.ndarray  # Times the frames that the network has heard.


def _near(frames: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Returns whether each frame has one of these positions within reach."""
    return positions.searchsorted(frames + _DETECTOR_REACH) > positions.searchsorted(frames - _DETECTOR_REACH)


def _split(is_active: np.ndarray, is_alone: np.ndarray, voices: np.ndarray) -> list[np.ndarray]:
    """Splits a speaker whom several of these voices share. The network often misses a change that has no pause."""
    large = np.flatnonzero(np.bincount(voices[is_active & is_alone], minlength=1) >= _FEWEST_SPLIT_FRAMES)
    others = [is_active & (voices == voice) for voice in large[1:]]
    return [is_active & ~np.isin(voices, large[1:]), *others]


def speakers_in(networks: Networks, side: Speech, owners: np.ndarray, window: int) -> list[WindowSpeaker]:
    """Returns the speakers of the window with this number. `owners` has a voice's number for each position."""
    assert side.samples is not None
    frames = np.arange(window * WINDOW_FRAMES, min((window + 1) * WINDOW_FRAMES, len(side.cepstra)))
    detected = side.positions[slice(*side.positions.searchsorted([frames[0], frames[-1] + 1]))]
    start = max(0, int(frames[-1]) + 1 - WINDOW_FRAMES)  # The last window reaches back, so that it is full too.
    activity = networks.segmenter.activity(side.samples, start)[:, frames - start]
    if side.channel is not None:  # The network hears the other side's echo too, which has been taken from `detected`.
        activity &= _near(frames, detected)
    is_alone = activity.sum(axis=0) == 1
    voices = owners.take(side.positions.searchsorted(frames), mode="clip")
    speakers = []
    for is_active in (own for row in activity for own in _split(row, is_alone, voices)):
        # Those who are never heard alone are judged by their overlapped speech.
        choices = (np.intersect1d(frames[is_chosen], detected) for is_chosen in (is_active & is_alone, is_active))
        positions = next((choice for choice in choices if len(choice) >= _FEWEST_FRAMES), None)
        if positions is not None:
            heard = positions[max(0, len(positions) - _HEARD_FRAMES) // 2 :][:_HEARD_FRAMES]
            vector = len(heard) * networks.speaker.embed_frames(side.samples, heard)
            speakers.append(WindowSpeaker(frames[is_active], positions, vector))
    return speakers
