"""Measures what needs enrolled people, or many recordings: names in a timeline, streams and groups."""

import tempfile
from collections import Counter
from collections.abc import Sequence

import numpy as np

from speakerlib.api import Recognizer
from speakerlib.audio.samples import samples_of
from speakerlib.blind import group
from speakerlib.recipes.conversations.assembling import RATE, STYLES, Assembled, Reader, conversations_of, enrolment

_GROUPED_PEOPLE = 12
_GROUPED_RECORDINGS = 10


def _wrong_and_all(people: Recognizer, conversation: Assembled, judged: Sequence[str]) -> np.ndarray:
    """Returns the seconds of these speakers that get a wrong answer, and all that get one. No name suits a stranger."""
    seconds = np.zeros(2)
    enrolled = people.speakers
    for turn in people.timeline(conversation.samples, RATE):
        for start, end, speaker, _ in conversation.turns:
            shared = max(0, min(end, turn.end) - max(start, turn.start)) * (speaker in judged)
            is_wrong = turn.speaker != speaker if speaker in enrolled else turn.is_enrolled
            seconds += shared * is_wrong, shared
    return seconds


def naming_figures(readers: dict[str, Reader], minutes: float, network: str | None) -> dict[str, float]:
    """Returns percentages. People are enrolled from 30 s of other chapters."""
    readers = {name: reader for name, reader in readers.items() if len(reader) > 1}
    speech = {name: enrolment(reader) for name, reader in readers.items()}
    totals: dict[str, np.ndarray] = {}
    with tempfile.TemporaryDirectory() as folder:
        everyone, few = (Recognizer.create(f"{folder}/{name}", network=network) for name in ("everyone", "few"))
        for name in readers:
            everyone.add(name, speech[name], sample_rate=RATE)

        def count(case: str, wrong_and_all: np.ndarray) -> None:
            totals[case] = totals.get(case, 0) + wrong_and_all

        for conversation in conversations_of(readers, STYLES["read turns"], minutes):
            present = list(dict.fromkeys(turn.speaker for turn in conversation.turns))
            for name in present:
                few.add(name, speech[name], sample_rate=RATE)
            count("wrong or no name, those present enrolled", _wrong_and_all(few, conversation, present))
            count("wrong or no name, all readers enrolled", _wrong_and_all(everyone, conversation, present))
            absent = next(name for name in readers if name not in present)
            few.remove(present[0])
            few.add(absent, speech[absent], sample_rate=RATE)
            count("named, of a stranger in someone's place", _wrong_and_all(few, conversation, present[:1]))
            few.remove(*few.speakers)
            for turn in conversation.turns:
                if turn.end - turn.start > 3:
                    live = everyone.stream(RATE)
                    live.feed(conversation.samples[: int((turn.start + 3) * RATE)])
                    is_wrong = live.match().candidate != turn.speaker
                    count("wrong best name in a stream, 3 s into a phrase", np.array([is_wrong, 1]))
    return {f"{case} %": 100 * wrong / max(whole, 1) for case, (wrong, whole) in totals.items()}


def grouping_figures(readers: dict[str, Reader], network: str | None) -> dict[str, float]:
    """Returns the F-measure of the pairs of recordings that `group` puts together, across chapters."""
    truth, recordings = [], []
    for name, reader in list(readers.items())[:_GROUPED_PEOPLE]:
        clips = [clip for chapter in reader for clip in chapter]
        for place in np.linspace(0, len(clips) - 1, _GROUPED_RECORDINGS).astype(int):
            truth.append(name)
            recordings.append(samples_of(clips[place], RATE))
    found = [member.speaker for member in group(recordings, RATE, network=network)]
    both, true, claimed = (
        sum(size * (size - 1) for size in Counter(labels).values())
        for labels in (zip(truth, found, strict=True), truth, found)
    )
    return {"group: F-measure of pairs %": 200 * both / (true + claimed)}
