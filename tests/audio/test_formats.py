import io
import re
import struct
import subprocess
import sys
import tracemalloc
from itertools import product
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from media import RATE, encoded, likeness, samples_of, voice, wav, with_ogg_checksums

from helpers import speech_in, write
from speakerlib.audio import compressed, reading
from speakerlib.audio.packets import Packets
from speakerlib.audio.reading import open_audio
from speakerlib.audio.sound import as_floats
from speakerlib.data.audio_dataset import AudioBatch
from speakerlib.data.extract import audio_tasks
from speakerlib.errors import AudioError
from speakerlib.frontend.settings import FrontEnd

SPEECH = voice(3)
EXACT = samples_of(wav(SPEECH))


@pytest.mark.parametrize(
    ("kind", "codec", "options"),
    [
        ("ipod", "aac", {}),
        ("ipod", "alac", {}),
        ("3gp", "aac", {}),
        ("mp4", "aac", {"video": True, "rate": 44100}),
        ("mp4", "aac", {"piped": True, "movflags": "frag_keyframe+empty_moov"}),
        ("mov", "pcm_s24le", {"video": True}),
        ("webm", "libopus", {"piped": True, "rate": 48000}),
        ("matroska", "pcm_u8", {}),
        ("ogg", "libopus", {}),
        ("mp3", "libmp3lame", {"piped": True, "rate": 44100}),
        ("flac", "flac", {"piped": True}),
        ("adts", "aac", {}),
        ("asf", "wmav2", {}),
        ("wav", "adpcm_ima_wav", {"piped": True}),
        ("aiff", "pcm_s16be", {"piped": True}),
    ],
)
def test_formats_are_read_to_their_end_whatever_their_name(capfd, kind, codec, options):
    data = encoded(SPEECH, kind, codec, **options)
    samples = samples_of(write("blob.wav", data))
    assert len(samples) / RATE == pytest.approx(3, abs=0.15)
    assert likeness(SPEECH, samples) > 0.97
    np.testing.assert_array_equal(samples_of(write("photo.raw", data)), samples)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("kind", "codec"),
    [
        ("mp3", "libmp3lame"),
        ("flac", "flac"),
        ("ogg", "libopus"),
        ("ipod", "aac"),
        ("matroska", "flac"),
        ("wav", "libmp3lame"),
        ("wav", "pcm_s16le"),
    ],
)
def test_tags_need_not_be_utf8(kind, codec):
    data = encoded(SPEECH, kind, codec, title="Andre Muller")
    assert b"Andre Muller" in data
    latin = data.replace(b"Andre Muller", "André Müller".encode("latin-1"))
    np.testing.assert_array_equal(samples_of(with_ogg_checksums(latin)), samples_of(data))


def test_a_piped_mp3_outlasts_what_its_first_frames_suggest():
    loud_start = np.concatenate([np.random.default_rng(0).normal(0, 0.2, RATE), np.zeros(6 * RATE), SPEECH])
    data = encoded(loud_start, "mp3", "libmp3lame", 44100, piped=True)
    assert soundfile.info(io.BytesIO(data)).duration < 8
    assert likeness(SPEECH, samples_of(data)[7 * RATE :]) > 0.97


def test_joined_mp3s_may_change_their_rate_and_channels():
    other = voice(2, seed=1)
    stereo = encoded(np.column_stack([other, other]), "mp3", "libmp3lame", 44100)
    samples = samples_of(encoded(SPEECH, "mp3", "libmp3lame") + stereo)
    assert len(samples) / RATE == pytest.approx(5, abs=0.2)
    assert likeness(other, samples[3 * RATE :]) > 0.95


def test_opus_has_the_rate_that_it_was_recorded_at():
    for rate in (8000, 16000, 48000):
        with open_audio(encoded(SPEECH, "ogg", "libopus", rate)) as sound:
            assert sound.rate == rate
            assert sound.seconds() == pytest.approx(3, abs=0.01)


def test_amr_keeps_its_pauses():
    random = np.random.default_rng(0)
    talk = b"".join(b"\x3c" + random.bytes(31) for _ in range(25))
    pause = b"\x44" + bytes(5) + b"\x7c" * 49
    samples = samples_of(b"#!AMR\n" + talk + pause + talk)
    assert len(samples) == 2 * RATE
    assert samples[-RATE // 4 :].any()


def shorten(values):
    """Version 2 of the format, in blocks of 100 samples that each predict a sample by the one before."""

    def unsigned(value, width):
        return "0" * (value >> width) + "1" + "".join(str(value >> bit & 1) for bit in reversed(range(width)))

    # Signed 16-bit samples, one channel, the block size, and no LPC, means or skipped bytes.
    bits = [unsigned(7, 2) + unsigned(field, 7) for field in (5, 1, 100, 0, 0, 0)]
    for block in np.diff(values, prepend=0).reshape(-1, 100).tolist():
        bits += [unsigned(1, 2), unsigned(9, 3), *(unsigned(2 * n if n >= 0 else -2 * n - 1, 10) for n in block)]
    text = "".join(bits) + unsigned(4, 2)
    text += "0" * (-len(text) % 32)
    return b"ajkg\2" + int(text, 2).to_bytes(len(text) // 8, "big")


def sphere(coding, data):
    fields = f"sample_count -i {RATE}\nsample_n_bytes -i 2\nchannel_count -i 1\nsample_byte_format -s2 01\n"
    header = f"NIST_1A\n   1024\n{fields}sample_rate -i {RATE}\nsample_coding -s{len(coding)} {coding}\nend_head\n"
    return header.encode().ljust(1024) + data


def test_shorten_sphere():
    data = shorten((EXACT[:RATE] * 32768).astype(int))
    np.testing.assert_array_equal(samples_of(sphere("pcm,embedded-shorten-v2.00", data)), EXACT[:RATE])
    with pytest.raises(AudioError, match="sph2pipe"):
        samples_of(sphere("ulaw,embedded-shorten-v2.00", data))


def with_sizes(data, riff, samples):
    return data[:4] + riff.to_bytes(4, "little") + data[8:40] + samples.to_bytes(4, "little") + data[44:]


wrong_sizes = pytest.mark.parametrize(
    ("riff", "size"), [(0, 3200), (0, 10**6), (0xFFFFFFFF, 2), (36, 0), (0x7FFFF024, 0x7FFFF000)]
)


@wrong_sizes
def test_wrong_wav_sizes_lose_nothing(riff, size):
    np.testing.assert_array_equal(samples_of(write("bad.wav", with_sizes(wav(SPEECH), riff, size))), EXACT)


@wrong_sizes
def test_wrong_wav_sizes_give_what_kaldi_reads(kaldi, riff, size):
    path = write("bad.wav", with_sizes(wav(SPEECH), riff, size))
    kaldi("wav-copy bad.wav kaldi.wav")
    np.testing.assert_array_equal(samples_of(path), samples_of("kaldi.wav"))


@pytest.mark.parametrize("subtype", ["PCM_24", "PCM_32", "GSM610"])
def test_any_encoding_may_have_wrong_sizes(subtype):
    data = wav(SPEECH, subtype=subtype)
    size = data.index(b"data") + 4
    wrong = data[:4] + bytes(4) + data[8:size] + b"\x82\0\0\0" + data[size + 4 :]
    np.testing.assert_array_equal(samples_of(wrong), samples_of(data))


def test_a_wav_ends_where_its_sound_does():
    data = wav(SPEECH)
    tag = b"LIST" + (20000).to_bytes(4, "little") + b"x" * 20000
    for variant in (with_sizes(data, 3236, 3200), with_sizes(data, 1 << 31, 1 << 31), data + tag, data + bytes(9000)):
        np.testing.assert_array_equal(samples_of(variant), EXACT)


ID3_TAG = b"ID3\3\0\0\0\0\1\0" + bytes(128)


@pytest.mark.parametrize("kind", sorted(set(soundfile.available_formats()) - {"MP3", "OGG", "RAW", "SD2"}))
def test_what_libsndfile_writes_reads_as_it_does_there(monkeypatch, kind):
    monkeypatch.setattr("speakerlib.audio.sound._KEPT_BYTES", 0)
    monkeypatch.setattr("speakerlib.audio.sound._BLOCK_SECONDS", 0.05)
    for subtype, order in product(soundfile.available_subtypes(kind), ("FILE", "BIG", "LITTLE")):
        try:
            soundfile.write("sound", SPEECH[:4000], 8000, subtype, order, kind)
            with soundfile.SoundFile("sound") as file:
                expected = np.frombuffer(file.buffer_read(file.frames, "float32"), np.float32)
        except (ValueError, soundfile.SoundFileError):
            continue  # It cannot write this combination.
        for audio in ("sound", ID3_TAG + Path("sound").read_bytes()):
            with open_audio(audio) as sound:
                for first in (1500, 0):
                    samples = as_floats(np.concatenate(list(sound.blocks(first))))
                    np.testing.assert_array_equal(samples[:, 0], expected[first:], f"{subtype} {order}")


SIZES = {  # What comes before the size of the samples, and how that is packed.
    "RF64": (rb"ds64.{12}", "<Q"),
    "W64": (rb"data.{12}", "<Q"),
    "AIFF": (rb"SSND", ">I"),
    "AU": (rb"\.snd.{4}", ">I"),
    "CAF": (rb"data", ">Q"),
    "WAV": (rb"data", "<I"),
}


def stating(size, kind, subtype):
    data = bytearray(wav(SPEECH, kind=kind, subtype=subtype))
    before, packing = SIZES[kind]
    struct.pack_into(packing, data, re.search(before, data, re.DOTALL).end(), size)
    return data


@pytest.mark.parametrize("size", [0, 3200])
@pytest.mark.parametrize(
    ("kind", "subtype"), [*product(SIZES, ["PCM_16", "ULAW"]), ("AIFF", "IMA_ADPCM"), ("W64", "MS_ADPCM")]
)
def test_any_container_may_state_too_small_a_size(kind, subtype, size):
    expected = samples_of(wav(SPEECH, kind=kind, subtype=subtype))
    np.testing.assert_array_equal(samples_of(write("sound", bytes(stating(size, kind, subtype)))), expected)


@pytest.mark.parametrize("kind", ["WAV", "AIFF", "AU"])
def test_samples_may_outgrow_what_a_header_can_state(kind):
    with write("sparse", bytes(stating(0, kind, "PCM_32"))).open("r+b") as file:
        file.truncate(file.seek(0, io.SEEK_END) + (1 << 32))
    with open_audio("sparse") as sound:
        assert sound.length == len(SPEECH) + (1 << 30)
        np.testing.assert_allclose(next(sound.blocks())[: len(SPEECH), 0], SPEECH, atol=1e-6)


def test_chunks_after_the_samples_are_no_sound():
    for kind, chunk in (("AIFF", b"ANNO\0\0\x40\0"), ("RF64", b"LIST\0\x40\0\0"), ("AU", ID3_TAG)):
        np.testing.assert_array_equal(samples_of(wav(SPEECH, kind=kind) + chunk + b"x" * 0x4000), EXACT)


def test_a_piped_rf64_is_read_to_its_end():
    assert likeness(SPEECH, samples_of(encoded(SPEECH, "wav", "pcm_s16le", piped=True, rf64="always"))) > 0.99


def test_the_default_sound_track_wins():
    with av.open("film.mkv", "w") as container:
        tracks = [container.add_stream("flac", RATE, layout="mono") for _ in range(2)]
        tracks[1].disposition = av.stream.Disposition.default.value
        for track, samples in zip(tracks, (voice(3, seed=1), SPEECH), strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
            frame.sample_rate = RATE
            frame.pts = 0
            container.mux(track.encode(frame) + track.encode())
    assert likeness(SPEECH, samples_of("film.mkv")) > 0.99


FILES = {
    **{kind: wav(SPEECH, kind=kind) for kind in ("WAV", "AIFF", "AU", "NIST", "W64", "RF64", "CAF", "FLAC")},
    "m4a": encoded(SPEECH, "ipod", "aac"),
    "fragments": encoded(SPEECH, "mp4", "aac", movflags="frag_keyframe+empty_moov"),
    "webm": encoded(SPEECH, "webm", "libopus"),
    "ogg": encoded(SPEECH, "ogg", "libopus"),
    "mp3": encoded(SPEECH, "mp3", "libmp3lame"),
    "aac": encoded(SPEECH, "adts", "aac"),
    "wma": encoded(SPEECH, "asf", "wmav2"),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_cut_file_says_so(kind):
    assert len(samples_of(FILES[kind])) / RATE == pytest.approx(3, abs=0.15)
    with pytest.raises(AudioError, match=r"^half: the file is cut short"):
        speech_in(write("half", FILES[kind][: len(FILES[kind]) // 2]), None, FrontEnd(), None)


@given(st.sampled_from(list(FILES)), st.lists(st.tuples(st.integers(0, 300), st.integers(0, 255)), max_size=6))
def test_a_damaged_header_gives_sound_or_an_audio_error(kind, changes):
    data = bytearray(FILES[kind])
    for position, value in changes:
        data[position] = value
    try:
        (heard, *_) = speech_in(data, None, FrontEnd(), "each")
    except AudioError:
        assert changes
    else:
        assert np.isfinite(heard.frames).all()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{here}/other.mp3\n#EXT-X-ENDLIST\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nfile:{here}/other.mp3\n#EXT-X-ENDLIST\n"),
        ("list.wav", "ffconcat version 1.0\nfile other.mp3\n"),
        ("list.m3u", "other.mp3\n"),
        ("list.mpd", '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><BaseURL>other.mp3</BaseURL></MPD>'),
    ],
)
def test_playlists_are_refused(here, name, text):
    write("other.mp3", FILES["mp3"])
    path = write(name, text.format(here=here))
    if text.startswith(("#EXT", "ffconcat")):  # Left to itself, FFmpeg follows these.
        with av.open(name) as container:
            assert next(container.decode(audio=0)).samples
    for audio in (path, path.read_bytes()):
        with pytest.raises(AudioError, match="playlist"):
            samples_of(audio)


def test_a_movie_whose_sound_lies_in_another_file_is_refused(here):
    data = encoded(SPEECH, "mov", "aac")
    write("other.mov", data)
    path = b"disk:other.mov"
    # An alias record: the volume, the file's name, one level up and down, and the absolute path.
    alias = bytes(14) + b"\4disk".ljust(40, b"\0") + b"\x09other.mov".ljust(80, b"\0") + b"\0\1\0\1" + bytes(16)
    alias += b"\0\2" + len(path).to_bytes(2, "big") + path + b"\xff\xff\0\0"
    start = data.rindex(b"dref") + 12
    movie = bytearray(data[:start] + (8 + len(alias)).to_bytes(4, "big") + b"alis" + alias + data[start + 12 :])
    for box in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        size = slice(data.rindex(box) - 4, data.rindex(box))
        movie[size] = (int.from_bytes(data[size], "big") + len(alias) - 4).to_bytes(4, "big")
    write("reference.mov", bytes(movie))
    with av.open(str(here / "reference.mov"), container_options={"enable_drefs": "1"}) as container:
        assert next(container.decode(audio=0)).samples
    with pytest.raises(AudioError, match="cannot be read as audio"):
        samples_of(here / "reference.mov")


def test_a_video_without_sound_is_explained():
    with av.open("mute.mp4", "w") as container:
        pictures = container.add_stream("mpeg4", 25, width=32, height=32)
        container.mux(pictures.encode(av.VideoFrame(32, 32, "yuv420p")) + pictures.encode())
    with pytest.raises(AudioError, match="no sound track"):
        samples_of("mute.mp4")


@pytest.mark.parametrize("kind", ["WAV", "m4a"])
def test_too_long_a_recording_is_refused_before_it_is_decoded(monkeypatch, kind):
    monkeypatch.setattr(reading, "MAX_HOURS", 2 / 3600)
    monkeypatch.setattr(compressed, "_as_block", None)
    with pytest.raises(AudioError, match="over the limit"):
        samples_of(FILES[kind])


def test_segments_of_a_compressed_recording_cost_one_pass(monkeypatch):
    samples = np.tile(SPEECH, 30)
    write("long.flac", wav(samples, kind="FLAC"))
    write("long.wav", wav(samples_of("long.flac")))
    starts = np.random.default_rng(0).uniform(0, 88, 70)
    write("data/segments", "".join(f"u{n} r {start:.2f} {start + 2.2:.2f}\n" for n, start in enumerate(starts)))
    passes = []
    packets = Packets.__iter__
    monkeypatch.setattr(Packets, "__iter__", lambda *arguments: passes.append(1) or packets(*arguments))
    monkeypatch.setattr("speakerlib.audio.sound._KEPT_BYTES", 2 * 2 * 20 * RATE)

    def features(name):
        write("data/wav.scp", f"r {name}\n")
        tasks = audio_tasks(Path("data"))
        return {
            key: found.frames
            for task in tasks
            for key, found in AudioBatch(task, FrontEnd(), None).extract().required().items()
        }

    np.testing.assert_equal(features("long.flac"), features("long.wav"))
    assert len(passes) == 1
    write("data/segments", "u r 89 91\n")
    with pytest.raises(AudioError, match=r"outside the recording of 90\.00 s"):
        features("long.flac")


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_memory_follows_the_features(monkeypatch, kind):
    monkeypatch.setattr("speakerlib.audio.sound._KEPT_BYTES", 0)
    monkeypatch.setattr("speakerlib.audio.sound._BLOCK_SECONDS", 1)
    stereo = np.repeat(voice(2, rate=44100)[:, None], 2, axis=1)
    path = write("long", wav(np.tile(stereo, (45, 1)), 44100, kind))
    speech_in(stereo, 44100, FrontEnd(), None)
    tracemalloc.start()
    (heard,) = speech_in(path, None, FrontEnd(), None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert heard.seconds == 90
    assert peak < 90 * 44100 * 2 * 2  # Less than the samples, even as int16.


def test_a_wav_does_not_import_ffmpeg():
    write("a.wav", FILES["WAV"])
    script = "import sys; from speakerlib.audio.reading import open_audio\nwith open_audio('a.wav') as s: s.seconds()\n"
    subprocess.run([sys.executable, "-c", script + "assert 'av' not in sys.modules"], check=True)
