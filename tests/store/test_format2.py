"""tests/data/format2 and its answers must never be regenerated."""

import json
import shutil

import pytest

from helpers import CHECKOUT, snapshot, stored_anywhere
from speakerlib import Recognizer, System

STORED = CHECKOUT / "tests/data/format2"


@pytest.fixture(params=["own", "builtin"])
def answers(request):
    """Copies a gallery of 0.2.0 to models/, and returns what that release answered."""
    if request.param == "builtin" and not (STORED / "builtin/final.dubm").exists():
        background = CHECKOUT / "speakerlib/builtin"
        shutil.copytree(background / "cohort", "models/cohort")
        shutil.copytree(background / "fitted", "models/fitted")
        shutil.copy(background / "final.dubm", "models")
    shutil.copytree(STORED / request.param, "models", dirs_exist_ok=True)
    return json.loads((STORED / "answers.json").read_text())[request.param]


def assert_ranking(expected, system=None):
    matches = Recognizer("models", system=system).rank(STORED / "test.wav", top=9)
    assert [match.candidate for match in matches] == list(expected)
    is_builtin = Recognizer("models").costs.c_fa > 1
    for match, figures in zip(matches, expected.values(), strict=True):
        if is_builtin and system is None:  # Its calibration has been replaced since.
            assert bool(match.accepted) >= (figures["decision"] == "accept")
            assert not match.accepted or match.candidate == "Ana María"  # She is speaking.
            figures = {"score": figures["score"]}
        assert {name: getattr(match, name) for name in figures} == pytest.approx(figures, abs=2e-3)


def test_it_opens_whole_and_unchanged(cli, answers):
    before = snapshot("models")
    assert_ranking(answers["stored"])
    assert_ranking(answers["by gmm"], System("gmm"))
    cli("speakers models=models out=speakers.json")
    with open("speakers.json") as file:
        listed = [f"{row['speaker']}\t{row['recordings']}\t{row['frames']}" for row in json.load(file)]
    assert listed == answers["speakers"]
    cli("export models=models speaker=voice0001 out=speaker.gmm")
    assert snapshot("models") == before


def test_converting_it_keeps_its_answers(cli, answers):
    cli("convert models=models")
    assert_ranking(answers["stored"])


def test_it_knows_the_recordings_that_it_has(answers):
    assert Recognizer("models").add("Ana María", STORED / "added.wav") == 0
    assert_ranking(answers["stored"])


def test_edits_give_the_answers_of_the_release(answers):
    assert Recognizer("models").add("Ana María", STORED / "added.wav", STORED / "new.wav") == 1
    assert_ranking(answers["after add"])
    assert Recognizer("models").add("Ana María", STORED / "added.wav", STORED / "new.wav") == 0
    Recognizer("models").remove("voice0001")
    assert_ranking(answers["after remove"])
    assert not stored_anywhere("models", b"voice0001")
