"""Puts one question to whole recordings, in batches and on every thread."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from speakerlib.audio.reading import name_of
from speakerlib.data.dataset import BATCH_FRAMES
from speakerlib.data.extract import bytes_in
from speakerlib.data.speech import Audio, only_side
from speakerlib.errors import AudioError, first_few
from speakerlib.frontend.speech import Speech
from speakerlib.recognition.policy import TOO_STRANGE, Match
from speakerlib.runtime.engine import Engine, batched
from speakerlib.runtime.progress import progress

log = logging.getLogger(__name__)

# A batch reads all that the scorers have learnt from memory once, so a task should fill a whole one.
_TASK_BYTES = 10 << 20
_TASK_RECORDINGS = 48


class Answer(NamedTuple):
    """The answer for one of many recordings, or for one side of it."""

    recording: Audio
    channel: int | None  # The side of a call, with channel="each".
    matches: list[Match]  # Best first; empty after an error.
    error: AudioError | None = None


class Side(NamedTuple):
    """A recording's speech, or that of one side of a call."""

    recording: Audio
    speech: Speech
    has_several_voices: bool


Read = Callable[[Audio], list[Side]]
Decide = Callable[[Iterable[Speech]], list[list[Match]]]  # `Matcher.identify` or `Matcher.verify`, with its options.


def answer_one(read: Read, decide: Decide, audio: Audio) -> list[Match]:
    """Returns the matches of a recording that must hold one side. A bad one raises `AudioError`."""
    sides = read(audio)
    only_side([side.speech for side in sides], name_of(audio))
    answers = _answers(decide, sides)
    _remark_on_mixed(answers)
    return answers[0].matches


def answer_all(read: Read, decide: Decide, recordings: Sequence[Audio], engine: Engine) -> list[Answer]:
    """Returns the answers in order. A bad recording gets an error, and the others go on."""
    most = max(1, min(_TASK_RECORDINGS, len(recordings) // (4 * engine.jobs)))  # No thread waits long.
    tasks = list(batched(recordings, lambda audio: bytes_in(name_of(audio)), _TASK_BYTES, most))
    results = progress(engine.map(partial(_answer_task, read, decide), tasks), "answering", len(tasks))
    answers = [answer for answers in results for answer in answers]
    _remark_on_mixed(answers)
    return answers


def _sides_or_errors(read: Read, recordings: Sequence[Audio]) -> Iterator[Side | Answer]:
    for audio in recordings:
        try:
            yield from read(audio)
        except AudioError as error:
            yield Answer(audio, None, [], error)


def _answer_task(read: Read, decide: Decide, recordings: Sequence[Audio]) -> list[Answer]:
    def size(item: Side | Answer) -> int:
        return len(item.speech.frames) if isinstance(item, Side) else 0

    answers: list[Answer] = []
    for batch in batched(_sides_or_errors(read, recordings), size, BATCH_FRAMES):
        good = iter(_answers(decide, [item for item in batch if isinstance(item, Side)]))
        answers += [next(good) if isinstance(item, Side) else item for item in batch]
    return answers


def _answers(decide: Decide, sides: Sequence[Side]) -> list[Answer]:
    answers = []
    for side, matches in zip(sides, decide([side.speech for side in sides]), strict=True):
        if side.has_several_voices:
            matches = [replace(match, several_voices=True) for match in matches]
        answers.append(Answer(side.recording, side.speech.channel, matches))
    return answers


def remark_on_several_voices(mixed: Sequence[Audio]) -> None:
    if mixed:
        where = _listed([name_of(audio) for audio in mixed])
        log.warning("several voices speak in %s, so one answer may mislead; timeline says who speaks when", where)


def remark_on_undecided(answers: Iterable[tuple[str, Match]]) -> None:
    """Gives the reason, since a table has no column for it. `answers` holds each recording's name and best match."""
    if strange := [name for name, match in answers if match.reason == TOO_STRANGE]:
        log.warning("undecided on %s, since %s", _listed(strange), TOO_STRANGE)


def _listed(names: Sequence[str]) -> str:
    listed = first_few([name or "the audio" for name in names])
    return listed if len(names) == 1 else f"{len(names)} recordings ({listed})"


def _remark_on_mixed(answers: Sequence[Answer]) -> None:
    remark_on_several_voices([own.recording for own in answers if own.matches and own.matches[0].several_voices])
