"""speakerlib timeline"""

import logging
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from speakerlib.errors import printable, require
from speakerlib.runtime.files import is_stdout
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job

if TYPE_CHECKING:
    from speakerlib.data.speech import Audio
    from speakerlib.reporting.timeline import Timeline

log = logging.getLogger(__name__)

_FILE = replace(keys.AUDIO, value="FILE", help="a recording, or - for stdin; audio= may be left out")
_OUT = keys.out_file(
    "write the turns here; .rttm, .tsv, .csv, .json or .html chooses the format",
    (".rttm", ".html", ".htm", *keys.TABLE_SUFFIXES),
)


def _recording(job: Job) -> "Audio":
    from speakerlib.steps.cli.answers import recordings

    path = job.path("audio") if len(job.typed["audio"]) == 1 else None
    require(path and not path.is_dir(), "timeline takes one recording; search and group take many")
    return recordings(job)[0]


def _report(job: Job, timeline: "Timeline") -> None:
    out = job.optional("out") or Path("-")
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
        _report(job, diarize(_recording(job), speakers=settings.speakers, channel=settings.channel, nj=settings.nj))


def enrolled(job: Job) -> None:
    from speakerlib.steps.cli.answers import recognizer_of

    people = recognizer_of(job)
    with job.timed():
        _report(job, people.timeline(_recording(job), speakers=job.settings.speakers))


COMMAND = Command(
    "who speaks when in a recording?",
    "Writes the turns, and prints each voice's speaking time. With models=, enrolled people get their names, and the "
    "others are unknown-1, unknown-2 and so on. Without it, the built-in background separates voice-1, voice-2 and so "
    "on. Speech that overlaps on one channel gets one name.",
    [
        Form(blind, [_FILE], [_OUT, keys.SPEAKERS, keys.CHANNEL_OR_SIDES]),
        Form(
            enrolled, [_FILE, keys.MODELS], [_OUT, keys.SPEAKERS, keys.CHANNEL_OR_SIDES, *keys.DECISION, *keys.SYSTEM]
        ),
    ],
)
