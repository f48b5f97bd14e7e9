"""The features of a recording."""

import os
from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from speakerlib.audio.conditions import TELEPHONE_RATE
from speakerlib.audio.gaps import GapCutter
from speakerlib.audio.reading import WHOLE, Channel, name_of, naming, open_audio, read_voices
from speakerlib.audio.sound import Blocks, Sound, resampled
from speakerlib.data.copies import NO_SIMULATION, Copier, Copy, Simulation
from speakerlib.errors import AudioError, require
from speakerlib.frontend.chain import NO_CEPSTRA, Features, features_of_blocks
from speakerlib.frontend.settings import FrontEnd
from speakerlib.kaldi.data_dir import Clip

# A path, the bytes of a file, a binary file object, or samples with the channels along either axis.
Audio = str | os.PathLike[str] | bytes | IO[bytes] | Sequence[float] | ArrayLike


class Heard(NamedTuple):
    """The speech of one voice, or of one side of a call."""

    frames: np.ndarray  # (frames of speech, D).
    positions: np.ndarray  # Each frame's number in the recording.
    seconds: float  # The recording's length, silence included.
    channel: int | None  # None where the channels are one voice.
    speech_frames: int  # Fewer than `frames` where the front end's own detector takes noise for speech.
    copies: Sequence[Copy] = ()  # In simulated conditions.
    cepstra: np.ndarray = NO_CEPSTRA  # As in `Features`.

    @staticmethod
    def of(found: Features, channel: int | None, copies: Sequence[Copy] = ()) -> "Heard":
        kept = len(found.frames)
        speech_frames = kept if found.speech_frames is None else min(kept, found.speech_frames)
        return Heard(found.frames, found.positions, found.seconds, channel, speech_frames, copies, found.cepstra)


def hear(
    audio: Audio,
    sample_rate: float | None,
    front_end: FrontEnd,
    channel: Channel,
    simulation: Simulation = NO_SIMULATION,
) -> list[Heard]:
    """One result, or with channel="each" one for each side of a call. A bad recording raises `AudioError`."""
    with naming(name_of(audio)), open_audio(audio, sample_rate) as sound:
        return hear_clip(sound, WHOLE, front_end, channel, check_speech=True, simulation=simulation)


def hear_voice(
    audio: Audio,
    sample_rate: float | None,
    front_end: FrontEnd,
    channel: Channel,
    simulation: Simulation = NO_SIMULATION,
) -> Heard:
    """Like `hear`, where one voice is needed."""
    sides = hear(audio, sample_rate, front_end, channel, simulation)
    with naming(name_of(audio)):
        return only_voice(sides)


def only_voice(sides: list[Heard]) -> Heard:
    if len(sides) > 1:
        channels = " or ".join(str(side.channel) for side in sides)
        raise AudioError(f"channel=each gives {len(sides)} sides, but one voice is needed; choose channel={channels}")
    return sides[0]


def hear_clip(
    sound: Sound,
    clip: Clip,
    front_end: FrontEnd,
    channel: Channel,
    check_speech: bool = False,
    simulation: Simulation = NO_SIMULATION,
) -> list[Heard]:
    """Positions count from the clip's start. `check_speech` asks the speech detector, whatever the front end."""
    rate = front_end.mfcc.sample_frequency
    is_telephone = sound.rate >= TELEPHONE_RATE
    other_remedy = ", or with the phone condition and features.upsample=true" if is_telephone else ""
    require(
        sound.rate >= rate or (is_telephone and front_end.upsample),
        f"the audio is sampled at {sound.rate:g} Hz, but the front end needs {rate:g} Hz; "
        f"use models made with features.mfcc.sample_frequency={sound.rate:g}{other_remedy}",
        AudioError,
    )
    if channel is None and front_end.first_channel:
        channel = 0

    def features(blocks: Blocks) -> tuple[Features, list[Copy]]:
        if front_end.vad.method == "none":  # Every frame is kept, even in a gap.
            return analysed(blocks)
        cutter = GapCutter(sound.rate, front_end.mfcc.shift / rate)
        found, copies = analysed(cutter.shortened(blocks))
        positions, cepstra = cutter.positions(found.positions), cutter.rows(found.cepstra)
        return found._replace(positions=positions, cepstra=cepstra, seconds=found.seconds + cutter.cut_seconds), copies

    def analysed(blocks: Blocks) -> tuple[Features, list[Copy]]:
        blocks = resampled(blocks, sound.rate, rate)
        if sound.rate < rate:  # Rounding to 16 bits fills the empty band as it is filled in most upsampled files.
            blocks = (np.rint(block * 32768) / 32768 for block in blocks)
        if not simulation.conditions:
            return features_of_blocks(blocks, front_end, check_speech), []
        copier = Copier(front_end, simulation, clip.key)
        return features_of_blocks(copier.watching(blocks), front_end, check_speech), copier.copies

    voices = read_voices(sound, clip, channel, features)
    return [Heard.of(found, side, copies) for side, (found, copies) in voices]
