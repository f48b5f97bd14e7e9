"""speakerlib group"""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from speakerlib.errors import first_few, require
from speakerlib.runtime.files import write_text
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import CONVERSATIONS, Command, Form
from speakerlib.steps.cli.job import Job

if TYPE_CHECKING:
    from speakerlib.diarization.grouping import Member

log = logging.getLogger(__name__)

_UTT2SPK = keys.out_file("with data=, the utt2spk to write", (".txt",))


def _finish(members: Sequence["Member"]) -> None:
    from speakerlib.steps.cli.answers import require_no_errors

    read = [member for member in members if not member.error]
    if silent := [str(member.recording) for member in read if not member.speaker]:
        log.warning("%d recordings hold too little speech to be grouped: %s", len(silent), first_few(silent))
    voices = {member.speaker for member in read if member.speaker}
    log.info("%d voices in %d recordings", len(voices), len(read) - len(silent))
    require_no_errors([member.error for member in members if member.error], any_answered=bool(read))


def group_audio(job: Job) -> None:
    from speakerlib.blind import group
    from speakerlib.steps.cli.answers import given_recordings, shown_name, write_rows

    for path in job.paths("audio"):
        require(not (path / "wav.scp").is_file(), f"{path} is a Kaldi data directory; give it as data={path}")
    settings = job.settings
    with job.timed():
        members = group(
            given_recordings(job),
            speakers=settings.speakers,
            channel=settings.channel,
            network=job.network_name,
            nj=settings.nj,
        )
        rows = [{"file": shown_name(member.recording), **member._asdict()} for member in members if not member.error]
        write_rows(job, ["file", "speaker", *(["channel"] if settings.channel == "each" else [])], rows)
    _finish(members)


def group_data(job: Job) -> None:
    from speakerlib.blind import grouping_for

    grouping = grouping_for(job.settings.channel, job.settings.speakers, job.network_name, job.engine)
    with job.timed():
        members = grouping.of_utterances(job.path("data"))
        # Kaldi needs a speaker for every utterance, so one without speech is its own.
        lines = [f"{member.recording} {member.speaker or member.recording}\n" for member in members if not member.error]
        if lines:
            write_text(job.path("out"), "".join(sorted(lines)))
    _finish(members)


COMMAND = Command(
    "sort recordings by voice",
    "Gives each recording of one person a voice: voice-1, voice-2 and so on. It uses the built-in background. With "
    "data=, it reads wav.scp and segments, and writes an utt2spk. A bad file is named, the others go on, and the exit "
    "status is 1.",
    [
        Form(group_audio, [keys.AUDIO], [keys.OUT_TABLE, keys.SPEAKERS, keys.CHANNEL_OR_EACH, keys.NETWORK]),
        Form(group_data, [keys.DATA, _UTT2SPK], [keys.SPEAKERS, keys.CHANNEL, keys.NETWORK]),
    ],
    group=CONVERSATIONS,
)
