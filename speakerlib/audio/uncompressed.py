"""Uncompressed audio, which is read much faster without FFmpeg, and from any sample on."""

import io
import os
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import soundfile

from speakerlib.audio.headers import Header, Window
from speakerlib.audio.sound import TO_THE_END, Sound, finite
from speakerlib.errors import AudioError

# Asked about anything else, libsndfile prints its MP3 decoder's complaints and looks for files beside this one.
_CONTAINERS = re.compile(rb"(RIFF|RIFX|RF64).{4}WAVE|riff|FORM.{4}AIF[FC]|\.snd|dns\.|NIST|caff.{4}desc|MATLAB 5", re.S)
_ENCODINGS = ("PCM_", "FLOAT", "DOUBLE", "ULAW", "ALAW")
_WAV_FORMAT = struct.Struct("<12x4s4xHHI6xH")


class Uncompressed(Sound):
    def __init__(self, file: soundfile.SoundFile, subtype: str) -> None:
        self._file = file
        self._position = 0
        # Reading 16-bit samples as they are is several times as fast as libsndfile's conversion to floats.
        self._dtype = "int16" if subtype == "PCM_16" else "float32"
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


class PlainWav(Sound):
    """16-bit samples need no decoding, and opening a short file with libsndfile takes longer than reading it."""

    def __init__(self, stream: BinaryIO, header: Header, rate: int, channels: int) -> None:
        self._stream = stream
        self._start = header.wav_start
        end = header.size if header.endless else min(header.size, header.stated_size)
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


def open_uncompressed(stream: BinaryIO, header: Header) -> Sound | None:
    """None for any other audio."""
    if header.wav_start >= _WAV_FORMAT.size:
        chunk, encoding, channels, rate, bits = _WAV_FORMAT.unpack_from(header.head)
        if (chunk, encoding, bits) == (b"fmt ", 1, 16) and channels and rate:
            return PlainWav(stream, header, rate, channels)
    if not _CONTAINERS.match(header.head):
        return None
    stream.seek(0)
    # A descriptor frees the GIL while reading. libsndfile closes it even when it fails, so it gets a copy.
    source: Any = os.dup(stream.fileno()) if isinstance(stream, io.FileIO) else Window(stream)
    try:
        file = soundfile.SoundFile(source)
    except soundfile.SoundFileError:
        return None
    subtype = file.subtype
    if not subtype.startswith(_ENCODINGS):
        file.close()
        return None
    if header.endless:
        file.close()
        samples = Window(stream, header.wav_start)
        file = soundfile.SoundFile(samples, "r", file.samplerate, file.channels, subtype, "LITTLE", "RAW")
    return Uncompressed(file, subtype)
