"""The sound of a timeline's page, as addresses that a browser can play without a network."""

import base64
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import av
import soundfile

from speakerlib.audio.channels import mixed
from speakerlib.audio.reading import clip_blocks, name_of, naming
from speakerlib.audio.sound import Sound, as_floats, resampled
from speakerlib.data.speech import Audio, opened
from speakerlib.diarization.turns import Turn
from speakerlib.kaldi.data_dir import Clip

_SAMPLE_SECONDS = 5.0
_RATE = 16000
_COMPRESSION = 0.9  # This gives 24 kbit/s.
# The codecs that the common browsers all play, for each of FFmpeg's containers.
_PLAYABLE = {
    "wav": ("pcm_s16le", "pcm_s24le", "pcm_f32le"),
    "flac": ("flac",),
    "mp3": ("mp3",),
    "ogg": ("vorbis", "opus"),
    "mov": ("aac",),
}


class Playback(NamedTuple):
    sources: list[str]  # Of the whole recording. A browser takes the first that works.
    samples: dict[str, str]  # For each voice.


def playback(audio: Audio, sample_rate: float | None, page: Path, best_turns: Mapping[str, Turn]) -> Playback:
    """Links to a recording that browsers can play, and copies any other. A bad one raises `AudioError`."""
    with opened(audio, sample_rate) as (sound, name, _), naming(name):
        sound = sound.with_all_tracks()
        in_order = sorted(best_turns.values(), key=lambda turn: turn.start)
        samples = {turn.speaker: _embedded(sound, _middle_of(turn)) for turn in in_order}
        if not _is_playable(name_of(audio)):
            return Playback([_embedded(sound, Clip("", ""))], samples)
    # The first address holds if the page moves with the recording, and the second if it moves alone.
    relative = os.path.relpath(os.path.abspath(name), os.path.abspath(page.parent))
    return Playback([quote(os.fsencode(relative)), Path(os.path.abspath(name)).as_uri()], samples)


def _middle_of(turn: Turn) -> Clip:
    margin = max(0.0, turn.end - turn.start - _SAMPLE_SECONDS) / 2
    return Clip("", "", turn.start + margin, turn.end - margin, turn.channel)


def _is_playable(file: str) -> bool:
    """A browser would play only the first of several sound tracks."""
    if not os.path.isfile(file):
        return False
    try:
        with open(file, "rb") as stream, av.open(stream, "r") as container:
            codecs = [own.codec_context and own.codec_context.codec.canonical_name for own in container.streams.audio]
            return len(codecs) == 1 and codecs[0] in _PLAYABLE.get(container.format.name.partition(",")[0], ())
    except av.FFmpegError:
        return False


def _embedded(sound: Sound, clip: Clip) -> str:
    """Returns a clip as an MP3 in a data URL. Its bit rate is constant, or else browsers would seek inexactly."""
    channels = range(sound.channels) if clip.channel is None else [clip.channel]
    content = io.BytesIO()
    options = {"format": "MP3", "bitrate_mode": "CONSTANT", "compression_level": _COMPRESSION}
    with soundfile.SoundFile(content, "w", _RATE, 1, **options) as mp3:
        for block in resampled(mixed(clip_blocks(sound, clip), channels), sound.rate, _RATE):
            mp3.write(as_floats(block))
    return f"data:audio/mpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
