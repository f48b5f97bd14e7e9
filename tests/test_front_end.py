import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.stats import norm, rankdata

from helpers import SCORE, audio_dir, babble, lists, read_features, read_scores, snapshot, write
from speakerlib.frontend.chain import normalise
from speakerlib.frontend.mfcc import compute_mfcc
from speakerlib.frontend.settings import FrontEnd, Mfcc, Vad
from speakerlib.frontend.vad import voiced_frames
from speakerlib.ranking import REJECTED

FEATURES = "features data=data out=out"
PLAIN = "features=kaldi_sid features.delta_order=0 features.norm=none features.vad.method=none"
SID = """compute-mfcc-feats --dither=0 {mfcc} scp:data/wav.scp ark,scp:$PWD/mfcc.ark,mfcc.scp
    compute-vad {vad} scp:mfcc.scp ark,scp:$PWD/vad.ark,vad.scp
    mkdir -p kaldi
    add-deltas {deltas} scp:mfcc.scp ark:- | apply-cmvn-sliding --center=true --cmn-window=300 {cmvn} ark:- ark:- |
        select-voiced-frames ark:- scp:vad.scp ark,scp:kaldi/feats.ark,kaldi/feats.scp"""


def assert_same_features(ours, theirs, tolerance):
    ours, theirs = read_features(ours), read_features(theirs)
    assert list(ours) == list(theirs)
    for key in ours:
        np.testing.assert_allclose(ours[key], theirs[key], atol=tolerance)


@pytest.fixture
def noisy():
    random = np.random.default_rng(0)
    recordings = {"a-1": babble(7.3), "a-2": babble(0.6, seed=1), "b-1": babble(9, seed=2) + 0.01}
    return audio_dir("data", {key: x * (1 + random.normal(0, 0.1, len(x))) for key, x in recordings.items()})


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
    assert "from wav.scp" in cli(f"{FEATURES} features=kaldi_sid").err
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


def test_vad_conf_delta_opts_and_sliding_variance_equal_kaldis(noisy, cli, kaldi):
    write(
        "vad.conf",
        "--vad-energy-threshold=9.5\n--vad-energy-mean-scale=0.45\n--vad-frames-context=2\n--vad-proportion-threshold=0.6\n",
    )
    write("ubm/delta_opts", "--delta-window=2 --delta-order=3\n")
    kaldi(SID.format(mfcc="", vad="--config=vad.conf", deltas="$(cat ubm/delta_opts)", cmvn="--norm-vars=true"))
    cli(f"{FEATURES} vad_conf=vad.conf ubm=ubm/final.dubm features.norm_vars=true")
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
    first, second = (compute_mfcc(np.zeros(8000, "f"), Mfcc(dither=1.0))[:, -1] for _ in range(2))
    assert first.tolist() == second.tolist()
    assert first.mean() == pytest.approx(np.log(400), abs=0.1)


@pytest.mark.parametrize(("count", "span"), [(1, 101), (50, 101), (400, 101), (77, 2), (77, 15), (77, 16), (77, 17)])
def test_warping_and_cmvn_equal_float64(count, span):
    frames = np.random.default_rng(0).normal(1, 3, (count, 19)).round(1).astype("f")
    window = min(span, count)
    starts = np.clip(np.arange(count) - window // 2, 0, count - window)
    ranks = np.array([rankdata(frames[start : start + window], axis=0)[t - start] for t, start in enumerate(starts)])
    np.testing.assert_allclose(
        normalise(frames, FrontEnd(norm="warp", norm_window=span)), norm.ppf((ranks - 0.5) / window), atol=1e-6
    )
    centred = frames - frames.mean(axis=0)
    np.testing.assert_allclose(normalise(frames, FrontEnd(norm="utterance")), centred, atol=1e-5)
    np.testing.assert_allclose(
        normalise(frames, FrontEnd(norm="utterance", norm_vars=True)),
        centred / np.maximum(frames.std(axis=0), 1e-5),
        atol=1e-5,
    )


@pytest.mark.parametrize("gain", [0, 6])
def test_two_gaussian_vad_finds_the_loud_frames_at_any_level(gain):
    random = np.random.default_rng(0)
    loud = random.random(1000) < 0.3
    energies = (gain + np.where(loud, random.normal(17, 1.2, 1000), random.normal(9, 0.5, 1000))).astype("f")
    energies[:300], loud[:300] = -15.9, False  # Digital silence must not count as the quiet Gaussian.
    assert (voiced_frames(energies[:, None], Vad("gaussians")) == loud).all()


@pytest.mark.parametrize(("preset", "dim"), [("mfcc24_warp", 24), ("mfcc39_cmvn", 39), ("tuned", 38)])
def test_presets_are_normalised_and_independent_of_company_and_jobs(noisy, cli, preset, dim):
    cli(f"{FEATURES} features={preset} nj=3")
    cli(f"features data={lists('one', {'b-1': 'data/b-1.wav'})} out=alone features={preset} nj=1")
    frames = read_features("alone")["b-1"]
    np.testing.assert_array_equal(frames, read_features("out")["b-1"])
    np.testing.assert_allclose([frames.mean(axis=0), frames.std(axis=0)], [[0] * dim, [1] * dim], atol=0.15)


def test_segments_of_files_and_pipes_equal_kaldis(cli, kaldi):
    soundfile.write(
        "call.wav", np.column_stack([np.random.default_rng(n).normal(0, 0.1, 32000) for n in (0, 1)]), 16000
    )
    write("data/wav.scp", "file call.wav\npipe echo >>runs; cat call.wav |\n")
    write("data/segments", "a pipe 0.5 1.5 0\nb pipe 1.00003 -1 1\nc file 0.25 2.3 1\n")
    write("data/utt2spk", "a s\nb s\nc s\n")
    cli(f"{FEATURES} {PLAIN}")
    assert len(read_features("out")["a"]) == 98
    assert Path("runs").read_text() == "\n"
    kaldi(
        "mkdir kaldi; extract-segments scp:data/wav.scp data/segments ark:- | compute-mfcc-feats --dither=0 ark:- ark,scp:kaldi/feats.ark,kaldi/feats.scp"
    )
    assert_same_features("out", "kaldi", 5e-3)
    write("data/segments", "a file 1 2.6 0\n")
    cli(f"{FEATURES} {PLAIN}", fails=["segments:1", "outside the recording"])


@pytest.mark.parametrize(
    ("name", "rate", "kind", "subtype", "channels", "tolerance"),
    [
        ("x.wav", 44100, "WAV", "PCM_16", [1], 0.3),
        ("x.wav", 48000, "WAV", "PCM_24", [1, 1], 0.3),
        ("x.wav", 16000, "WAV", "FLOAT", [0, 1], 0.3),
        ("é, =.flac", 22050, "FLAC", "PCM_16", [1], 0.3),
        ("x.sph", 8000, "NIST", "PCM_16", [1], 0.3),
        ("x.sph", 8000, "NIST", "ULAW", [1], 1.0),
        ("x.wav", 8000, "WAV", "ULAW", [1], 1.0),
        ("x.wav", 8000, "WAV", "GSM610", [1], 4.5),
        ("at 10:30", 8000, "WAV", "PCM_16", [1], 0.3),
        ("x.mp3", 16000, "MP3", "MPEG_LAYER_III", [1], 2.0),
        ("x.opus", 16000, "OGG", "OPUS", [1], 2.0),
    ],
)
def test_audio_formats_read_alike(cli, name, rate, kind, subtype, channels, tolerance):
    soundfile.write("clean.wav", babble(2, 8000), 8000)
    soundfile.write(name, np.outer(babble(2, rate), channels), rate, subtype, format=kind)
    lists("data", {"a": "clean.wav", "b": name})
    cli(f"{FEATURES} {PLAIN} features.mfcc.sample_frequency=8000 features.mfcc.high_freq=3400")
    clean, other = read_features("out").values()
    other = other[: len(clean)] if subtype == "GSM610" else other  # It pads to whole blocks.
    assert abs(clean - other)[clean[:, 0] > np.median(clean[:, 0])].mean() < tolerance


@pytest.mark.parametrize("source", ["cat stream |", "stream"])
@pytest.mark.parametrize("length", [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\x00\xf0\xff\x7f"])
def test_wav_without_a_length(noisy, cli, length, source):
    wav = Path("data/a-2.wav").read_bytes()
    write("stream", wav[:4] + length + wav[8:40] + length + wav[44:])
    lists("data", {"a": "data/a-2.wav", "b": source})
    cli(FEATURES)
    np.testing.assert_array_equal(*read_features("out").values())


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("false |", ["failed with status 1"]),
        ("cat nothing.wav | cat |", ["No such file"]),
        ("true |", ["cannot be read as audio"]),
        ("gone.wav", ["gone.wav is not a file"]),
        ("data/utt2spk", ["cannot be read as audio"]),
        ("low.wav", ["8000 Hz", "16000 Hz"]),
        ("call.wav", ["channel=0"]),
        ("nan.wav", ["NaN"]),
    ],
)
def test_bad_audio_is_named_and_earlier_output_stays(noisy, cli, source, words):
    soundfile.write("low.wav", babble(1, 8000), 8000)
    soundfile.write("call.wav", np.random.default_rng(0).normal(0, 0.1, (9000, 2)), 16000)
    soundfile.write("nan.wav", np.append(babble(1), [np.nan] * 500), 16000, "FLOAT")
    cli(FEATURES)
    before = snapshot("out")
    lists("data", {"a-1": "data/a-1.wav", "z-bad": source})
    cli(FEATURES, fails=["wav.scp:2", "z-bad", *words])
    assert snapshot("out") == before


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


def test_wav_archives_read_as_their_files(noisy, cli, kaldi):
    kaldi("mkdir packed; cp data/utt2spk packed; wav-copy scp:data/wav.scp ark,scp:wav.ark,packed/wav.scp")
    cli(FEATURES)
    cli("validate data=packed")
    cli("features data=packed out=unpacked")
    assert_same_features("unpacked", "out", 0)
    write("wav.ark", Path("wav.ark").read_bytes()[:-99])
    cli("features data=packed out=unpacked", fails=["wav.scp:3: b-1", "truncated"])
