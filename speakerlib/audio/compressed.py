"""Whatever FFmpeg decodes. Importing PyAV takes time, so this module is imported only when it is needed."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import BinaryIO

import av
import numpy as np
from av.stream import Disposition

from speakerlib.audio.channels import MAX_CHANNELS
from speakerlib.audio.decoding import UNREADABLE, TrackDecoder
from speakerlib.audio.gaps import gap_block
from speakerlib.audio.headers import Header
from speakerlib.audio.packets import Packets
from speakerlib.audio.sound import NotAudioError, Sequential, Sound, as_floats, finite, resampled
from speakerlib.audio.tracks import Tracks
from speakerlib.audio.window import Window
from speakerlib.errors import AudioError, require

# FFmpeg opens other files and addresses through protocols. With none allowed, it can read only the stream it is given.
_NO_PROTOCOLS = {"protocol_whitelist": "none"}
_HEADERLESS_GAME_FORMAT = "adp"  # FFmpeg takes raw stereo samples for it.
_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
_ALTERNATIVE = Disposition.dub | Disposition.comment | Disposition.visual_impaired


class Compressed(Sequential):
    """One sound track, at the times that a player shows."""

    def __init__(self, stream: BinaryIO, header: Header, number: int = 0, rate: float | None = None) -> None:
        """`number` counts the tracks as `_sound_tracks` lists them, and `rate` replaces the track's own."""
        self._stream = stream
        self._header = header
        self._number = number
        self._others: list[Compressed] | None = None
        self._start(self._reopened())
        codec = self._track.codec_context
        if not codec.sample_rate:  # FFmpeg has not looked as far as the start of this track.
            next(self._placed_frames())
            self._stop()
            self._start(self._reopened())
        self.rate = rate or _recorded_rate(codec)
        self.channels = codec.layout.nb_channels
        self.layouts = [[channel.name for channel in codec.layout.channels]]
        require(self.rate and self.channels, UNREADABLE, NotAudioError)

    def _open(self) -> tuple[av.container.InputContainer, list[av.AudioStream]]:
        container = self._container_with(_NO_PROTOCOLS)
        if container.format.name == "aac":  # FFmpeg's parser would hide where each packet lies in the file.
            container.close()
            container = self._container_with(_NO_PROTOCOLS | {"fflags": "+noparse"})
        if container.format.name != _HEADERLESS_GAME_FORMAT and (tracks := _sound_tracks(container)):
            return container, tracks
        container.close()
        if self._header.head.startswith(b"NIST"):
            raise AudioError("this kind of SPHERE compression cannot be decoded; convert it with sph2pipe")
        raise NotAudioError("cannot be read as audio; it has no sound track in a known codec")

    def _container_with(self, options: dict[str, str]) -> av.container.InputContainer:
        try:
            return av.open(Window(self._stream, repair=self._header.repair), "r", container_options=options)
        except av.FFmpegError:
            raise NotAudioError(UNREADABLE) from None

    def _reopened(self) -> Iterator[np.ndarray]:
        self._container, tracks = self._open()
        self._track = tracks[self._number]
        self._track_count = len(tracks)
        return self._decoded_blocks()

    def _stop(self) -> None:
        self._decoder = iter(())  # Its resampler would otherwise outlive us, and be reported as a leak at exit.
        self._container.close()

    def close(self) -> None:
        for track in (self, *(self._others or ())):
            track._stop()

    def with_all_tracks(self) -> Sound:
        require(self._track_count <= MAX_CHANNELS, f"it has over {MAX_CHANNELS} sound tracks", AudioError)
        if self._others is None:
            self._others = []
            for number in range(1, self._track_count):
                with suppress(NotAudioError):  # Recorders and broadcasts announce tracks that stay empty.
                    other = Compressed(self._stream, self._header, number, self.rate)
                    next(other.blocks(0, 1))
                    self._others.append(other)
        return Tracks([self, *self._others]) if self._others else self

    def outlasts(self, seconds: float, thoroughly: bool = False) -> bool:
        """Returns whether the track is longer. A stated length may be a guess, so the packets must confirm it."""
        if not thoroughly and (self._container.duration or 0) <= seconds * av.time_base:
            return super().outlasts(seconds)
        container, tracks = self._open()
        track = tracks[self._number]
        with container:
            ticks = seconds / (track.time_base or 1)
            for packet in Packets(Window(self._stream), container, track):
                ticks -= packet.duration or 0
                if ticks < 0:
                    return True
        return False

    def _placed_frames(self) -> Iterator[tuple[av.AudioFrame, float]]:
        return TrackDecoder(Window(self._stream), self._container, self._track).placed_frames()

    def _decoded_blocks(self) -> Iterator[np.ndarray]:
        """Yields the samples, with silence for each gap and without the later part of each overlap."""
        shifted = 0  # The samples that were inserted, less those that were dropped.
        for (shift, rate, channels, _), run in groupby(self._placed_frames(), _shift_and_format):
            wanted = round(shift * self.rate)
            while shifted < wanted:
                length = min(wanted - shifted, self.block_size)
                shifted += length
                yield gap_block(length, self.channels)
            # Joined files and broadcasts may change their rate and channels half-way. The first ones hold.
            blocks = _gathered((frame for frame, _ in run), self.block_size * rate // int(self.rate))
            for block in resampled(blocks, rate, self.rate):
                if channels != self.channels:
                    block = as_floats(block).mean(axis=1, keepdims=True).repeat(self.channels, axis=1)
                dropped = min(shifted - wanted, len(block))
                shifted -= dropped
                if dropped < len(block):
                    yield block[dropped:]
        self.length = self._decoded


def _sound_tracks(container: av.container.InputContainer) -> list[av.AudioStream]:
    """Returns the track that a player picks, and then the others, but for its dubs and commentaries."""
    tracks = [track for track in container.streams.audio if track.codec_context is not None]
    if len(tracks) < 2:
        return tracks
    main = next((track for track in tracks if track.disposition & Disposition.default), tracks[0])
    return [main, *(track for track in tracks if track is not main and _adds_to(main, track))]


def _adds_to(main: av.AudioStream, other: av.AudioStream) -> bool:
    """Returns whether the other track goes with the main one, as opposed to replacing it."""
    languages = {main.language, other.language} - {None, "und"}
    return len(languages) < 2 and not other.disposition & _ALTERNATIVE


def _recorded_rate(codec: av.AudioCodecContext) -> int:
    """Returns the sample rate. Opus always decodes at 48 kHz, but its header tells the rate of the recording."""
    if "opus" not in codec.name or not codec.extradata:
        return codec.sample_rate
    original = int.from_bytes(codec.extradata[12:16], "little")
    return next((rate for rate in _OPUS_RATES if 0 < original <= rate), codec.sample_rate)


def _shift_and_format(placed: tuple[av.AudioFrame, float]) -> tuple[float, int, int, str]:
    frame, shift = placed
    layout = frame.layout
    return shift, frame.sample_rate, layout.nb_channels, frame.format.name + layout.name


def _gathered(frames: Iterable[av.AudioFrame], size: int) -> Iterator[np.ndarray]:
    """Yields blocks of this size, since converting each short frame would take longer than decoding it."""
    queue = av.AudioFifo()
    for frame in frames:
        queue.write(frame)
        while (gathered := queue.read(size)) is not None:
            yield _as_block(gathered)
    if (gathered := queue.read()) is not None:
        yield _as_block(gathered)


def _as_block(frame: av.AudioFrame) -> np.ndarray:
    values = frame.to_ndarray()
    block = values.T if frame.format.is_planar else values.reshape(frame.samples, -1)
    if block.dtype == np.uint8:
        return (block.astype(np.int16) - 128) * 256
    if block.dtype == np.int32:
        return np.multiply(block, 2.0**-31, dtype=np.float32)
    return block if block.dtype == np.int16 else finite(block.astype(np.float32, copy=False))
