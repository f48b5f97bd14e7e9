"""Who speaks when."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from speakerlib.diarization.conversation import FRAME_SECONDS, Conversation
from speakerlib.diarization.naming import best_matches, in_a_recording
from speakerlib.diarization.segments import Clusterer
from speakerlib.diarization.separation import SURELY_SAME, Voice, separate
from speakerlib.diarization.tuning import TUNED, Tuning
from speakerlib.errors import require
from speakerlib.evaluation.ranking import UNKNOWN
from speakerlib.recognition.matcher import Matcher
from speakerlib.recognition.policy import Match
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.options import checked

MOST_SPEAKERS = 10_000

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


def stretches(
    voices: Sequence[Voice], labels: Sequence[int], seconds: float, tuning: Tuning = TUNED
) -> Iterator[tuple[float, float, int]]:
    """Yields the start, the end and a voice's number for each turn. Voices with one label share their turns."""
    spoken = [voice.positions if voice.spoken is None else voice.spoken for voice in voices]
    runs = [(*run, number) for number, positions in enumerate(spoken) for run in _runs(positions)]
    for channel in dict.fromkeys(voice.channel for voice in voices):
        turns: list[list[int]] = []  # The first frame, the end and the voice's number.
        latest: dict[int, list[int]] = {}  # Each label's latest turn.
        heard_until = 0
        for first, end, number in sorted(run for run in runs if voices[run[2]].channel == channel):
            turn = latest.get(labels[number])
            # A pause ends a turn if it is long, or if someone else has the floor in it.
            is_free = turn and (turn[1] == heard_until or first <= turn[1] or voices[number].spoken is not None)
            if turn and is_free and (first - turn[1]) * FRAME_SECONDS <= tuning.pause:
                turn[1] = max(turn[1], end)
            else:
                latest[labels[number]] = [first, end, number]
                turns.append(latest[labels[number]])
            heard_until = max(heard_until, end)
        firsts, ends, numbers = np.array(turns).T
        yield from zip(*_widened(firsts, ends, seconds, tuning.margin), numbers.tolist(), strict=True)


def _runs(positions: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yields the first frame and the end of each unbroken run."""
    breaks = np.flatnonzero(np.diff(positions) > 1)
    return zip(
        positions[np.append(0, breaks + 1)].tolist(), (positions[np.append(breaks, -1)] + 1).tolist(), strict=True
    )


def _widened(firsts: np.ndarray, ends: np.ndarray, seconds: float, margin: float) -> tuple[list[float], list[float]]:
    """Returns turns in seconds, with a little of the pauses around them, so that each can be cut out and played."""
    middles = (ends[:-1] + firsts[1:]) // 2
    reach = round(margin / FRAME_SECONDS)
    firsts = np.append(0, middles).clip(firsts - reach, firsts)
    ends = np.append(middles, int(seconds / FRAME_SECONDS)).clip(ends, ends + reach)
    return (firsts * FRAME_SECONDS).round(2).tolist(), (ends * FRAME_SECONDS).round(2).tolist()


def _turns(
    voices: Sequence[Voice], names: Sequence[str], matches: Sequence[Match | None], conversation: Conversation
) -> list[Turn]:
    labels = [names.index(name) for name in names]
    turns = []
    for start, end, number in stretches(voices, labels, conversation.seconds, conversation.tuning):
        match = matches[number]
        probability = match.probability if match else None
        turns.append(Turn(start, end, names[number], voices[number].channel, probability, bool(match)))
    return sorted(turns, key=lambda turn: turn.start)


def blind_turns(conversation: Conversation, speakers: int | None, engine: Engine) -> list[Turn]:
    voices = separate(conversation, engine, speakers)
    names = [voice_name(number) for number in range(len(voices))]
    return _turns(voices, names, [None] * len(voices), conversation)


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
        tuning = conversation.tuning
        clusterer = Clusterer(conversation.background, segments, speakers, tuning.same_voice, tuning)
        clusterer.absorb_scraps()
        groups = clusterer.labels.tolist()
    accepted = _with_their_fragments(matches, groups)
    strangers: dict[int, str] = defaultdict(_strangers_names(enrolled).__next__)
    names = [match.candidate if match else strangers[group] for group, match in zip(groups, accepted, strict=True)]
    return _turns(voices, names, accepted, conversation)
