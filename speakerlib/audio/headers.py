"""Compares the size that a file's header states with the size that it has.

Decoders stop in silence at the end of a file that was cut short, and at the end of a stated size that is too small.
FFmpeg's durations cannot replace these sizes, since they are often estimated from the bytes that are there.
"""

import io
import re
from collections import deque
from itertools import product
from math import remainder
from typing import BinaryIO, Literal, NamedTuple

from speakerlib.audio.sound import Sound
from speakerlib.audio.window import Repair, read_at
from speakerlib.errors import AudioError, require

HEAD = 1024
CUT_SHORT = "the file is cut short ({}); copy it again, or convert it to keep what is left"
BROKEN_OFF = "the file is damaged from byte {} on; copy it again, or convert it to keep what is left"
TAGS = (b"ID3", b"TAG", b"APETAG")
LONGEST_PADDING = 8192  # Bytes that may follow the samples without being a chunk.
_SLACK = 128  # Bytes. Writers often count a header into the size of the data.
_LONGEST_OGG_PAGE = 65307
_MOST_CHUNKS = 100_000
_MOST_TAGS = 8
_STREAMED_WAV = (b"RIFF\0\0\0\0", b"RIFF\xff\xff\xff\xff")

# Programs that write to a pipe cannot know the size, and state about one of these.
_PLACEHOLDERS = (0x7F000000, 0x7FFFF000, 1 << 31, 1 << 32)
_PLACEHOLDER_ERROR = 1 << 17
_LEAST_CONVERTED_PLACEHOLDER = 1 << 27
_USUAL_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 88200, 96000, 192000)
_USUAL_FRAME_SIZES = (1, 2, 3, 4, 6, 8, 12)  # The bytes of one sample on every channel.


class Header(NamedTuple):
    head: bytes  # The file's first bytes.
    size: int
    stated_size: int  # 0 if the header does not tell.
    start: int = 0  # Of the samples, where the header states their size.
    repair: Repair | None = None  # Their true size, if they run to the end of the file whatever it states.

    def require_whole(self, sound: Sound | None) -> None:
        """`sound` is what libsndfile makes of the file, if it reads it."""
        if self.stated_size <= self.size + _SLACK:
            return
        bytes_a_second = sound.rate * round((self.size - self.start) / sound.length) if sound and sound.length else 0
        if not _is_placeholder(self.stated_size, self.size, bytes_a_second):
            raise AudioError(CUT_SHORT.format(f"it has {self.size} of {self.stated_size} bytes"))


class _Chunks(NamedTuple):
    """How a container lays out its chunks. Each has a name, a size and a body."""

    first: int
    order: Literal["little", "big"]
    samples: bytes = b"data"  # Starts the name of their chunk.
    name_width: int = 4
    size_width: int = 4
    alignment: int = 2
    counted: int = 0  # Bytes before the body that a size includes.
    preamble: int = 0  # Bytes of the body before the samples.

    @property
    def width(self) -> int:
        return self.name_width + self.size_width

    def body_size(self, chunk: bytes) -> int:
        return max(0, int.from_bytes(chunk[self.name_width : self.width], self.order) - self.counted)


_CHUNKS = {
    b"RIFF": _Chunks(12, "little"),
    b"RF64": _Chunks(12, "little"),
    b"RIFX": _Chunks(12, "big"),
    b"FORM": _Chunks(12, "big", b"SSND", preamble=8),  # AIFF
    b"caff": _Chunks(8, "big", size_width=8, alignment=1, preamble=4),
    b"riff": _Chunks(40, "little", name_width=16, size_width=8, alignment=8, counted=24),  # Wave64
}
_AU = {b".snd": _Chunks(0, "big"), b"dns.": _Chunks(0, "little")}


def read_header(stream: BinaryIO) -> Header:
    size = stream.seek(0, io.SEEK_END)
    head = read_at(stream, 0, HEAD)
    if chunks := _AU.get(head[:4]):
        return _sized_header(stream, head, size, chunks, start=chunks.body_size(head), size_position=8)
    chunks = _CHUNKS.get(head[:4])
    if chunks and (start := _body_of_samples(stream, head, size, chunks)):
        if head[12:16] == b"ds64":  # RF64 keeps its sizes in a chunk of their own.
            return _sized_header(stream, head, size, chunks, start, size_position=28, size_width=8)
        return _sized_header(stream, head, size, chunks, start, start - chunks.size_width, chunks.size_width)
    return Header(head, size, _stated_size(stream, head, size))


def tags_size(stream: BinaryIO) -> int:
    """Returns the size of the ID3 tags that a file starts with."""
    size = 0
    for _ in range(_MOST_TAGS):
        tag = read_at(stream, size, 10)
        if len(tag) < 10 or not tag.startswith(b"ID3"):
            break
        footer = 10 if tag[5] & 0x10 else 0
        size += 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:]))) + footer
    return size


def _is_placeholder(stated: int, size: int, bytes_a_second: float) -> bool:
    """Returns whether a stated size stands for an unknown one."""
    if any(abs(stated - placeholder) < _PLACEHOLDER_ERROR for placeholder in _PLACEHOLDERS):
        return True
    # When SoX converts a stream, it takes the placeholder for a true length and converts that too.
    usual = product(_PLACEHOLDERS, _USUAL_RATES, _USUAL_FRAME_SIZES)
    converted = (placeholder / (rate * frame_size) * bytes_a_second for placeholder, rate, frame_size in usual)
    is_converted = any(abs(remainder(stated - length, 1 << 32)) < 2 * HEAD for length in converted)
    return is_converted and stated > max(_LEAST_CONVERTED_PLACEHOLDER, 16 * size)


def _little(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _body_of_samples(stream: BinaryIO, head: bytes, size: int, chunks: _Chunks) -> int:
    """Returns where the chunk of samples has its body, or 0 if the file has no such chunk."""
    position = chunks.first
    for _ in range(_MOST_CHUNKS):
        body = position + chunks.width
        if body > size:
            break
        chunk = head[position:body] if body <= len(head) else read_at(stream, position, chunks.width)
        if chunk.startswith(chunks.samples):
            return body
        length = chunks.body_size(chunk)
        position = body + length + -length % chunks.alignment
    return 0


def _sized_header(
    stream: BinaryIO, head: bytes, size: int, chunks: _Chunks, start: int, size_position: int, size_width: int = 4
) -> Header:
    """Returns the header of a file that states at `size_position` how many bytes of samples follow `start`."""
    field = head[size_position : size_position + size_width]
    if len(field) < size_width:
        field = read_at(stream, size_position, size_width)
    length = int.from_bytes(field, chunks.order) - chunks.counted
    end = start + length
    # Programs that write to a pipe state these sizes, and Kaldi reads to the end of such a WAV.
    is_unknown = length <= 0 or length == 0x7FFFF000 or 0xFFFF0000 <= length <= 0xFFFFFFFF or length >= 1 << 62
    streamed = head.startswith(_STREAMED_WAV) or is_unknown
    # A recorder that dies leaves its last update of the size, and a size over 4 GiB wraps round.
    outdated = size - end > LONGEST_PADDING and _are_samples(stream, end, size, chunks)
    if start > size or not (streamed or outdated):
        return Header(head, size, end, start + chunks.preamble)
    true_size = min(size - start + chunks.counted, 256**size_width - 1)
    repair = Repair(size_position, true_size.to_bytes(size_width, chunks.order))
    return Header(head, size, 0, start + chunks.preamble, repair)


def _are_samples(stream: BinaryIO, start: int, size: int, chunks: _Chunks) -> bool:
    """Returns whether the rest of a file is neither a chunk, a tag nor padding. A chunk may follow a little padding."""
    data = read_at(stream, start, 64)
    data = data[: chunks.alignment - 1].lstrip(b"\0") + data[chunks.alignment - 1 :]
    is_chunk = re.match(rb"[\w ()]{4}", data) and chunks.body_size(data) <= size - start
    is_padding = not any(data + read_at(stream, size - 64, 64))
    return not (is_chunk or is_padding or data.startswith(TAGS))


def _stated_size(stream: BinaryIO, head: bytes, size: int) -> int:
    match head[:4]:
        case b"RIFF" if head[8:12] != b"WAVE":  # AVI
            return _little(head[4:8])
        case b"FORM":
            return int.from_bytes(head[4:8])
        case b"NIST":
            return _sphere_size(head)
        case b"OggS":
            return _ogg_size(stream, size)
        case b"\x1a\x45\xdf\xa3":
            return _matroska_size(head)
        case b"\x30\x26\xb2\x75":  # ASF states it among its file properties.
            properties = re.search(rb"\xa1\xdc\xab\x8c.{36}(.{8})", head, re.DOTALL)
            return _little(properties[1]) if properties else 0
    return _mp4_size(stream, size) if head[4:8] == b"ftyp" else _mp3_size(stream)


def _sphere_size(head: bytes) -> int:
    fields = dict(re.findall(rb"(\w+) -i (\d{1,18})", head))
    if b"embedded" in head:  # Compressed.
        return 0
    values = int(fields.get(b"sample_count", 0)) * int(fields.get(b"channel_count", 1))
    return HEAD + values * int(fields.get(b"sample_n_bytes", 1))


def _ogg_size(stream: BinaryIO, size: int) -> int:
    """Returns where the last page should end. Many recorders mark no page as the last, so that is not required."""
    tail = read_at(stream, max(0, size - _LONGEST_OGG_PAGE), _LONGEST_OGG_PAGE)
    _, start, rest = tail.rpartition(b"OggS\0")
    page = start + rest
    count = int.from_bytes(page[26:27])
    end = size - len(page) + 27 + count + sum(page[27 : 27 + count])
    is_marked_last = int.from_bytes(page[5:6]) & 4
    require(not start or is_marked_last or end >= size - _SLACK, BROKEN_OFF.format(end), AudioError)
    return end if start else 0


def _matroska_size(head: bytes) -> int:
    """Returns the segment's size: a number whose first set bit tells its width, and is all ones if unknown."""
    number = head.partition(b"\x18\x53\x80\x67")[2]
    width = 9 - int.from_bytes(number[:1]).bit_length()
    unknown = (1 << 7 * width) - 1
    stated = int.from_bytes(number[:width]) & unknown
    return 0 if stated == unknown else stated


def _mp4_size(stream: BinaryIO, size: int) -> int:
    """Returns where the last box of sound should end. Phones append data of their own, which is no box."""
    position = 0
    names: deque[bytes] = deque(maxlen=3)
    for _ in range(_MOST_CHUNKS):
        box = read_at(stream, position, 16)
        names.append(box[4:8])
        # FFmpeg reads no fragment after a broken one.
        is_broken = b"moof" in names and b"mfra" not in names and not names[-1].isalnum()
        require(not is_broken or position >= size - _SLACK, BROKEN_OFF.format(position), AudioError)
        length = int.from_bytes(box[8:] if int.from_bytes(box[:4]) == 1 else box[:4])
        position += length
        if length < 8 or position >= size:
            break
    return position if names[-1] in (b"mdat", b"moov", b"moof") else 0


def _mp3_size(stream: BinaryIO) -> int:
    """Returns the size that the first frame notes, less a little, since encoders differ in whether tags count."""
    start = tags_size(stream)
    noted = re.match(rb"\xff.{12,37}(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", read_at(stream, start, 64), re.S)
    return start + int(0.98 * int.from_bytes(noted[1])) if noted else 0
