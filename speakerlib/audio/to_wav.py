"""Writes a recording to stdout as the WAV that Kaldi reads, with the clock and the channels that a timeline has.

An archive's wav.scp runs it as `python -m speakerlib.audio.to_wav FILE CHANNEL`.
"""

import shutil
import sys
import tempfile
from typing import IO

import soundfile

from speakerlib.audio.reading import WHOLE, Channel, naming, open_audio, read_voices
from speakerlib.audio.sound import Blocks, resampled
from speakerlib.errors import AudioError

RATE = 16000


def main(file: str, channel: Channel) -> None:
    def spooled(blocks: Blocks) -> IO[bytes]:
        """A WAV starts with its length, which is known only at the end."""
        stream = tempfile.TemporaryFile()  # noqa: SIM115
        with soundfile.SoundFile(stream, "w", RATE, 1, "PCM_16", format="WAV") as wav:
            for block in resampled(blocks, sound.rate, RATE):
                wav.write(block)
        stream.seek(0)
        return stream

    with naming(file), open_audio(file) as sound, read_voices(sound, WHOLE, channel, spooled)[0][1] as stream:
        shutil.copyfileobj(stream, sys.stdout.buffer)


if __name__ == "__main__":
    try:
        main(sys.argv[1], int(sys.argv[2]) if sys.argv[2].isdecimal() else "mix" if sys.argv[2] == "mix" else "each")
    except AudioError as error:
        sys.exit(str(error))
