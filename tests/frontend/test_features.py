from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm, rankdata

from helpers import FEATURES, PLAIN, assert_same_features, audio_dir, lists, read_features, write
from speakerlib.errors import InputError
from speakerlib.frontend.chain import features_of_cepstra, features_of_samples
from speakerlib.frontend.settings import FrontEnd, Mfcc, Vad, require_same_front_end
from speakerlib.frontend.vad import loud_frames
from speakerlib.kernels.buffers import aligned_copy

SID = """compute-mfcc-feats --dither=0 {mfcc} scp:data/wav.scp ark,scp:$PWD/mfcc.ark,mfcc.scp
    compute-vad {vad} scp:mfcc.scp ark,scp:$PWD/vad.ark,vad.scp
    mkdir -p kaldi
    add-deltas {deltas} scp:mfcc.scp ark:- | apply-cmvn-sliding --center=true --cmn-window=300 {cmvn} ark:- ark:- |
        select-voiced-frames ark:- scp:vad.scp ark,scp:kaldi/feats.ark,kaldi/feats.scp"""


@pytest.mark.parametrize(
    "conf",
    [
        "",
        "--num-ceps=30\n--num_mel_bins=30 # both spellings\n--high-freq=-200\n--low-freq=40\n--snip-edges=false",
        "--num-ceps=5\n--num-ceps=16\n--use-energy=false\n--window-type=hamming\n--cepstral-lifter=0",
        "--frame-length=20\n--frame-shift=7.3\n--high-freq=3700\n--raw-energy=false\n--window-type=blackman\n--blackman-coeff=0.4",
        "--frame-length=32\n--remove-dc-offset=false\n--preemphasis-coefficient=0\n--window-type=hanning",
        "--frame-length=64\n--energy-floor=1e7\n--window-type=rectangular\n--vtln-warp=1\n--vtln-low=200\n--snip-edges",
        "--window-type=sine\n--frame-length=8\n--frame-shift=15\n--num-mel-bins=13\n--snip-edges=false",
    ],
)
def test_mfccs_equal_kaldis(noisy, cli, kaldi, conf):
    write("mfcc.conf", conf + "\n")
    kaldi(
        "mkdir kaldi; compute-mfcc-feats --dither=0 --config=mfcc.conf scp:data/wav.scp ark,scp:kaldi/feats.ark,kaldi/feats.scp"
    )
    cli(f"{FEATURES} {PLAIN} mfcc_conf=mfcc.conf")
    assert_same_features("out", "kaldi", 5e-3)


def test_kaldi_sid_equals_kaldis_chain_from_audio_and_from_raw_features(noisy, cli, kaldi):
    kaldi(SID.format(mfcc="", vad="", deltas="--delta-window=3", cmvn=""))
    assert "from wav.scp" in cli(f"{FEATURES} features=kaldi_sid features.mfcc.dither=0").err
    assert_same_features("out", "kaldi", 5e-3)
    kaldi("cp mfcc.scp data/feats.scp; cp vad.scp data/")
    assert "from Kaldi's feats.scp" in cli(f"{FEATURES} features=kaldi_sid").err
    assert_same_features("out", "kaldi", 1e-4)
    assert not Path("out/vad.scp").exists()
    assert "from wav.scp" in cli(f"{FEATURES} features=mfcc24_warp").err
    assert (
        kaldi("feat-to-dim scp:out/feats.scp -; feat-to-len scp:out/feats.scp ark,t:- | diff -b - out/utt2num_frames")
        == "24\n"
    )


def test_raw_features_serve_a_ubm_without_mean_removal(noisy, cli, kaldi):
    kaldi(SID.format(mfcc="", vad="", deltas="--delta-window=3", cmvn=""))
    kaldi(
        """rm data/wav.scp; cp mfcc.scp data/feats.scp; cp vad.scp data/
        add-deltas --delta-window=3 scp:mfcc.scp ark:- |
            select-voiced-frames ark:- scp:vad.scp ark,scp:kaldi/feats.ark,kaldi/feats.scp"""
    )
    cli(f"{FEATURES} features=kaldi_sid features.norm=none")
    assert_same_features("out", "kaldi", 1e-4)


def test_digital_silence_is_dithered_as_kaldi_does_by_default(cli, kaldi):
    audio_dir("data", {"a-1": np.zeros(160000)})
    kaldi("mkdir kaldi; compute-mfcc-feats scp:data/wav.scp ark,scp:kaldi/feats.ark,kaldi/feats.scp")
    cli(f"{FEATURES} features=kaldi_sid features.delta_order=0 features.norm=none features.vad.method=none")
    ours = read_features("out")["a-1"]
    theirs = read_features("kaldi")["a-1"]
    assert (abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 0.3 * theirs.std(axis=0)).all()
    np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.15)


def test_records_may_differ_in_dither_and_between_the_default_detectors(caplog):
    stored = FrontEnd(vad=Vad("gaussians")).record()
    del stored["first_channel"]
    require_same_front_end(FrontEnd(Mfcc(dither=1), Vad("speech"), first_channel=True).record(), "a", stored, "b")
    assert "features.vad.method=gaussians" in caplog.text and "ubm=MODELS/final.dubm" in caplog.text
    with pytest.raises(InputError, match="method=threshold against method=gaussians"):
        require_same_front_end(FrontEnd().record(), "a", stored, "b")


def test_vad_conf_delta_opts_and_sliding_variance_equal_kaldis(noisy, cli, kaldi):
    write(
        "vad.conf",
        "--vad-energy-threshold=9.5\n--vad-energy-mean-scale=0.45\n--vad-frames-context=2\n--vad-proportion-threshold=0.6\n",
    )
    write("ubm/delta_opts", "--delta-window=2 --delta-order=3\n")
    kaldi(SID.format(mfcc="", vad="--config=vad.conf", deltas="$(cat ubm/delta_opts)", cmvn="--norm-vars=true"))
    cli(f"{FEATURES} vad_conf=vad.conf ubm=ubm/final.dubm features.norm_vars=true features.mfcc.dither=0")
    assert_same_features("out", "kaldi", 2e-3)


@pytest.mark.parametrize(
    "option",
    [
        "--htk-compat=true",
        "--vtln-warp=0.9",
        "--round-to-power-of-two=false",
        "--num-cepz=3",
        "--num-ceps=a",
        "num-ceps=3",
    ],
)
def test_other_options_are_refused_by_name(noisy, cli, option):
    write("mfcc.conf", f"# A comment\n{option}\n")
    cli(f"{FEATURES} mfcc_conf=mfcc.conf", fails=["mfcc.conf:2", option])


def test_dither_is_honoured_and_seeded():
    front_end = FrontEnd(Mfcc(dither=1.0), Vad("none"), norm="none")
    first, second = (features_of_samples(np.zeros(8000, "f"), front_end)[:, 0] for _ in range(2))
    assert first.tolist() == second.tolist()
    assert first.mean() == pytest.approx(np.log(400), abs=0.1)


def normalise(frames, **options):
    front_end = FrontEnd(delta_order=0, **options)
    return features_of_cepstra(aligned_copy(frames), frames.shape[1], np.ones(len(frames), bool), front_end)


@pytest.mark.parametrize(("count", "span"), [(1, 101), (50, 101), (400, 101), (77, 2), (77, 15), (77, 16), (77, 17)])
def test_warping_and_cmvn_equal_float64(count, span):
    frames = np.random.default_rng(0).normal(1, 3, (count, 19)).round(1).astype("f")
    window = min(span, count)
    starts = np.clip(np.arange(count) - window // 2, 0, count - window)
    ranks = np.array([rankdata(frames[start : start + window], axis=0)[t - start] for t, start in enumerate(starts)])
    np.testing.assert_allclose(
        normalise(frames, norm="warp", norm_window=span), norm.ppf((ranks - 0.5) / window), atol=1e-6
    )
    centred = frames - frames.mean(axis=0)
    np.testing.assert_allclose(normalise(frames, norm="utterance"), centred, atol=1e-5)
    np.testing.assert_allclose(
        normalise(frames, norm="utterance", norm_vars=True),
        centred / np.maximum(frames.std(axis=0), 1e-5),
        atol=1e-5,
    )


@pytest.mark.parametrize("gain", [0, 6])
def test_two_gaussian_vad_finds_the_loud_frames_at_any_level(gain):
    random = np.random.default_rng(0)
    loud = random.random(1000) < 0.3
    energies = (gain + np.where(loud, random.normal(17, 1.2, 1000), random.normal(9, 0.5, 1000))).astype("f")
    energies[:300], loud[:300] = -15.9, False  # Digital silence must not count as the quiet Gaussian.
    assert (loud_frames(energies[:, None], Vad("gaussians")) == loud).all()


@pytest.mark.parametrize(("preset", "dim"), [("mfcc24_warp", 24), ("mfcc39_cmvn", 39), ("tuned", 40)])
def test_presets_are_normalised_and_independent_of_company_and_jobs(noisy, cli, preset, dim):
    cli(f"{FEATURES} features={preset} nj=3")
    cli(f"features data={lists('one', {'b-1': 'data/b-1.wav'})} out=alone features={preset} nj=1")
    frames = read_features("alone")["b-1"]
    np.testing.assert_array_equal(frames, read_features("out")["b-1"])
    np.testing.assert_allclose([frames.mean(axis=0), frames.std(axis=0)], [[0] * dim, [1] * dim], atol=0.15)
