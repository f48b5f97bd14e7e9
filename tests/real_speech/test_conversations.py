"""Timelines of real meetings, calls and news."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import speakerlib

STEP = 0.01  # Seconds.


@pytest.fixture(scope="module")
def timelines(conversations):
    recordings = sorted(path for path in conversations.iterdir() if path.suffix in (".flac", ".opus"))
    return {path.stem: speakerlib.diarize(path) for path in recordings}


def reference_turns(path):
    rows = [line.split() for line in path.read_text().splitlines()]
    return [(row[7], float(row[3]), float(row[3]) + float(row[4])) for row in rows]


def activity(turns, seconds):
    """Returns a row for each speaker, with a 1 for each step in which they speak."""
    speakers = sorted({speaker for speaker, _, _ in turns})
    active = np.zeros((len(speakers), round(seconds / STEP)))
    for speaker, start, end in turns:
        active[speakers.index(speaker), round(start / STEP) : round(end / STEP)] = 1
    return active


def test_the_diarization_error_rate(conversations, timelines):
    """It counts overlap, and has no collar."""
    errors = speech = 0
    for name, timeline in timelines.items():
        truth = activity(reference_turns(conversations / f"{name}.rttm"), timeline.seconds)
        found = activity([(turn.speaker, turn.start, turn.end) for turn in timeline], timeline.seconds)
        shared = truth @ found.T
        right = shared[linear_sum_assignment(shared, maximize=True)].sum()
        errors += np.maximum(truth.sum(axis=0), found.sum(axis=0)).sum() - right
        speech += truth.sum()
    assert errors / speech < 0.43  # 0.2.0 has 0.412.


def test_timelines(timelines, pinned):
    turns = {
        name: [value for turn in timeline for value in (turn.speaker, turn.start, turn.end)]
        for name, timeline in timelines.items()
    }
    pinned(turns, abs=0.05)
