"""The background that the package ships. This folder is its model directory, which has no speakers."""

from functools import cache
from pathlib import Path

from speakerlib.networks.speaker import SpeakerNetwork
from speakerlib.recognition.background import CalibratedBackground
from speakerlib.recognition.known_network import KnownNetwork
from speakerlib.runtime.files import read_json
from speakerlib.runtime.options import build
from speakerlib.store.directory import ModelDirectory


@cache
def builtin() -> CalibratedBackground:
    return CalibratedBackground(ModelDirectory.open(Path(__file__).parent))


@cache
def _campplus() -> KnownNetwork:
    return build(KnownNetwork, read_json(Path(__file__).with_name("campplus.json")))


def known_network(network: SpeakerNetwork | None) -> KnownNetwork | None:
    """Returns the shipped calibration of this network, whatever its file is called, or None if there is none."""
    return _campplus() if network and _campplus().is_of(network) else None
