"""Identifies recordings with sherpa-onnx, on one thread. It runs as a program of its own.

Each recording lies in a folder that is named after its speaker.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from speakerlib.runtime.files import read_json, write_json


def _vector(extractor: Any, file: Path) -> list[float]:
    samples, rate = soundfile.read(file, dtype="float32")
    stream = extractor.create_stream()
    stream.accept_waveform(rate, samples)
    stream.input_finished()
    return extractor.compute(stream)


def _main(network: Path, vectors: Path, folder: Path, out: Path | None = None) -> None:
    """Without `out`, it enrols the folder's speakers and writes their `vectors`."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It holds a copy of ONNX Runtime.
    import sherpa_onnx

    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(network), num_threads=1)
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)
    if out is None:
        people = {own.name: [_vector(extractor, file) for file in own.iterdir()] for own in folder.iterdir()}
        write_json(vectors, {name: np.mean(own, axis=0).tolist() for name, own in people.items()})
        return
    manager = sherpa_onnx.SpeakerEmbeddingManager(extractor.dim)
    for name, vector in read_json(vectors).items():
        manager.add(name, vector)
    names = {file: manager.search(_vector(extractor, file), threshold=-1) for file in sorted(folder.glob("*/*.wav"))}
    out.write_text(json.dumps([{"file": str(file), "speaker": name, "score": 0} for file, name in names.items()]))


if __name__ == "__main__":
    _main(*map(Path, sys.argv[1:]))
