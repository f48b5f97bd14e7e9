import array
import ctypes
import gzip
import io
import os
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import cffi
import numpy as np
import pytest
import soundfile
from media import RATE, Pipe, encoded, samples_of, voice, wav

from helpers import speech_in, write
from speakerlib import InputError, Stream, diarize, group
from speakerlib.errors import AudioError
from speakerlib.frontend.settings import FrontEnd

FLOATS = samples_of(wav(voice(1)))
SHORTS = (FLOATS * 32768).astype(np.int16)
INTS = SHORTS.astype(np.int32)


class Tensor:
    """Like torch's, it becomes an array only once it is detached."""

    def __init__(self, array):
        self.detach = lambda: SimpleNamespace(cpu=lambda: SimpleNamespace(numpy=lambda: array))


@pytest.mark.parametrize(
    "samples",
    [
        FLOATS.astype(np.float64),
        FLOATS.tolist(),
        SHORTS,
        SHORTS.astype(">i2"),
        SHORTS.tolist(),
        SHORTS.astype(np.float32),
        (INTS + 32768).astype(np.uint16),
        INTS,
        INTS << 16,
        (INTS << 8) + 1,
        np.column_stack([SHORTS, SHORTS]),
        np.vstack([FLOATS, FLOATS]),
        [FLOATS, FLOATS],
        Tensor(FLOATS[None]),
        Tensor(FLOATS[None, None]),
    ],
    ids=lambda _: "",
)
def test_arrays_read_as_their_file(samples):
    np.testing.assert_allclose(samples_of(samples, RATE), FLOATS, atol=1e-6)


def test_bytes_are_centred_and_quiet_integers_stay_quiet():
    np.testing.assert_allclose(samples_of((FLOATS * 128 + 128).round().astype(np.uint8), RATE), FLOATS, atol=1 / 256)
    np.testing.assert_allclose(samples_of(INTS // 64 << 16, RATE), FLOATS / 64, atol=1e-4)


@pytest.mark.parametrize("data", [wav(FLOATS), encoded(FLOATS, "ipod", "alac")], ids=["wav", "m4a"])
def test_bytes_and_streams_read_as_their_file(data):
    just_written = io.BytesIO()
    just_written.write(data)
    embedded = io.BytesIO(b"junk" + data)
    embedded.seek(4)
    os.mkfifo("fifo")
    threading.Thread(target=Path("fifo").write_bytes, args=[data], daemon=True).start()
    latin = write(os.fsdecode(b"caf\xe9:1 |"), data)
    zipped = gzip.open(io.BytesIO(gzip.compress(data)))  # noqa: SIM115
    with latin.open("rb") as file:
        streams = [file, file, just_written, embedded, zipped, Pipe(data)]
        for audio in ["fifo", latin, data, bytearray(data), memoryview(data), *streams]:
            np.testing.assert_array_equal(samples_of(audio), FLOATS)
        assert not file.closed


@pytest.mark.parametrize(
    ("audio", "rate", "words"),
    [
        (FLOATS, None, "sample_rate="),
        ((FLOATS, RATE), None, "samples and the sample_rate apart"),
        (np.zeros((99, 99)), RATE, r"\(channels, samples\)"),
        (np.append(FLOATS, np.nan), RATE, "NaN"),
        (np.full((RATE, 2), 1e300), RATE, "infinity"),
        (["a.wav"], RATE, "a path, bytes"),
        (None, RATE, "a path, bytes"),
        (b"", None, "empty"),
        (SHORTS.tobytes(), RATE, "no header"),
        (SHORTS.repeat(2).tobytes(), RATE, "cannot be read as audio"),
        (io.StringIO("text"), None, '"rb"'),
        ("gone.wav", None, "^gone.wav is not an audio file"),
        (".", None, "not an audio file"),
        ("a\0.wav", None, "not an audio file"),
        (3, RATE, "a path, bytes"),
        ({"array": FLOATS}, RATE, "a path, bytes"),
        (FLOATS + 0j, RATE, "complex"),
        (FLOATS.astype(object), RATE, "object"),
        ([[0.0, 0.1], [0.0]], RATE, "a path, bytes"),
        (io.TextIOWrapper(io.BytesIO(wav(FLOATS))), None, '"rb"'),
        (SimpleNamespace(read=lambda size: "text"), None, '"rb"'),
        (soundfile.SoundFile(io.BytesIO(wav(FLOATS))), None, '"rb"'),
        (gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(wav(FLOATS))[:999])), None, "cannot be read"),
        (ctypes.create_string_buffer(SHORTS.tobytes()), RATE, "frombuffer"),
        *((FLOATS, rate, "sample_rate=") for rate in (0, -1, np.nan, np.inf, True, "16000", 10**400)),
    ],
    ids=lambda _: "",
)
def test_bad_audio_is_explained(audio, rate, words):
    with pytest.raises(AudioError, match=words):
        speech_in(audio, rate, FrontEnd(), None)


@pytest.mark.parametrize("make", [tempfile.TemporaryFile, tempfile.NamedTemporaryFile, tempfile.SpooledTemporaryFile])
def test_a_temporary_file_is_read_from_its_start_until_it_is_closed(make):
    with make() as file:
        file.write(wav(FLOATS))
        for _ in range(2):
            np.testing.assert_array_equal(samples_of(file), FLOATS)
    with pytest.raises(AudioError, match="closed"):
        speech_in(file, None, FrontEnd(), None)


@pytest.mark.parametrize("recordings", [None, 3, {"array": FLOATS}, ["a\0.wav"], "\ud800.wav"], ids=ascii)
def test_what_is_no_list_of_recordings_is_refused(recordings):
    with pytest.raises(InputError):
        group(recordings)


@pytest.mark.parametrize("channel", [-1, 1.5, "left", [0]], ids=repr)
def test_a_bad_channel_is_refused(channel):
    with pytest.raises(InputError, match="channel"):
        diarize(FLOATS, RATE, channel=channel)


RAW = SHORTS.tobytes()
SOUND_CARD_BUFFER = cffi.FFI().buffer(cffi.FFI().from_buffer(RAW))  # As sounddevice's RawInputStream passes it.


@pytest.mark.parametrize(
    "raw", [SOUND_CARD_BUFFER, RAW, bytearray(RAW), memoryview(RAW), ctypes.create_string_buffer(RAW)], ids=type
)
def test_a_stream_says_how_to_wrap_a_raw_buffer(raw):
    stream = Stream(RATE, answer=len)
    with pytest.raises(AudioError, match=r"numpy\.frombuffer"):
        stream.feed(raw)
    stream.feed(np.frombuffer(RAW, "int16"))
    stream.feed(array.array("h", RAW))
    assert stream.seconds == 2


@pytest.mark.parametrize("chunk", [None, 3, {}, [[1], [1, 2]], [1j], np.array([None]), "text", [np.nan]], ids=repr)
def test_a_stream_refuses_what_is_no_chunk(chunk):
    with pytest.raises(AudioError):
        Stream(RATE, answer=len).feed(chunk)
