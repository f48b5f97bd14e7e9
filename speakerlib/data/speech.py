"""The one way from audio to frames, for files, arrays and the utterances of data directories."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from speakerlib.audio.conditions import TELEPHONE_RATE
from speakerlib.audio.gaps import GapCutter
from speakerlib.audio.reading import WHOLE, Channel, name_of, naming, open_audio, open_clip, read_voices
from speakerlib.audio.sound import Blocks, Sound, resampled
from speakerlib.data.copies import NO_SIMULATION, Copier, Simulation
from speakerlib.errors import AudioError, require
from speakerlib.frontend.chain import speech_of_blocks
from speakerlib.frontend.settings import FrontEnd
from speakerlib.frontend.speech import Speech
from speakerlib.frontend.waveform import Waveform
from speakerlib.kaldi.data_dir import Clip

# A path, the bytes of a file, a binary file object, or samples with the channels along either axis.
Audio = str | os.PathLike[str] | bytes | IO[bytes] | Sequence[float] | ArrayLike


class OpenAudio(NamedTuple):
    """A recording that may be read several times, and the clip of it that is meant."""

    sound: Sound
    name: str  # For messages.
    clip: Clip = WHOLE


@contextmanager
def opened(audio: Audio, sample_rate: float | None) -> Iterator[OpenAudio]:
    """Opens a user's file or array. A bad one raises `AudioError`."""
    with ExitStack() as stack:
        with naming(name_of(audio)):
            sound = stack.enter_context(open_audio(audio, sample_rate))
        yield OpenAudio(sound, name_of(audio))


def extract_speech(
    audio: OpenAudio,
    front_end: FrontEnd,
    channel: Channel,
    simulation: Simulation = NO_SIMULATION,
    check_speech: bool = True,
    keep_samples: bool = False,
) -> list[Speech]:
    """Returns one result or, with channel="each", one for each side of a call. Bad audio raises `AudioError`.

    Positions count from the clip's start. `check_speech` runs the speech detector, whatever the front end's own is.
    `keep_samples` gives each result its `samples`, which stay readable after the audio is closed.
    """
    sound, name, clip = audio
    if channel is None and front_end.first_channel:
        channel = 0
    with naming(name, clip.where):
        _require_rate(sound.rate, front_end)
        analyse = partial(_analysed, sound.rate, front_end, simulation, clip.key, check_speech, keep_samples)
        if front_end.vad.method != "none":  # Otherwise every frame is kept, even in a gap.
            analyse = partial(_without_gaps, sound.rate, front_end, analyse)
        return [speech._replace(channel=side) for side, speech in read_voices(sound, clip, channel, analyse)]


def _analysed(
    rate: float,
    front_end: FrontEnd,
    simulation: Simulation,
    key: str,
    check_speech: bool,
    keep_samples: bool,
    blocks: Blocks,
) -> Speech:
    """Runs the front end, and any simulation, on one side's samples at this rate."""
    needed = front_end.mfcc.sample_frequency
    blocks = resampled(blocks, rate, needed)
    if rate < needed:  # Rounding to 16 bits fills the empty band as it is filled in most upsampled files.
        blocks = (np.rint(block * 32768) / 32768 for block in blocks)
    samples = None
    if keep_samples:
        samples = Waveform(front_end.mfcc)
        blocks = samples.watching(blocks)
    if not simulation.conditions:
        return speech_of_blocks(blocks, front_end, check_speech)._replace(samples=samples)
    copier = Copier(front_end, simulation, key)
    speech = speech_of_blocks(copier.watching(blocks), front_end, check_speech)
    return speech._replace(copies=copier.copies(len(speech.frames)), samples=samples)


def _without_gaps(rate: float, front_end: FrontEnd, analyse: Callable[[Blocks], Speech], blocks: Blocks) -> Speech:
    """Spares the front end the long gaps in a sound track, and still gives the times that a player shows."""
    cutter = GapCutter(rate, front_end.mfcc.shift / front_end.mfcc.sample_frequency)
    speech = analyse(cutter.shortened(blocks))
    if speech.samples is not None:
        speech.samples.restore_gaps(cutter.cuts)
    return speech._replace(
        positions=cutter.positions(speech.positions),
        cepstra=cutter.rows(speech.cepstra),
        seconds=speech.seconds + cutter.cut_seconds,
    )


def _require_rate(rate: float, front_end: FrontEnd) -> None:
    needed = front_end.mfcc.sample_frequency
    is_telephone = rate >= TELEPHONE_RATE
    other_remedy = ", or with the phone condition and features.upsample=true" if is_telephone else ""
    require(
        rate >= needed or (is_telephone and front_end.upsample),
        f"the audio is sampled at {rate:g} Hz, but the front end needs {needed:g} Hz; "
        f"use models made with features.mfcc.sample_frequency={rate:g}{other_remedy}",
    )


def only_side(sides: Sequence[Speech], name: str) -> Speech:
    """Returns the one result of `extract_speech`, where one voice is needed."""
    if len(sides) > 1:
        channels = " or ".join(str(side.channel) for side in sides)
        problem = f"channel=each gives {len(sides)} sides, but one voice is needed; choose channel={channels}"
        raise AudioError(f"{name}: {problem}" if name else problem)
    return sides[0]


def speech_of_voice(
    audio: Audio,
    sample_rate: float | None,
    front_end: FrontEnd,
    channel: Channel,
    simulation: Simulation = NO_SIMULATION,
    keep_samples: bool = False,
) -> Speech:
    """Opens a recording of one voice, and extracts its speech."""
    with opened(audio, sample_rate) as source:
        return only_side(extract_speech(source, front_end, channel, simulation, keep_samples=keep_samples), source.name)


class Utterances(NamedTuple):
    """The speech of some clips of a data directory."""

    speech: dict[str, Speech]  # By id, in the order of the clips. Those that had an error are left out.
    errors: list[AudioError]

    def required(self) -> dict[str, Speech]:
        """Returns the speech, for a caller who needs all of it."""
        if self.errors:
            raise self.errors[0]
        return self.speech


def speech_of_clips(clips: Sequence[Clip], extract: Callable[[OpenAudio], list[Speech]]) -> Utterances:
    """Opens each recording once for all its clips, so that its command runs once and it is decoded once.

    `extract` is `extract_speech` with its options.
    """
    found = {}
    errors = []
    for _, group in groupby(sorted(clips, key=attrgetter("source", "start")), attrgetter("source")):
        parts = list(group)
        try:
            with open_clip(parts[0]) as sound:
                for clip in parts:
                    try:
                        found[clip.key] = only_side(extract(OpenAudio(sound, clip.source, clip)), clip.where)
                    except AudioError as error:
                        errors.append(error)
        except AudioError as error:
            errors.append(error)
    return Utterances({clip.key: found[clip.key] for clip in clips if clip.key in found}, errors)
