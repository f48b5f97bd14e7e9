"""A timeline, and its files: RTTM, tables and a page."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from speakerlib.data.names import speaker_id
from speakerlib.diarization.turns import Turn
from speakerlib.errors import as_input_errors, printable
from speakerlib.reporting.destinations import require_file_destination
from speakerlib.reporting.records import Row, write_records
from speakerlib.runtime.files import is_stdout, write_text
from speakerlib.runtime.options import checked_path

_SUFFIXES = (".rttm", ".html", ".htm", ".tsv", ".csv", ".json", ".txt")
# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c6d31", "#6a51a3")
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
_MOST_TICKS = 12
_STRIP_SECONDS = 600  # A longer recording is drawn in strips of this length too.


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02d}:{seconds:02d}" if hours else f"{minutes}:{seconds:02d}"


@dataclass(frozen=True)
class Timeline:
    """Who speaks when in one recording."""

    turns: list[Turn]  # By their start. Only the sides of a call overlap.
    seconds: float  # The recording's length.
    recording: str = ""

    def __iter__(self) -> Iterator[Turn]:
        return iter(self.turns)

    def __len__(self) -> int:
        return len(self.turns)

    @property
    def speaking_times(self) -> dict[str, float]:
        """Seconds for each speaker, the longest first."""
        times: dict[str, float] = {}
        for turn in self.turns:
            times[turn.speaker] = round(times.get(turn.speaker, 0) + turn.end - turn.start, 2)
        return dict(sorted(times.items(), key=lambda item: -item[1]))

    def write(self, path: str | os.PathLike[str]) -> None:
        """Writes the turns in the format of the name's suffix: .rttm, .html, .csv, .json, or else a table with tabs.

        Raises InputError for the suffix of another format, for a recording, and for a place in a model directory.
        """
        with as_input_errors():
            self._write(checked_path(path, "path"))

    def _write(self, path: Path) -> None:
        if not is_stdout(path):
            require_file_destination(path, _SUFFIXES, inputs=[Path(self.recording)])
        kind = path.suffix.lower()
        if kind == ".rttm":
            write_text(path, "".join(map(self._rttm_line, self.turns)))
        elif kind in (".html", ".htm"):
            self._write_page(path)
        else:
            write_records(path, ["start", "end", "speaker", "channel", "probability"], [*map(Turn._asdict, self.turns)])

    def _rttm_line(self, turn: Turn) -> str:
        """Returns a turn's line. Both sides of a call are on channel 1, as scoring tools expect."""
        stem = Path(self.recording).stem.strip(" <>") or "recording"
        times = f"{turn.start:.2f} {turn.end - turn.start:.2f}"
        return f"SPEAKER {speaker_id(stem)} 1 {times} <NA> <NA> {speaker_id(turn.speaker)} <NA> <NA>\n"

    def _write_page(self, path: Path) -> None:
        from speakerlib.reporting.pages import write_page

        strips = [self._strip(0, self.seconds)]
        if self.seconds > 1.5 * _STRIP_SECONDS:
            starts = range(0, math.ceil(self.seconds), _STRIP_SECONDS)
            strips += [self._strip(start, _STRIP_SECONDS) for start in starts]
        title = f"Who speaks when in {Path(self.recording).name or 'the recording'}"
        write_page(
            path,
            "timeline.html",
            title=printable(title),
            timeline=self,
            colours={name: _COLOURS[place % len(_COLOURS)] for place, name in enumerate(self.speaking_times)},
            strips=strips,
            clock=clock,
        )

    def _strip(self, start: float, length: float) -> Row:
        """A stretch of the time axis, with a lane for each speaker who is heard in it."""
        step = next((step for step in _TICK_SECONDS if length / step <= _MOST_TICKS), _TICK_SECONDS[-1])
        lanes: dict[str, list[Turn]] = {name: [] for name in self.speaking_times}
        for turn in self.turns:
            if turn.end > start and turn.start < start + length:
                lanes[turn.speaker].append(turn)
        return {
            "start": start,
            "length": length,
            "ticks": range(int(start), math.ceil(start + length - step / 3), step),
            "lanes": {name: turns for name, turns in lanes.items() if turns},
        }
