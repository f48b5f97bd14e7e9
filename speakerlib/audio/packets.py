"""Reads the packets of one sound track, and notices the bytes that FFmpeg skips without a word.

Skipped bytes are often healthy: an index, a picture or padding. They show damage where sound is missing too.
"""

from collections.abc import Iterator

import av

from speakerlib.audio.headers import BROKEN_OFF, LONGEST_PADDING, TAGS
from speakerlib.audio.sound import MOST_DAMAGE
from speakerlib.audio.window import Window, read_at
from speakerlib.errors import AudioError, require

_LARGEST_OVERHEAD = 1024  # The bytes that a container usually puts between two packets, at most.
_ZEROS = bytes(_LARGEST_OVERHEAD)
_MOST_SEARCHED = 1 << 24  # Bytes of one skipped stretch.
_INDEX_NAMES = (b"idx1", b"ix0", b"JUNK", b"\x1c\x53\xbb\x6b")  # Those of AVI, its padding, and Matroska's cues.

# By FFmpeg's names for the formats.
_BROADCAST = ("mpegts", "mpeg")  # Their overhead and padding have no limit, so only zeros show damage.
_WITHOUT_INDEX = ("ogg", "matroska,webm", *_BROADCAST)  # FFmpeg finds the next packet by searching for it.


class Packets:
    """One pass through a track. The last packet is empty, which makes the decoder hand over what it still holds."""

    def __init__(self, file: Window, container: av.container.InputContainer, track: av.AudioStream) -> None:
        self._file = file
        self._container = container
        self._track = track
        self._format = container.format.name
        self._latest: dict[int, av.Packet] = {}  # Of each track, video included.
        self._zeroed = 0
        self.first: av.Packet | None = None
        self.skipped = 0  # The longest stretch of skipped bytes since the reader last reset this.
        self.most_skipped = 0

    def __iter__(self) -> Iterator[av.Packet]:
        own = self._track.index
        end = 0  # Of the bytes that the packets of all tracks account for.
        try:
            for packet in self._container.demux():
                size, index = packet.size, packet.stream_index
                if size:
                    start = packet.pos or end
                    if not end:
                        self._note_start(start)
                    elif start - end > _LARGEST_OVERHEAD:
                        self._note_skipped(end, start)
                    end = max(start, end) + size
                    self._latest[index] = packet
                    if index == own:
                        self.first = self.first or packet
                        yield packet
                elif packet.dts is None and packet.stream is self._track:
                    self._finish(end)
                    yield packet
                    return  # PyAV would go on to tracks that began half-way, and fail on them.
        except av.FFmpegError as error:
            raise AudioError(f"the file is damaged or cut short ({error.strerror})") from None

    def end_time(self) -> float:
        """Returns the timestamp at which the longest track ends, so far."""
        return max((time_of(packet, packet.duration or 0) for packet in self._latest.values()), default=0.0)

    def zeroed_start_share(self) -> float:
        """Returns the share of the file before the first packet if zeros have overwritten some of that, or else 0."""
        size = (self.first and self.first.pos) or 0
        return size / self._file.size if self._zeros_in(0, size) else 0.0

    def _note_start(self, start: int) -> None:
        """Notes whether the first packets were skipped, which the size of the header would hide."""
        if self._format == "ogg":
            self.skipped = self._zeros_in(0, start)
        elif self._format == "avi" and b"movi" not in read_at(self._file, start - 32, 32):
            self.most_skipped = start

    def _note_skipped(self, start: int, end: int, may_be_padding: bool = False) -> None:
        head = read_at(self._file, start, 32)
        if head.startswith(TAGS) or any(name in head for name in _INDEX_NAMES):
            return
        zeros = 0 if may_be_padding else self._zeros_in(start, end)
        self._zeroed += zeros
        self.skipped = max(self.skipped, zeros if self._format in _BROADCAST else end - start)
        self.most_skipped = max(self.most_skipped, self.skipped)

    def _zeros_in(self, start: int, end: int) -> int:
        """Returns about how many of these bytes lie in long runs of zeros, where the format has no use for those."""
        if self._format not in _WITHOUT_INDEX:
            return 0
        data = read_at(self._file, start, min(end - start, _MOST_SEARCHED))
        return data.count(_ZEROS) * len(_ZEROS) * (end - start) // max(1, len(data))

    def _finish(self, end: int) -> None:
        if end and self._file.size - end > _LARGEST_OVERHEAD:
            is_page = self._format == "ogg" and b"OggS" in read_at(self._file, end, _LARGEST_OVERHEAD)
            require(not is_page, BROKEN_OFF.format(end), AudioError)
            self._note_skipped(end, self._file.size, may_be_padding=self._format == "ogg")
        problem = f"the file is damaged; {self._zeroed} of its {self._file.size} bytes have become zeros"
        require(self._zeroed <= MOST_DAMAGE * self._file.size + LONGEST_PADDING, problem, AudioError)


def time_of(packet: av.Packet, later_ticks: int = 0) -> float:
    ticks = packet.dts if packet.pts is None else packet.pts
    return float(((ticks or 0) + later_ticks) * (packet.time_base or 0))
