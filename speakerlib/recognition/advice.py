"""What to tell someone who has just added recordings."""

import logging
import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from speakerlib.audio.conditions import CLEAN
from speakerlib.data.names import display_name
from speakerlib.errors import InputError, printable
from speakerlib.frontend.speech import Speech
from speakerlib.gmm.statistics import Statistics
from speakerlib.recognition.calibrator import QualityCalibrator, stored_calibrators
from speakerlib.recognition.gallery import empty_models
from speakerlib.recognition.matcher import Matcher
from speakerlib.recognition.people import NewRecording, Recording, listed_recordings
from speakerlib.store.directory import ModelDirectory
from speakerlib.store.records import Speaker

log = logging.getLogger(__name__)

ENOUGH_SECONDS = 10
_COMPARED_GROUPS = 4  # The first 256 models, so that adding takes no longer in a large gallery.
_SHORTEST_SECONDS = 1.5  # Less speech shows neither another voice nor another occasion.
_UNLIKE_LLR = -1.5  # Below this lie 92% of other voices, and 4% of a person's own recordings from another day.
_SAME_SESSION = 0.8  # Of the sessions' cosine. Nearly all recordings from different days lie below it.
_COMPARED_RECORDINGS = 8  # So many of a person's first recordings, and of their last, show their occasions.


class Added(int):
    """The number of recordings that were new, with what was found in them."""

    seconds: float  # Of speech in the new recordings.
    total_seconds: float  # Of all the speaker's speech.
    several_occasions: bool  # Whether that speech comes from more than one.
    sounds_like: list[str]  # The other people who would have been named for a new recording.
    several_voices: list[Recording]  # The new recordings that hold several voices.
    unlike_others: list[Recording]  # Those that do not sound like the speaker's other recordings.

    @property
    def is_enough(self) -> bool:
        return self.advice is None

    @property
    def advice(self) -> str | None:
        """What would help, unless the speaker has enough."""
        if self.total_seconds < ENOUGH_SECONDS:
            return f"add speech to reach {ENOUGH_SECONDS} s, best from another day, room or microphone"
        return None if self.several_occasions else "add a recording from another day, room or microphone"


def _similar_people(before: Matcher, key: str, speech: Sequence[Speech]) -> list[str]:
    """Returns the people, other than this one, whom the directory names for these recordings."""
    groups = tuple(range(min(_COMPARED_GROUPS, len(before.directory.manifest.groups))))
    named = {best.speaker for [best] in before.identify(speech, groups=groups)}
    return sorted(name for name in named if name and name != display_name(key))


def _builtin_calibrator(directory: ModelDirectory) -> QualityCalibrator | None:
    return next((own for own in stored_calibrators(directory) if isinstance(own, QualityCalibrator)), None)


def _llrs_on_the_others(
    directory: ModelDirectory, calibrator: QualityCalibrator, speaker: Speaker, ids: Collection[str]
) -> dict[str, float]:
    """Tries each of these recordings on all the speaker's others, which may have come in the same call."""
    total = directory.enrolment(speaker)
    models = empty_models(directory, calibrator.system)
    llrs = {}
    for recording in speaker.recordings:
        other_seconds = (speaker.frames - recording.frames) * directory.frame_seconds
        if recording.id in ids and other_seconds >= _SHORTEST_SECONDS:
            own = directory.enrolment(speaker, recording)
            others = {condition: packed - own.get(condition, 0) for condition, packed in total.items()}
            evidence = models.enrolled(directory.stacked([others])).mutual_evidence(directory.stacked([own]))
            llrs[recording.id] = calibrator.judge(evidence).values.item()
    return llrs


def _sessions_differ(directory: ModelDirectory, calibrator: QualityCalibrator, speaker: Speaker) -> bool:
    """Returns whether some of the speech has another session than the longest recording."""
    recordings = speaker.recordings
    recordings = recordings[:_COMPARED_RECORDINGS] + recordings[_COMPARED_RECORDINGS:][-_COMPARED_RECORDINGS:]
    if any(len(own.digests) > 1 for own in recordings):  # What was pooled cannot be told apart.
        return True
    clean = Statistics.unpack(np.array([directory.enrolment(speaker, own)[CLEAN] for own in recordings]))
    measures = empty_models(directory, calibrator.system).enrolled(clean).mutual_evidence(clean).measured
    frames = measures.tests.frames
    is_elsewhere = measures.session_cosines()[frames.argmax()] < _SAME_SESSION
    return bool(frames[is_elsewhere].sum() * directory.frame_seconds >= _SHORTEST_SECONDS)


class Review:
    """Looks at new recordings of a speaker, in the directory before they are added and after.

    A directory may be empty, or its scorer may be gone. Neither should stop an edit, so it then finds nothing.
    """

    def __init__(self, before: Matcher, key: str, new: Mapping[str, NewRecording]) -> None:
        self._key = key
        self._new = new
        self._sounds_like: list[str] = []
        self._llrs: dict[str, float] = {}  # Of a new recording, that it is the speaker's.
        speech = [own.speech for own in new.values()]
        with suppress(InputError):
            if speech and before.calibrator:
                self._sounds_like = _similar_people(before, key, speech)
                if before.directory.index.get(key) and not _builtin_calibrator(before.directory):
                    self._llrs = {own: m.llr or 0 for own, [m] in zip(new, before.verify(key, speech), strict=True)}

    def added(self, now: Matcher) -> Added:
        speaker = now.directory.index.get(self._key)
        assert speaker
        added = Added(len(self._new))
        added.several_occasions = len(speaker.digests) > 1  # Only the built-in system can tell more.
        llrs = self._llrs
        with suppress(InputError):
            if added.several_occasions and (calibrator := _builtin_calibrator(now.directory)):
                added.several_occasions = _sessions_differ(now.directory, calibrator, speaker)
                llrs = _llrs_on_the_others(now.directory, calibrator, speaker, self._new)
        new = [own for own in listed_recordings(now.directory, self._key) if own.id in self._new and own.date]
        added.seconds = sum(own.seconds for own in new)
        added.total_seconds = speaker.frames * now.directory.frame_seconds
        added.sounds_like = self._sounds_like
        added.several_voices = [own for own in new if self._new[own.id].has_several_voices]
        judged = [own for own in new if own.seconds >= _SHORTEST_SECONDS]
        added.unlike_others = [own for own in judged if llrs.get(own.id, 0) < _UNLIKE_LLR]
        return added


def remark_on(added: Added, speaker: str, folder: Path) -> None:
    """Logs what may be wrong with the new recordings, and how to take each out again."""
    name = printable(speaker)
    for other in added.sounds_like:
        log.warning("a recording of %s sounds like %s, who is enrolled too", name, printable(other))
    faults = [(own, "holds several voices") for own in added.several_voices]
    faults += [(own, f"does not sound like the other recordings of {name}") for own in added.unlike_others]
    for own, fault in faults:
        command = shlex.join(["speakerlib", "remove", f"models={folder}", f"speaker={speaker}", f"recording={own.id}"])
        log.warning("%s %s; to take it out, run: %s", printable(own.name or "a recording"), fault, printable(command))
