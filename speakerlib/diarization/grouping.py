"""Sorts recordings of one person each by voice."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from speakerlib.audio.reading import Channel
from speakerlib.data.audio_dataset import AudioBatch, AudioDataset
from speakerlib.data.speech import Audio, extract_speech, opened
from speakerlib.diarization.segments import Clusterer, Segment
from speakerlib.diarization.separation import spread
from speakerlib.diarization.turns import voice_name
from speakerlib.errors import AudioError, require
from speakerlib.frontend.speech import Speech
from speakerlib.recognition.background import CalibratedBackground
from speakerlib.recognition.policy import FEWEST_FRAMES
from speakerlib.runtime.engine import Engine

Task = TypeVar("Task")

MOST_RECORDINGS = 20_000
_SAME_PERSON = 0.7  # Of `segments.pair_llr`, which gives speech that is too strange to judge about 0.

_JUDGED_FRAMES = 3000


class Member(NamedTuple):
    """A recording, or one side of it, and its group."""

    recording: Any  # As it was given, or an utterance's id.
    channel: int | None = None
    speaker: str | None = None  # voice-1, voice-2 and so on. None without speech, or after an error.
    error: AudioError | None = None


_Described = list[tuple[Member, Segment | None]]


@dataclass(frozen=True)
class Grouping:
    background: CalibratedBackground
    channel: Channel
    speakers: int | None  # Their number, if it is known.
    engine: Engine

    def of_recordings(self, recordings: Sequence[Audio], sample_rate: float | None) -> list[Member]:
        def describe(audio: Audio) -> _Described:
            try:
                with opened(audio, sample_rate) as source:
                    sides = extract_speech(source, self.background.front_end, self.channel)
            except AudioError as error:
                return [(Member(audio, error=error), None)]
            return [self._described(audio, side) for side in sides]

        _require_few(len(recordings))
        return self._grouped(describe, recordings)

    def of_utterances(self, data: Path) -> list[Member]:
        """Groups the utterances of a Kaldi data directory. Its own utt2spk is not read."""

        def describe(batch: AudioBatch) -> _Described:
            utterances, errors = batch.extract()
            described = [self._described(key, speech) for key, speech in utterances.items()]
            return described + [(Member(None, error=error), None) for error in errors]

        require((data / "wav.scp").is_file(), f"{data} has no wav.scp; grouping needs the audio")
        audio = AudioDataset(data, self.background.front_end, self.channel, require_files=False)
        _require_few(len(audio.entries))
        return self._grouped(describe, list(audio.batches(audio.entries, MOST_RECORDINGS)))

    def _described(self, recording: Any, speech: Speech) -> tuple[Member, Segment | None]:
        member = Member(recording, speech.channel)
        if speech.speech_frames < FEWEST_FRAMES:
            return member, None
        [statistics] = self.background.statistics([spread(speech.frames, _JUDGED_FRAMES)])
        return member, Segment(statistics)

    def _grouped(self, describe: Callable[[Task], _Described], tasks: Iterable[Task]) -> list[Member]:
        members: list[Member] = []
        spoken: list[int] = []

        def segments() -> Iterator[Segment]:
            for described in self.engine.map(describe, tasks, "reading"):
                for member, segment in described:
                    members.append(member)
                    if segment:
                        spoken.append(len(members) - 1)
                        yield segment

        labels = Clusterer(self.background, segments(), self.speakers, _SAME_PERSON).labels
        for number, label in zip(spoken, labels, strict=True):
            members[number] = members[number]._replace(speaker=voice_name(label))
        return members


def _require_few(count: int) -> None:
    require(count <= MOST_RECORDINGS, f"{count} recordings are over the limit of {MOST_RECORDINGS} for grouping")
