"""check_formats.py EXP: fails unless a finished demo's models name its voices rightly from FLAC, MP3 and M4A."""

import sys
from pathlib import Path

import av
import soundfile

from speakerlib import Recognizer

CODECS = {".flac": "flac", ".mp3": "libmp3lame", ".m4a": "aac"}
VOICES = ("voice0000", "voice0001")


def convert(source: Path, target: Path) -> None:
    samples, rate = soundfile.read(source, dtype="float32")
    frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
    frame.sample_rate = rate
    frame.pts = 0
    with av.open(target, "w") as copy:
        track = copy.add_stream(CODECS[target.suffix], rate=16000, layout="mono")
        copy.mux(track.encode(frame) + track.encode(None))


def main(exp: Path) -> None:
    people = Recognizer(exp / "models")
    for voice in VOICES:
        for suffix in CODECS:
            recording = exp / f"{voice}{suffix}"
            convert(exp / f"data/audio/{voice}-enroll00.wav", recording)
            match = people.identify(recording)
            if match.speaker != voice:
                sys.exit(f"error: {recording} is not named {voice}: {match}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
