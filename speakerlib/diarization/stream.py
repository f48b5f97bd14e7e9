"""Who is speaking now, in audio that arrives in chunks."""

import threading
from collections.abc import Callable
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from speakerlib.audio.arrays import Samples, checked_chunk
from speakerlib.diarization import scatter
from speakerlib.diarization.conversation import Conversation
from speakerlib.diarization.separation import chunks_of, cut
from speakerlib.errors import AudioError, require
from speakerlib.recognition.matcher import Matcher
from speakerlib.recognition.policy import NO_SPEECH, Match

WINDOW_SECONDS = 15
_SAME_VOICE = 1.8  # Of `scatter.distances`. A lower one follows a change sooner, but judges less of a voice.


def latest_match(matcher: Matcher, conversation: Conversation) -> Match:
    """Identifies the voice that spoke last. Within so few seconds, the cepstra alone tell which parts are of it."""
    chunks = [chunk for side in conversation.sides for chunk in chunks_of(side)]
    if not chunks:
        return NO_SPEECH
    chunk = max(chunks, key=lambda chunk: chunk.positions[-1])
    parts = cut(chunk)
    last = int(np.argmax([positions[-1] for positions in parts.positions]))
    is_same = scatter.distances(parts.scatters)[last] < _SAME_VOICE * chunk.unit
    positions = np.sort(np.concatenate(list(compress(parts.positions, is_same))))
    return matcher.identify([conversation.speech(chunk.side.channel, positions)])[0][0]


class Stream:
    """Keeps the last 15 s, so that no cost grows, and the way in which the audio was cut changes nothing."""

    def __init__(self, sample_rate: float, answer: Callable[[np.ndarray], Match]) -> None:
        self._rate = Samples([0.0], sample_rate).rate
        self._answer = answer
        self._lock = threading.Lock()  # Sound cards call back on a thread of their own.
        self.reset()

    def reset(self) -> None:
        """Forgets all that has been fed."""
        with self._lock:
            self._ring = np.zeros((0, 1), np.float32)
            self._fed = 0

    @property
    def seconds(self) -> float:
        """Of all that has been fed."""
        return self._fed / self._rate

    def feed(self, samples: ArrayLike) -> None:
        """Takes (samples,) or (samples, channels). A chunk that is refused changes nothing."""
        chunk = checked_chunk(samples)
        if not len(chunk):
            return
        with self._lock:
            if not self._fed:
                self._ring = np.zeros((max(1, int(WINDOW_SECONDS * self._rate)), chunk.shape[1]), chunk.dtype)
            ours, theirs = (f"{array.shape[1]} channels of {array.dtype}" for array in (self._ring, chunk))
            require(ours == theirs, f"this chunk has {theirs}, but the stream has {ours}", AudioError)
            kept = chunk[-len(self._ring) :]
            self._fed += len(chunk)
            start = (self._fed - len(kept)) % len(self._ring)
            head, tail = np.split(kept, [len(self._ring) - start])
            self._ring[start : start + len(head)] = head
            self._ring[: len(tail)] = tail

    def match(self) -> Match:
        """For the voice that spoke last, from all that it has said in the last 15 s."""
        with self._lock:
            window = self._ring[: self._fed]
            window = np.roll(window, -self._fed, axis=0)
        return self._answer(window)
