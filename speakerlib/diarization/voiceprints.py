"""What is kept of a recording's voices, so that they can be named, linked and searched without its audio."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from speakerlib.audio.reading import Channel, name_of, naming
from speakerlib.data.speech import Audio, opened
from speakerlib.data.vectors import vector_of
from speakerlib.diarization.conversation import FRAME_SECONDS, Conversation, features_at
from speakerlib.diarization.excerpts import spoken_alone
from speakerlib.diarization.grouping import labels_by_cosine
from speakerlib.diarization.segments import Clusterer, Segment
from speakerlib.diarization.separation import spread
from speakerlib.diarization.turns import Turn, blind_turns
from speakerlib.diarization.windows import Networks
from speakerlib.errors import AudioError
from speakerlib.frontend.settings import FrontEnd
from speakerlib.frontend.speech import Speech
from speakerlib.kernels.buffers import aligned_copy
from speakerlib.networks.speaker import SpeakerNetwork, unit
from speakerlib.recognition.background import CalibratedBackground
from speakerlib.recognition.known_network import KnownNetwork
from speakerlib.recognition.policy import FEWEST_FRAMES
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import fingerprint

_KEPT_FRAMES = 2000  # More of a voice hardly changes an answer, and would slow every search down.
_EMBEDDED_FRAMES = 1000
_SAME_PERSON = 2.0  # Of `segments.pair_llr`. Two people with one label do more harm than one person with two.


class Features(Struct):
    """A matrix of frames, as 16-bit floats."""

    values: bytes
    dim: int

    @staticmethod
    def of(frames: np.ndarray) -> "Features":
        return Features(frames.astype("<f2").tobytes(), frames.shape[1])

    def frames(self) -> np.ndarray:
        return aligned_copy(np.frombuffer(self.values, "<f2").reshape(-1, self.dim).astype(np.float32))


class Voiceprint(Struct):
    """One voice of a timeline, with some of its speech."""

    channel: int | None
    turns: list[tuple[float, float]]
    features: Features  # By the background's front end.
    for_models: Features | None = None  # By the models' front end, if that is another.
    vector: list[float] | None = None  # By the models' network, if they have one.

    def speech(self, needs_own_features: bool) -> Speech:
        """Returns it as models take it. They may need the features of a front end of their own."""
        features = self.for_models if needs_own_features and self.for_models else self.features
        vector = None if self.vector is None else np.array(self.vector, np.float32)
        return Speech.of_frames(features.frames())._replace(vector=vector)

    def segment(self, background: CalibratedBackground) -> Segment:
        return Segment(background.statistics([self.features.frames()])[0])


class Voiceprints(Struct):
    """Those of one recording."""

    seconds: float
    prints: list[Voiceprint]


@dataclass(frozen=True)
class VoiceprintExtractor:
    background: Callable[[], CalibratedBackground]  # A cluster's worker opens its own.
    front_end: FrontEnd  # That of the models.
    channel: Channel
    speakers: int | None = None  # In each recording, if that is known.
    sample_rate: float | None = None
    networks: Networks | None = None

    @property
    def network(self) -> SpeakerNetwork | None:
        return self.networks.speaker if self.networks else None

    def settings(self) -> str:
        """Returns a fingerprint of what the voiceprints depend on, beside the audio."""
        segmenter = self.networks and self.networks.segmenter.digest
        return fingerprint(
            self.background().front_end, served(self.front_end, self.network), self.channel, self.speakers, segmenter
        )

    def __call__(self, audio: Audio, engine: Engine | None = None) -> Voiceprints | AudioError:
        """Returns the error of a bad recording, so that it stops no other."""
        try:
            with opened(audio, self.sample_rate) as source:
                conversation = Conversation.of(
                    source, self.channel, self.background(), self.front_end, bool(self.network), self.networks
                )
            with naming(name_of(audio)):
                return self._voiceprints(conversation, engine or Engine(1))
        except AudioError as error:
            return error

    def _voiceprints(self, conversation: Conversation, engine: Engine) -> Voiceprints:
        turns = blind_turns(conversation, self.speakers, engine)
        front_end = conversation.background.front_end
        prints = []
        for name, channel in dict.fromkeys((turn.speaker, turn.channel) for turn in turns):
            [side] = (side for side in conversation.sides if side.channel == channel)
            own = [turn for turn in turns if turn.speaker == name]
            positions = _within(side.positions, spoken_alone(turns, name))
            if len(positions) < FEWEST_FRAMES:
                positions = _within(side.positions, own)
            if not len(positions):
                continue
            positions = spread(positions, _KEPT_FRAMES)
            times = [(turn.start, turn.end) for turn in own]
            voiceprint = Voiceprint(channel, times, Features.of(features_at(side, positions, front_end)))
            if self.front_end != front_end:
                voiceprint.for_models = Features.of(conversation.speech(channel, positions).frames)
            if self.network:
                heard = conversation.speech(channel, spread(positions, _EMBEDDED_FRAMES))
                voiceprint.vector = vector_of(self.network, heard).tolist()
            prints.append(voiceprint)
        return Voiceprints(conversation.seconds, prints)


def served(front_end: FrontEnd, network: SpeakerNetwork | None) -> str:
    """Returns a fingerprint of what some models need of a voiceprint."""
    return fingerprint(front_end, network and network.digest)


def _within(positions: np.ndarray, turns: Sequence[Turn]) -> np.ndarray:
    edges = np.sort([time / FRAME_SECONDS for turn in turns for time in (turn.start, turn.end)])
    return positions[edges.searchsorted(positions, "right") % 2 == 1]


@dataclass(frozen=True)
class Linker:
    """Tells which voices of different recordings are one person's, by a known network or else by the background."""

    background: CalibratedBackground
    known: KnownNetwork | None

    def segment(self, voiceprint: Voiceprint) -> Segment:
        if self.known:
            return Segment(np.zeros(0), vector=unit(np.subtract(voiceprint.vector or 0, self.known.centre)))
        return voiceprint.segment(self.background)

    def labels(self, segments: Iterable[Segment]) -> list[int]:
        if self.known:
            return labels_by_cosine(unit(np.array([segment.vector for segment in segments])), None).tolist()
        return Clusterer(self.background, segments, None, _SAME_PERSON).labels.tolist()
