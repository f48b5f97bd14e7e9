"""Finds where one person speaks in many recordings."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speakerlib.data.speech import Audio
from speakerlib.diarization.archive import INDEX, Archive
from speakerlib.diarization.naming import in_an_archive
from speakerlib.diarization.segments import pair_llr
from speakerlib.diarization.voiceprints import Voiceprint, VoiceprintExtractor, Voiceprints, served
from speakerlib.errors import AudioError, require
from speakerlib.recognition.background import CalibratedBackground
from speakerlib.recognition.matcher import Matcher
from speakerlib.recognition.policy import Decision, Match, Policy
from speakerlib.runtime.engine import batched

_LEAST_RATIO = -1.0
_MOST_LINKED = 128  # The best voices, which are compared with each other.
_SURELY_LINKED = 5.0  # At this `pair_llr`, another voice counts half as much as a voice itself.
_HARDLY_LINKED = 3.0
_MOST_LOWERED = 3.0  # A find that is sure by itself stays so, whatever the same voice gets elsewhere.
_MOST_LENT = 12.0  # The very recording that was enrolled has a huge LLR, which a weak link must not pass on.
# See `in_an_archive`. It was chosen on the calls of the conversations recipe.
_INDEPENDENCE_WITH_NETWORK = 0.5
_AT_ONCE = 64  # Voices that are scored together.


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
    voice: Voiceprint | None  # It is kept only if it is worth listing.
    match: Match


def _is_worth_listing(match: Match, policy: Policy) -> bool:
    """A voice is left out if it is clearly more like a stranger's than the person's."""
    if match.decision == "too_little_speech":
        return False
    if policy.threshold is not None:
        return bool(match.accepted)
    return match.llr is None or match.llr > _LEAST_RATIO


def search_recordings(
    matcher: Matcher, speaker: str, extractor: VoiceprintExtractor, recordings: Sequence[Audio]
) -> Hits:
    """Separates the voices of each recording, and tries each as a claim to be this speaker."""
    # A file that is named twice is listed once.
    distinct = {os.path.realpath(one) if isinstance(one, str | os.PathLike) else id(one): one for one in recordings}
    results = matcher.engine.map(partial(extractor, engine=matcher.engine), distinct.values(), "searching")
    return _search(matcher, speaker, zip(distinct.values(), results, strict=True), extractor.background(), True)


def search_archive(matcher: Matcher, speaker: str, folder: Path, background: CalibratedBackground) -> Hits:
    """Does the same with the voices that an archive keeps. It opens no recording."""
    require((folder / INDEX).is_file(), f"{folder} is no archive; make one with speakerlib timeline FOLDER out=DIR")
    archive = Archive(folder)
    front_end = matcher.directory.front_end
    needs_own_features = front_end != background.front_end
    require(
        not (needs_own_features or matcher.network) or archive.index.serves == served(front_end, matcher.network),
        f"{folder} lacks what these models need; run timeline with models={matcher.directory.folder} out={folder} once",
    )
    stored = ((Path(file), archive.voiceprints(entry)) for file, entry in archive.index.recordings.items())
    return _search(matcher, speaker, stored, background, needs_own_features)


def _search(
    matcher: Matcher,
    speaker: str,
    recordings: Iterable[tuple[Audio, Voiceprints | AudioError]],
    background: CalibratedBackground,
    needs_own_features: bool,
) -> Hits:
    errors = []
    lengths = []

    def voices() -> Iterator[tuple[Audio, Voiceprint]]:
        for audio, result in recordings:
            if isinstance(result, AudioError):
                errors.append(result)
            else:
                lengths.append(result.seconds)
                yield from ((audio, own) for own in result.prints)

    def tried(batch: list[tuple[Audio, Voiceprint]]) -> list[_Candidate]:
        matches = matcher.verify(speaker, [own.speech(needs_own_features) for _, own in batch])
        return [
            _Candidate(audio, own if _is_worth_listing(match, matcher.policy) else None, match)
            for (audio, own), [match] in zip(batch, matches, strict=True)
        ]

    candidates = [candidate for batch in batched(voices(), lambda _: 1, _AT_ONCE) for candidate in tried(batch)]
    return Hits(_ranked(candidates, background, matcher), errors, lengths)


def _weighed_together(voices: Mapping[Match, Voiceprint | None], background: CalibratedBackground) -> list[Match]:
    """Returns each match with the mean LLR of all the recordings of its voice.

    Recordings that were made alike are linked far more surely than one of them is matched with an enrolment.
    The mean takes from a look-alike its lucky turns, and from the person their unlucky ones.
    """
    listed = [(match, voice) for match, voice in voices.items() if voice and match.llr is not None]
    best = dict(sorted(listed, key=lambda pair: -(pair[0].llr or 0))[:_MOST_LINKED])
    if len(best) < 2:
        return list(voices)
    links = pair_llr(background, [voice.segment(background) for voice in best.values()])
    weights = (links > _HARDLY_LINKED) / (1 + np.exp(_SURELY_LINKED - links.clip(_HARDLY_LINKED)))
    np.fill_diagonal(weights, 1)
    own = np.array([match.llr for match in best])
    means = np.maximum(weights @ np.minimum(own, _MOST_LENT) / weights.sum(axis=1), own - _MOST_LOWERED)
    changed = {match: replace(match, llr=llr) for match, llr in zip(best, means.tolist(), strict=True)}
    return [changed.get(match, match) for match in voices]


def _ranked(candidates: Sequence[_Candidate], background: CalibratedBackground, matcher: Matcher) -> list[Hit]:
    # A copy of a recording gets the very same match, and must not vouch for the original.
    distinct = {candidate.match: candidate.voice for candidate in candidates}
    # A network is surer of one recording than the background is of the links between them.
    weighed = list(distinct) if matcher.network else _weighed_together(distinct, background)
    independence = _INDEPENDENCE_WITH_NETWORK if matcher.network else 1.0
    decided = dict(zip(distinct, in_an_archive(weighed, matcher.policy, independence), strict=True))
    matches = [decided[candidate.match] for candidate in candidates]
    hits = [
        Hit(recording, voice.channel, start, end, match.probability, match.decision, match.llr, match.score)
        for (recording, voice, _), match in zip(candidates, matches, strict=True)
        if voice
        for start, end in voice.turns
    ]
    return sorted(hits, key=lambda hit: -(hit.score if hit.llr is None else hit.llr))
