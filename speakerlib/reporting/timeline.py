"""A timeline, and its files: RTTM, tables, a page and transcripts."""

import io
import logging
import math
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from speakerlib.audio.reading import is_file, name_of
from speakerlib.data.names import speaker_id
from speakerlib.data.speech import Audio
from speakerlib.diarization.excerpts import spoken_alone
from speakerlib.diarization.turns import Turn
from speakerlib.errors import AudioError, as_input_errors, printable, require
from speakerlib.reporting.destinations import require_file_destination
from speakerlib.reporting.records import Row, write_records
from speakerlib.reporting.transcripts import TRANSCRIPT_SUFFIXES, Transcript
from speakerlib.reporting.turn_files import recording_ids
from speakerlib.runtime.files import is_stdout, write_text
from speakerlib.runtime.options import checked_path

log = logging.getLogger(__name__)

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


def rttm_lines(recording_id: str, turns: Iterable[Turn]) -> Iterator[str]:
    """Yields a line for each turn. Both sides of a call are on channel 1, as scoring tools expect."""
    for turn in turns:
        times = f"{turn.start:.2f} {turn.end - turn.start:.2f}"
        yield f"SPEAKER {recording_id} 1 {times} <NA> <NA> {speaker_id(turn.speaker)} <NA> <NA>\n"


@dataclass(frozen=True)
class Timeline:
    """Who speaks when in one recording."""

    turns: list[Turn]  # By their start. Only the sides of a call overlap.
    seconds: float  # The recording's length.
    recording: str = ""
    # The page plays this audio, and its command adds people to these models.
    audio: Audio | None = field(default=None, repr=False, compare=False)
    sample_rate: float | None = field(default=None, repr=False, compare=False)
    models: str | None = field(default=None, repr=False, compare=False)

    @staticmethod
    def of(
        turns: list[Turn], seconds: float, audio: Audio, sample_rate: float | None, models: str | None = None
    ) -> "Timeline":
        """Keeps the audio in a form that can be read again, once a file object is closed or the folder is another."""
        name = name_of(audio)
        kept: Audio | None = audio
        if isinstance(audio, io.BytesIO):
            kept = audio.getvalue()
        elif is_file(audio) and not isinstance(audio, bytes | bytearray | memoryview):
            kept = os.path.abspath(name) if os.path.isfile(name) else None
        return Timeline(turns, seconds, name, kept, sample_rate, models)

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

    def write(
        self,
        path: str | os.PathLike[str],
        transcript: str | os.PathLike[str] | Mapping[str, Any] | Transcript | None = None,
    ) -> None:
        """Writes the turns in the format of the name's suffix: .rttm, .html, .csv, .json, or else a table with tabs.

        With a `transcript`, which is a file or Whisper's result, it writes that with speakers: .srt, .vtt or .json.
        Raises InputError for the suffix of another format, for a recording, and for a place in a model directory.
        """
        with as_input_errors():
            out = checked_path(path, "path")
            if transcript is None:
                self._write(out)
                return
            read = transcript if isinstance(transcript, Transcript) else Transcript(transcript)
            if not is_stdout(out):
                require_file_destination(out, TRANSCRIPT_SUFFIXES, [Path(self.recording), read.path or Path()])
            read.write(out, self.turns)

    def _write(self, path: Path) -> None:
        kind = path.suffix.lower()
        require(kind not in (".srt", ".vtt"), f"{path} cannot be written as {kind} without transcript=")
        if not is_stdout(path):
            require_file_destination(path, _SUFFIXES, inputs=[Path(self.recording)])
        if kind == ".rttm":
            write_text(path, "".join(rttm_lines(recording_ids(self.recording)[0], self.turns)))
        elif kind in (".html", ".htm"):
            self._write_page(path)
        else:
            write_records(path, ["start", "end", "speaker", "channel", "probability"], [*map(Turn._asdict, self.turns)])

    def _write_page(self, path: Path) -> None:
        from speakerlib.reporting.pages import write_page
        from speakerlib.reporting.playback import Playback, playback

        best_turns = {name: parts[0] for name in self.speaking_times if (parts := spoken_alone(self.turns, name))}
        sound = Playback([], {})
        try:
            if self.audio is not None:
                sound = playback(self.audio, self.sample_rate, path, best_turns)
        except AudioError as error:  # The turns are worth keeping, though the recording has gone since.
            log.warning("the page has no sound: %s", error)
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
            sound=sound,
            rows=[turn._asdict() for turn in self.turns],
            commands=self._commands(path),
        )

    def _commands(self, page: Path) -> dict[str, tuple[str, str]]:
        """Returns the command that names each stranger, as the words before the name and those after it."""
        file = self.recording if os.path.isfile(self.recording) else "RECORDING"
        before = shlex.join(["speakerlib", "add", f"models={self.models or 'people'}"])
        return {
            name: (before, shlex.join([f"turns={page}", f"voice={name}", f"audio={file}"]))
            for name in {turn.speaker for turn in self.turns if not turn.is_enrolled}
        }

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
