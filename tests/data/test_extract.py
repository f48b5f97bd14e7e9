import json
from pathlib import Path

import numpy as np
import pytest

from helpers import (
    FEATURES,
    SCORE,
    audio_dir,
    babble,
    lists,
    read_features,
    read_scores,
    snapshot,
    write,
)
from speakerlib.data.extract import make_features
from speakerlib.errors import InputError
from speakerlib.evaluation.ranking import REJECTED
from speakerlib.frontend.settings import FrontEnd
from speakerlib.runtime.engine import Engine


def test_raw_vad_selects_frames_and_must_fit(cli):
    write("raw", "[\n 0 0\n 1 1\n 2 2\n 3 3\n 4 4 ]\n")
    write("vad", "[ 1 0 1 1 0 1 ]\n")
    write("data/feats.scp", "u raw\n")
    write("data/utt2spk", "u s\n")
    write("data/vad.scp", "u vad[1:5]\n")
    cli(f"{FEATURES} features=kaldi_sid")
    assert read_features("out")["u"][:, 0].tolist() == [-1, 0, 2]
    cli("train_ubm data=data out=ubm", fails=["vad.scp", "speakerlib features data=data"])
    cli(FEATURES, fails="features=kaldi_sid")
    write("data/vad.scp", "u vad[0:3]\n")
    cli(f"{FEATURES} features=kaldi_sid", fails=["vad.scp:1: u", "4 VAD decisions for 5 frames"])


@pytest.mark.parametrize("preset", ["tuned", "kaldi_sid"])
def test_silence_is_named_counted_and_rejected(cli, preset):
    audio_dir(
        "data", {"a-1": babble(3), "b-1": babble(3, seed=1), "c-silent": np.zeros(16000), "a-tiny": np.ones(5) / 2}
    )
    assert "2 utterances hold no speech" in cli(f"features data=data out=test features={preset}").err
    cli("train_ubm data=test out=ubm em.num_gauss=2")
    cli("enroll data=test ubm=ubm/final.dubm out=models")
    write("trials", "a a-1 target\nb a-1 nontarget\nc a-1 nontarget\na c-silent nontarget\na a-tiny target\n")
    assert "c-silent" in cli(SCORE).err
    assert [score == REJECTED for score in read_scores().values()] == [False, False, True, True, True]
    cli("evaluate scores=scores trials=trials out=metrics")
    assert json.loads(Path("metrics/metrics.json").read_text())["rejected_trials"] == 3
    cli("identify models=models data=test out=answers")
    assert read_scores("answers")["c-silent", "unknown"] == REJECTED


def test_another_front_end_is_refused_with_both_sides_named(noisy, cli):
    cli(f"{FEATURES} features=mfcc39_cmvn")
    cli("features data=data out=test features=kaldi_sid")
    cli("train_ubm data=out out=ubm em.num_gauss=2")
    cli("enroll data=test ubm=ubm/final.dubm out=models", fails=["test", "ubm/final.dubm", "different front ends"])
    cli("enroll data=out ubm=ubm/final.dubm out=models")
    cli("identify models=models data=test out=answers", fails=["test", "models", "different front ends"])


def test_users_folders_are_never_overwritten(noisy, cli):
    lists("other", {"a": "data/a-1.wav"})
    before = snapshot(".")
    cli("features data=data out=data", fails="another folder")
    cli("features data=data out=other", fails="did not write")
    assert snapshot(".") == before
    cli(FEATURES)
    write("out/notes", "mine")
    cli(FEATURES)
    assert Path("out/notes").read_text() == "mine"
    assert len(list(Path("out").glob("*.ark"))) == 1


def test_features_keep_the_times_of_their_frames(cli):
    write("raw", "[\n 0 0\n 1 1\n 2 2\n 3 3\n 4 4 ]\n")
    write("vad", "[ 0 1 1 0 1 ]\n")
    write("data/feats.scp", "u raw\n")
    write("data/utt2spk", "u s\n")
    write("data/vad.scp", "u vad\n")
    cli(f"{FEATURES} features=kaldi_sid")
    assert Path("out/utt2spans").read_text() == "u 1 3 4 5\n"


def test_a_data_directory_refuses_each_side(noisy):
    with pytest.raises(InputError, match="a line in segments"):
        make_features(noisy, Path("out"), FrontEnd(), Engine(1), "each")
