"""Whatever FFmpeg decodes. Importing PyAV takes time, so this module is imported only when it is needed."""

from collections.abc import Iterator
from itertools import groupby
from typing import BinaryIO

import av
import numpy as np

from speakerlib.audio.headers import CUT_SHORT, Header, Window
from speakerlib.audio.sound import NotAudioError, Sequential, as_floats, finite, resampled
from speakerlib.errors import AudioError, require

_UNREADABLE = "cannot be read as audio; it is damaged, has no header, or is a playlist, which is never followed"
# FFmpeg opens other files and addresses through protocols. With none allowed, it can read only the stream it is given.
_NO_PROTOCOLS = {"protocol_whitelist": "none"}
_MOST_DAMAGE = 0.05  # The share of the bytes that may fail to decode.
_STATE_THEIR_LENGTH = ("flac", "ape", "tta", "wv", "nistsphere")
_MISTAKEN_FOR = "adp"  # A game's format without a header, which FFmpeg sees in raw stereo samples.
_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)


class Compressed(Sequential):
    def __init__(self, stream: BinaryIO, header: Header) -> None:
        self._stream = stream
        self._header = header
        self._start(self._reopened())
        codec = self._track.codec_context
        self.rate = _recorded_rate(codec)
        self.channels = codec.layout.nb_channels
        require(self.rate and self.channels, _UNREADABLE, NotAudioError)

    def _open(self) -> tuple[av.container.InputContainer, av.AudioStream]:
        window = Window(self._stream, repair=self._header.repair)
        try:
            container = av.open(window, "r", container_options=_NO_PROTOCOLS)
        except av.FFmpegError:
            raise NotAudioError(_UNREADABLE) from None
        tracks = [track for track in container.streams.audio if track.codec_context is not None]
        if tracks and container.format.name != _MISTAKEN_FOR:
            defaults = [track for track in tracks if track.disposition & av.stream.Disposition.default]
            return container, (defaults or tracks)[0]
        container.close()
        if self._header.head.startswith(b"NIST"):
            raise AudioError("this kind of SPHERE compression cannot be decoded; convert it with sph2pipe")
        raise NotAudioError("cannot be read as audio; it has no sound track in a known codec")

    def _reopened(self) -> Iterator[np.ndarray]:
        self._container, self._track = self._open()
        return self._decoded_blocks()

    def close(self) -> None:
        self._decoder = iter(())  # Its resampler would otherwise outlive us, and be reported as a leak at exit.
        self._container.close()

    def outlasts(self, seconds: float) -> bool:
        """A stated length may be a guess, so the packets must confirm it."""
        if (self._container.duration or 0) <= seconds * av.time_base:
            return super().outlasts(seconds)
        container, track = self._open()
        with container:
            ticks = seconds / (track.time_base or 1)
            for packet in _packets(container, track):
                ticks -= packet.duration or 0
                if ticks < 0:
                    return True
        return False

    def _decoded_blocks(self) -> Iterator[np.ndarray]:
        """Joined files and broadcasts may change their rate and channels half-way; the first ones hold."""
        for (rate, channels, _), frames in groupby(self._frames(), _frame_format):
            blocks = _gathered(frames, self.block_size * rate // int(self.rate))
            for block in resampled(blocks, rate, self.rate):
                if channels != self.channels:
                    block = as_floats(block).mean(axis=1, keepdims=True).repeat(self.channels, axis=1)
                yield block
        self.length = self._decoded

    def _frames(self) -> Iterator[av.AudioFrame]:
        codec = self._track.codec_context
        good_bytes = bad_bytes = samples = 0
        latest = None
        ends_badly = False
        for packet in _packets(self._container, self._track):
            try:
                frames = codec.decode(packet)
            except av.FFmpegError:
                # FFmpeg rejects the short packets that stand for a pause in AMR, and tags between joined MP3s.
                is_pause = codec.name.startswith("amr") and packet.size < 8
                is_tag = bytes(packet).startswith((b"ID3", b"TAG", b"APETAG"))
                if not (is_pause or is_tag):
                    bad_bytes += packet.size
                    ends_badly = True
                if latest is not None and not is_tag:
                    yield _silence_like(latest)  # Keeps what follows on time.
                continue
            good_bytes += packet.size
            ends_badly = ends_badly and not packet.size
            for latest in frames:
                latest.pts = None  # The queue that gathers frames would object to gaps.
                samples += latest.samples
                yield latest
        self._require_whole(samples, ends_badly)
        require(samples and bad_bytes < good_bytes, _UNREADABLE, NotAudioError)
        require(bad_bytes <= _MOST_DAMAGE * good_bytes, _UNREADABLE, AudioError)

    def _require_whole(self, samples: int, ends_badly: bool) -> None:
        """For the formats whose size in bytes does not tell."""
        kind = self._container.format.name
        if kind in _STATE_THEIR_LENGTH and self._track.duration and self._track.time_base:
            stated = float(self._track.duration * self._track.time_base)
            found = samples / self.rate
            require(found > stated - 0.01, CUT_SHORT.format(f"{found:.2f} of {stated:.2f} s decode"), AudioError)
        elif kind in ("flac", "aac"):
            require(not ends_badly, CUT_SHORT.format("its last frame is broken"), AudioError)


def _packets(container: av.container.InputContainer, track: av.AudioStream) -> Iterator[av.Packet]:
    """The last one is empty, which makes the decoder hand over what it still holds."""
    try:
        for packet in container.demux(track):
            if packet.size:
                yield packet
            elif packet.dts is None:
                yield packet
                return  # PyAV would go on to tracks that began half-way, and fail on them.
    except av.FFmpegError as error:
        raise AudioError(f"the file is damaged or cut short ({error.strerror})") from None


def _recorded_rate(codec: av.AudioCodecContext) -> int:
    """Opus always decodes at 48 kHz, but its header tells how much of that band was recorded."""
    if "opus" not in codec.name or not codec.extradata:
        return codec.sample_rate
    original = int.from_bytes(codec.extradata[12:16], "little")
    return next((rate for rate in _OPUS_RATES if 0 < original <= rate), codec.sample_rate)


def _frame_format(frame: av.AudioFrame) -> tuple[int, int, str]:
    layout = frame.layout
    return frame.sample_rate, layout.nb_channels, frame.format.name + layout.name


def _silence_like(frame: av.AudioFrame) -> av.AudioFrame:
    silence = av.AudioFrame(frame.format.name, frame.layout, frame.samples)
    silence.sample_rate = frame.sample_rate
    for plane in silence.planes:
        plane.update(bytes(plane.buffer_size))
    return silence


def _gathered(frames: Iterator[av.AudioFrame], size: int) -> Iterator[np.ndarray]:
    """Converting each short frame on its own would take longer than decoding it."""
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
