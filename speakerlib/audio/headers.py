"""Compares the size that a file's header states with the size that it has.

Decoders stop in silence at the end of a file that was cut short, and at the end of a stated size that is too small.
"""

import io
import re
from typing import BinaryIO, NamedTuple

from speakerlib.errors import AudioError

HEAD = 1024
CUT_SHORT = "the file is cut short ({}); copy it again, or convert it to keep what is left"
_SLACK = 128  # Bytes. Writers often count a header into the size of the data.
_LONGEST_PADDING = 8192  # Bytes that may follow a WAV's samples without being a chunk.
_LONGEST_OGG_PAGE = 65307
_MOST_CHUNKS = 100_000


class Window(io.RawIOBase):
    """A stream from an offset on. It has no name for a decoder to go by, and closing it leaves the stream open."""

    def __init__(self, stream: BinaryIO, start: int = 0) -> None:
        self._stream = stream
        self._start = start
        self.size = stream.seek(0, io.SEEK_END) - start
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = read_at(self._stream, self._start + min(self._position, self.size), len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class Header(NamedTuple):
    head: bytes  # The file's first bytes.
    size: int
    stated_size: int  # 0 if the header does not tell.
    wav_start: int = 0  # Where a WAV's samples start.
    endless: bool = False  # Whether they run to the end of the file, whatever it states.

    def require_whole(self) -> None:
        if self.stated_size > self.size + _SLACK and not _is_placeholder(self.stated_size, self.size):
            raise AudioError(CUT_SHORT.format(f"it has {self.size} of {self.stated_size} bytes"))


def read_at(stream: BinaryIO, position: int, count: int) -> bytes:
    stream.seek(position)
    return stream.read(count)


def read_header(stream: BinaryIO) -> Header:
    size = stream.seek(0, io.SEEK_END)
    head = read_at(stream, 0, HEAD)
    if head[:4] == b"RIFF" and head[8:12] == b"WAVE":
        return _wav_header(stream, head, size)
    return Header(head, size, _stated_size(stream, head, size))


def _is_placeholder(stated: int, size: int) -> bool:
    """Programs that write to a pipe cannot know the size. They state about 2 or 4 GiB, which SoX may then scale."""
    near_limit = 0x7F000000 <= stated <= 0x80010000 or 0xFFFF0000 <= stated <= 0x100010000
    return near_limit or stated > max(1 << 27, 16 * size)


def _little(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _big(data: bytes) -> int:
    return int.from_bytes(data, "big")


def _wav_header(stream: BinaryIO, head: bytes, size: int) -> Header:
    start = 12
    for _ in range(_MOST_CHUNKS):
        chunk = head[start : start + 8] if start + 8 <= len(head) else read_at(stream, start, 8)
        start += 8
        length = _little(chunk[4:])
        if chunk[:4] == b"data" or start > size:
            break
        start += length + length % 2
    if chunk[:4] != b"data" or start > size:
        return Header(head, size, 0)
    end = start + length
    # Kaldi reads to the end of the file when it meets these sizes.
    streamed = _little(head[4:8]) in (0, 0xFFFFFFFF) or length in (0, 0xFFFFFFFF, 0x7FFFF000)
    # A recorder that dies leaves its last update of the size, and a size over 4 GiB wraps round.
    outdated = size - end > _LONGEST_PADDING and _are_samples(stream, end, size)
    return Header(head, size, 0, start, True) if streamed or outdated else Header(head, size, end, start)


def _are_samples(stream: BinaryIO, start: int, size: int) -> bool:
    """Whether the rest of a WAV is neither a chunk, a tag nor padding. A chunk may follow one byte of padding."""
    data = read_at(stream, start, 64).removeprefix(b"\0")
    is_chunk = re.match(rb"[\w ]{4}", data) and _little(data[4:8]) <= size - start
    is_padding = not any(data + read_at(stream, size - 64, 64))
    return not (is_chunk or is_padding or data.startswith((b"ID3", b"APETAG")))


def _stated_size(stream: BinaryIO, head: bytes, size: int) -> int:
    match head[:4]:
        case b"RIFF":  # AVI
            return _little(head[4:8])
        case b"FORM" | b"RIFX":  # AIFF, and big-endian WAV
            return _big(head[4:8])
        case b"RF64":
            return _little(head[20:28])
        case b"riff":  # Wave64
            return _little(head[16:24])
        case b".snd":
            return _big(head[8:12])
        case b"NIST":
            return _sphere_size(head)
        case b"OggS":
            return _ogg_size(stream, size)
        case b"\x1a\x45\xdf\xa3":
            return _matroska_size(head)
        case b"\x30\x26\xb2\x75":  # ASF states it among its file properties.
            properties = re.search(rb"\xa1\xdc\xab\x8c.{36}(.{8})", head, re.DOTALL)
            return _little(properties[1]) if properties else 0
    return _mp4_size(stream, size) if head[4:8] == b"ftyp" else _mp3_size(stream, head)


def _sphere_size(head: bytes) -> int:
    fields = dict(re.findall(rb"(\w+) -i (\d{1,18})", head))
    if b"embedded" in head:  # Compressed.
        return 0
    values = int(fields.get(b"sample_count", 0)) * int(fields.get(b"channel_count", 1))
    return HEAD + values * int(fields.get(b"sample_n_bytes", 1))


def _ogg_size(stream: BinaryIO, size: int) -> int:
    """Where the last page should end. Many recorders mark no page as the last, so only a broken one tells."""
    tail = read_at(stream, max(0, size - _LONGEST_OGG_PAGE), _LONGEST_OGG_PAGE)
    page = tail[tail.rfind(b"OggS\0") :]
    count = _big(page[26:27])
    return size - len(page) + 27 + count + sum(page[27 : 27 + count])


def _matroska_size(head: bytes) -> int:
    """The segment's size is a number whose first set bit tells its width. All ones mean that it is unknown."""
    number = head.partition(b"\x18\x53\x80\x67")[2]
    width = 9 - _big(number[:1]).bit_length()
    unknown = (1 << 7 * width) - 1
    stated = _big(number[:width]) & unknown
    return 0 if stated == unknown else stated


def _mp4_size(stream: BinaryIO, size: int) -> int:
    """Where the last box of sound should end. Phones append data of their own, which is no box."""
    position = 0
    for _ in range(_MOST_CHUNKS):
        box = read_at(stream, position, 16)
        length = _big(box[8:] if _big(box[:4]) == 1 else box[:4])
        position += length
        if length < 8 or position >= size:
            break
    return position if box[4:8] in (b"mdat", b"moov", b"moof") else 0


def _mp3_size(stream: BinaryIO, head: bytes) -> int:
    """What an encoder noted in the first frame, less a little, since they differ in whether tags count."""
    start = 0
    if head.startswith(b"ID3"):
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:10])))
    noted = re.match(rb"\xff.{12,37}(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", read_at(stream, start, 64), re.S)
    return start + int(0.98 * _big(noted[1])) if noted else 0
