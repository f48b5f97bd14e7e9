"""Decodes one sound track into frames. Sound that is lost becomes silence in its place, or an error if it is much."""

import io
from collections.abc import Iterator
from itertools import chain, repeat

import av

from speakerlib.audio.clock import JITTER, Clock, Frame
from speakerlib.audio.headers import CUT_SHORT, TAGS, tags_size
from speakerlib.audio.packets import Packets, time_of
from speakerlib.audio.sound import MOST_DAMAGE, NotAudioError
from speakerlib.audio.window import Window
from speakerlib.errors import AudioError, require

UNREADABLE = "cannot be read as audio; it is damaged, has no header, or is a playlist, which is never followed"
_ID3V1_SIZE = 128
_LARGEST_AMR_PAUSE = 7  # Bytes. FFmpeg rejects the short packets that stand for a pause.
_DENSEST = 4  # Quiet sound may take this many times fewer bytes than the track's average.
_DURATION_ERROR = 0.5  # Seconds by which a healthy container may misstate its start or its length.

# By FFmpeg's names for the formats.
_STATE_THEIR_SAMPLE_COUNT = ("flac", "ape", "tta", "wv", "nistsphere")
_STATE_THEIR_DURATION = ("matroska,webm", "flv", "asf", "avi")
_WITHOUT_TIMESTAMPS = ("aac", "ac3", "eac3", "dts", "loas", "mp3", "wav")


class TrackDecoder:
    """One pass through a track."""

    def __init__(self, file: Window, container: av.container.InputContainer, track: av.AudioStream) -> None:
        self._packets = Packets(file, container, track)
        self._container = container
        self._track = track
        self._format = container.format.name
        self._has_timestamps = self._format not in _WITHOUT_TIMESTAMPS
        self._good_bytes = self._bad_bytes = 0
        self._seconds = 0.0  # That have been decoded.
        self._tag_end = 0

    def placed_frames(self) -> Iterator[tuple[av.AudioFrame, float]]:
        """Returns what `Clock.placed` yields. Damage is raised at the end, when its share is known."""
        frames = self._frames()
        first = next(frames)
        origin = (self._container.start_time or 0) / av.time_base  # Of the track that starts first.
        starts_late = self._packets.first and time_of(self._packets.first) - origin > JITTER
        if self._has_lost(origin):
            first, origin = first._replace(skipped_seconds=origin + _DURATION_ERROR), 0.0
        elif not (starts_late or self._bad_bytes or first.time is None):
            origin = first.time  # The delay of a codec is no gap.
        return Clock(origin, self._container.format).placed(chain([first], frames))

    def _has_lost(self, start: float) -> bool:
        """Returns whether the file starts at this late time only because its first packets are destroyed."""
        end = start + (self._container.duration or 0) / av.time_base
        return _DURATION_ERROR < start <= _DENSEST * self._packets.zeroed_start_share() * end

    def _frames(self) -> Iterator[Frame]:
        codec = self._track.codec_context
        tick = float(self._track.time_base or 0) if self._has_timestamps else 0
        latest = None
        ends_badly = False
        previous_size = 0
        for packet in self._packets:
            size = packet.size
            try:
                decoded = codec.decode(packet)
            except av.FFmpegError:
                if not self._is_tag(packet):
                    ends_badly = not (codec.name.startswith("amr") and size <= _LARGEST_AMR_PAUSE)
                    self._bad_bytes += size if ends_badly else 0
                    yield from self._silence_for(size, latest, fewest=1)
                continue
            skipped = self._packets.skipped
            if self._format == "mp3" and size > 2 * previous_size:  # Its decoder skips the zeros before a frame.
                skipped = size - len(bytes(packet).lstrip(b"\0"))
                size -= skipped
            if skipped and size and not self._has_timestamps:
                self._bad_bytes += skipped
                yield from self._silence_for(skipped, latest, fewest=0)
            self._good_bytes += size
            previous_size = size
            ends_badly = ends_badly and not size
            for samples in decoded:
                # What the decoder still held at the end carries an outdated timestamp.
                time = samples.pts * tick if tick and size and samples.pts is not None else None
                samples.pts = None  # The queue that gathers frames would object to gaps.
                seconds = samples.samples / samples.sample_rate
                self._seconds += seconds
                latest = Frame(samples, time, seconds, _DENSEST * self._seconds_in(skipped) if skipped else 0.0)
                self._packets.skipped = skipped = 0
                yield latest
        self._require_whole(ends_badly)
        require(self._seconds and self._bad_bytes < self._good_bytes, UNREADABLE, NotAudioError)
        require(self._bad_bytes <= MOST_DAMAGE * self._good_bytes, UNREADABLE, AudioError)

    def _seconds_in(self, size: int) -> float:
        """Returns how long so many bytes of the track last on average."""
        return size * self._seconds / max(1, self._good_bytes)

    def _silence_for(self, size: int, like: Frame | None, fewest: int) -> Iterator[Frame]:
        """Yields silent frames in place of lost bytes, which keeps what follows on time."""
        if like is None:
            return
        silence = av.AudioFrame(like.samples.format.name, like.samples.layout, like.samples.samples)
        silence.sample_rate = like.samples.sample_rate
        for plane in silence.planes:
            plane.update(bytes(plane.buffer_size))
        count = 0 if self._has_timestamps else round(self._seconds_in(size) / like.seconds)
        yield from repeat(Frame(silence, None, like.seconds), max(fewest, count))

    def _is_tag(self, packet: av.Packet) -> bool:
        """Returns whether the packet belongs to the tags between joined MP3s, whose pictures may fill many packets."""
        data = bytes(packet)
        position = packet.pos or 0
        if data.startswith(TAGS):
            before = _ID3V1_SIZE if data.startswith(b"TAG") else 0
            self._tag_end = position + before + tags_size(io.BytesIO(data[before:]))
        return data.startswith(TAGS) or 0 < position < self._tag_end

    def _require_whole(self, ends_badly: bool) -> None:
        """Raises if sound is missing at the end, where no later timestamp can show it."""
        duration = (self._container.duration or 0) / av.time_base
        if self._format in _STATE_THEIR_SAMPLE_COUNT and duration:
            problem = CUT_SHORT.format(f"{self._seconds:.2f} of {duration:.2f} s decode")
            require(self._seconds > duration - 0.01, problem, AudioError)
        elif self._format in ("flac", "aac"):
            require(not ends_badly, CUT_SHORT.format("its last frame is broken"), AudioError)
        elif self._format in _STATE_THEIR_DURATION:
            missing = duration - self._packets.end_time()
            is_lost = _DURATION_ERROR < missing <= _DENSEST * self._seconds_in(self._packets.most_skipped)
            require(not is_lost, f"the file is damaged; {missing:.1f} s of its sound are lost", AudioError)
