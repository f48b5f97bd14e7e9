"""Audio as one array, for the few uses that cannot work block by block."""

import numpy as np

from speakerlib.audio.reading import WHOLE, Channel, open_clip, read_voices
from speakerlib.audio.sound import TO_THE_END, Blocks, Sound, as_floats, resampled
from speakerlib.kaldi.data_dir import Clip


def read_samples(sound: Sound, rate: int, channel: Channel, clip: Clip = WHOLE, most: int = TO_THE_END) -> np.ndarray:
    """Returns one voice as floats at this rate. Reading stops after the `most` samples."""

    def read(blocks: Blocks) -> np.ndarray:
        parts = [np.zeros(0, np.float32)]
        count = 0
        for block in resampled(blocks, sound.rate, rate):
            parts.append(as_floats(block))
            count += len(block)
            if count >= most:
                break
        return np.concatenate(parts)[:most]

    return read_voices(sound, clip, channel, read)[0][1]


def samples_of(clip: Clip, rate: int) -> np.ndarray:
    """Returns the clip as floats at this rate, with its channels mixed."""
    with open_clip(clip) as sound:
        return read_samples(sound, rate, "mix", clip)
