"""Several sound tracks of one file, read as the channels of one recording."""

from collections.abc import Iterator, Sequence

import numpy as np

from speakerlib.audio.gaps import gap_block, is_gap
from speakerlib.audio.sound import TO_THE_END, Sound, as_floats


class Tracks(Sound):
    """The tracks share one rate. Those that end early are followed by silence."""

    def __init__(self, tracks: Sequence[Sound]) -> None:
        self._tracks = tracks
        self.rate = tracks[0].rate
        self.channels = sum(track.channels for track in tracks)
        self.layouts = [layout for track in tracks for layout in track.layouts]

    def blocks(self, first: int = 0, end: int = TO_THE_END) -> Iterator[np.ndarray]:
        for start in range(first, end, self.block_size):
            stop = min(start + self.block_size, end)
            parts = [list(track.blocks(start, stop)) for track in self._tracks]
            length = max(sum(map(len, blocks)) for blocks in parts)
            if length:
                yield self._side_by_side(parts, length)
            if start + length < stop:
                self.length = max(track.length or 0 for track in self._tracks)
                return

    def _side_by_side(self, parts: list[list[np.ndarray]], length: int) -> np.ndarray:
        if all(is_gap(block) for blocks in parts for block in blocks):
            return gap_block(length, self.channels)
        joined = np.zeros((length, self.channels), np.float32)
        column = 0
        for track, blocks in zip(self._tracks, parts, strict=True):
            if blocks:
                samples = np.concatenate([as_floats(block) for block in blocks])
                joined[: len(samples), column : column + track.channels] = samples
            column += track.channels
        return joined
