"""A segmentation network of pyannote's kind, which finds up to three speakers, and their overlap, in 10 s.

See Plaquet and Bredin, "Powerset multi-class cross entropy loss for neural speaker diarization".
"""

import os
from functools import lru_cache

import numpy as np

from speakerlib.errors import require
from speakerlib.frontend.waveform import Waveform
from speakerlib.networks.graph import Graph, runtime
from speakerlib.networks.hub import SEGMENTATION, fetch
from speakerlib.networks.speaker import NetworkName, read_network
from speakerlib.runtime.files import digest, stamp

WINDOW_FRAMES = 1000  # Of 10 ms.

_LEAST_CHANCE = 0.4  # The network misses more speech than it invents.
_FRAME_SAMPLES = 160
_OUTPUT_STEP = 270  # Samples between the network's own frames.
_OUTPUT_FRAMES = 589
_OUTPUT_DELAY = 295  # Samples by which the middle of its first frame lies after that of the front end's.
# The speakers of each class: nobody, each one alone, and each pair.
_POWERSET = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], bool)


class Segmenter:
    def __init__(self, content: bytes, name: str) -> None:
        self.content = content
        self.digest = digest(content)
        self._graph = Graph(content, name)
        self._problem = f"{name} is no segmentation network; give pyannote's segmentation-3.0 as an ONNX file"
        shapes = [own.shape for own in self._graph.inputs]
        require(len(shapes) == 1 and len(shapes[0]) == 3 and shapes[0][2] != 80, self._problem)

    def __reduce__(self) -> tuple[object, ...]:
        return Segmenter, (self.content, self._graph.name)

    def activity(self, samples: Waveform, first: int) -> np.ndarray:
        """Returns (3, WINDOW_FRAMES): whether each speaker is heard in each frame from this one on, at 16 kHz."""
        window = samples.read(first * _FRAME_SAMPLES, (first + WINDOW_FRAMES) * _FRAME_SAMPLES)
        output = self._graph.run(window[None, None])
        require(output.shape == (1, _OUTPUT_FRAMES, len(_POWERSET)), self._problem)
        nearest = np.rint((np.arange(WINDOW_FRAMES) * _FRAME_SAMPLES - _OUTPUT_DELAY) / _OUTPUT_STEP).astype(int)
        return (np.exp(output[0]) @ _POWERSET > _LEAST_CHANCE).take(nearest, axis=0, mode="clip").T


def open_segmenter(file: NetworkName | None) -> Segmenter:
    """Returns the network that a user has named with segmenter=, or else the published one."""
    require(isinstance(file, str | os.PathLike | None), f"segmenter= takes an ONNX file, not {file!r}")
    runtime()  # Nothing is downloaded that could not be run.
    return _opened(None, None) if file is None else _opened(os.path.abspath(file), stamp(os.fspath(file)))


@lru_cache(maxsize=2)
def _opened(path: str | None, version: object) -> Segmenter:
    if path is None:
        return Segmenter(fetch(SEGMENTATION), "the segmentation network")
    return Segmenter(read_network(path, "an ONNX file"), path)
