"""The shipped calibration of campplus, on readers whom it has not learnt from."""

import os

import pytest
import soundfile

import speakerlib
from speakerlib.networks.speaker import SpeakerNetwork


@pytest.fixture(scope="module")
def network():
    return os.environ.get("SPEAKERLIB_NETWORK") or pytest.skip("SPEAKERLIB_NETWORK is not set")


def start_of(path, seconds):
    return soundfile.read(path, 16000 * seconds, dtype="float32")[0]


def test_a_household_names_its_members_from_little_of_their_speech(network, readers, monkeypatch):
    names = sorted(readers)[:8]
    home = speakerlib.Recognizer.create("home", network=network)
    for name in names[:4]:
        home.add(name, *(start_of(path, 5) for path in readers[name][0][:3]), sample_rate=16000)
    tests = [(name, start_of(path, 10)) for name in names for path in readers[name][1][:3]]
    heard = []
    embed = SpeakerNetwork.embed_filterbank
    monkeypatch.setattr(
        SpeakerNetwork, "embed_filterbank", lambda own, rows: heard.append(len(rows)) or embed(own, rows)
    )
    members = [(name, samples) for name, samples in tests if name in names[:4]]
    assert sum(home.identify(samples, 16000).speaker == name for name, samples in members) >= len(members) - 1
    assert 160 * sum(heard) < sum(len(samples) for _, samples in members) / 3
    assert not any(home.identify(samples, 16000).accepted for name, samples in tests if name in names[4:])


def test_compare_and_group_tell_readers_apart(network, readers):
    clips = [start_of(readers[name][chapter][0], 6) for name in sorted(readers)[:3] for chapter in (0, 1)]
    assert speakerlib.compare(clips[0], clips[1], 16000, network=network)
    assert not speakerlib.compare(clips[0], clips[2], 16000, network=network)
    voices = [member.speaker for member in speakerlib.group(clips, 16000, network=network)]
    assert voices == [f"voice-{number}" for number in (1, 1, 2, 2, 3, 3)]
