"""Opens recordings, and reads a clip of one as single voices."""

import io
import os
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from typing import Any, BinaryIO, Literal, TypeVar, cast

import numpy as np
import soundfile

from speakerlib.audio.arrays import Samples
from speakerlib.audio.channels import Survey, mixed
from speakerlib.audio.headers import HEAD, read_header, tags_size
from speakerlib.audio.sndfile import is_for_libsndfile, open_sndfile
from speakerlib.audio.sound import MAX_HOURS, TO_THE_END, Blocks, NotAudioError, Sequential, Sound
from speakerlib.audio.window import Window, read_at
from speakerlib.errors import AudioError, InputError, require
from speakerlib.kaldi.data_dir import Clip
from speakerlib.kaldi.matrix import bytes_left
from speakerlib.kaldi.sources import SPOOLED_BYTES, command_output, existing_path, is_command, open_source, split_offset

Channel = int | Literal["mix", "each"] | None
Result = TypeVar("Result")

MAX_STREAM_BYTES = 16 << 30
WHOLE = Clip("", "")
_TOO_LONG = f"the audio is over the limit of {MAX_HOURS} hours; cut it with segments"
_NOT_BINARY = 'a file of audio must be opened with "rb"'
_NEVER_IN_A_PATH = re.compile(r"[\0\ud800-\udc7f\udd00-\udfff]")  # The other surrogates stand for bytes.
_MAX_OVERSHOOT = 0.5  # Seconds by which Kaldi lets a segment outlast its recording.
_BLOCKS_TO_GUESS_FROM = 3


@contextmanager
def naming(name: str, where: str = "") -> Iterator[None]:
    """Makes whatever goes wrong with a recording an `AudioError` that names it, and the line that lists it."""
    try:
        yield
    except (InputError, OSError, soundfile.SoundFileError) as error:
        problem = getattr(error, "strerror", None) or str(error)
        is_named = problem.startswith((f"{name} is not ", "the command "))
        raise AudioError(": ".join(filter(None, (where, "" if is_named else name, problem)))) from None


def name_of(audio: Any) -> str:
    """Returns the name of a recording for messages. Bytes and arrays have an empty one."""
    if isinstance(audio, str | os.PathLike):
        return os.fsdecode(audio)
    with suppress(AttributeError, ValueError):
        if hasattr(audio, "read") and isinstance(name := audio.name, str):
            return name
    return ""


def is_file(audio: object) -> bool:
    """Returns whether the audio is a path, the bytes of a file or a file object, and not samples."""
    return isinstance(audio, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(audio, "read")


def list_of(recordings: Any) -> list[Any]:
    """Returns the recordings as a list. Where several are expected, one file or one row of samples will do."""
    is_samples = isinstance(recordings, np.ndarray) and recordings.ndim <= 1 and recordings.dtype.kind in "fiuc"
    is_one = is_samples or is_file(recordings)
    is_many = isinstance(recordings, Iterable) and not isinstance(recordings, Mapping)
    require(is_one or is_many, f"recordings are a file or a list, not this {type(recordings).__name__}")
    listed = [recordings] if is_one else list(recordings)
    for name in map(name_of, listed):
        require(not _NEVER_IN_A_PATH.search(name), f"{name} is not a valid path", AudioError)
    return listed


@contextmanager
def open_audio(audio: object, sample_rate: float | None = None) -> Iterator[Sound]:
    """Opens a path, the bytes of a file, a binary file object, or samples at this rate. A path is never a command."""
    if isinstance(audio, Sound):  # It is open already, and stays so.
        yield audio
    elif is_file(audio):
        with _stream_of(audio) as stream, closing(_decoder(stream)) as sound:
            yield sound
    else:
        yield Samples(audio, sample_rate)


@contextmanager
def open_clip(clip: Clip) -> Iterator[Sound]:
    """Opens the whole recording that a line of wav.scp points to. Errors in opening it are named."""
    with naming(clip.source, clip.where):
        stream = _stream_of_clip(clip)
    with stream:
        with naming(clip.source, clip.where):
            sound = _decoder(stream, is_command(clip.source))
        with closing(sound):
            yield sound


def _decoder(stream: BinaryIO, from_command: bool = False) -> Sound:
    header = read_header(stream)
    require(header.size, "cannot be read as audio; it is empty", NotAudioError)
    if header.head.startswith(b"ID3"):  # Taggers put it before any kind of file.
        start = tags_size(stream)
        if is_for_libsndfile(read_at(stream, start, HEAD), header.size - start):
            stream = cast(BinaryIO, Window(stream, start))
            header = read_header(stream)
    sound = open_sndfile(stream, header)
    if not from_command:  # A command that succeeds has written everything, whatever size it foresaw.
        header.require_whole(sound)
    if sound and sound.channels <= 2:
        return sound
    from speakerlib.audio.compressed import Compressed

    if not sound:
        return Compressed(stream, header)
    # The soundfile package does not tell the layout. FFmpeg does, but it moves the position that libsndfile relies on.
    position = stream.tell()
    with suppress(AudioError), closing(Compressed(stream, header)) as described:
        sound.layouts = described.layouts
    stream.seek(position)
    return sound


@contextmanager
def _stream_of(audio: Any) -> Iterator[BinaryIO]:
    """Yields a stream that can seek. Every system call lets another thread take the GIL, so a path makes few."""
    if isinstance(audio, bytes | bytearray | memoryview):
        yield io.BytesIO(bytes(audio))
    elif not isinstance(audio, str | os.PathLike):
        with _seekable(audio.buffer if audio is sys.stdin else audio) as stream:
            yield stream
    elif os.path.isfile(audio):
        with io.FileIO(audio) as stream:
            yield stream
    elif os.path.exists(audio) and stat.S_ISFIFO(os.stat(audio).st_mode):
        with io.FileIO(audio) as pipe, _seekable(pipe) as stream:
            yield stream
    else:
        absence = "" if os.path.exists(audio) else "; it does not exist"
        raise AudioError(f"{name_of(audio)} is not an audio file{absence}")


@contextmanager
def _seekable(stream: BinaryIO) -> Iterator[BinaryIO]:
    """Yields what is left of a stream. Many containers keep their index at the end, so a pipe is copied first."""
    require(not isinstance(stream, io.TextIOBase | io.BufferedWriter), _NOT_BINARY, AudioError)
    require(not getattr(stream, "closed", False), "the file is closed; pass it while it is open", AudioError)
    if isinstance(stream, io.FileIO | io.BufferedReader | io.BufferedRandom | io.BytesIO) and stream.seekable():
        position = stream.tell()
        if position in (0, stream.seek(0, io.SEEK_END)):  # At its end, it has just been written or read.
            try:
                yield stream
            finally:
                stream.seek(position)
            return
        stream.seek(position)
    with tempfile.SpooledTemporaryFile(SPOOLED_BYTES) as copy:
        data = _read_some(stream)
        if not data and hasattr(stream, "seekable") and stream.seekable():  # It stood at its end.
            stream.seek(0)
            data = _read_some(stream)
        while data:
            copy.write(data)
            require(copy.tell() <= MAX_STREAM_BYTES, "the stream is over the limit of 16 GiB", AudioError)
            data = _read_some(stream)
        yield cast(BinaryIO, copy)


def _read_some(stream: BinaryIO) -> bytes:
    """Returns the next bytes of a user's file object, which may be anything with a `read`."""
    try:
        data = stream.read(1 << 20)
    except (TypeError, ValueError, EOFError) as error:
        raise AudioError(f"this {type(stream).__name__} cannot be read as a binary file ({error})") from None
    require(isinstance(data, bytes | bytearray | memoryview), _NOT_BINARY, AudioError)
    return data


def audio_place(clip: Clip) -> tuple[str, int]:
    """Returns a file or command, or an archive and an offset. A file that is named like the latter wins."""
    file, offset = split_offset(clip.source)
    return (file, offset) if offset and not os.path.isfile(os.path.join(clip.cwd, clip.source)) else (clip.source, 0)


def _stream_of_clip(clip: Clip) -> BinaryIO:
    source, offset = audio_place(clip)
    if offset:
        return _wav_in_archive(source, offset, clip.cwd)
    if is_command(source):
        return command_output(source, clip.cwd)
    return io.FileIO(existing_path(source, clip.cwd))


def _wav_in_archive(file: str, offset: int, cwd: str) -> io.BytesIO:
    """Returns a WAV from an archive that Kaldi's wav-copy or extract-segments wrote."""
    with open_source(file, cwd) as stream:
        stream.seek(offset)
        header = stream.read(8)
        require(
            header[:4] == b"RIFF", "no WAV starts at this offset; the archive is damaged, or its scp is out of date"
        )
        size = int.from_bytes(header[4:], "little")
        require(size <= bytes_left(stream), "the archive is truncated")
        return io.BytesIO(header + stream.read(size))


def has_random_access(clip: Clip) -> bool:
    """Returns whether a part of the recording can be read without all that comes before it."""
    if is_command(clip.source) or audio_place(clip)[1]:
        return False
    # What is wrong with a recording is reported when it is read.
    with suppress(InputError, OSError, soundfile.SoundFileError), _stream_of_clip(clip) as stream:
        if sound := open_sndfile(stream, read_header(stream)):
            sound.close()
            return not isinstance(sound, Sequential)
    return False


def _with_channel(sound: Sound, channel: Channel) -> Sound:
    """Returns the main track alone, unless the channel asks for more."""
    is_enough = channel is None or (isinstance(channel, int) and channel < sound.channels)
    return sound if is_enough else sound.with_all_tracks()


def require_inside(sound: Sound, clip: Clip) -> None:
    """Raises if the clip lies outside the recording, as far as its length is known."""
    sound = _with_channel(sound, clip.channel or 0)
    require((clip.channel or 0) < sound.channels, f"there is no channel {clip.channel} in the recording", AudioError)
    if sound.length is None:
        return
    seconds = sound.length / sound.rate
    if clip.end > seconds + _MAX_OVERSHOOT or (clip.start >= seconds and clip.start > 0):
        raise AudioError(
            f"the segment from {clip.start:g} to {clip.end:g} s lies outside the recording of {seconds:.2f} s"
        )


def clip_blocks(sound: Sound, clip: Clip = WHOLE) -> Iterator[np.ndarray]:
    """Yields the clip's samples, with all channels."""
    require_inside(sound, clip)
    limit = MAX_HOURS * 3600
    too_long = sound.outlasts(clip.start + limit) if clip.end < 0 else clip.end - clip.start > limit
    require(not too_long, _TOO_LONG, AudioError)
    first = int(clip.start * sound.rate + 0.5)
    end = TO_THE_END if clip.end < 0 else int(clip.end * sound.rate + 0.5)
    count = 0
    for block in sound.blocks(first, end):
        count += len(block)
        require(count <= limit * sound.rate, _TOO_LONG, AudioError)
        yield block
    require_inside(sound, clip)


def read_voices(
    sound: Sound, clip: Clip, channel: Channel, use: Callable[[Blocks], Result]
) -> list[tuple[int | None, Result]]:
    """Returns each voice's channel, if it is one of several, and what `use` makes of its samples.

    There is one voice unless the channel is "each". `use` must read all of its blocks, and may be called again.
    """
    channel = channel if clip.channel is None else clip.channel
    require(not isinstance(channel, int) or channel >= 0, f"there is no channel {channel}", AudioError)
    sound = _with_channel(sound, channel)
    if sound.channels == 1:
        return [(None, use(mixed(clip_blocks(sound, clip), (0,))))]
    if isinstance(channel, int):
        problem = f"there is no channel {channel}; the audio has {sound.channels}, counted from 0"
        require(channel < sound.channels, problem, AudioError)
        return [(channel, use(mixed(clip_blocks(sound, clip), (channel,))))]
    if channel == "mix":
        return [(None, use(mixed(clip_blocks(sound, clip), range(sound.channels))))]

    # Only the whole clip tells its sides, but its start nearly always agrees, which saves decoding it twice.
    survey = Survey(sound)
    blocks = survey.watching(clip_blocks(sound, clip))
    start = list(islice(blocks, _BLOCKS_TO_GUESS_FROM))
    guess = survey.sides()[0]
    results = {guess: use(mixed(chain(start, blocks), guess))}
    sides = survey.sides()
    if len(sides) > 1 and channel is None:
        sides = [_only_side(sound, clip)]
    if guess not in sides:
        results.clear()
    for side in sides:
        if side not in results:
            results[side] = use(mixed(clip_blocks(sound, clip), side))
    return [(side[0] if len(sides) > 1 else None, results[side]) for side in sides]


def _only_side(sound: Sound, clip: Clip) -> tuple[int, ...]:
    """Returns the one side of the whole recording. A segment whose channels differ may be a noisy stretch of it."""
    if sound.sides is None and (clip.start, clip.end) != (WHOLE.start, WHOLE.end):
        survey = Survey(sound)
        for block in sound.blocks():
            survey.add(block)
        sound.sides = survey.sides()
    if sound.sides and len(sound.sides) == 1:
        return sound.sides[0]
    raise AudioError(
        f"its {sound.channels} channels differ, as the sides of a call do; choose with channel=0, 1, mix or each"
    )
