"""speakerlib timeline"""

import logging
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from speakerlib.errors import printable, require
from speakerlib.runtime.files import is_stdout
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import CONVERSATIONS, Command, Form
from speakerlib.steps.cli.job import Job

if TYPE_CHECKING:
    from speakerlib.data.speech import Audio
    from speakerlib.reporting.timeline import Timeline

log = logging.getLogger(__name__)

_FILE = replace(keys.AUDIO, value="FILE", help="a recording, or - for stdin; audio= may be left out")
_OUT = keys.out_file(
    "write the turns here; .rttm, .tsv, .csv, .json or .html chooses the format",
    (".rttm", ".html", ".htm", ".srt", ".vtt", *keys.TABLE_SUFFIXES),
)
_TRANSCRIPT = keys.path_key(
    "transcript", "FILE", "SRT, WebVTT or Whisper's JSON, to write with its speakers as .srt, .vtt or .json"
)
_OPTIONS = [_OUT, _TRANSCRIPT, keys.SPEAKERS, keys.CHANNEL_OR_SIDES]


def _recording(job: Job) -> "Audio":
    from speakerlib.steps.cli.answers import recordings

    path = job.paths("audio")[0]
    require(
        len(job.typed["audio"]) == 1 and not path.is_dir(), "timeline takes one recording; search and group take many"
    )
    [audio] = recordings(job)
    is_for_page = (job.optional("out") or Path()).suffix.lower() in (".html", ".htm")
    if is_for_page and (str(path) == "-" or path.is_fifo()):  # The page needs the sound once more.
        return sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    return audio


def _report(job: Job, timeline_of: Callable[["Audio"], "Timeline"]) -> None:
    from speakerlib.reporting.transcripts import SUFFIXES, Transcript

    out = job.optional("out") or Path("-")
    if "transcript" in job.typed:
        require(out.suffix.lower() in ("", *SUFFIXES), f"with transcript=, end {out} in {' or '.join(SUFFIXES)}")
        transcript = Transcript(job.path("transcript"))
        timeline = timeline_of(_recording(job))
        timeline.write_transcript(out, transcript)
    else:
        require(out.suffix.lower() not in (".srt", ".vtt"), f"{out} cannot be written as subtitles without transcript=")
        timeline = timeline_of(_recording(job))
        timeline.write(out)
    if not timeline:
        log.warning("no speech was found")
    sys.stdout.flush()
    times = timeline.speaking_times
    width = max(map(len, times), default=0)
    for speaker, seconds in times.items():
        line = f"{printable(speaker):{width}}  {seconds:7.1f} s  {seconds / sum(times.values()):4.0%}"
        print(line, file=sys.stderr if is_stdout(out) else sys.stdout)


def blind(job: Job) -> None:
    from speakerlib.blind import diarize

    settings = job.settings
    with job.timed():
        _report(job, partial(diarize, speakers=settings.speakers, channel=settings.channel, nj=settings.nj))


def enrolled(job: Job) -> None:
    from speakerlib.steps.cli.answers import recognizer_of

    people = recognizer_of(job)
    with job.timed():
        _report(job, partial(people.timeline, speakers=job.settings.speakers))


COMMAND = Command(
    "who speaks when in a recording?",
    "Writes the turns, and prints each voice's speaking time. With models=, enrolled people get their names, and the "
    "others are unknown-1, unknown-2 and so on. Without it, the built-in background separates voice-1, voice-2 and so "
    "on. Speech that overlaps on one channel gets one name.",
    [
        Form(blind, [_FILE], _OPTIONS),
        Form(enrolled, [_FILE, keys.MODELS], [*_OPTIONS, *keys.DECISION, *keys.SYSTEM]),
    ],
    group=CONVERSATIONS,
)
