import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from conftest import SMALL_DEMO
from helpers import CHECKOUT, OWN_VENV, read_features, read_scores, snapshot, write
from speakerlib import Recognizer
from speakerlib.gmm.model import DiagGmm
from speakerlib.kaldi.data_dir import read_clips
from speakerlib.kaldi.lists import read_pairs
from speakerlib.scorers.registry import create_scorer
from speakerlib.steps.experiment import Product

TINY = [*SMALL_DEMO, "prepare.speakers=4", "prepare.background_speakers=4", "scorer=gmm"]


def run_sh(*words, check=True):
    done = subprocess.run([CHECKOUT / "run.sh", *words], env=OWN_VENV, capture_output=True, text=True)
    assert (done.returncode == 0) == check, done.stderr
    return done


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def test_the_demo_compares_scorers_and_says_it_is_synthetic(demo):
    results = {path.name: metrics(path) for path in (demo / "results").iterdir()}
    assert results.keys() == {"gmm", "linear", "mllr", "cascade", "dmm", "hddmm", "hddm"}
    assert len({result["eer_percent"] for result in results.values()}) > 2
    assert all(
        0 < result["eer_percent"] < 35 < result["identification"]["accuracy_percent"] for result in results.values()
    )
    page = (demo / "report.html").read_text()
    assert all(title in page for title in ("synthetic", "DET curves", "N-best", "Error against time", "Scores of mllr"))


def test_run_sh_by_stages_equals_speakerlib_run(demo):
    exp, settings = "é, x=1 y", [*SMALL_DEMO[1:], "scorer=mllr"]
    run_sh("--exp", exp, "--stop-stage=2", "--nj", "3", *settings)
    assert Path(exp, "ubm/final.dubm").read_bytes() == (demo / "ubm/final.dubm").read_bytes()
    assert not Path(exp, "results").exists()
    assert "run from --stage 2" in run_sh("--exp", exp, "--stage", "3", *settings, "em.seed=1", check=False).stderr
    assert "EER %" in run_sh("--exp", exp, "--stage", "3", *settings).stdout
    assert Path(exp, "results/mllr/scores").read_text() == (demo / "results/mllr/scores").read_text()
    assert os.listdir() == [exp]


@pytest.mark.parametrize(
    "words", [["--stage", "x"], ["--stage"], ["--stage", "4", "--stop-stage", "2"], ["--what"], ["--cmd", "no.pl"]]
)
def test_run_sh_refuses_bad_options(words):
    assert run_sh(*words, check=False).stderr.splitlines()[-1].startswith("run.sh: error: ")


def test_each_option_reruns_exactly_its_stages(cli, monkeypatch):
    made, make = [], Product.make
    monkeypatch.setattr(Product, "make", lambda self, fill: make(self, lambda out: (made.append(self.kind), fill(out))))
    monkeypatch.setattr("speakerlib.steps.evaluate.conclude", lambda experiment: None)
    stages = ["data", "features", "ubm", "models", "scores"]
    front_end = (
        "delta_order=2 delta_window=3 drop_c0=false norm=sliding norm_vars=true norm_window=99 norm_before_vad=true"
    )
    front_end += " mfcc.num_ceps=12 mfcc.dither=1 mfcc.sample_frequency=4000 vad.frames_context=1"
    first_stage = {
        "nj=1": 0,
        **dict.fromkeys(["nj=2", "p_target=0.1", "c_fa=2", "threshold=1", "em.seed=0"], 5),
        **dict.fromkeys(
            ["top_c=2", "selector=sq", "norm=z", "norm_top=9", "top=2", "scorer.relevance=4", "scorer=mllr"], 4
        ),
        "cohort_size=5": 3,
        **{
            f"em.{change}": 2
            for change in ("num_gauss=8", "num_iters=1", "num_frames=999", "variance_floor=0.1", "seed=1")
        },
        **{f"features.{change}": 1 for change in front_end.split()},
        "channel=0": 1,
        "prepare.seed=1": 0,
    }
    for change, first in first_stage.items():
        made.clear()
        cli("run", *TINY, "exp=exp", change)
        assert list(dict.fromkeys(made)) == stages[first:], change
        if first == 4:
            cli("score", *TINY, "exp=exp")  # The point's own results have replaced the base's.


def test_a_rerun_keeps_speakers_that_the_user_added(cli):
    cli("run", *TINY, "exp=exp")
    Recognizer("exp/models").add("mine", "exp/data/audio/stranger0000-strangers00.wav")
    assert "models.2" in cli("run", *TINY, "exp=exp", "em.num_gauss=8").out
    assert "mine" in Recognizer("exp/models").speakers


@pytest.fixture
def egs(demo):
    """A Kaldi egs folder, with the demo's data directories."""
    for name in ("train", "enroll", "test"):
        shutil.copytree(demo / "data" / name, f"data/{name}")
    shutil.copy(demo / "data/trials", "data/trials")
    # Like Kaldi's launchers, this one pastes its arguments into a shell line.
    write(
        "shared/utils/run.pl", '#!/bin/bash\n[[ $1 == --mem ]] && shift 2\nlog=$1\nshift\nbash -c "( $* ) >$log 2>&1"\n'
    ).chmod(0o755)
    write("shared/steps/__init__.py", "raise SystemExit('the egs folder must not be imported')")
    for name in ("steps", "utils"):
        os.symlink(f"shared/{name}", name)
    return ["recipe=kaldi", "enroll_data=data/enroll", "test_data=data/test", "trials=data/trials"]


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
    command = ["run", *egs, "train_data=data/train", "exp=exp"]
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


def test_voxceleb_recipe(demo, cli):
    files = {}
    for path in sorted((demo / "data/audio").glob("[bv]*-[te][rn]*.wav")):
        speaker, take = path.stem.split("-")
        files[f"{speaker}/-a_b{take[-1]}/00001.wav"] = speaker
        write(f"vox/{'test' if speaker[0] == 'v' else 'dev'}/wav/{speaker}/-a_b{take[-1]}/00001.wav", path.read_bytes())
    tested = [name for name in files if name[0] == "v"]
    write(
        "vox/veri_test2.txt",
        "".join(f"{int(files[a] == files[b])} {a} {b}\n" for a in tested[::2] for b in tested[1::2]),
    )
    cli("run recipe=voxceleb corpus=vox exp=exp")
    assert next(iter(read_scores("exp/results/gmm/scores"))) == ("voice0000--a_b0-00001", "voice0000--a_b1-00001")
    assert all(speaker.startswith("background") for speaker in read_pairs(Path("exp/data/train/utt2spk")).values())
    assert metrics("exp/results/gmm")["eer_percent"] < 35
    cli("run recipe=voxceleb corpus=vox exp=exp scorer=cascade scorer.n_best=1", fails="target models")


def test_folder_recipe_on_an_untidy_folder(demo, cli):
    names, audio = ["Ana María", "Bo <b>", "100%", "李 雷"], demo / "data/audio"
    for number, name in enumerate(names):
        for path in sorted(audio.glob(f"voice000{number}-*"))[:10]:
            write(f"people/{name}/take {path.name}", path.read_bytes())
    os.symlink(Path("people/100%/take voice0002-test00.wav").absolute(), "people/100%/link.wav")
    os.symlink("nowhere", "people/100%/broken.wav")
    os.symlink("..", "people/100%/loop")
    soundfile.write("people/Bo <b>/half.FLAC", soundfile.read(audio / "voice0001-test19.wav", 4000)[0], 8000)
    soundfile.write("people/Bo <b>/silent.wav", np.zeros(48000), 48000)
    soundfile.write("people/Bo <b>/nan.wav", np.append(np.ones(9000) / 2, np.nan), 8000, "FLOAT")
    soundfile.write("people/Bo <b>/slow.wav", np.ones(9000) / 2, 800)
    soundfile.write("people/100%/again.flac", *soundfile.read(audio / "voice0002-test01.wav", dtype="int16"))
    soundfile.write("people/100%/take voice0002-test02.mp3", *soundfile.read(audio / "voice0002-test02.wav"))
    write("people/100%/half copied.flac", Path("people/100%/again.flac").read_bytes()[:9000])
    for stray in (
        "notes.txt",
        "Ana María/photo.jpg",
        "Ana María/photo.RAW",
        "Ana María/._take.wav",
        "Ana María/memo.m4a",
        "empty/.DS_Store",
    ):
        write(f"people/{stray}", "no audio")
    before = snapshot("people/Ana María")
    os.symlink("people/exp", "exp")  # The experiment lies inside the corpus.
    printed, skipped = vars(cli("run recipe=folder corpus=people exp=exp")).values()
    assert "up to date" in cli("features recipe=folder corpus=people exp=exp").err
    assert "added 0 of 10" in cli("add models=exp/models", "speaker=李 雷", "people/李 雷").out
    assert "test audio stayed out" in printed
    assert "test audio stayed out" in Path("exp/report.html").read_text()
    assert "6 audio files were skipped" in printed
    assert "memo.m4a" in skipped
    assert "nan.wav: it holds NaN" in skipped
    train, test = (
        {os.path.realpath(clip.source) for clip in read_clips(Path("exp/data", name)).values()}
        for name in ("train", "test")
    )
    assert not train & test
    assert len(train | test) == 41
    assert snapshot("people/Ana María") == before
    recognizer = Recognizer("exp/models")
    assert sorted(recognizer.speakers) == sorted(names)
    assert recognizer.identify(audio / "voice0003-enroll00.wav").speaker == "李 雷"
    strangers = [recognizer.identify(path).speaker for path in audio.glob("background*")]
    assert strangers.count(None) > 0.8 * len(strangers)


def test_folder_recipe_with_one_recording_each_and_a_background(demo, cli):
    for number in range(2):
        write(f"people/p{number}/only.wav", (demo / f"data/audio/voice000{number}-enroll00.wav").read_bytes())
    for path in (demo / "data/audio").glob("background*"):
        write(f"others/{path.name}", path.read_bytes())
    write("others/p1/more.wav", (demo / "data/audio/voice0001-enroll01.wav").read_bytes())
    printed = cli("run recipe=folder corpus=people background=others exp=exp").out
    assert "flatter" in printed
    assert "of the same name: p1" in printed
    assert metrics("exp/results/gmm")["system"]["norm"] == "zt"
    assert all("background" in key for key in read_features("exp/features/train"))
    top_c = cli("verify models=exp/models speaker=p0 people/p0/only.wav top_c=5").out
    assert top_c == cli("verify models=exp/models speaker=p0 people/p0/only.wav").out
    cli("remove models=exp/models speaker=p1")
    assert not any(b"more.wav" in data for data in snapshot("exp/models").values())
    cli("run recipe=folder corpus=people/p0 exp=exp", fails="at least two speakers")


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
    cli("run -m exp=exp train_data=data/train em.num_gauss=4 features=kaldi_sid,tuned", *egs)
    dims = [DiagGmm.read(path).dim for path in sorted(Path("exp/sweep").glob("*/ubm/final.dubm"))]
    assert dims == [27, 38]


def test_a_scorer_option_reaches_every_listed_scorer_that_takes_it(cli):
    command = ["run exp=exp", *TINY[:-1], "scorer.relevance=2"]
    cli(*command, "scorers=[gmm,linear,mllr,cascade]")
    scorers = {path.name: create_scorer(metrics(path)["system"]["scorer"]) for path in Path("exp/results").iterdir()}
    assert [scorers["gmm"].relevance, scorers["linear"].relevance, scorers["cascade"].fine.relevance] == [2, 2, 2]
    cli(*command, "scorers=[mllr]", fails="scorer.relevance")


def test_a_rerun_remakes_deleted_scores_and_takes_its_own_ubm(cli):
    cli("run", *TINY, "exp=exp")
    before = read_scores("exp/results/gmm/scores")
    for settings in ([], ["ubm=exp/ubm/final.dubm"]):
        for path in ("exp/results/gmm/scores", "exp/models/final.dubm"):
            Path(path).unlink()
        cli("run", *TINY, "exp=exp", *settings)
        assert read_scores("exp/results/gmm/scores") == before
        assert Recognizer("exp/models").speakers


def test_scores_that_point_the_wrong_way_give_no_decisions(egs, cli):
    swapped = re.sub(
        r"(non)?target", lambda label: "target" if label[1] else "nontarget", Path("data/trials").read_text()
    )
    write("data/trials", swapped)
    assert "no decisions" in cli("run exp=exp train_data=data/train em.num_gauss=8", *egs).err
    assert not Recognizer("exp/models").is_calibrated
