"""Who speaks when."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from speakerlib.diarization.conversation import FRAME_SECONDS, Conversation
from speakerlib.diarization.naming import best_matches, in_a_recording
from speakerlib.diarization.segments import Clusterer
from speakerlib.diarization.separation import SAME_VOICE, SURELY_SAME, Voice, separate
from speakerlib.errors import require
from speakerlib.evaluation.ranking import UNKNOWN
from speakerlib.recognition.matcher import Matcher
from speakerlib.recognition.policy import Match
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.options import checked

MOST_SPEAKERS = 10_000

_PAUSE_FRAMES = 150  # A longer pause ends a turn.
_MARGIN_FRAMES = 25
_FRAGMENT_RATIO = -1.5  # The least llr with which a fragment may share a name.


class Turn(NamedTuple):
    start: float  # Seconds.
    end: float
    speaker: str  # An enrolled name, or a numbered voice.
    channel: int | None = None  # The side of a call.
    probability: float | None = None  # Of an enrolled name, where there is a calibration.
    is_enrolled: bool = False


def checked_count(speakers: int | None) -> int | None:
    speakers = checked(speakers, int | None, "speakers")
    require(speakers is None or 1 <= speakers <= MOST_SPEAKERS, f"speakers={speakers} must be 1 to {MOST_SPEAKERS}")
    return speakers


def voice_name(number: int) -> str:
    """Returns the name of a voice where no one is enrolled. The first has the number 0."""
    return f"voice-{number + 1}"


def _strangers_names(taken: Collection[str]) -> Iterator[str]:
    return (name for number in count(1) if (name := f"{UNKNOWN}-{number}") not in taken)


def stretches(voices: Sequence[Voice], labels: Sequence[int], seconds: float) -> Iterator[tuple[float, float, int]]:
    """Yields the start, the end and a voice's number for each turn. Voices with one label share their turns."""
    for channel in dict.fromkeys(voice.channel for voice in voices):
        numbers = [number for number, voice in enumerate(voices) if voice.channel == channel]
        positions = np.concatenate([voices[number].positions for number in numbers])
        order = positions.argsort(kind="stable")
        positions = positions[order]
        owners = np.repeat(numbers, [len(voices[number].positions) for number in numbers])[order]
        changes = (np.diff(np.take(labels, owners)) != 0) | (np.diff(positions) > _PAUSE_FRAMES)
        firsts = np.flatnonzero(np.append(True, changes))
        lasts = np.append(firsts[1:], len(positions)) - 1
        starts, ends = _widened(positions[firsts], positions[lasts] + 1, seconds)
        yield from zip(starts, ends, owners[firsts].tolist(), strict=True)


def _widened(firsts: np.ndarray, ends: np.ndarray, seconds: float) -> tuple[list[float], list[float]]:
    """Returns turns in seconds, with a little of the pauses around them, so that each can be cut out and played."""
    middles = (ends[:-1] + firsts[1:]) // 2
    firsts = np.maximum(firsts - _MARGIN_FRAMES, np.append(0, middles))
    ends = np.minimum(ends + _MARGIN_FRAMES, np.append(middles, int(seconds / FRAME_SECONDS)))
    return (firsts * FRAME_SECONDS).round(2).tolist(), (ends * FRAME_SECONDS).round(2).tolist()


def _turns(
    voices: Sequence[Voice], names: Sequence[str], matches: Sequence[Match | None], seconds: float
) -> list[Turn]:
    turns = []
    for start, end, number in stretches(voices, [names.index(name) for name in names], seconds):
        match = matches[number]
        probability = match.probability if match else None
        turns.append(Turn(start, end, names[number], voices[number].channel, probability, bool(match)))
    return sorted(turns, key=lambda turn: turn.start)


def blind_turns(conversation: Conversation, speakers: int | None, engine: Engine) -> list[Turn]:
    voices = separate(conversation, engine, speakers)
    names = [voice_name(number) for number in range(len(voices))]
    return _turns(voices, names, [None] * len(voices), conversation.seconds)


def _with_their_fragments(matches: Sequence[Match], groups: Sequence[int]) -> list[Match | None]:
    """Returns the accepted matches. One also serves another voice of its group that nearly got the same name."""
    accepted = [match if match.accepted else None for match in matches]
    named = {(group, match.candidate): match for group, match in zip(groups, accepted, strict=True) if match}
    for number, match in enumerate(matches):
        if not match.accepted and (match.llr or 0) > _FRAGMENT_RATIO:
            accepted[number] = named.get((groups[number], match.candidate))
    return accepted


def named_turns(matcher: Matcher, conversation: Conversation, speakers: int | None) -> list[Turn]:
    if not len(matcher.directory.index):
        labels = defaultdict[str, str](_strangers_names(()).__next__)
        return [
            turn._replace(speaker=labels[turn.speaker]) for turn in blind_turns(conversation, speakers, matcher.engine)
        ]
    enrolled = matcher.gallery().people.names
    voices = separate(conversation, matcher.engine, speakers, SURELY_SAME)
    matches = in_a_recording(best_matches(matcher.identify, conversation, voices), len(enrolled), matcher.policy)

    # The voices that are left may be fragments: of someone who has been named, or of one stranger.
    groups = list(range(len(voices)))
    if not all(match.accepted for match in matches):
        segments = [voice.segment for voice in voices]
        groups = Clusterer(conversation.background, segments, speakers, SAME_VOICE).labels.tolist()
    accepted = _with_their_fragments(matches, groups)
    strangers: dict[int, str] = defaultdict(_strangers_names(enrolled).__next__)
    names = [match.candidate if match else strangers[group] for group, match in zip(groups, accepted, strict=True)]
    return _turns(voices, names, accepted, conversation.seconds)
