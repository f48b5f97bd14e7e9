"""The suite that compares timelines with networks to sherpa-onnx's. Run as a program, this module is that peer."""

import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import soundfile

from speakerlib.benchmark.inputs import Inputs
from speakerlib.benchmark.suites import HOUR, MINUTE, Suite, command
from speakerlib.benchmark.timer import Workload, report_work, run
from speakerlib.networks.segmentation import open_segmenter
from speakerlib.networks.speaker import open_network

_PEER = "sherpa-onnx, 600 s"
_PEER_THRESHOLD = 0.6
# sherpa-onnx reads these facts about the segmentation network from the file's metadata.
_METADATA = {
    "sample_rate": "16000",
    "window_size": "160000",
    "receptive_field_size": "991",
    "receptive_field_shift": "270",
    "num_speakers": "3",
    "powerset_max_classes": "2",
    "num_classes": "7",
}


def write_networks(folder: Path, network: str) -> tuple[Path, Path]:
    """Returns the files of the speaker network and the segmentation network, which both programs are given."""
    import onnx

    folder.mkdir(parents=True, exist_ok=True)
    speaker, segmenter = folder / "speaker.onnx", folder / "segmenter.onnx"
    speaker.write_bytes(open_network(network).content)
    model = onnx.load_from_string(open_segmenter(None).content)
    onnx.helper.set_model_props(model, _METADATA)
    onnx.save(model, segmenter)
    return speaker, segmenter


def timeline_suite(inputs: Inputs, network: str) -> Suite:
    speaker, segmenter = write_networks(inputs.folder / "timeline-networks", network)
    peer = partial(run, sys.executable, "-m", __name__, speaker, segmenter, inputs.recording(10 * MINUTE, voices=5))
    rows = [Workload(_PEER, peer)]
    for seconds, against in ((10 * MINUTE, {"x sherpa-onnx": _PEER}), (HOUR, {}), (10 * HOUR, {})):
        file = inputs.recording(seconds, voices=5)
        name = f"timeline, {seconds} s"
        rows.append(command(name, "timeline", file, against=against, network=speaker, segmenter=segmenter))
    return "A conversation of five voices with networks, on one thread", [replace(row, once=True) for row in rows]


def _main(speaker: str, segmenter: str, file: str) -> None:
    import sherpa_onnx as sherpa

    pyannote = sherpa.OfflineSpeakerSegmentationPyannoteModelConfig(model=segmenter)
    config = sherpa.OfflineSpeakerDiarizationConfig(
        segmentation=sherpa.OfflineSpeakerSegmentationModelConfig(pyannote=pyannote, num_threads=1),
        embedding=sherpa.SpeakerEmbeddingExtractorConfig(model=speaker, num_threads=1),
        clustering=sherpa.FastClusteringConfig(num_clusters=-1, threshold=_PEER_THRESHOLD),
    )
    diarization = sherpa.OfflineSpeakerDiarization(config)
    start = time.perf_counter()
    diarization.process(soundfile.read(file, dtype="float32")[0])
    report_work(time.perf_counter() - start)


if __name__ == "__main__":
    _main(*sys.argv[1:])
