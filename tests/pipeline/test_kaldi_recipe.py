import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from helpers import metrics, read_scores, run_sh, snapshot, write
from speakerlib import Recognizer
from speakerlib.gmm.model import DiagGmm
from speakerlib.kaldi.data_dir import read_clips


def test_kaldi_recipe_from_audio_through_a_launcher(egs):
    before = snapshot(".")
    assert "EER %" in run_sh(*egs, "train_data=data/train", "--cmd", "run.pl --mem 1G", "--exp", "my $exp; x").stdout
    assert sorted(os.listdir()) == ["data", "my $exp; x", "shared", "steps", "utils"]
    assert before.items() <= snapshot(".").items()
    assert len(snapshot("data")) + len(snapshot("shared")) == len(before)
    assert Recognizer("my $exp; x/models").is_calibrated
    assert "failed; see" in run_sh(*egs, "--cmd", "utils/run.pl", check=False).stderr


def test_kaldi_recipe_sees_changed_audio_and_trials(egs, cli, monkeypatch):
    monkeypatch.setenv("NAME", "mine")
    shutil.copy(read_clips(Path("data/test"))["voice0000-test00"].source, "mine.wav")
    write(
        "data/test/wav.scp",
        re.sub(r"(?m)^(voice0000-test00) .*", r"\1 cat $NAME.wav |", Path("data/test/wav.scp").read_text()),
    )
    write("data/trials", "voice0000 voice0000-test00\n")
    command = ["run", *egs, "train_data=data/train", "exp=exp", "conditions=[]", "scorer=gmm"]
    assert "no error rates" in cli(*command).out
    before = read_scores("exp/results/gmm/scores")
    shutil.copy(read_clips(Path("data/test"))["voice0001-test00"].source, "mine.wav")
    cli("score", *command[1:], fails="--stage 0")
    assert cli(*command).err.count("starting from") == 1
    assert read_scores("exp/results/gmm/scores") != before
    write("data/trials", "voice0000 nobody\n")
    cli(*command, fails=["data/trials", "nobody"])


@pytest.mark.parametrize("raw", [True, False])
def test_an_imported_ubm_gives_kaldis_likelihoods(egs, cli, kaldi, raw):
    write("conf/mfcc.conf", "--sample-frequency=8000\n--num-ceps=20\n--high-freq=3700\n--dither=0\n")
    write("conf/vad.conf", "--vad-energy-threshold=5.5\n")
    write("ubm/delta_opts", "--delta-window=2 --delta-order=1\n")
    kaldi(f"""for set in enroll test; do
        compute-mfcc-feats --config=conf/mfcc.conf scp:data/$set/wav.scp ark:- | copy-feats --compress={str(raw).lower()} ark:- ark,scp:$set.ark,data/$set/feats.scp
        compute-vad --config=conf/vad.conf scp:data/$set/feats.scp ark,scp:$set.vad,data/$set/vad.scp
        add-deltas $(cat ubm/delta_opts) scp:data/$set/feats.scp ark:- | apply-cmvn-sliding --center=true --cmn-window=300 ark:- ark:- |
            select-voiced-frames ark:- scp:data/$set/vad.scp ark:$set.final
    done; gmm-global-init-from-feats --num-gauss=9 --num-iters=3 --binary=false ark:enroll.final ubm/final.dubm""")
    if not raw:
        kaldi("rm data/*/feats.scp data/*/vad.scp")
    cli("run", *egs, "ubm=ubm/final.dubm", "exp=exp")
    theirs, ours = (
        np.array(kaldi(f"gmm-global-get-frame-likes --average=true {pair} ark,t:-").split()[1::2], float)
        for pair in ("ubm/final.dubm ark:test.final", "exp/models/final.dubm scp:exp/features/test/feats.scp")
    )
    np.testing.assert_allclose(ours, theirs, atol=2e-3)
    assert metrics("exp/results/gmm")["system"]["norm"] == "none"
    assert (
        Recognizer("exp/models").identify(read_clips(Path("data/enroll"))["voice0003-enroll00"].source).candidate
        == "voice0003"
    )


def test_kaldi_recipe_takes_finished_features(demo, cli):
    folders = [f"{name}_data={demo}/features/{name}" for name in ("train", "enroll", "test")]
    cli("run recipe=kaldi exp=exp em.num_gauss=16", f"trials={demo}/data/trials", *folders)
    assert read_scores("exp/results/gmm/scores") == read_scores(demo / "results/gmm/scores")


def test_raw_features_and_audio_mix_only_with_known_options(egs, cli, kaldi):
    write("conf/mfcc.conf", "--sample-frequency=8000\n--htk-compat=true\n")
    kaldi("""for set in train enroll test; do
        compute-mfcc-feats --sample-frequency=8000 scp:data/$set/wav.scp ark,scp:$set.ark,data/$set/feats.scp
        compute-vad scp:data/$set/feats.scp ark,scp:$set.vad,data/$set/vad.scp
    done""")
    command = ["run", *egs, "train_data=data/train", "exp=exp", "em.num_gauss=4"]
    cli(*command, fails=["--htk-compat", "mfcc_conf=none"])
    cli(*command, "mfcc_conf=none")
    cli("identify models=exp/models", read_clips(Path("data/test"))["voice0000-test00"].source, fails="unknown")
    for name in ("test", "enroll"):
        kaldi(f"sed -i 1d data/{name}/feats.scp")
        cli(*command, "mfcc_conf=none", fails=[f"feats.scp of {name}_data", f"voice0000-{name}00"])
    kaldi("rm data/test/{feats,vad}.scp")
    cli(*command, "mfcc_conf=none", fails="some only audio")


def test_a_sweeps_points_use_kaldis_conf_files_as_single_runs_do(egs, cli):
    write("conf/mfcc.conf", "--sample-frequency=8000\n--num-ceps=9\n")
    cli("run -m exp=exp train_data=data/train em.num_gauss=4 conditions=[] scorer=gmm features=kaldi_sid,tuned", *egs)
    dims = [DiagGmm.read(path).dim for path in sorted(Path("exp/sweep").glob("*/ubm/final.dubm"))]
    assert dims == [27, 40]


def test_scores_that_point_the_wrong_way_give_no_decisions(egs, cli):
    swapped = re.sub(
        r"(non)?target", lambda label: "target" if label[1] else "nontarget", Path("data/trials").read_text()
    )
    write("data/trials", swapped)
    assert "no decisions" in cli("run exp=exp train_data=data/train em.num_gauss=8 conditions=[] scorer=gmm", *egs).err
    assert not Recognizer("exp/models").is_calibrated


def test_run_sh_sources_the_egs_folders_path_sh(egs):
    write("tools/sph2pipe", '#!/bin/bash\ncat "${@: -1}"\n').chmod(0o755)
    write("path.sh", "export PATH=$PWD/tools:$PATH:$NEVER_SET\n[ -f nowhere ] && . nowhere\nstage=9\nexport LC_ALL=C\n")
    write(
        "data/test/wav.scp",
        re.sub(r"(?m) (.*)$", r" sph2pipe -f wav \1 |", Path("data/test/wav.scp").read_text(), count=2),
    )
    run_sh(*egs, "train_data=data/train", "--exp", "exp", "--stop-stage", "1", "conditions=[]")
    assert "voice0000-test00" in Path("exp/features/test/feats.scp").read_text()


def test_the_conf_beside_the_features_wins(egs, cli):
    write("conf/mfcc.conf", "--num-ceps=9\n")
    write("data/enroll/conf/mfcc.conf", "--num-ceps=11\n")
    command = ["run features=kaldi_sid --cfg", *egs]
    assert "num_ceps: 11" in cli(*command).out
    assert "num_ceps: 11" in cli("features data=data/enroll features=kaldi_sid --cfg").out
    assert "num_ceps: 9" in cli(*command, "mfcc_conf=conf/mfcc.conf").out
    write("data/test/conf/mfcc.conf", "--num-ceps=12\n")
    cli(*command, fails=["data/enroll/conf/mfcc.conf", "data/test/conf/mfcc.conf", "differ"])


@pytest.mark.parametrize(
    ("chain", "wrong", "right"),
    [
        ("cat", [], "features.norm=none"),
        (
            "apply-cmvn-sliding --center=true --cmn-window=300 ark:- ark:-",
            ["features.norm=none"],
            "features.norm=sliding",
        ),
        (
            "apply-cmvn-sliding --center=true --cmn-window=300 --norm-vars=true ark:- ark:-",
            [],
            "features.norm_vars=true",
        ),
    ],
)
def test_a_ubm_that_does_not_fit_is_refused_with_the_setting_to_change(egs, cli, kaldi, chain, wrong, right):
    write("conf/mfcc.conf", "--sample-frequency=8000\n")
    kaldi(f"""for set in enroll test; do
        compute-mfcc-feats --config=conf/mfcc.conf scp:data/$set/wav.scp ark,scp:$set.ark,data/$set/feats.scp
        compute-vad scp:data/$set/feats.scp ark,scp:$set.vad,data/$set/vad.scp
        rm data/$set/wav.scp
    done
    add-deltas --delta-window=3 scp:data/enroll/feats.scp ark:- | {chain} | select-voiced-frames ark:- scp:data/enroll/vad.scp ark:final
    gmm-global-init-from-feats --num-gauss=16 --num-iters=4 ark:final final.dubm""")
    command = ["run ubm=final.dubm exp=exp", *egs]
    cli(*command, *wrong, fails=["does not fit", right])
    cli(*command, right)
    assert metrics("exp/results/gmm")["eer_percent"] < 40
