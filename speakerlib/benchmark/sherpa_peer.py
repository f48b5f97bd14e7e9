"""Identifies recordings with sherpa-onnx, on one thread. It runs as a program of its own.

Each recording lies in a folder that is named after its speaker.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from speakerlib.benchmark.timer import report_work
from speakerlib.runtime.files import read_json, write_json


def _vector(extractor: Any, file: Path) -> list[float]:
    samples, rate = soundfile.read(file, dtype="float32")
    stream = extractor.create_stream()
    stream.accept_waveform(rate, samples)
    stream.input_finished()
    return extractor.compute(stream)


def _main(network: Path, enrolment: Path, tests: Path, out: Path) -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It holds a copy of ONNX Runtime.
    import sherpa_onnx

    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(network), num_threads=1)
    enrolled = network.parents[2] / f"{network.stem}-sherpa.json"
    if not enrolled.exists():
        extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)
        people = {own.name: [_vector(extractor, file) for file in own.iterdir()] for own in enrolment.iterdir()}
        write_json(enrolled, {name: np.mean(vectors, axis=0).tolist() for name, vectors in people.items()})
    start = time.perf_counter()
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)
    manager = sherpa_onnx.SpeakerEmbeddingManager(extractor.dim)
    for name, vector in read_json(enrolled).items():
        manager.add(name, vector)
    names = {file: manager.search(_vector(extractor, file), threshold=-1) for file in sorted(tests.glob("*/*.wav"))}
    report_work(time.perf_counter() - start)
    out.write_text(json.dumps([{"file": str(file), "speaker": name, "score": 0} for file, name in names.items()]))


if __name__ == "__main__":
    _main(*map(Path, sys.argv[1:]))
