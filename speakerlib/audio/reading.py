"""Reads audio as one channel at the front end's rate."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile

from speakerlib.errors import InputError, require
from speakerlib.kaldi.data_dir import Clip
from speakerlib.kaldi.matrix import bytes_left
from speakerlib.kaldi.sources import command_output, existing_path, is_command, open_source, split_offset

Channel = int | Literal["mix", "each"] | None

MAX_HOURS = 12
_TOO_LONG = f"the audio is over the limit of {MAX_HOURS} hours; cut it with segments"
_MAX_OVERSHOOT = 0.5  # Seconds by which Kaldi lets a segment outlast its recording.
_SAME_VOICE = 0.5  # Microphones in one room correlate above this; the two sides of a call do not.


@contextmanager
def naming(clip: Clip) -> Iterator[None]:
    """Makes whatever goes wrong with a clip an error that names it."""
    try:
        yield
    except (InputError, soundfile.SoundFileError) as error:
        problem = str(error)
        if isinstance(error, soundfile.LibsndfileError):
            problem = (
                f"cannot be read as audio ({error.error_string.rstrip('.')}); it is damaged, or needs converting to WAV"
            )
        parts = clip.where, "" if clip.source[:40] in problem else clip.source, problem
        raise InputError(": ".join(filter(None, parts))) from None


def opened(clip: Clip) -> soundfile.SoundFile:
    """The clip's whole recording, which can seek."""
    with naming(clip):
        sound = _open(*audio_place(clip), clip.cwd)
        if sound.seekable():
            return sound
        with sound:  # GSM and other telephone codecs.
            require(sound.frames <= MAX_HOURS * 3600 * sound.samplerate, _TOO_LONG)
            decoded = io.BytesIO()
            soundfile.write(decoded, sound.read(sound.frames, "int16"), sound.samplerate, format="RF64")
        decoded.seek(0)
        return soundfile.SoundFile(decoded)


def audio_place(clip: Clip) -> tuple[str, int]:
    """A file or command, or an archive and an offset. A file that is named like the latter wins."""
    file, offset = split_offset(clip.source)
    return (file, offset) if offset and not os.path.isfile(os.path.join(clip.cwd, clip.source)) else (clip.source, 0)


def _open(source: str, offset: int, cwd: str) -> soundfile.SoundFile:
    """A file goes by its name, which frees the GIL for decoding."""
    if offset:
        return soundfile.SoundFile(_wav_in_archive(source, offset, cwd))
    if is_command(source):
        return soundfile.SoundFile(_fill_in_wav_length(command_output(source, cwd)))
    path = existing_path(source, cwd)
    require(not path.lower().endswith(".raw"), "raw audio does not state its format; convert it to WAV")
    sound = soundfile.SoundFile(os.fsencode(path))
    if sound.frames:
        return sound
    sound.close()
    return soundfile.SoundFile(_fill_in_wav_length(io.BytesIO(Path(path).read_bytes())))


def _wav_in_archive(file: str, offset: int, cwd: str) -> io.BytesIO:
    """As Kaldi's wav-copy and extract-segments write them."""
    with open_source(file, cwd) as stream:
        stream.seek(offset)
        header = stream.read(8)
        require(
            header[:4] == b"RIFF", "no WAV starts at this offset; the archive is damaged, or its scp is out of date"
        )
        size = int.from_bytes(header[4:], "little")
        require(size <= bytes_left(stream), "the archive is truncated")
        return io.BytesIO(header + stream.read(size))


def _fill_in_wav_length(stream: io.BytesIO) -> io.BytesIO:
    """Pipes and interrupted recorders state no length. Kaldi takes 0 for "to the end"; libsndfile does not."""
    data = stream.getbuffer()
    if data[:4] == b"RIFF" and (start := bytes(data[:512]).find(b"data\0\0\0\0")) > 0:
        data[start + 4 : start + 8] = b"\xff" * 4
    return stream


def decoded_blocks(sound: soundfile.SoundFile) -> Iterator[np.ndarray]:
    """The whole recording. Damage beyond the header shows only here."""
    while len(block := sound.read(1 << 18, dtype="float32")):
        require(np.isfinite(block).all(), "it holds NaN or infinity")
        yield block


def clip_span(sound: soundfile.SoundFile, clip: Clip) -> tuple[int, int]:
    """The clip's first sample and its length."""
    rate, seconds = sound.samplerate, sound.frames / sound.samplerate
    inside = clip.end <= seconds + _MAX_OVERSHOOT and (clip.start < seconds or clip.start == 0)
    require(inside, f"the segment from {clip.start:g} to {clip.end:g} s lies outside the recording of {seconds:.2f} s")
    require((clip.channel or 0) < sound.channels, f"there is no channel {clip.channel} in the recording")
    first = int(clip.start * rate + 0.5)
    count = (sound.frames if clip.end < 0 else min(sound.frames, int(clip.end * rate + 0.5))) - first
    require(count <= MAX_HOURS * 3600 * rate, _TOO_LONG)
    return first, count


def read_clip(sound: soundfile.SoundFile, clip: Clip, rate: float, channel: Channel) -> np.ndarray:
    """One channel at this rate, as int16 or as float32 between -1 and 1."""
    first, count = clip_span(sound, clip)
    if first != sound.tell():
        sound.seek(first)
    if (sound.subtype, sound.channels, sound.samplerate) == ("PCM_16", 1, rate):
        return sound.read(count, dtype="int16")  # Several times as fast as libsndfile's conversion to floats.
    samples = sound.read(count, dtype="float32", always_2d=True)
    return conform(samples, sound.samplerate, rate, channel if clip.channel is None else clip.channel)


def conform(samples: np.ndarray, rate: float, target_rate: float, channel: Channel) -> np.ndarray:
    """From float32 (samples, channels) between -1 and 1 to one channel at the target rate."""
    require(
        rate >= target_rate,
        f"the audio is sampled at {rate:g} Hz, but the front end needs {target_rate:g} Hz; "
        f"use models made with features.mfcc.sample_frequency={rate:g}",
    )
    mono = _one_channel(samples, channel)
    if rate == target_rate or not len(mono):
        return mono
    import soxr

    return soxr.resample(mono, rate, target_rate)


def _one_channel(samples: np.ndarray, channel: Channel) -> np.ndarray:
    count = samples.shape[1]
    if count == 1:
        return samples[:, 0]
    if isinstance(channel, int):
        require(0 <= channel < count, f"there is no channel {channel}; the audio has {count}, counted from 0")
        return samples[:, channel]
    if channel == "mix":
        return samples @ np.full(count, 1 / count, np.float32)
    products = (samples.T @ samples).astype(np.float64)
    levels = np.sqrt(np.diag(products))
    loudest = levels.argmax()
    audible = levels >= 1e-3 * levels[loudest]
    if (products[loudest] < _SAME_VOICE * levels * levels[loudest])[audible].any():
        raise InputError(f"its {count} channels differ, as the sides of a call do; choose with channel=0, 1 or mix")
    return samples @ (audible / max(1, audible.sum())).astype(np.float32)
