"""Recordings for the tests of audio: voices, and files in the formats that people bring."""

import io

import av
import numpy as np
import soundfile

from speakerlib.audio.reading import WHOLE, open_audio, read_voices
from speakerlib.audio.sound import as_floats, resampled

RATE = 16000


def voice(seconds, seed=0, rate=RATE):
    """Syllables of harmonics below 3.4 kHz on a gliding pitch. Each seed has its own pitch and rhythm."""
    random = np.random.default_rng(seed)
    time = np.arange(int(seconds * rate)) / rate
    knots = np.arange(0, seconds + 0.2, 0.15)
    pitch = np.interp(time, knots, random.uniform(110, 190) * random.uniform(0.8, 1.2, len(knots)))
    phase = 2 * np.pi * np.cumsum(pitch) / rate
    syllables = np.sin(np.pi * np.interp(time, knots, np.cumsum(random.uniform(0.3, 0.9, len(knots))))) ** 2
    harmonics = sum(np.sin(number * phase) / number for number in range(1, 15))
    return (0.1 * syllables * harmonics + random.normal(0, 1e-4, len(time))).astype(np.float32)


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
