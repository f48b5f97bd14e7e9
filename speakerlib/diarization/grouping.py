"""Sorts recordings of one person each by voice."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from speakerlib.audio.reading import Channel
from speakerlib.data.audio_dataset import AudioBatch, AudioDataset
from speakerlib.data.speech import Audio, extract_speech, opened
from speakerlib.data.vectors import vector_of
from speakerlib.diarization.clustering import average, clusters
from speakerlib.diarization.segments import Clusterer, Segment
from speakerlib.diarization.separation import spread
from speakerlib.diarization.several_voices import has_several_voices
from speakerlib.diarization.turns import voice_name
from speakerlib.errors import AudioError, require
from speakerlib.frontend.speech import Speech
from speakerlib.gmm.plda import Scatter
from speakerlib.networks.speaker import SpeakerNetwork, unit
from speakerlib.recognition.answers import remark_on_several_voices
from speakerlib.recognition.background import CalibratedBackground
from speakerlib.recognition.known_network import KnownNetwork
from speakerlib.recognition.policy import FEWEST_FRAMES
from speakerlib.runtime.engine import Engine

Task = TypeVar("Task")

MOST_RECORDINGS = 20_000
_SAME_PERSON = 0.7  # Of `segments.pair_llr`, which gives speech that is too strange to judge about 0.
_SAME_COSINE = 0.42  # The mean between two groups, of a known network's centred vectors, where strangers get 0.
_STRANGERS_BELOW = 0.55
_STRANGERS_WEIGHT = 0.8  # A shared room or language raises the cosines of strangers, and the threshold with them.

_JUDGED_FRAMES = 3000
_EMBEDDED_FRAMES = 1000
_VECTORS_AT_ONCE = 2000


class Member(NamedTuple):
    """A recording, or one side of it, and its group."""

    recording: Any  # As it was given, or an utterance's id.
    channel: int | None = None
    speaker: str | None = None  # voice-1, voice-2 and so on. None without speech, or after an error.
    error: AudioError | None = None


_Described = list[tuple[Member, Segment | None, np.ndarray | None]]  # With a network, there is a vector too.


@dataclass(frozen=True)
class Grouping:
    background: CalibratedBackground
    channel: Channel
    speakers: int | None  # Their number, if it is known.
    engine: Engine
    network: SpeakerNetwork | None = None
    known: KnownNetwork | None = None  # The network's calibration.

    def of_recordings(self, recordings: Sequence[Audio], sample_rate: float | None) -> list[Member]:
        front_end = self.background.front_end
        mixed = set()

        def describe(number: int) -> _Described:
            audio = recordings[number]
            try:
                with opened(audio, sample_rate) as source:
                    sides = extract_speech(source, front_end, self.channel, keep_samples=bool(self.network))
                    if any(has_several_voices(self.background, source, own, front_end, self.channel) for own in sides):
                        mixed.add(number)
            except AudioError as error:
                return [(Member(audio, error=error), None, None)]
            return [self._described(audio, side) for side in sides]

        _require_few(len(recordings))
        members = self._grouped(describe, range(len(recordings)))
        remark_on_several_voices([recordings[number] for number in sorted(mixed)])
        return members

    def of_utterances(self, data: Path) -> list[Member]:
        """Groups the utterances of a Kaldi data directory. Its own utt2spk is not read."""

        def describe(batch: AudioBatch) -> _Described:
            utterances, errors = batch.extract()
            described = [self._described(key, speech) for key, speech in utterances.items()]
            return described + [(Member(None, error=error), None, None) for error in errors]

        require((data / "wav.scp").is_file(), f"{data} has no wav.scp; grouping needs the audio")
        audio = AudioDataset(data, self.background.front_end, self.channel, require_files=False, network=self.network)
        _require_few(len(audio.entries))
        return self._grouped(describe, list(audio.batches(audio.entries, MOST_RECORDINGS)))

    def _described(self, recording: Any, speech: Speech) -> tuple[Member, Segment | None, np.ndarray | None]:
        member = Member(recording, speech.channel)
        if speech.speech_frames < FEWEST_FRAMES:
            return member, None, None
        [statistics] = self.background.statistics([spread(speech.frames, _JUDGED_FRAMES)])
        if not self.network:
            return member, Segment(statistics), None
        vector = vector_of(self.network, speech._replace(positions=spread(speech.positions, _EMBEDDED_FRAMES)))
        return member, Segment(statistics), vector

    def _grouped(self, describe: Callable[[Task], _Described], tasks: Iterable[Task]) -> list[Member]:
        members: list[Member] = []
        spoken: list[int] = []
        vectors: list[np.ndarray | None] = []

        def segments() -> Iterator[Segment]:
            for described in self.engine.map(describe, tasks, "reading"):
                for member, segment, vector in described:
                    members.append(member)
                    if segment:
                        spoken.append(len(members) - 1)
                        vectors.append(vector)
                        yield segment

        count = self.speakers
        if self.network and (self.known or count):
            deque(segments(), maxlen=0)
        else:  # A network without a calibration cannot tell how many voices there are, so the background does.
            labels = Clusterer(self.background, segments(), count, _SAME_PERSON).labels
            count = len(set(labels))
        if self.network:
            centre = self.known.centre if self.known else 0
            labels = labels_by_cosine(unit(np.array(vectors).reshape(-1, self.network.dim) - centre), count)
        for number, label in zip(spoken, labels, strict=True):
            members[number] = members[number]._replace(speaker=voice_name(label))
        return members


def labels_by_cosine(vectors: np.ndarray, count: int | None) -> np.ndarray:
    """The mean cosine between two groups is the product of their mean vectors, so those meet the next vectors."""
    sample = vectors[:: len(vectors) // _VECTORS_AT_ONCE + 1]
    cosines = sample @ sample.T
    same = _SAME_COSINE + _STRANGERS_WEIGHT * cosines[cosines < _STRANGERS_BELOW].sum() / max(1, cosines.size)
    labels = np.zeros(0, int)
    while len(labels) < len(vectors):
        new = min(_VECTORS_AT_ONCE, len(vectors) - len(labels))
        labels = np.append(labels, labels.max(initial=-1) + 1 + np.arange(new))
        groups = Scatter.of(vectors[: len(labels)], labels)
        threshold = -np.inf if count and len(labels) == len(vectors) else same
        means = groups.means.astype(np.float32)
        labels = clusters(means @ means.T, groups.counts, average, count or 1, threshold)[labels]
    return labels


def _require_few(count: int) -> None:
    require(count <= MOST_RECORDINGS, f"{count} recordings are over the limit of {MOST_RECORDINGS} for grouping")
