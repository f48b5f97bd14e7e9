"""Finds where one person speaks in many recordings."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from speakerlib.data.speech import Audio
from speakerlib.diarization.conversation import Conversation
from speakerlib.diarization.naming import best_matches, in_an_archive
from speakerlib.diarization.separation import SURELY_SAME, separate
from speakerlib.diarization.turns import stretches
from speakerlib.errors import AudioError
from speakerlib.recognition.matcher import Matcher
from speakerlib.recognition.policy import Decision, Match, Policy

_LEAST_RATIO = -1.0


class Hit(NamedTuple):
    """A turn of a voice that may be the person. All turns of one voice in one recording share its figures."""

    recording: Audio
    channel: int | None
    start: float  # Seconds.
    end: float
    probability: float | None  # None without a calibration.
    decision: Decision
    llr: float | None
    score: float


class Hits(list[Hit]):
    """The turns that were found, best first."""

    def __init__(self, hits: Iterable[Hit], errors: list[AudioError], lengths: Sequence[float]) -> None:
        super().__init__(hits)
        self.errors = errors  # Of the recordings that could not be used.
        self.recordings = len(lengths)  # Those that were searched.
        self.seconds = sum(lengths)


class _Candidate(NamedTuple):
    recording: Audio
    channel: int | None
    match: Match
    turns: list[tuple[float, float]]


def _is_worth_listing(match: Match, policy: Policy) -> bool:
    """A voice is left out if it is clearly more like a stranger's than the person's."""
    if match.decision == "too_little_speech":
        return False
    if policy.threshold is not None:
        return bool(match.accepted)
    return match.llr is None or match.llr > _LEAST_RATIO


def search(matcher: Matcher, speaker: str, read: Callable[[Audio], Conversation], recordings: Sequence[Audio]) -> Hits:
    """Separates the voices of each recording, and tries each as a claim to be this speaker."""
    policy = matcher.policy
    engine = matcher.engine

    def candidates_in(audio: Audio) -> tuple[list[_Candidate], float] | AudioError:
        try:
            conversation = read(audio)
        except AudioError as error:
            return error
        voices = separate(conversation, engine, threshold=SURELY_SAME)
        matches = best_matches(partial(matcher.verify, speaker), conversation, voices)
        found = [_Candidate(audio, voice.channel, match, []) for voice, match in zip(voices, matches, strict=True)]
        for start, end, number in stretches(voices, range(len(voices)), conversation.seconds):
            if _is_worth_listing(matches[number], policy):
                found[number].turns.append((start, end))
        return found, conversation.seconds

    # A file that is named twice is listed once.
    distinct = {os.path.realpath(one) if isinstance(one, str | os.PathLike) else id(one): one for one in recordings}
    results = list(engine.map(candidates_in, distinct.values(), "searching"))
    searched = [result for result in results if not isinstance(result, AudioError)]
    hits = _ranked([candidate for found, _ in searched for candidate in found], policy)
    errors = [result for result in results if isinstance(result, AudioError)]
    return Hits(hits, errors, [seconds for _, seconds in searched])


def _ranked(candidates: Sequence[_Candidate], policy: Policy) -> list[Hit]:
    # A copy of a recording gets the very same match, and must not vouch for the original.
    distinct = list(dict.fromkeys(candidate.match for candidate in candidates))
    decided = dict(zip(distinct, in_an_archive(distinct, policy), strict=True))
    matches = [decided[candidate.match] for candidate in candidates]
    hits = [
        Hit(recording, channel, start, end, match.probability, match.decision, match.llr, match.score)
        for (recording, channel, _, turns), match in zip(candidates, matches, strict=True)
        for start, end in turns
    ]
    return sorted(hits, key=lambda hit: -(hit.score if hit.llr is None else hit.llr))
