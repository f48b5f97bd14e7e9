"""A recording's speech for two purposes: a background separates its voices, and a user's models name them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from speakerlib.audio.conditions import TELEPHONE_RATE
from speakerlib.audio.reading import Channel
from speakerlib.data.speech import OpenAudio, extract_speech
from speakerlib.diarization.tuning import TUNED, TUNED_WITH_NETWORK, Tuning
from speakerlib.diarization.windows import Networks
from speakerlib.frontend.chain import features_of_cepstra
from speakerlib.frontend.music import is_music
from speakerlib.frontend.settings import FrontEnd
from speakerlib.frontend.speech import Speech
from speakerlib.kernels.buffers import aligned_copy
from speakerlib.recognition.background import CalibratedBackground

FRAME_SECONDS = 0.01  # Of the background's front end, by whose frames all positions are counted.

_LEAK_BELOW = 2.8  # A side that lies 12 dB further below its own voice than another does holds only a leak.
_ECHO_MARGIN = 0.9  # Where the usual echo is louder than that, so is a side that exceeds it by under 4 dB.
_SILENT_BELOW = 7.0  # Frames in which every side lies 30 dB below its voice say nothing about that.
_MOST_IMBALANCE = 0.7  # 3 dB.
_SYLLABLE_FRAMES = 15
_ECHO_REACH = 20  # Half of the frames by which an echo may be late.
_VOTING_REACH = 20  # Frames.
_CONTEXT_FRAMES = 64  # More than those three reach together.
_FAINT_BELOW = 6.0  # In log energy: 26 dB.
_PHRASE_FRAMES = 25


def share_cepstra(one: FrontEnd, other: FrontEnd) -> bool:
    """Whether two front ends compute the same cepstra, and keep the same frames."""
    return (one.mfcc, one.vad) == (other.mfcc, other.vad)


def extract_cepstra(
    audio: OpenAudio, front_end: FrontEnd, channel: Channel, keep_samples: bool = False
) -> list[Speech]:
    """Like `extract_speech`, but without the steps that `features_at` takes later for each voice."""
    if not front_end.norm_before_vad:
        front_end = replace(front_end, delta_order=0, norm="none")
    return extract_speech(audio, front_end, channel, check_speech=False, keep_samples=keep_samples)


def cepstra_at(side: Speech, positions: np.ndarray) -> np.ndarray:
    """Returns the raw cepstra of these frames, without the log energy."""
    return side.cepstra.take(positions, axis=0)[:, :-1]


def features_at(side: Speech, positions: np.ndarray, front_end: FrontEnd) -> np.ndarray:
    """Returns the features of these frames, normalised as if no one else had spoken where the front end allows it."""
    if front_end.norm_before_vad or not len(positions):
        return aligned_copy(side.frames[np.searchsorted(side.positions, positions)])
    context = front_end.delta_order * front_end.delta_window
    first = max(0, positions[0] - context)
    rows = side.cepstra[first : positions[-1] + 1 + context]
    kept = np.zeros(len(rows), bool)
    kept[positions - first] = True
    return features_of_cepstra(rows, front_end.mfcc.num_ceps, kept, front_end)


def _levels(sides: list[Speech], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each side's log energy around these frames, and its recent maximum, both relative to the side's voice."""
    from scipy.ndimage import maximum_filter1d

    energies = np.array([side.cepstra[rows, -1] for side in sides])
    voices = np.array([np.percentile(side.cepstra[side.positions, -1], 98) for side in sides])
    voices = np.maximum(voices, voices.max() - _MOST_IMBALANCE)  # A side that hardly speaks would take an echo for it.
    levels = maximum_filter1d(energies - voices[:, None], _SYLLABLE_FRAMES)
    return levels, maximum_filter1d(levels, 2 * _ECHO_REACH + 1, origin=_ECHO_REACH)


def _without_leaks(sides: list[Speech]) -> list[Speech]:
    """Drops the other side's echo from each side. The speech detector finds it too, since it works at any level."""
    sides = [side for side in sides if len(side.positions)] or sides[:1]
    if len(sides) < 2:
        return sides
    # Only the frames near speech are looked at, so that a long gap in the sound costs nothing.
    blocks = np.unique(np.concatenate([side.positions for side in sides]) // _CONTEXT_FRAMES)
    blocks = np.unique(blocks[:, None] + [-1, 0, 1])
    rows = (blocks[:, None] * _CONTEXT_FRAMES + np.arange(_CONTEXT_FRAMES)).ravel()
    rows = rows[(rows >= 0) & (rows < len(sides[0].cepstra))]
    levels, recent = _levels(sides, rows)
    kept = []
    for number, side in enumerate(sides):
        own = levels[number]
        others = np.delete(recent, number, axis=0).max(axis=0)
        echoes = (own - others)[(own < others) & (others > -_LEAK_BELOW)]
        limit = np.clip(np.median(echoes) + _ECHO_MARGIN, -_LEAK_BELOW, 0) if len(echoes) else -_LEAK_BELOW
        votes = np.where(own > others + limit, 1.0, -1.0) * (np.maximum(own, others) > -_SILENT_BELOW)
        around = np.convolve(votes, np.ones(2 * _VOTING_REACH + 1))[_VOTING_REACH:]
        kept.append(side._replace(positions=side.positions[around[rows.searchsorted(side.positions)] > 0]))
    return kept


def _is_faint(side: Speech) -> np.ndarray:
    """Returns whether each position lies in a murmur, which is both far below the voices and close to the noise."""
    energies = side.cepstra[side.positions, -1]
    floor, voices = np.percentile(energies[::4], [2, 95])
    phrases = np.maximum.reduceat(energies, np.arange(0, len(energies), _PHRASE_FRAMES))
    is_loud = phrases > min(voices - _FAINT_BELOW, floor + _FAINT_BELOW)
    return (np.convolve(is_loud, np.ones(3))[1:-1] == 0).repeat(_PHRASE_FRAMES)[: len(energies)]


def only_voices(side: Speech) -> Speech:
    """Drops the music and the murmurs that the speech detector has kept."""
    for is_unwanted in (is_music, _is_faint):
        if len(side.positions):
            side = side._replace(positions=side.positions[~is_unwanted(side)])
    return side


def is_mostly_music(
    background: CalibratedBackground, audio: OpenAudio, speech: Speech, front_end: FrontEnd, channel: Channel
) -> bool:
    """`speech` is the result of `extract_speech` for this audio, front end and channel."""
    if audio.sound.rate < TELEPHONE_RATE:
        return False
    if not share_cepstra(front_end, background.front_end):
        speech = extract_cepstra(audio, background.front_end, "each" if channel is None else channel)[0]
    return bool(2 * is_music(speech).sum() > len(speech.positions))


@dataclass(frozen=True)
class Conversation:
    background: CalibratedBackground
    sides: list[Speech]  # By the background's front end.
    front_end: FrontEnd  # That of the user's models.
    for_models: list[Speech]  # By that front end. They are the same where the two share their cepstra.
    networks: Networks | None = None
    tuning: Tuning = TUNED

    @staticmethod
    def of(
        audio: OpenAudio,
        channel: Channel,
        background: CalibratedBackground,
        front_end: FrontEnd,
        keep_samples: bool = False,
        networks: Networks | None = None,
    ) -> "Conversation":
        """Unless a channel is chosen, each side of a call is read. A bad recording raises `AudioError`."""
        channel = "each" if channel is None else channel
        sides = for_models = extract_cepstra(audio, front_end, channel, keep_samples or bool(networks))
        if not share_cepstra(front_end, background.front_end):
            sides = extract_cepstra(audio, background.front_end, channel, bool(networks))
        sides = _without_leaks(sides)
        if networks:
            return Conversation(background, sides, front_end, for_models, networks, TUNED_WITH_NETWORK)
        return Conversation(background, list(map(only_voices, sides)), front_end, for_models)

    @property
    def seconds(self) -> float:
        return self.sides[0].seconds

    @cached_property
    def _nearest_positions(self) -> dict[int | None, np.ndarray]:
        """For each side in `for_models`, the position by the background's front end of each of its kept frames."""
        scale = self.front_end.mfcc.frame_shift / 1000 / FRAME_SECONDS
        return {side.channel: np.rint(side.positions * scale).astype(int) for side in self.for_models}

    def speech(self, channel: int | None, positions: np.ndarray) -> Speech:
        """Returns what was said at these frames, as the models take it."""
        [side] = (side for side in self.for_models if side.channel == channel)
        if not share_cepstra(self.front_end, self.background.front_end):
            nearest = self._nearest_positions[channel]
            span = slice(*np.searchsorted(nearest, [positions[0], positions[-1] + 1]))
            positions = side.positions[span][np.isin(nearest[span], positions)]
        frames = features_at(side, positions, self.front_end)
        seconds = len(frames) * self.front_end.mfcc.frame_shift / 1000
        return Speech(frames, positions, seconds, len(frames), channel=channel, samples=side.samples)
