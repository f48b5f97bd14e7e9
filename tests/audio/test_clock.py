"""Every time is the one that a player shows."""

import numpy as np
import pytest
from media import RATE, Track, muxed, ogg_vorbis, samples_of, time_of, voice

from speakerlib import AudioError, diarize
from speakerlib.audio.gaps import GapCutter, gap_block
from speakerlib.audio.reading import open_audio

SPEECH = voice(12)
FORMATS = [
    ("matroska", "flac"),
    ("matroska", "libopus"),
    ("mp4", "aac"),
    ("mpegts", "mp2"),
    ("flv", "aac"),
    ("asf", "wmav2"),
]


def pausing(seconds, at=6):
    return lambda time: time + seconds * (time >= at)


def assert_times(data, expected):
    """`expected` maps times in the speech to those of a player."""
    samples = samples_of(data)
    assert {time: time_of(SPEECH, time, samples) for time in expected} == pytest.approx(expected, abs=0.08)


@pytest.mark.parametrize(("kind", "codec"), [*FORMATS, ("ogg", "libopus")])
def test_a_pause_keeps_later_sound_on_time(kind, codec):
    assert_times(muxed(kind, Track(SPEECH, codec, pausing(10))), {2: 2, 8: 18, 11: 21})


@pytest.mark.parametrize(("kind", "codec"), FORMATS)
def test_sound_may_start_long_after_the_picture(kind, codec):
    assert_times(muxed(kind, Track(SPEECH, codec, pausing(14, at=-1)), video_seconds=26), {0: 14, 11: 25})


@pytest.mark.parametrize("start", [500, 2**33 / 90000 - 6], ids=["late", "wrapping"])
def test_a_broadcast_starts_at_zero(start):
    assert_times(muxed("mpegts", Track(SPEECH, "mp2", pausing(start, at=-1))), {2: 2, 11: 11})


@pytest.mark.parametrize("speed", [0.97, 1.03])
def test_the_sound_follows_a_drifting_clock(speed):
    data = muxed("matroska", Track(SPEECH, "pcm_s16le", lambda time: speed * time))
    samples = samples_of(data)
    assert len(samples) / RATE == pytest.approx(12 * speed, abs=0.06)
    assert time_of(SPEECH, 9, samples) == pytest.approx(9 * speed, abs=0.08)


def test_an_overlap_is_dropped():
    data = muxed("matroska", Track(SPEECH, "pcm_s16le", lambda time: min(time, max(4, time - 2))))
    assert_times(data, {2: 2, 8: 6})


def test_jitter_changes_no_sample():
    random = np.random.default_rng(0)
    steady = samples_of(muxed("matroska", Track(SPEECH, "pcm_s16le")))
    jittery = Track(SPEECH, "pcm_s16le", lambda time: time + random.uniform(0, 0.045))
    in_bursts = Track(SPEECH, "pcm_s16le", lambda time: time // 0.5 * 0.5 + time % 0.5 / 10)
    stopped = Track(SPEECH, "pcm_s16le", lambda time: 0)
    for track in (jittery, in_bursts, stopped):
        # The last burst has no later timestamp to put it right.
        np.testing.assert_array_equal(samples_of(muxed("matroska", track))[: 11 * RATE], steady[: 11 * RATE])


def test_long_opus_frames_lose_no_sample():
    track = Track(SPEECH, "libopus", options={"frame_duration": "120", "b": "6000"})
    assert len(samples_of(muxed("ogg", track))) == len(SPEECH)


@pytest.mark.parametrize("first_seconds", [0.7, 5])
@pytest.mark.parametrize(
    "encode",
    [
        ogg_vorbis,
        lambda samples: muxed("ogg", Track(samples, "libopus")),
        lambda samples: muxed("mpegts", Track(samples, "mp2")),
        lambda samples: muxed("webm", Track(samples, "libopus"), live="1"),
    ],
    ids=["vorbis", "opus", "ts", "webm"],
)
def test_joined_files_play_one_after_the_other(encode, first_seconds):
    first = encode(voice(first_seconds, seed=1))
    start = len(samples_of(first)) / RATE
    assert_times(first + encode(SPEECH), {0: start, 11: start + 11})


def test_a_huge_gap_is_never_analysed(monkeypatch):
    analysed = []
    shortened = GapCutter.shortened

    def watched(*arguments):
        for block in shortened(*arguments):
            analysed.append(len(block))
            yield block

    monkeypatch.setattr(GapCutter, "shortened", watched)
    turns = list(diarize(muxed("matroska", Track(SPEECH, clock=pausing(40_000)))))
    assert turns[0].start < 0.5
    assert min(turn.start for turn in turns if turn.start > 7) == pytest.approx(40_006, abs=0.6)
    assert turns[-1].end == pytest.approx(40_012, abs=0.3)
    assert sum(analysed) / RATE == pytest.approx(22, abs=0.1)


def test_frames_go_back_to_their_times_after_several_gaps():
    sound = np.ones(100)
    gap = gap_block(2000, 1)[:, 0]
    cutter = GapCutter(rate=100, frame_seconds=0.01)
    kept = np.concatenate(list(cutter.shortened([gap, sound, gap, gap, sound, gap[:500], sound])))
    whole = np.concatenate([gap, sound, gap, gap, sound, gap[:500], sound])
    assert len(kept) == len(whole) - 100 * cutter.cut_seconds == 2800
    np.testing.assert_array_equal(cutter.positions(np.flatnonzero(kept)), np.flatnonzero(whole))
    np.testing.assert_array_equal(cutter.rows(kept[:, None])[:, 0], whole)


def test_a_gap_beyond_the_limit_is_refused():
    data = muxed("matroska", Track(SPEECH, clock=pausing(1e9)))
    with open_audio(data) as sound, pytest.raises(AudioError, match="over the limit"):
        sound.seconds()
