import pickle
import sys

import kaldi_native_fbank
import numpy as np
import pytest
from onnx import external_data_helper, helper, numpy_helper

from speakerlib.data.speech import speech_of_voice
from speakerlib.errors import InputError
from speakerlib.frontend import waveform
from speakerlib.frontend.settings import FrontEnd, Mfcc
from speakerlib.networks.speaker import open_network
from tiny_network import SHERPA, graph_bytes, write_network

NOISE = np.random.default_rng(0).normal(0, 0.1, 32000).astype(np.float32) * np.linspace(0, 1, 32000, dtype=np.float32)


@pytest.mark.parametrize(
    ("metadata", "input_name", "window", "scale"),
    [
        (SHERPA, "x", "povey", 1),
        ({}, "feature", "povey", 1),
        ({}, "feats", "hamming", 32768),
        ({"framework": "wespeaker", "normalize_samples": "0"}, "feats", "hamming", 32768),
    ],
)
def test_the_filterbank_is_the_trainers(tmp_path, metadata, input_name, window, scale):
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.frame_opts.window_type = window
    options.mel_opts.num_bins = 80
    oracle = kaldi_native_fbank.OnlineFbank(options)
    oracle.accept_waveform(16000, (NOISE * scale).tolist())
    expected = [oracle.get_frame(number) for number in range(oracle.num_frames_ready)]
    network = open_network(write_network(tmp_path / "n.onnx", metadata, input_name))
    np.testing.assert_allclose(network.filterbank(NOISE, 16000), expected, atol=2e-3)


def test_the_frames_of_a_speech_give_the_vector_of_their_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(waveform, "_IN_MEMORY_BYTES", 1000)
    network = pickle.loads(pickle.dumps(open_network(write_network(tmp_path / "n.onnx"))))
    speech = speech_of_voice(NOISE, 16000, FrontEnd(), None, keep_samples=True)
    vector = network.embed_frames(speech.samples, np.arange(50, 150))
    np.testing.assert_allclose(vector, network.embed(NOISE[8000 : 149 * 160 + 400], 16000), atol=1e-6)
    assert np.linalg.norm(network.embed_frames(speech.samples, np.array([3, 9]))) == pytest.approx(1)


def test_gaps_and_the_outside_are_read_as_silence():
    samples = waveform.Waveform(Mfcc(sample_frequency=1000))
    list(samples.watching([np.float32([1, 2, 3]), np.int16([16384])]))
    samples.restore_gaps({0.002: 0.003})
    assert len(samples) == 7
    assert samples.read(-1, 8).tolist() == [0, 1, 2, 0, 0, 0, 3, 0.5, 0]


IDENTITY = [helper.make_node("Identity", ["x"], ["y"])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (graph_bytes(IDENTITY, {})[:40], "damaged"),
        (graph_bytes(IDENTITY, {}), "not one vector"),
        (graph_bytes(IDENTITY, {}, shape=("N", 1, "T")), "not .batch, frames, bands"),
        (graph_bytes(IDENTITY, {}, metadata={"framework": "nemo"}), "features of nemo"),
    ],
    ids=["empty", "cut", "frames out", "samples in", "nemo"],
)
def test_a_bad_file_gets_one_line(tmp_path, capfd, content, message):
    (tmp_path / "n.onnx").write_bytes(content)
    with pytest.raises(InputError, match=message):
        open_network(tmp_path / "n.onnx")
    assert capfd.readouterr() == ("", "")


def test_a_graph_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weights = numpy_helper.from_array(np.ones((80, 8), np.float32), "weights")
    (tmp_path / "other").write_bytes(weights.raw_data)
    external_data_helper.set_external_data(weights, "other")
    weights.ClearField("raw_data")
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["peak"], axes=[1], keepdims=0),
        helper.make_node("MatMul", ["peak", "weights"], ["y"]),
    ]
    (tmp_path / "n.onnx").write_bytes(graph_bytes(nodes, {"weights": weights}))
    with pytest.raises(InputError, match="in one ONNX file"):
        open_network("n.onnx")


def test_a_missing_file_or_extra_says_what_to_do(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="give campplus or an ONNX file"):
        open_network(tmp_path / "absent.onnx")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"pip install \"\.\[network\]\""):
        open_network("campplus")
