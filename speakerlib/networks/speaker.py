"""A speaker network of 3D-Speaker's or WeSpeaker's kind, which turns a log filterbank into one vector."""

import os
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.audio.sound import as_floats, resampled
from speakerlib.errors import require
from speakerlib.frontend.framing import SIXTEEN_BIT_SCALE
from speakerlib.frontend.mfcc import log_filterbank
from speakerlib.frontend.settings import Mfcc
from speakerlib.frontend.waveform import Waveform
from speakerlib.networks.graph import Graph, runtime
from speakerlib.networks.hub import CAMPPLUS, fetch
from speakerlib.runtime.files import digest, stamp

NetworkName = str | os.PathLike[str]  # campplus, or an ONNX file.

_MOST_BYTES = 1 << 30
_USUAL_BANDS = 80
_FEWEST_FRAMES = 50  # Less speech is repeated, since a network's pooling needs several frames.
_PIECE_FRAMES = 1000  # More speech is embedded in pieces, so that memory does not grow with it.
_KINDS = "give a speaker network of sherpa-onnx's, 3D-Speaker's or WeSpeaker's kind"


def unit(vectors: np.ndarray) -> np.ndarray:
    """Returns each vector with a length of 1. One of zeros stays so."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)


def _filterbank_of(graph: Graph) -> tuple[Mfcc, float]:
    """Returns the options that the network was trained with, and what its samples are multiplied by."""
    shapes = [own.shape for own in graph.inputs]
    takes_frames = len(shapes) == 1 and len(shapes[0]) == 3 and not isinstance(shapes[0][1], int)
    require(takes_frames, f"{graph.name} takes {shapes}, not (batch, frames, bands); {_KINDS}")
    bands = shapes[0][2] if isinstance(shapes[0][2], int) else _USUAL_BANDS
    # Only sherpa-onnx's exports have metadata. The trainers' own differ in the name of their input.
    trainer = graph.metadata.get("framework", "3d-speaker" if graph.inputs[0].name == "feature" else "wespeaker")
    require(trainer in ("3d-speaker", "wespeaker"), f"{graph.name} needs the features of {trainer}; {_KINDS}")
    rate = graph.metadata.get("sample_rate", "16000")
    require(rate.isdecimal(), f"{graph.name} gives its sample rate as {rate}; export it again")
    is_wespeaker = trainer == "wespeaker"
    is_normalised = graph.metadata.get("normalize_samples", "0" if is_wespeaker else "1") != "0"
    options = Mfcc(float(rate), window_type="hamming" if is_wespeaker else "povey", num_mel_bins=bands, num_ceps=bands)
    return options, 1.0 if is_normalised else SIXTEEN_BIT_SCALE


class SpeakerNetwork:
    """Its vectors are float32, and have a length of 1. Threads may share it."""

    def __init__(self, content: bytes, name: str) -> None:
        self.content = content
        self.name = name
        self.digest = digest(content)
        self._graph = Graph(content, name)
        self.options, self._scale = _filterbank_of(self._graph)
        self.signature = self.embed(_fixed_signal(), 16000)  # It tells a network, however that was exported.
        self.dim = len(self.signature)

    def __reduce__(self) -> tuple[Any, ...]:
        return network_of, (self.content, self.name)

    def filterbank(self, samples: np.ndarray, rate: float) -> np.ndarray:
        """Returns (frames, bands), with the mean still in them."""
        blocks = resampled([as_floats(samples)], rate, self.options.sample_frequency)
        return log_filterbank(np.concatenate(list(blocks), dtype=np.float32), self.options, self._scale)

    def embed_filterbank(self, rows: np.ndarray) -> np.ndarray:
        """Returns the vector of at least one row of `filterbank`, in one run."""
        rows = np.resize(rows - rows.mean(axis=0), (max(len(rows), _FEWEST_FRAMES), rows.shape[1]))
        output = self._graph.run(rows[None])
        is_vector = output.ndim >= 2 and 1 < output.size == output.shape[-1]
        require(is_vector, f"{self.name} gives {output.shape}, not one vector for a recording; {_KINDS}")
        require(np.isfinite(output).all(), f"{self.name} gives NaN or infinity; fetch or export it again")
        return unit(output.ravel())

    def embed(self, samples: np.ndarray, rate: float) -> np.ndarray:
        """Returns the vector of some seconds of one channel, as int16 or between -1 and 1."""
        return self.embed_runs([samples], rate)

    def embed_runs(self, runs: Iterable[np.ndarray], rate: float) -> np.ndarray:
        """Returns one vector for several stretches of samples. No frame spans two of them."""
        return self.embed_filterbank(np.concatenate([self.filterbank(run, rate) for run in runs]))

    def embed_frames(self, samples: Waveform, positions: np.ndarray) -> np.ndarray:
        """Returns the vector of what was said at these frames of a `Speech`. There must be one, or any number more."""
        pieces = np.array_split(positions, -(-len(positions) // _PIECE_FRAMES))
        return unit(np.sum([self.embed_runs(samples.runs(piece), samples.rate) for piece in pieces], axis=0))


@cache
def _fixed_signal() -> np.ndarray:
    """Returns a second of a buzz at 16 kHz, whose pitch and loudness move as those of a voice do."""
    times = np.arange(16000) / 16000
    phase = 2 * np.pi * (120 * times + 4 * np.sin(5 * times))
    harmonics = np.arange(1, 56)[:, None]
    levels = (1.1 + np.sin(harmonics / 3 + 20 * times)) / harmonics
    return (0.05 * (levels * np.sin(harmonics * phase)).sum(axis=0)).astype(np.float32)


@lru_cache(maxsize=2)
def network_of(content: bytes, name: str) -> SpeakerNetwork:
    """Returns the network in these bytes. Loading takes longer than most questions, so the latest are kept."""
    return SpeakerNetwork(content, name)


def open_network(name: NetworkName | SpeakerNetwork) -> SpeakerNetwork:
    """Returns the network that a user has named with network=. One that is loaded already is returned as it is."""
    if isinstance(name, SpeakerNetwork):
        return name
    require(isinstance(name, str | os.PathLike), f"network= takes {CAMPPLUS} or an ONNX file, not {name!r}")
    runtime()  # Nothing is downloaded that could not be run.
    return _published(CAMPPLUS) if name == CAMPPLUS else _in_file(os.path.abspath(name), stamp(os.fspath(name)))


@cache
def _published(name: str) -> SpeakerNetwork:
    return network_of(fetch(name), f"the network {name}")


@lru_cache(maxsize=2)
def _in_file(path: str, version: object) -> SpeakerNetwork:
    return network_of(read_network(path, f"{CAMPPLUS} or an ONNX file"), path)


def read_network(path: str, choices: str) -> bytes:
    require(os.path.isfile(path) and os.access(path, os.R_OK), f"{path} cannot be read; give {choices}")
    require(os.path.getsize(path) <= _MOST_BYTES, f"{path} is over the limit of 1 GiB for a network")
    return Path(path).read_bytes()
