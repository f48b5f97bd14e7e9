"""speakerlib timeline"""

import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from speakerlib.errors import printable, require
from speakerlib.runtime.files import is_stdout
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import CONVERSATIONS, Command, Form
from speakerlib.steps.cli.job import Job
from speakerlib.steps.cli.outputs import has_many_recordings

if TYPE_CHECKING:
    from speakerlib.data.speech import Audio
    from speakerlib.reporting.archive import Timelines
    from speakerlib.reporting.timeline import Timeline

log = logging.getLogger(__name__)

_FILE = replace(keys.AUDIO, help="a recording, - for stdin, or a folder; audio= may be left out")
_OUT = keys.out_file(
    "write the turns here; .rttm, .tsv, .csv, .json or .html chooses the format. Many recordings need a folder",
    (".rttm", ".html", ".htm", ".srt", ".vtt", *keys.TABLE_SUFFIXES),
    is_folder_for_many=True,
)
_TRANSCRIPT = keys.path_key(
    "transcript", "FILE", "SRT, WebVTT or Whisper's JSON, to write with its speakers as .srt, .vtt or .json"
)
_OPTIONS = [_OUT, _TRANSCRIPT, keys.SPEAKERS, keys.CHANNEL_OR_SIDES, keys.ENGINE, keys.SEGMENTER]


def _recording(job: Job) -> "Audio":
    from speakerlib.steps.cli.answers import recordings

    require("engine" not in job.arguments.groups, "engine= is for a folder of recordings")
    path = job.path("audio")
    [audio] = recordings(job)
    is_for_page = (job.optional("out") or Path()).suffix.lower() in (".html", ".htm")
    if is_for_page and (str(path) == "-" or path.is_fifo()):  # The page needs the sound once more.
        return sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    return audio


def _report(job: Job, timeline_of: Callable[["Audio"], "Timeline"]) -> None:
    from speakerlib.reporting.transcripts import TRANSCRIPT_SUFFIXES, Transcript

    out = job.optional("out") or Path("-")
    suffix = out.suffix.lower()
    transcript = Transcript(job.path("transcript")) if "transcript" in job.typed else None
    if transcript:
        require(suffix in ("", *TRANSCRIPT_SUFFIXES), f"with transcript=, end {out} in .srt, .vtt or .json")
    else:
        require(suffix not in (".srt", ".vtt"), f"{out} cannot be written as subtitles without transcript=")
    timeline = timeline_of(_recording(job))
    timeline.write(out, transcript)
    _print_speaking_times([timeline], sys.stderr if is_stdout(out) else sys.stdout)


def _report_archive(job: Job, write: Callable[[list[Path], Path], "Timelines"]) -> None:
    from speakerlib.steps.cli.answers import require_no_errors

    has_folder = "out" in job.typed and not is_stdout(job.path("out"))
    require(has_folder, "timeline takes one recording, or many with out=DIR")
    require("transcript" not in job.typed, "transcript= goes with one recording")
    timelines = write(job.paths("audio"), job.path("out"))
    _print_speaking_times(list(timelines.values()), sys.stdout)
    require_no_errors(timelines.errors, any_answered=bool(timelines))


def _print_speaking_times(timelines: Sequence["Timeline"], stream: TextIO) -> None:
    times: dict[str, list[float]] = {}  # In each recording in which the person speaks.
    for timeline in timelines:
        for speaker, seconds in timeline.speaking_times.items():
            times.setdefault(speaker, []).append(seconds)
    if not times:
        log.warning("no speech was found")
    sys.stdout.flush()
    width = max(map(len, times), default=0)
    total = sum(map(sum, times.values()))
    for speaker, own in sorted(times.items(), key=lambda item: -sum(item[1])):
        line = f"{printable(speaker):{width}}  {sum(own):7.1f} s  {sum(own) / total:4.0%}"
        print(line + (f"  in {len(own)} of {len(timelines)}" if len(timelines) > 1 else ""), file=stream)


def blind(job: Job) -> None:
    from speakerlib.blind import archive, diarize

    options: dict[str, Any] = {key: getattr(job.settings, key) for key in ("speakers", "channel", "nj")}
    options |= {key: job.word(key) for key in ("network", "segmenter") if key in job.typed}
    with job.timed():
        if has_many_recordings(job.arguments):
            _report_archive(job, partial(archive, engine=job.engine, **options))
        else:
            _report(job, partial(diarize, **options))


def enrolled(job: Job) -> None:
    from speakerlib.steps.cli.answers import recognizer_of

    people = recognizer_of(job)
    options: dict[str, Any] = {"speakers": job.settings.speakers, "segmenter": job.optional("segmenter")}
    with job.timed():
        if has_many_recordings(job.arguments):
            _report_archive(job, partial(people.archive, engine=job.engine, **options))
        else:
            _report(job, partial(people.timeline, **options))


COMMAND = Command(
    "who speaks when in a recording?",
    "Writes the turns, and prints each voice's speaking time. With models=, enrolled people get their names, and the "
    "others are unknown-1, unknown-2 and so on. Without it, the built-in background separates voice-1, voice-2 and so "
    "on. Many recordings become an archive in out=DIR: a Kaldi data directory in which a stranger has one label "
    "throughout, which search data= reads, and which a later run brings up to date. "
    "Without a network, speech that overlaps on one channel gets one name.",
    [
        Form(blind, [_FILE], [*_OPTIONS, keys.NETWORK]),
        Form(enrolled, [_FILE, keys.MODELS], [*_OPTIONS, *keys.DECISION, keys.LISTEN, *keys.SYSTEM]),
    ],
    group=CONVERSATIONS,
)
