"""tests/data/format1 and its figures must never be regenerated."""

import json
import shutil
from pathlib import Path

import pytest

from helpers import CHECKOUT, snapshot, stored_anywhere, write
from speakerlib import Recognizer
from speakerlib.recognition.calibrator import stored_calibrators
from speakerlib.runtime.files import fingerprint
from speakerlib.store.directory import ModelDirectory

STORED = CHECKOUT / "tests/data/format1"


@pytest.fixture(autouse=True)
def copy(here):
    shutil.copytree(STORED / "models", "models")


def test_it_opens_whole_and_unchanged(cli):
    before = snapshot("models")
    expected = json.loads((STORED / "answers.json").read_text())
    matches = Recognizer("models").rank(STORED / "test.wav", top=9)
    assert [match.candidate for match in matches] == list(expected)
    for match, figures in zip(matches, expected.values(), strict=True):
        assert {name: getattr(match, name) for name in figures} == pytest.approx(figures, abs=2e-3)
    assert "Ana María\t4\t1682" in cli("speakers models=models").out
    cli("export models=models speaker=voice0001 out=speaker.gmm")
    assert snapshot("models") == before


def test_its_calibration_gives_the_stored_ratios():
    [calibrated] = stored_calibrators(ModelDirectory.open(Path("models")))
    for score, ratio in json.loads((STORED / "expected.json").read_text()).values():
        assert calibrated.calibration.weights[0] * score + calibrated.calibration.offset == pytest.approx(
            ratio, abs=1e-4
        )


def test_its_first_edit_migrates_everything():
    write("models/converted/gmm-0123456789abcdef/shifts.ark", "voice0003")
    old, before = ModelDirectory.open(Path("models")), Recognizer("models").rank(STORED / "test.wav", top=3)
    speakers = list(old.index)
    Recognizer("models").remove("voice0003")
    new = ModelDirectory.open(Path("models"))
    assert (old.version, new.version) == (1, 3)
    assert (list(new.index), new.background) == (speakers[:3], old.background)
    after = Recognizer("models").rank(STORED / "test.wav")
    assert [(m.candidate, m.score, m.llr) for m in after] == [(m.candidate, m.score, m.llr) for m in before]
    assert not stored_anywhere("models", b"voice0003")
    assert Recognizer("models").add("Ana María", STORED / "test.wav") == 1
    assert Recognizer("models").verify("Ana María", STORED / "test.wav").score > before[0].score


def test_a_recipe_knows_whether_it_has_been_edited():
    manifest = json.loads(Path("models/manifest.json").read_text())
    write("models/.made.json", json.dumps({"key": "run", "manifest": fingerprint(manifest)}))
    assert ModelDirectory.open(Path("models")).manifest.origin == "run"
    del manifest["speakers"]["voice0001"]
    write("models/manifest.json", json.dumps(manifest))
    assert ModelDirectory.open(Path("models")).manifest.origin is None
