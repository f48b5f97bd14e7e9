"""Galleries, recipes and the blind commands with a tiny network, on synthetic voices."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

import speakerlib
from helpers import TINY, metrics, stored_anywhere
from speakerlib import Recognizer
from speakerlib import builtin as shipped
from speakerlib.kaldi.script import read_script
from speakerlib.networks.speaker import SpeakerNetwork, open_network
from speakerlib.recognition import listening
from speakerlib.recognition.cosine_model import CosineModel
from speakerlib.store.directory import ModelDirectory
from tiny_network import write_network


@pytest.fixture
def network(tmp_path):
    return write_network(tmp_path / "tiny.onnx")


@pytest.fixture
def voices(demo):
    """The files of three people."""
    files = sorted((demo / "data/audio").glob("v*.wav"))
    names = list(dict.fromkeys(path.stem.split("-")[0] for path in files))[:3]
    return {name: [path for path in files if path.stem.startswith(f"{name}-")] for name in names}


@pytest.fixture
def heard(monkeypatch):
    """The number of frames in each run of a network."""
    runs = []
    embed = SpeakerNetwork.embed_filterbank
    monkeypatch.setattr(
        SpeakerNetwork, "embed_filterbank", lambda self, rows: runs.append(len(rows)) or embed(self, rows)
    )
    return runs


def ship_calibration(monkeypatch, network, slope, offset):
    """Makes the tiny network a known one, whose LLR is a line in the cosine."""
    real = shipped._campplus()
    model = CosineModel(slope, (0.0,) * len(real.calibrator.model.weights), offset, (0.01, 0.5))
    signature = tuple(open_network(network).signature.tolist())
    known = replace(real, signature=signature, centre=(0.0,) * 32, telephone=(1e3,) + (0.0,) * 31)
    monkeypatch.setattr(shipped, "_campplus", lambda: replace(known, calibrator=replace(real.calibrator, model=model)))


def gallery(folder, network, voices):
    recognizer = Recognizer.create(folder, network=network)
    for name, files in voices.items():
        recognizer.add(name, *files[:2])
    return recognizer


def test_an_unknown_network_gives_scores_from_its_own_copy(network, voices, cli):
    gallery("home", network, voices)
    network.unlink()
    recognizer = Recognizer("home")
    name, files = next(iter(voices.items()))
    match = recognizer.identify(files[0])
    assert (match.candidate, match.decision, match.llr) == (name, "undecided", None)
    assert recognizer.verify(name, files[0]).score == match.score
    assert recognizer.embed(files[0]).shape == (32,)
    deciding = Recognizer("home", threshold=match.score - 0.2)
    assert [turn.speaker for turn in deciding.timeline(files[0], speakers=1)][:1] == [name]
    speakerlib.archive(files[:1], "archive")
    with pytest.raises(speakerlib.InputError, match="lacks what these models need"):
        deciding.search(name, data="archive")
    deciding.archive(files[:1], "archive")
    assert deciding.search(name, data="archive")[0].score == deciding.search(name, files[:1])[0].score
    stream = deciding.stream(16000)
    stream.feed(soundfile.read(files[0])[0])
    assert stream.match().candidate in voices
    [copy] = Path("home/networks").iterdir()
    shutil.copytree("home", "damaged")
    Path("damaged/networks", copy.name).write_bytes(b"")
    cli("identify models=damaged", files[0], fails="missing or damaged")


def test_vectors_follow_the_edits_of_a_person(network, voices):
    name, files = next(iter(voices.items()))
    recognizer = gallery("home", network, {name: files[:1]})
    before = recognizer.identify(files[2]).score
    recognizer.add(name, files[1])
    assert recognizer.identify(files[2]).score != before
    recognizer.rename(name, "ann")
    recognizer.remove("ann", recording=files[1])
    assert recognizer.identify(files[2]).score == before
    directory = ModelDirectory.open(Path("home"))
    stored = directory.enrolment(directory.index.at(0))
    assert not np.allclose(stored["vector"], stored["vector_phone"])
    recognizer.remove("ann")
    assert not stored_anywhere("home", stored["vector"].tobytes())


@pytest.mark.parametrize(("offset", "pieces"), [(50.0, 1), (-50.0, 2), (1.0, 10)])
def test_the_network_hears_more_only_while_in_doubt(network, voices, heard, monkeypatch, offset, pieces):
    ship_calibration(monkeypatch, network, 0.0, offset)
    monkeypatch.setattr(listening, "_GMM_SURE", np.inf)
    name, files = next(iter(voices.items()))
    recognizer = gallery("home", network, {name: files})
    long = np.concatenate([soundfile.read(path)[0] for path in files * 6])
    heard.clear()
    recognizer.verify(name, long, 16000)
    assert len(heard) == pieces and 150 <= heard[0] <= 250
    heard.clear()
    Recognizer("home", listen="all").verify(name, long, 16000)
    assert sum(heard) >= len(recognizer.features(long, 16000)) > 2000


def test_the_gmm_settles_only_what_it_is_sure_of(network, voices, heard, monkeypatch):
    ship_calibration(monkeypatch, network, 0.0, -50.0)
    name, files = next(iter(voices.items()))
    recognizer = gallery("home", network, {name: files})
    for lead, is_settled in ((0.0, True), (1e3, False)):
        monkeypatch.setattr(listening, "_GMM_SURE", lead)
        heard.clear()
        match = Recognizer("home", c_fa=0.01).identify(files[0])
        assert (not heard) == match.accepted == is_settled and -1 <= match.score <= 1
    assert recognizer.identify(np.zeros(16000), 16000).decision == "too_little_speech"


def test_answers_depend_on_no_batch_thread_or_order(network, voices, monkeypatch):
    ship_calibration(monkeypatch, network, 10.0, -5.0)
    monkeypatch.setattr(listening, "_GMM_SURE", np.inf)
    tests = [path for files in voices.values() for path in files[2:4]]
    one_by_one = list(map(gallery("home", network, voices).rank, tests))
    gallery("reversed", network, dict(reversed(voices.items())))
    together = [answer.matches for answer in Recognizer("reversed", nj=3).rank_all(tests)]
    for ours, theirs in zip(one_by_one, together, strict=True):
        assert [(own.candidate, own.score, own.llr) for own in ours] == [
            (own.candidate, own.score, own.llr) for own in theirs
        ]


def test_compare_and_group_take_a_network(network, voices, monkeypatch):
    (a, _), (b, _) = (files[:2] for files in list(voices.values())[:2])
    assert speakerlib.compare(a, a, network=network).score == pytest.approx(1, abs=1e-5)
    assert speakerlib.compare(a, b, network=network).decision == "undecided"
    labels = [member.speaker for member in speakerlib.group([a, b, a, b], network=network, speakers=2)]
    assert labels == ["voice-1", "voice-2"] * 2
    assert len({member.speaker for member in speakerlib.group([a, a], network=network)} - {None}) >= 1
    ship_calibration(monkeypatch, network, 1000.0, -995.0)
    assert speakerlib.compare(a, a, network=network) and not speakerlib.compare(a, b, network=network)
    assert speakerlib.compare(a, b, network=network).llr == speakerlib.compare(b, a, network=network).llr


def test_a_bad_network_leaves_no_gallery(cli):
    Path("bad.onnx").write_text("no graph")
    cli("create models=home network=bad.onnx", fails="bad.onnx is damaged")
    assert not Path("home").exists()


def test_a_recipe_fuses_vectors_and_publishes_the_network(network, cli):
    cli(
        "run",
        *TINY[:-1],
        "exp=exp",
        f"network={network}",
        "conditions=[]",
        "scorers=[{scorer:{name:fusion,second:vector}},vector]",
    )
    assert metrics("exp/results/vector")["eer_percent"] < 40
    cli(f"embed network={network} data=exp/data/test out=embedded")
    cli("embed models=exp/models data=exp/data/test out=again")
    ours, theirs = (read_script(Path(folder, "xvector.scp")) for folder in ("embedded", "again"))
    assert {entry.read().shape for entry in (*ours.values(), *theirs.values())} == {(32,)}
    for data in ("again", "exp/data/test"):
        cli(f"score models=exp/models scorer=vector data={data} trials=exp/data/trials out={Path(data).name}.txt")
    assert Path("again.txt").read_text() == Path("test.txt").read_text()
