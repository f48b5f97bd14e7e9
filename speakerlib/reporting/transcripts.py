"""Puts the speakers of a timeline into a transcript: SubRip, WebVTT or Whisper's JSON.

Subtitles are edited in place, since the libraries that read them drop or rewrite notes, styles, ids and tags.
"""

import copy
import html
import json
import os
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from speakerlib.diarization.turns import Turn
from speakerlib.errors import InputError, as_input_errors, printable, require
from speakerlib.runtime.files import write_json, write_text
from speakerlib.runtime.options import checked_path

TRANSCRIPT_SUFFIXES = (".srt", ".vtt", ".json")
_REACH_SECONDS = 1.0  # Words that are further from every turn, as "[music]" is, get no speaker.

_TIME = r"(?:\d+:)?\d+:\d+(?:[.,]\d+)?"
# A line of times, and the lines of text that follow it up to an empty one, or up to the next cue.
_CUE = re.compile(
    rf"^[ \t]*(?P<start>{_TIME})[ \t]*-->[ \t]*(?P<end>{_TIME}).*\n"
    rf"(?P<text>(?:(?!(?:\d+\s*\n)?[ \t]*{_TIME}[ \t]*-->)[^\r\n]+(?:\r?\n|$))*)",
    re.MULTILINE,
)
_WORD_TIME = re.compile(rf"(?=<({_TIME})>)")
_VOICE_TAG = re.compile(r"</?v(?:[. \t][^>]*)?>")
_VTT_ONLY_TAG = re.compile(r"<(?!/?[ibu]>)[^>]*>")
_NOT_MARKUP = str.maketrans("<>{}", "\uff1c\uff1e\uff5b\uff5d")  # SubRip has no escapes, so these become wide forms.


class Passage(NamedTuple):
    """A cue, a word, or the words that one speaker says in a cue."""

    start: float
    end: float
    text: str
    speaker: str | None = None


class _Word(msgspec.Struct):
    word: str = ""
    text: str = ""  # In place of `word`, by whisper-timestamped.
    start: float | None = None  # WhisperX gives numbers no times.
    end: float | None = None


class _Segment(msgspec.Struct):
    start: float
    end: float
    text: str
    words: list[_Word] | None = None


class _Whisper(msgspec.Struct):
    segments: list[_Segment] = []
    words: list[_Word] | None = None  # OpenAI's service lists them apart from the segments.
    word_segments: list[_Word] | None = None  # WhisperX lists them again here.


class _Speakers:
    """Says who speaks at any time of a timeline."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        self._turns = sorted(turns, key=lambda turn: turn.start)
        self._latest_ends = list(accumulate((turn.end for turn in self._turns), max))

    def during(self, start: float, end: float) -> str | None:
        """Returns whoever speaks longest in this time, or else whoever speaks nearest to it."""
        first = bisect_left(self._latest_ends, start - _REACH_SECONDS)
        last = bisect_right(self._turns, end + _REACH_SECONDS, key=lambda turn: turn.start)
        overlaps = [(min(end, turn.end) - max(start, turn.start), turn.speaker) for turn in self._turns[first:last]]
        seconds: Counter[str] = Counter()
        for overlap, speaker in overlaps:
            seconds[speaker] += max(0, round(1000 * overlap))
        return max(overlaps, key=lambda own: (seconds[own[1]], own[0]))[1] if overlaps else None

    def passages(self, words: Sequence[Passage]) -> list[Passage]:
        """Joins the words of a cue into one passage for each speaker in turn."""
        passages = []
        for speaker, group in groupby(words, lambda word: self.during(word.start, word.end)):
            own = list(group)
            passages.append(Passage(own[0].start, own[-1].end, "".join(word.text for word in own), speaker))
        return passages


def _seconds(time: str) -> float:
    return sum(float(part) * 60**place for place, part in enumerate(reversed(time.replace(",", ".").split(":"))))


def _time(seconds: float, suffix: str) -> str:
    whole, milliseconds = divmod(max(0, round(1000 * seconds)), 1000)
    mark = "," if suffix == ".srt" else "."
    return f"{whole // 3600:02d}:{whole // 60 % 60:02d}:{whole % 60:02d}{mark}{milliseconds:03d}"


def _words(start: float, end: float, text: str, changes: Sequence[tuple[int, float, float]]) -> list[Passage]:
    """Cuts a cue's text between words. A change has its place in the text, the next start and the last end."""
    places = [0, *(place for place, _, _ in changes), len(text)]
    starts = [start, *(time for _, time, _ in changes)]
    ends = [*(time for _, _, time in changes), end]
    return [Passage(starts[n], ends[n], text[places[n] : places[n + 1]]) for n in range(len(starts))]


def _words_of_cue(cue: re.Match[str]) -> list[Passage]:
    """WebVTT may give the time of each word in a tag. Its voice tags are dropped, to make way for the new ones."""
    text = _VOICE_TAG.sub("", cue["text"]).rstrip("\r\n")
    tags = [(tag.start(), _seconds(tag[1])) for tag in _WORD_TIME.finditer(text) if tag.start()]
    return _words(_seconds(cue["start"]), _seconds(cue["end"]), text, [(place, time, time) for place, time in tags])


def _words_of_segment(segment: _Segment, words: Sequence[_Word]) -> list[Passage]:
    """The words are looked up in the segment's own text, since they may lack its spaces and punctuation."""
    changes = []
    searched = 0
    previous_end = None
    for word in words:
        spelling = (word.word or word.text).strip()
        place = segment.text.find(spelling, searched)
        if place < 0 or word.start is None or word.end is None:
            continue
        if previous_end is not None:
            after_space = segment.text.rfind(" ", searched, place) + 1  # An opening quote goes with its word.
            changes.append((after_space or place, word.start, previous_end))
        searched = place + len(spelling)
        previous_end = word.end
    return _words(segment.start, segment.end, segment.text, changes)


def _named(passages: Sequence[Passage], suffix: str) -> str:
    """Returns the text of a cue, with each speaker's name before their words."""
    parts = []
    for _, _, text, speaker in passages:
        if speaker and text.strip() and suffix == ".vtt":
            text = f"<v {html.escape(printable(speaker), quote=False)}>{text}{'</v>' if len(passages) > 1 else ''}"
        elif speaker and text.strip():
            text = f"{printable(speaker).translate(_NOT_MARKUP)}: {text}"
        parts.append(text)
    return "".join(parts)


class Transcript:
    """A file, or what Whisper returns in Python. It is checked at once, so that a bad one costs no timeline."""

    def __init__(self, source: str | os.PathLike[str] | Mapping[str, Any]) -> None:
        self.path = None if isinstance(source, Mapping) else checked_path(source, "transcript")
        name = self.path or "the transcript"
        try:
            with as_input_errors():
                self._text = self.path.read_bytes().decode() if self.path else json.dumps(source, default=float)
            start = self._text.lstrip("\ufeff \t\r\n")
            self.suffix = ".vtt" if start.startswith("WEBVTT") else ".json" if start.startswith("{") else ".srt"
            self._result = msgspec.json.decode(start) if self.suffix == ".json" else {}
            self._whisper = msgspec.convert(self._result, _Whisper)
        except UnicodeDecodeError:
            raise InputError(f"{name} is not UTF-8 text; save it as UTF-8") from None
        except (msgspec.DecodeError, TypeError) as error:
            raise InputError(f"{name} is not Whisper's JSON: {error}") from None
        has_times = _CUE.search(self._text) or self._result.keys() & {"segments", "words"}
        is_silent = start.strip() in ("", "WEBVTT")
        require(has_times or is_silent, f"{name} has no timed text; give SRT, WebVTT, or Whisper's JSON with segments")

    def write(self, path: Path, turns: Sequence[Turn]) -> None:
        """Writes it with speakers, in the format of the name's suffix or else in its own."""
        speakers = _Speakers(turns)
        suffix = path.suffix.lower() if path.suffix.lower() in TRANSCRIPT_SUFFIXES else self.suffix
        if suffix == self.suffix == ".json":
            write_json(path, self._whisper_with(speakers))
        elif suffix == self.suffix:
            write_text(path, _CUE.sub(lambda cue: self._cue_with(speakers, cue), self._text))
        else:
            passages = [passage for words in self._plain_cues() for passage in speakers.passages(words)]
            self._write_converted(path, [own._replace(text=own.text.strip()) for own in passages], suffix)

    def _cue_with(self, speakers: _Speakers, cue: re.Match[str]) -> str:
        times = self._text[cue.start() : cue.start("text")]
        line_end = cue["text"][len(cue["text"].rstrip("\r\n")) :]
        return times + _named(speakers.passages(_words_of_cue(cue)), self.suffix) + line_end

    def _whisper_with(self, speakers: _Speakers) -> dict[str, Any]:
        """Returns the result with a `speaker` in each segment and each word, as WhisperX has it."""
        result = copy.deepcopy(self._result)
        for item in (item for key in ("segments", "words", "word_segments") for item in result.get(key) or ()):
            speaker = None
            for part in [item, *(item.get("words") or ())]:
                if part.get("start") is not None and part.get("end") is not None:
                    speaker = speakers.during(part["start"], part["end"])
                part["speaker"] = speaker
        return result

    def _plain_cues(self) -> list[list[Passage]]:
        """Returns the words of each cue, without the markup that is WebVTT's alone."""
        if self.suffix == ".json":
            apart = [word for word in self._whisper.words or () if word.start is not None]
            require(self._whisper.segments or not apart, "subtitles need a transcript with segments; write .json")
            starts = [word.start or 0.0 for word in apart]
            return [
                _words_of_segment(
                    own, own.words or apart[bisect_left(starts, own.start) : bisect_left(starts, own.end)]
                )
                for own in self._whisper.segments
            ]
        cues = [_words_of_cue(cue) for cue in _CUE.finditer(self._text.replace("\r\n", "\n"))]
        if self.suffix == ".srt":
            return cues
        return [[word._replace(text=html.unescape(_VTT_ONLY_TAG.sub("", word.text))) for word in cue] for cue in cues]

    @staticmethod
    def _write_converted(path: Path, passages: Sequence[Passage], suffix: str) -> None:
        if suffix == ".json":
            text = " ".join(passage.text for passage in passages)
            write_json(path, {"text": text, "segments": [passage._asdict() for passage in passages]})
            return
        blocks = ["WEBVTT\n"] if suffix == ".vtt" else []
        for number, passage in enumerate(passages, 1):
            text = re.sub(r"\n\s*\n", "\n", passage.text)  # An empty line would end the cue.
            if suffix == ".vtt":  # Both kinds of subtitles have these three tags.
                text = re.sub(r"&lt;(/?[ibu])&gt;", r"<\1>", html.escape(text, quote=False))
            times = f"{_time(passage.start, suffix)} --> {_time(passage.end, suffix)}"
            blocks.append(f"{number}\n{times}\n{_named([passage._replace(text=text)], suffix)}\n")
        write_text(path, "\n".join(blocks))
