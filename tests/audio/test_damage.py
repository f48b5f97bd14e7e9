"""Lost sound becomes silence in its place, or the file is refused."""

import struct
from functools import cache

import numpy as np
import pytest
from media import RATE, Track, encoded, muxed, ogg_vorbis, samples_of, time_of, voice, wav

from speakerlib import AudioError

SPEECH = voice(50)
ENCODERS = {
    "vorbis": lambda: ogg_vorbis(SPEECH),
    "opus": lambda: muxed("ogg", Track(SPEECH, "libopus")),
    "webm": lambda: muxed("webm", Track(SPEECH, "libopus"), cluster_time_limit="500"),
    "live webm": lambda: muxed("webm", Track(SPEECH, "libopus"), cluster_time_limit="500", live="1"),
    "mkv": lambda: muxed("matroska", Track(SPEECH), video_seconds=50, cluster_time_limit="500"),
    "ts": lambda: muxed("mpegts", Track(SPEECH, "mp2")),
    "mp2": lambda: muxed("mp2", Track(SPEECH, "mp2")),
    "mp3": lambda: muxed("mp3", Track(SPEECH, "libmp3lame")),
    "aac": lambda: muxed("adts", Track(SPEECH, "aac")),
    "m4a": lambda: muxed("ipod", Track(SPEECH, "alac")),
    "fragments": lambda: muxed("mp4", Track(SPEECH, "flac"), movflags="empty_moov", frag_duration="1000000"),
}


@cache
def healthy(kind):
    return ENCODERS[kind]()


def zeroed(kind, start, end):
    data = np.frombuffer(healthy(kind), np.uint8).copy()
    data[int(start * len(data)) : int(end * len(data))] = 0
    return data.tobytes()


@pytest.mark.parametrize("stretch", [(0.3, 0.5), (0.8, 1)], ids=["middle", "end"])
@pytest.mark.parametrize("kind", ENCODERS)
def test_much_damage_is_refused(kind, stretch):
    with pytest.raises(AudioError, match=r"damaged|cut short"):
        samples_of(zeroed(kind, *stretch))


@pytest.mark.parametrize("kind", sorted(set(ENCODERS) - {"fragments"}))
def test_a_little_damage_leaves_the_rest_on_time(kind):
    whole = samples_of(healthy(kind))
    samples = samples_of(zeroed(kind, 0.3, 0.31))
    assert len(samples) / RATE == pytest.approx(len(whole) / RATE, abs=0.1)
    for time in (10, 17.5, 45):
        assert time_of(whole, time, samples) == pytest.approx(time, abs=0.1)


def test_damage_at_the_start_is_no_late_start():
    with pytest.raises(AudioError, match="damaged"):
        samples_of(zeroed("opus", 0.005, 0.2))


@pytest.mark.parametrize("kind", ["opus", "webm", "m4a"])
def test_padding_after_a_whole_file_is_no_damage(kind):
    np.testing.assert_array_equal(samples_of(healthy(kind) + bytes(60_000)), samples_of(healthy(kind)))


def test_a_picture_between_joined_mp3s_is_no_sound():
    part = encoded(SPEECH[: 3 * RATE], "mp3", "libmp3lame")
    picture = b"ID3\3\0\0\0\2\0\0" + np.random.default_rng(0).bytes(1 << 15)
    assert len(samples_of(part + picture + part)) / RATE == pytest.approx(6, abs=0.3)


def stating(size):
    data = bytearray(wav(SPEECH[:RATE]))
    struct.pack_into("<I", data, 4, min(size + 36, 0xFFFFFFFF))
    struct.pack_into("<I", data, 40, size)
    return data


@pytest.mark.parametrize("size", [230_400_000, 1_000_000_000, 2_000_000_000, 2_140_000_000, 3_500_000_000])
def test_a_large_wav_may_be_cut_short(size):
    with pytest.raises(AudioError, match="cut short"):
        samples_of(stating(size))


# The last is what SoX writes when it converts a stream of 44.1 kHz stereo to 16 kHz mono.
@pytest.mark.parametrize("size", [0x7FFF0000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFE, 779_132_388])
def test_a_placeholder_for_the_size_is_no_cut(size):
    assert len(samples_of(stating(size))) == RATE
