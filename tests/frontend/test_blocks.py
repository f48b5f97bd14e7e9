import tracemalloc

import numpy as np
import pytest

from helpers import babble
from speakerlib.frontend import framing
from speakerlib.frontend.chain import speech_of_blocks
from speakerlib.frontend.settings import FrontEnd, Mfcc, Vad
from speakerlib.kernels.buffers import LINE

WARPED = FrontEnd(Mfcc(num_ceps=20), Vad("speech", frames_context=5), delta_order=1, norm="warp", norm_before_vad=False)
SAMPLES = (babble(3) * 32768).astype(np.int16)


@pytest.mark.parametrize("length", [0, 1, 90, 399, 400, 1000, 2001, len(SAMPLES)])
@pytest.mark.parametrize(
    "front_end",
    [
        WARPED,
        FrontEnd(Mfcc(frame_shift=20, snip_edges=False), Vad("speech")),
        FrontEnd(Mfcc(dither=1.0), Vad("gaussians")),
        FrontEnd(Mfcc(dither=1.0, snip_edges=False)),
        FrontEnd(Mfcc(frame_length=8, frame_shift=15.1, num_mel_bins=13, snip_edges=False)),
    ],
)
def test_features_do_not_depend_on_how_the_audio_is_cut(monkeypatch, front_end, length):
    samples = SAMPLES[:length]
    whole = speech_of_blocks([samples], front_end)
    monkeypatch.setattr(framing, "_LEAST_BLOCK", 600)
    random = np.random.default_rng(length)
    blocks = np.split(samples, np.sort(random.integers(length + 1, size=200)))
    mixed = (block if random.random() < 0.9 else block / np.float32(32768) for block in blocks)
    cut = speech_of_blocks(mixed, front_end)
    np.testing.assert_array_equal(cut.frames, whole.frames)
    np.testing.assert_array_equal(cut.positions, whole.positions)
    assert cut.seconds == whole.seconds == length / 16000


def test_positions_number_the_kept_frames():
    kept = speech_of_blocks([SAMPLES], FrontEnd())
    every = speech_of_blocks([SAMPLES], FrontEnd(vad=Vad("none")))
    assert 0 < len(kept.frames) < len(every.frames)
    np.testing.assert_array_equal(every.frames[kept.positions], kept.frames)


@pytest.mark.parametrize("front_end", [WARPED, FrontEnd()])
def test_memory_follows_the_features(front_end):
    speech_of_blocks([SAMPLES], front_end)
    tracemalloc.start()
    features = speech_of_blocks((SAMPLES.copy() for _ in range(200)), front_end)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    every_frame = 100 * features.seconds * features.frames[0].nbytes
    assert peak < 1.8 * every_frame


@pytest.mark.parametrize("front_end", [WARPED, FrontEnd(), FrontEnd(norm="utterance")])
def test_kernels_can_take_the_frames_as_they_are(front_end):
    frames = speech_of_blocks([SAMPLES], front_end).frames
    assert frames.flags.c_contiguous and frames.ctypes.data % LINE == 0
    end = frames.ctypes.data - frames.base.ctypes.data + frames.nbytes
    assert frames.base[end : end + LINE].tobytes() == bytes(LINE)
