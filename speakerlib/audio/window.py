"""Shows a decoder a part of a file, with a wrong size in its header put right."""

import io
from typing import Any, BinaryIO, NamedTuple


class Repair(NamedTuple):
    """Bytes that a decoder is shown in place of the file's own."""

    position: int
    data: bytes


class Window(io.RawIOBase):
    """A stream from an offset on. It has no name for a decoder to go by, and closing it leaves the stream open."""

    def __init__(self, stream: BinaryIO, start: int = 0, repair: Repair | None = None) -> None:
        self._stream = stream
        self._start = start
        self._repair = repair or Repair(0, b"")
        self.size = stream.seek(0, io.SEEK_END) - start
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        data = read_at(self._stream, self._start + min(self._position, self.size), len(target))
        target[: len(data)] = data
        for place, byte in enumerate(self._repair.data, self._repair.position - self._position):
            if 0 <= place < len(data):
                target[place] = byte
        self._position += len(data)
        return len(data)


def read_at(stream: BinaryIO | Window, position: int, count: int) -> bytes:
    stream.seek(position)
    return stream.read(count)
