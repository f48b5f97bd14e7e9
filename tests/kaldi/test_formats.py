import io
import os
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import random_gmm, read_archive, read_features, write, write_features
from speakerlib.data.dataset import Dataset
from speakerlib.data.names import display_name, speaker_id
from speakerlib.errors import InputError
from speakerlib.frontend.kaldi_conf import read_conf
from speakerlib.gmm.model import DiagGmm
from speakerlib.kaldi import lists
from speakerlib.kaldi.data_dir import read_clips
from speakerlib.kaldi.matrix import read_object
from speakerlib.kaldi.script import read_script
from speakerlib.kaldi.spelling import EVERY_ID
from speakerlib.kaldi.trials import Trials, read_scores, read_trials, scores_of, write_scores, write_trials
from speakerlib.runtime.engine import Engine

IDS = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=20)
MATRIX = np.arange(200, dtype="f").reshape(10, 20)


def entry(line):
    return read_script(write("x.scp", f"key {line}\n"))["key"]


@pytest.mark.parametrize(
    ("command", "mark"),
    [
        ("copy-feats scp:in/feats.scp ark,scp:", b"FM "),
        ("copy-feats scp:in/feats.scp ark,t,scp:", b" ["),
        ("copy-feats --compress=true scp:in/feats.scp ark,scp:", b"CM "),
        ("copy-feats --compress=true scp:in/feats.scp ark,scp:", b"CM2 "),
        ("copy-feats --compress=true --compression-method=5 scp:in/feats.scp ark,scp:", b"CM3 "),
        ("compute-cmvn-stats scp:in/feats.scp ark,scp:", b"DM "),
    ],
)
def test_kaldis_matrices_read_as_kaldi_reads_them(kaldi, command, mark):
    random = np.random.default_rng(0)
    shapes = [(1, 1), (8, 5), (9, 5), (16, 16), (100, 39), (33, 72)]
    write_features("in", {f"é{n}-0": random.normal(3, 10, shape).astype("f") for n, shape in enumerate(shapes)})
    kaldi(
        f"mkdir out plain; {command}out/feats.ark,out/feats.scp; copy-feats scp:out/feats.scp ark,scp:plain/feats.ark,plain/feats.scp"
    )
    assert mark in Path("out/feats.ark").read_bytes()
    expected = read_features("plain")
    for matrices in (read_features("out"), dict(read_archive(Path("out/feats.ark")))):
        assert list(matrices) == list(expected)
        for key, matrix in matrices.items():
            np.testing.assert_allclose(matrix, expected[key], rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("part", ["3:5", "0:11", "0:12", "9:9", "2:4,5:19", ":,0:3", "1:2,:"])
def test_ranges_equal_kaldis(kaldi, part):
    place = write_features("in", {"a-0": MATRIX}).joinpath("feats.scp").read_text().split()[1]
    ours = entry(f"{place}[{part}]").read()
    kaldi("copy-feats scp:x.scp ark:copy.ark")
    np.testing.assert_array_equal(ours, dict(read_archive(Path("copy.ark")))["key"])
    np.testing.assert_array_equal(ours, entry(f"copy-matrix {place} - |[{part}]").read())


@pytest.mark.parametrize("part", ["0:13", "5:3", "10:11", "0:9,0:20", "-1:3", "a", "1"])
def test_bad_ranges_are_errors(part):
    write_features("in", {"a-0": MATRIX})
    with pytest.raises(InputError, match=r"x.scp:1: key"):
        entry(f"in/feats.ark:4[{part}]").read()


def test_batches_mix_archives_orders_and_kinds():
    matrices = {f"u-{n}": MATRIX[: n + 1] + n for n in range(6)}
    lines = write_features("in", matrices).joinpath("feats.scp").read_text().splitlines()
    doubles = write_features("doubles", {"u-9": MATRIX.astype(float)}).joinpath("feats.scp").read_text()
    for listed in ([lines[n] for n in (3, 4, 0, 2, 5)], [lines[1], doubles]):
        data = Dataset(write("mixed/feats.scp", "\n".join(listed)).parent)
        (batch,) = data.batches(data.entries)
        for key, frames in zip(data.entries, batch.load(20, "").split(), strict=True):
            np.testing.assert_array_equal(frames, matrices.get(key, MATRIX))


@pytest.mark.parametrize("binary", ["true", "false"])
def test_diag_gmm_goes_through_kaldi(kaldi, binary):
    gmm = random_gmm(np.random.default_rng(0), 2041, 3)
    write("ours", gmm.to_bytes())
    kaldi(f"gmm-global-copy --binary={binary} ours theirs")
    copy = DiagGmm.read(Path("theirs"))
    for name in ("weights", "means", "variances"):
        np.testing.assert_allclose(getattr(copy, name), getattr(gmm, name), rtol=2e-6)


def test_importing_kaldi_io_leaves_no_trace():
    code = "import os; e = dict(os.environ); from speakerlib.kaldi.writing import _kaldi_io as k; k(); assert os.environ == e"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, env={"PATH": os.defpath})
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def sample_objects():
    codes = bytes(range(90))
    return [
        b"\0BFM " + struct.pack("<bibi", 4, 2, 4, 3) + MATRIX[0, :6].tobytes(),
        b"\0BDV " + struct.pack("<bi", 4, 2) + np.ones(2).tobytes(),
        b"\0BCM " + struct.pack("<ffii", -1, 2, 9, 2) + codes[:34],
        b"\0BCM2 " + struct.pack("<ffii", -1, 2, 3, 2) + codes[:12],
        b"\0BCM3 " + struct.pack("<ffii", -1, 2, 3, 2) + codes[:6],
        b" [\n 1 2.5\n -3 4e2 ]",
    ]


@st.composite
def damaged(draw, originals):
    data = bytearray(draw(st.sampled_from(originals)))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 4))] = draw(
            st.binary(max_size=4) | st.sampled_from([b"\xff\xff\xff\x7f", b" ", b"\n", b"nan"])
        )
    return bytes(data)


@pytest.mark.parametrize("data", sample_objects())
def test_every_truncated_object_is_an_error(data):
    assert read_object(io.BytesIO(data)).size
    for end in range(len(data)):
        with pytest.raises(InputError):
            read_object(io.BytesIO(data[:end]))


@given(st.lists(damaged(sample_objects()), min_size=10, max_size=10))
def test_a_damaged_object_is_finite_data_or_an_error(objects):
    for data in objects:
        write("data/x", data)
        dataset = Dataset(write("data/feats.scp", "u data/x\n").parent)
        with suppress(InputError):
            values = next(dataset.batches(["u"])).load(dataset.dim, "").values
            assert np.isfinite(values).all()
            assert values.size <= len(data)


@given(st.data())
def test_a_damaged_model_is_a_valid_one_or_an_error(data):
    whole = random_gmm(np.random.default_rng(0), 2, 2).to_bytes()
    text = (
        b"<DiagGMM>\n<WEIGHTS> [ 0.5 0.5 ]\n<MEANS_INVVARS> [\n 1 2\n 3 4 ]\n<INV_VARS> [\n 1 1\n 2 2 ]\n</DiagGMM>\n"
    )
    with pytest.raises(InputError):
        DiagGmm.read(write("x", whole[: data.draw(st.integers(0, len(whole) - 2))]))
    for _ in range(10):
        with suppress(InputError):
            gmm = DiagGmm.read(write("x", data.draw(damaged([whole, text]))))
            assert np.isfinite(gmm.peak_costs).all()


@given(st.data())
def test_damaged_lists_parse_or_name_their_file(data):
    write("wav.scp", "r x.wav\n")
    readers = {
        b"a u target\nb u nontarget\n": read_trials,
        b"1 a/b/1.wav c/d/2.wav\n0 a/b/1.wav e/f/3.wav\n": read_trials,
        b"a u 1.5\nb u -2e3\n": read_scores,
        b"a x.ark:12[3:5,1:2]\nb cat y |\n": read_script,
        b"a r 0.5 1.5\nb r 2 -1 1\n": lambda path: read_clips(path.parent),
        b"--num-ceps=20 # c\n--snip-edges=false\n": lambda path: read_conf(path, "mfcc"),
    }
    for original, reader in readers.items():
        assert reader(write("segments", original))
        try:
            reader(write("segments", data.draw(damaged([original]))))
        except InputError as error:
            assert "segments" in str(error)


def test_sizes_beyond_the_file_or_the_limits_are_refused(monkeypatch):
    for header in (
        b"\0BFM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 2**31 - 1),
        b"\0BCM " + struct.pack("<ffii", 0, 1, 2**30, 2**30),
    ):
        with pytest.raises(InputError, match="truncated or damaged"):
            read_object(io.BytesIO(header + bytes(100)))
    with pytest.raises(InputError, match="limits are 16384"):
        DiagGmm(np.full(20000, 1 / 20000), np.zeros((20000, 1)), np.ones((20000, 1)))
    with pytest.raises(InputError, match=r"x:2: the line is over the limit"):
        lists.read_table(write("x", "a b\n" + "c" * 2 * lists.MAX_LINE))
    monkeypatch.setattr("speakerlib.kaldi.sources.MAX_COMMAND_OUTPUT", 1 << 20)
    with pytest.raises(InputError, match="more than the limit"):
        entry("yes |").read()


@given(st.lists(st.tuples(IDS, IDS, st.floats(-1e9, 1e9) | st.floats(-2, 2), st.booleans()), min_size=1, max_size=30))
def test_trials_and_scores_round_trip(rows):
    models, utterances, scores, labels = map(list, zip(*rows, strict=True))
    trials = Trials(models, utterances, np.arange(len(rows)), np.arange(len(rows)), np.array(labels))
    write_trials(Path("trials"), trials)
    write_scores(Path("scores"), trials, np.array(scores))
    (scored, values), again = read_scores(Path("scores"), EVERY_ID), read_trials(Path("trials"), known=EVERY_ID)
    for copy in (scored, again):
        assert [copy.name(i) for i in range(len(copy))] == [trials.name(i) for i in range(len(trials))]
    assert again.is_target.tolist() == labels
    np.testing.assert_allclose(values, scores, atol=7e-7, rtol=0)


@pytest.mark.parametrize("mapped", [map, Engine(3).map])
def test_long_lists_cross_block_borders(monkeypatch, mapped):
    monkeypatch.setattr(lists, "_BLOCK", 50)
    monkeypatch.setattr("speakerlib.kaldi.columns._WRITE_BYTES", 500)
    lines = [f"model{n % 7} utterance-with-a-long-name{n % 31} target" for n in range(200)]
    trials = read_trials(write("trials", "\n".join(lines)), mapped)
    assert [f"{trials.name(i)} target" for i in range(len(trials))] == lines
    write_scores(Path("scores"), trials, np.arange(200.0), mapped)
    assert Path("scores").read_text().splitlines() == [line.replace("target", f"{n:f}") for n, line in enumerate(lines)]
    with pytest.raises(InputError, match=r"trials:201: expected 3 fields"):
        read_trials(write("trials", "\n".join([*lines, "a b", *lines, "c"])), mapped)


@given(st.text(min_size=1).map(str.strip).filter(bool))
def test_any_name_is_one_field_and_comes_back(name):
    key = speaker_id(name)
    assert key.split() == [key]
    assert speaker_id(display_name(key)) == key


def test_voxceleb_lists_get_kaldis_ids():
    trials = read_trials(
        write("trials", "1 id1/a-_b/00001.wav id1/-x/00002.wav\n0 id1/a-_b/00001.wav id2/y/00001.wav\n")
    )
    assert [trials.name(0), trials.is_target.tolist()] == ["id1-a-_b-00001 id1--x-00002", [True, False]]
    assert read_trials(write("trials", "id1/a/1.wav id2/b/2.wav\n")).name(0) == "id1-a-1 id2-b-2"
    assert read_trials(write("trials", "Bob Bob/1.wav\n")).name(0) == "Bob Bob/1.wav"
    scores = write("scores", "id1/a-_b/00001.wav id2/y/00001.wav -1\nid1/a-_b/00001.wav id1/-x/00002.wav 2\n")
    assert scores_of(trials, scores).tolist() == [2, -1]
