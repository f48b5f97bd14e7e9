"""One rule for the system and one for decisions, whichever way they are asked for."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from helpers import TINY, metrics, read_scores, write
from speakerlib import Recognizer, System
from speakerlib.recognition.provenance import provenance_of


@pytest.fixture
def normalised(demo, audio, cli):
    """Models that are calibrated for zt-normalised scores."""
    cli(f"score models=models data={demo}/features/test trials={demo}/data/trials out=zt norm=zt")
    cli(f"calibrate models=models scores=zt trials={demo}/data/trials norm=zt default=true")


@pytest.mark.parametrize(
    ("words", "choice", "settled"),
    [
        ("", System(), "gmm norm=zt"),
        ("top_c=2", System(top_c=2), "gmm norm=zt top_c=2"),
        ("norm=none", System(norm="none"), "gmm norm=none"),
        ("scorer=linear", System("linear"), "linear norm=none"),
        ("scorer=linear norm=z", System("linear", norm="z"), "linear norm=z"),
        ("scorer.relevance=4", System({"name": "gmm", "relevance": 4}), "gmm scorer.relevance=4 norm=none"),
    ],
)
def test_every_interface_chooses_the_same_system(demo, audio, normalised, cli, words, choice, settled):
    path, score = audio("voice0002-test03"), f"score models=models data={demo}/features/test trials=trials out=scores"
    write("trials", "voice0002 voice0002-test03\n")
    cli(f"{score} scorer={settled}")
    expected = pytest.approx(read_scores()["voice0002", "voice0002-test03"], abs=1e-5)
    cli(f"{score} {words}")
    assert read_scores()["voice0002", "voice0002-test03"] == expected
    cli(f"identify models=models data={demo}/features/test out=answers top=8 {words}")
    assert read_scores("answers")["voice0002-test03", "voice0002"] == expected
    cli(f"verify models=models speaker=voice0002 out=out.json {words}", path)
    assert json.loads(Path("out.json").read_text())[0]["score"] == expected
    assert Recognizer("models", system=choice).verify("voice0002", path).score == expected


def test_a_users_recipe_may_ask_for_the_plain_settings(cli):
    recipe = "# @package _global_\ndefaults: [demo, /tuned@_global_, _self_, {override /features: tuned}]\n"
    write("mine/recipe/tuned.yaml", recipe)
    write("mine/recipe/plain.yaml", recipe + "norm: none\nselector: exact\n")
    for name, expected in (("tuned", ["hash", "s"]), ("plain", ["exact", "none"])):
        cli(
            f"run --config-dir mine recipe={name} exp=exp", *TINY[1:], "prepare.background_speakers=20", "conditions=[]"
        )
        assert [metrics("exp/results/gmm")["system"][key] for key in ("selector", "norm")] == expected


def test_undecided_never_reads_as_accepted(audio, cli):
    people, path = Recognizer("models", system=System("linear")), audio("voice0001-enroll00")
    for match in (people.identify(path), people.verify("voice0001", path), people.verify("voice0005", path)):
        assert (match.decision, match.accepted, match.speaker) == ("undecided", None, None)
    first = cli("identify models=models scorer=linear", path).out.splitlines()[1].split("\t")
    assert (first[1], first[-1]) == ("unknown", "undecided")


@pytest.mark.parametrize("settings", [{}, {"p_target": 0.6}, {"p_target": 0.999}, {"threshold": -99}])
def test_too_little_speech_is_never_accepted(audio, settings):
    click = np.random.default_rng(0).normal(0, 0.3, 800)
    syllable = soundfile.read(audio("voice0001-enroll00"))[0][4000:4800]
    people = Recognizer("models", **settings)
    for sound in (click, np.pad(click, 8000), syllable, np.zeros(9000)):
        for match in (people.identify(sound, 8000), people.verify("voice0001", sound, 8000)):
            assert (match.decision, match.accepted, match.speaker) == ("too_little_speech", False, None)


def test_a_person_under_two_names_is_not_unknown(audio):
    people = Recognizer("models")
    for name in ("twin", "triplet"):
        people.add(name, *(audio(f"voice0001-enroll0{n}") for n in range(4)))
    match = people.identify(audio("voice0001-enroll00"))
    assert match.speaker in ("voice0001", "twin", "triplet")
    assert match.p_unknown < 0.1 < match.probability < 0.5


def test_models_of_single_utterances_are_one_candidate(demo, audio, cli):
    keys = Path(demo / "features/enroll/utt2spk").read_text().split()[::2]
    tests = Path(demo / "features/test/utt2spk").read_text().split()[::20]
    write("trials", "".join(f"{a} {b} {'non' * (a[:9] != b[:9])}target\n" for a in keys for b in tests))
    cli(f"enroll data={demo}/features/enroll ubm={demo}/ubm/final.dubm out=models trials=trials")
    cli(f"score models=models data={demo}/features/test trials=trials out=scores")
    cli("calibrate models=models scores=scores trials=trials")
    people, path = Recognizer("models"), audio("voice0001-enroll00")
    ranked = people.rank(path, top=99)
    assert (ranked[0].speaker, len(ranked)) == ("voice0001", 8)
    assert sum(match.probability for match in ranked) + ranked[0].p_unknown == pytest.approx(1)
    assert people.verify("voice0001", path).llr == pytest.approx(ranked[0].llr)


def test_a_recipe_counts_owners_as_identify_does(egs, cli):
    keys = Path("data/enroll/utt2spk").read_text().split()[::2]
    write("data/trials", "".join(f"{key} voice0000-test00\n" for key in ["voice0000", *keys]))
    cli("run exp=exp train_data=data/train em.num_gauss=8 scorer=gmm", *egs)
    cli("identify models=exp/models data=exp/features/test out=answers")
    assert metrics("exp/results/gmm")["identification"] == json.loads(Path("answers.metrics.json").read_text())


def test_calibrate_stores_the_system_that_made_the_scores(demo, audio, cli):
    calibrate = f"calibrate models=models scores=scores trials={demo}/data/trials"
    cli(f"score models=models data={demo}/features/test trials={demo}/data/trials out=scores norm=zt")
    if provenance_of(Path("scores")) is None:
        pytest.skip("this file system has no extended attributes")
    cli(calibrate, "norm=s", fails=["another system", "norm=zt"])
    cli(calibrate, "scorer=mllr", fails="another system")
    cli(calibrate)
    assert Recognizer("models", system=System("gmm", norm="zt")).is_calibrated

    cli(f"train_ubm data={demo}/features/enroll out=ubm em.num_gauss=2")
    cli(f"enroll data={demo}/features/enroll ubm=ubm/final.dubm out=other")
    cli(calibrate.replace("models=models", "models=other"), fails="another UBM")

    Path("scores").write_bytes((demo / "results/mllr/scores").read_bytes())
    assert "does not record" in cli(calibrate, "scorer=mllr").err
