"""Recordings for the tests of audio: voices, and files in the formats that people bring."""

import io
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
import soundfile

from speakerlib.audio.reading import WHOLE, open_audio, read_voices
from speakerlib.audio.sound import as_floats, resampled
from speakerlib.local import demo

RATE = 16000


def voice(seconds, seed=0, rate=RATE):
    """Syllables of harmonics below 3.4 kHz on a gliding pitch. Each seed has its own pitch and rhythm."""
    random = np.random.default_rng(seed)
    time = np.arange(int(seconds * rate)) / rate
    knots = np.arange(0, seconds + 0.2, 0.15)
    pitch = np.interp(time, knots, random.uniform(110, 190) * random.uniform(0.8, 1.2, len(knots)))
    phase = 2 * np.pi * np.cumsum(pitch) / rate
    syllables = np.sin(np.pi * np.interp(time, knots, np.cumsum(random.uniform(0.3, 0.9, len(knots))))) ** 2
    # Without a formant that moves from one syllable to the next, the sound would be music.
    formant = np.interp(time, knots, np.where(np.arange(len(knots)) % 2, 2, random.uniform(5, 13, len(knots))))
    harmonics = sum(np.sin(number * phase) / (1 + (number - formant) ** 2) for number in range(1, 15))
    return (0.1 * syllables * harmonics + random.normal(0, 1e-4, len(time))).astype(np.float32)


def distinct_voices(sexes, seconds):
    """The demo's voices at 8 kHz. Each has a microphone of its own too, so that no test hangs on a close call."""
    random = np.random.default_rng(3)
    speech = [demo._speak(demo._Voice.draw(random, sex), seconds, random) for sex in sexes]
    return [(samples + 0.6 * np.roll(samples, 3 * who + 2)) / 2 for who, samples in enumerate(speech)]


def wav(samples, rate=RATE, kind="WAV", subtype="PCM_16"):
    stream = io.BytesIO()
    soundfile.write(stream, samples, rate, subtype, format=kind)
    return stream.getvalue()


class Pipe:
    """A stream that cannot seek."""

    def __init__(self, data=b""):
        self.data = io.BytesIO(data)
        self.read = self.data.read
        self.write = self.data.write


def encoded(samples, kind, codec, rate=RATE, piped=False, video=False, title=None, **options):
    """The bytes that FFmpeg writes to a file or, `piped`, to its standard output."""
    pipe = Pipe()
    planes = np.ascontiguousarray(np.atleast_2d(samples.T), np.float32)
    layout = ("mono", "stereo")[len(planes) - 1]
    with av.open(pipe if piped else pipe.data, "w", format=kind, container_options=options) as container:
        pictures = container.add_stream("mpeg4", 25, width=32, height=32) if video else None
        track = container.add_stream(codec, rate, layout=layout)
        if title:
            container.metadata["title"] = track.metadata["title"] = track.metadata["handler_name"] = title
        if codec == "libmp3lame":
            track.codec_context.options = {"flags": "+qscale", "global_quality": "472"}  # As -q:a 4.
        else:
            track.codec_context.bit_rate = 64000
        if pictures:
            container.mux(pictures.encode(av.VideoFrame(32, 32, "yuv420p")) + pictures.encode())
        frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
        frame.sample_rate = RATE
        frame.pts = 0
        container.mux(track.encode(frame) + track.encode())
    return pipe.data.getvalue()


class Track(NamedTuple):
    samples: np.ndarray
    codec: str = "flac"
    clock: Callable = lambda seconds: seconds  # From a packet's place in the samples to its timestamp.
    layout: str = "mono"
    rate: int = RATE
    language: str = "und"
    disposition: int = 0
    options: dict | None = None  # For the encoder.


def muxed(kind, *tracks, video_seconds=0, **options):
    """The bytes of a file with these sound tracks, and with a video that starts at 0 s."""
    data = io.BytesIO()
    with av.open(data, "w", format=kind, container_options=options) as container:
        packets = []
        if video_seconds:
            pictures = container.add_stream("flv" if kind == "flv" else "mpeg4", 5, width=32, height=32)
        streams = [container.add_stream(track.codec, track.rate, layout=track.layout) for track in tracks]
        for stream, track in zip(streams, tracks, strict=True):
            stream.metadata["language"] = track.language
            stream.disposition = int(track.disposition)
            stream.codec_context.bit_rate = 48000 * stream.codec_context.channels
            quick = {"aac_coder": "fast"} if track.codec == "aac" else {"compression_level": "0"}
            stream.codec_context.options = track.options or quick
        container.start_encoding()
        for number in range(5 * video_seconds):
            picture = av.VideoFrame.from_ndarray(np.zeros((48, 32), np.uint8), "yuv420p")
            picture.pts, picture.time_base = number, Fraction(1, 5)
            packets += pictures.encode(picture)
        for stream, track in zip(streams, tracks, strict=True):
            packets += _timed_packets(stream, track)
        container.mux(sorted(packets, key=lambda packet: packet.pts * packet.time_base))
    return data.getvalue()


def _timed_packets(stream, track):
    planes = np.atleast_2d(track.samples.T).astype(np.float32)
    packets = []
    for start in range(0, planes.shape[1], RATE // 20):
        frame = av.AudioFrame.from_ndarray(planes[:, start : start + RATE // 20].copy(), "fltp", track.layout)
        frame.sample_rate, frame.pts, frame.time_base = RATE, start, Fraction(1, RATE)
        packets += stream.encode(frame)
    packets = [packet for packet in packets + stream.encode() if packet.size]
    for packet in packets:
        packet.pts = packet.dts = round(track.clock(packet.pts * packet.time_base) / packet.time_base)
    return packets


def ogg_vorbis(samples):
    return wav(samples, kind="OGG", subtype="VORBIS")


def time_of(original, seconds, samples):
    """When the half second that starts at this time in the original is heard in the samples."""
    part = original[int(seconds * RATE) :][: RATE // 2]
    samples = samples.clip(original.min(), original.max())  # A damaged frame may decode as a loud burst.
    size = len(samples) + len(part)
    return np.fft.irfft(np.fft.rfft(part, size).conj() * np.fft.rfft(samples, size), size).argmax() / RATE


def with_ogg_checksums(data):
    """The file with the checksum of each Ogg page renewed. Other formats come back as they are."""
    before, *bodies = data.split(b"OggS")
    pages = [bytearray(b"OggS" + body) for body in bodies]
    for page in pages:
        page[22:26] = bytes(4)
        checksum = 0
        for byte in page:
            checksum ^= byte << 24
            for _ in range(8):
                checksum = checksum << 1 ^ (0x104C11DB7 if checksum >> 31 else 0)
        page[22:26] = checksum.to_bytes(4, "little")
    return before + b"".join(pages)


def voices_in(audio, rate=None, channel=None, clip=WHOLE):
    """Each voice's channel, and its samples at 16 kHz."""
    with open_audio(audio, rate) as sound:

        def joined(blocks):
            return np.concatenate([as_floats(block) for block in resampled(blocks, sound.rate, RATE)])

        return dict(read_voices(sound, clip, channel, joined))


def samples_of(audio, rate=None, channel=None):
    (samples,) = voices_in(audio, rate, channel).values()
    return samples


def likeness(original, copy):
    """The greatest correlation at any delay, over the whole of the original."""
    size = len(original) + len(copy)
    products = np.fft.irfft(np.fft.rfft(original, size).conj() * np.fft.rfft(copy, size), size)
    return products.max() / np.linalg.norm(original) / np.linalg.norm(copy)
