"""Whatever libsndfile reads, but for MP3, Ogg and FLAC, whose streams and damage FFmpeg copes with better."""

import io
import os
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import soundfile

from speakerlib.audio.headers import Header
from speakerlib.audio.sound import TO_THE_END, Sequential, Sound, finite
from speakerlib.audio.window import Window
from speakerlib.errors import AudioError

# Asked about anything else, libsndfile prints its MP3 decoder's complaints and looks for files beside this one.
_CONTAINERS = re.compile(
    rb"""(RIFF|RIFX|RF64).{4}WAVE | riff | FORM.{4}(AIF[FC]|8SVX|16SV) | \.snd | dns\. | NIST | caff.{4}desc
    | MATLAB\ 5 | \ paf | fap\  | PVF1 | 2BIT | Creative | Extended\ Ins | ALawSoundFil
    | \0\0\x03\xe8(\0\0\0\x01){2} | \0{4}(\x01\0\0\0){2}  # MATLAB 4
    | \x64\xa3[\0-\x07]\0 | \0[\0-\x07]\xa3\x64  # IRCAM
    | \xf0\x7e[\0-\x7f]\x01  # MIDI sample dumps
    | \x01\x04  # MPC 2000
    """,
    re.DOTALL | re.VERBOSE,
)
_HTK = struct.Struct(">I4x4s")  # The number of samples, and their size and kind.
_PLAIN_ENCODINGS = ("PCM_", "FLOAT", "DOUBLE", "ULAW", "ALAW")
_PACKED_CONTAINERS = ("SDS", "PAF")  # Even their PCM lies in packets.
_WAV_FORMAT = struct.Struct("<12x4s4xHHI6xH")


class Uncompressed(Sound):
    """A file that can be read from any sample on."""

    def __init__(self, file: soundfile.SoundFile) -> None:
        self._file = file
        self._position = 0
        # Reading 16-bit samples as they are is several times as fast as libsndfile's conversion to floats.
        self._dtype = "int16" if file.subtype == "PCM_16" else "float32"
        self.rate = file.samplerate
        self.channels = file.channels
        self.length = file.frames

    def blocks(self, first: int = 0, end: int = TO_THE_END) -> Iterator[np.ndarray]:
        end = min(end, self._file.frames)
        for start in range(first, end, self.block_size):
            if start != self._position:
                self._file.seek(start)
            block = np.empty((min(self.block_size, end - start), self.channels), self._dtype)
            count = self._file.buffer_read_into(block, self._dtype)
            self._position = start + count
            yield finite(block[:count])

    def close(self) -> None:
        self._file.close()


class Coded(Sequential):
    """ADPCM, GSM and the like, in most of which libsndfile cannot seek."""

    def __init__(self, stream: BinaryIO, header: Header, file: soundfile.SoundFile) -> None:
        self._stream = stream
        self._header = header
        self._file = file
        self.rate = file.samplerate
        self.channels = file.channels
        self.length = file.frames
        self._start(self._decoded_blocks())

    def _decoded_blocks(self) -> Iterator[np.ndarray]:
        while True:
            block = np.empty((self.block_size, self.channels), np.float32)
            if not (count := self._file.buffer_read_into(block, "float32")):
                return
            yield block[:count]

    def _reopened(self) -> Iterator[np.ndarray]:
        self._file = _open(self._stream, self._header)
        return self._decoded_blocks()

    def _stop(self) -> None:
        self._file.close()


class PlainWav(Sound):
    """16-bit samples need no decoding, and opening a short file with libsndfile takes longer than reading it."""

    def __init__(self, stream: BinaryIO, header: Header, rate: int, channels: int) -> None:
        self._stream = stream
        self._start = header.start
        end = header.size if header.repair else min(header.size, header.stated_size)
        self.rate = rate
        self.channels = channels
        self.length: int = (end - self._start) // (2 * channels)

    def blocks(self, first: int = 0, end: int = TO_THE_END) -> Iterator[np.ndarray]:
        end = min(end, self.length)
        size = self.block_size
        for start in range(first, end, size):
            block = np.empty((min(size, end - start), self.channels), "<i2")
            self._stream.seek(self._start + 2 * self.channels * start)
            if self._stream.readinto(block) < block.nbytes:  # type: ignore[attr-defined]
                raise AudioError("the file shrank while it was read")
            yield block


def is_for_libsndfile(head: bytes, size: int) -> bool:
    """Returns whether libsndfile reads a file with these first bytes. HTK has no signature, so its size must tell."""
    count, kind = _HTK.unpack_from(head.ljust(_HTK.size))
    return bool(_CONTAINERS.match(head)) or (kind == b"\0\2\0\0" and size == _HTK.size + 2 * count)


def _open(stream: BinaryIO, header: Header) -> soundfile.SoundFile:
    # A descriptor frees the GIL while reading. libsndfile closes it even when it fails, so it gets a copy.
    is_direct = isinstance(stream, io.FileIO) and not header.repair
    source: Any = os.dup(stream.fileno()) if is_direct else Window(stream, repair=header.repair)
    stream.seek(0)
    return soundfile.SoundFile(source)


def open_sndfile(stream: BinaryIO, header: Header) -> Sound | None:
    """Returns the file as a sound, or None if it is left to FFmpeg."""
    if header.head.startswith(b"RIFF") and header.start >= _WAV_FORMAT.size:
        chunk, encoding, channels, rate, bits = _WAV_FORMAT.unpack_from(header.head)
        if (chunk, encoding, bits) == (b"fmt ", 1, 16) and channels and rate:
            return PlainWav(stream, header, rate, channels)
    if not is_for_libsndfile(header.head, header.size):
        return None
    try:
        file = _open(stream, header)
    except soundfile.SoundFileError:
        return None
    if file.subtype.startswith("MPEG"):
        file.close()
        return None
    if not file.subtype.startswith(_PLAIN_ENCODINGS) or file.format in _PACKED_CONTAINERS:
        return Coded(stream, header, file)
    if header.repair and header.size >= 1 << 32:  # More than most headers can state.
        with file:
            usual_order = "BIG" if file.format in ("AIFF", "AU", "CAF") else "LITTLE"
            order = usual_order if file.endian == "FILE" else file.endian
            layout = file.samplerate, file.channels, file.subtype, order
        file = soundfile.SoundFile(Window(stream, header.start), "r", *layout, "RAW")
    return Uncompressed(file)
