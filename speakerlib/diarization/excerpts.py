"""Cuts one voice out of a recording, by the turns of a timeline."""

from collections.abc import Sequence

import numpy as np

from speakerlib.audio.reading import WHOLE, Channel, naming, read_voices
from speakerlib.audio.sound import Blocks, as_floats
from speakerlib.data.speech import Audio, opened
from speakerlib.diarization.turns import Turn
from speakerlib.errors import require

_MOST_SECONDS = 600  # More of one recording tells nothing new about a voice.
_OVERSHOOT_SECONDS = 1.0  # Other tools' turns may outlast the recording a little.
_SYLLABLE_SECONDS = 0.1
_CLEAR_RATIO = 3  # The echo of a voice on the other side of a call is at least 10 dB weaker.


def spoken_alone(turns: Sequence[Turn], speaker: str) -> list[Turn]:
    """Returns the parts of this speaker's turns in which no one else speaks on their channel, the longest first."""
    parts = []
    for channel in dict.fromkeys(turn.channel for turn in turns if turn.speaker == speaker):
        heard = [turn for turn in turns if turn.channel == channel]
        edges = np.unique([(turn.start, turn.end) for turn in heard])
        is_own, is_others = np.zeros((2, len(edges) - 1), bool)  # For each interval between two edges.
        for turn in heard:
            (is_own if turn.speaker == speaker else is_others)[slice(*edges.searchsorted(turn[:2]))] = True
        changes = np.flatnonzero(np.diff(is_own & ~is_others, prepend=False, append=False))
        parts += [Turn(start, end, speaker, channel) for start, end in edges[changes].reshape(-1, 2).tolist()]
    return sorted(parts, key=lambda part: part.start - part.end)


def samples_of_voice(
    audio: Audio, sample_rate: float | None, channel: Channel, parts: Sequence[Turn]
) -> tuple[np.ndarray, float]:
    """Returns the samples of the longest parts that are `spoken_alone`, end to end, and their rate."""
    kept = []
    seconds_left = float(_MOST_SECONDS)
    for part in parts:
        if seconds_left > 0 and part.channel == parts[0].channel:
            kept.append((part.start, min(part.end, part.start + seconds_left)))
            seconds_left -= part.end - part.start

    def cut(blocks: Blocks) -> np.ndarray:
        spans = np.array(sorted(kept)) * sound.rate
        pieces = [np.zeros(0, np.float32)]
        position = 0
        for block in blocks:
            inside = (spans - position).clip(0, len(block)).astype(int)
            pieces += [as_floats(block[first:end]).copy() for first, end in inside if first < end]
            position += len(block)
        seconds = position / sound.rate
        last = max(part.end for part in parts)
        problem = f"it lasts {seconds:.1f} s, but the turns reach to {last:.1f} s; are they of another recording?"
        require(last <= seconds + _OVERSHOOT_SECONDS, problem)
        return np.concatenate(pieces)

    if channel is None:
        channel = "each" if parts[0].channel is None else parts[0].channel
    with opened(audio, sample_rate) as (sound, name, _), naming(name):
        sides = [samples for _, samples in read_voices(sound, WHOLE, channel, cut)]
    # An RTTM does not tell the side of a call. The other side has only an echo and steady noise during these turns.
    modulations = np.array([_modulation(samples, sound.rate) for samples in sides])
    is_clear = np.count_nonzero(_CLEAR_RATIO * modulations > modulations.max()) <= 1
    require(is_clear, f"several channels of {name or 'the audio'} have sound in these turns; choose one with channel=")
    return sides[modulations.argmax()], sound.rate


def _modulation(samples: np.ndarray, rate: float) -> float:
    """Returns how much the amplitude varies from one syllable to the next."""
    syllables = np.array_split(samples, 1 + int(len(samples) / (_SYLLABLE_SECONDS * rate)))
    return float(np.std([np.linalg.norm(syllable) for syllable in syllables]))
