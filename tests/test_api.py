"""Model directories at work: from Python, and on audio files."""

import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
from threadpoolctl import threadpool_info, threadpool_limits

from helpers import SCORE, SPEAKERLIB, read_scores, snapshot, write
from speakerlib import REJECTED, AudioError, DamagedStoreError, InputError, Recognizer, System, UnknownSpeakerError
from speakerlib.kaldi.data_dir import read_clips
from speakerlib.scorers.gmm import Gmm
from speakerlib.store.directory import ModelDirectory


def test_paths_arrays_and_data_directories_score_alike(demo, audio):
    recognizer, path = Recognizer("models"), audio("voice0002-test03")
    samples, rate = soundfile.read(path, dtype="int16")
    expected = read_scores(demo / "results/gmm/scores")["voice0002", "voice0002-test03"]
    for sound in (path, str(path), samples, samples / 32768, np.column_stack([samples, samples])):
        assert recognizer.verify("voice0002", sound, rate).score == pytest.approx(expected, abs=1e-5)
    assert recognizer.score_features(recognizer.features(path))[2] == pytest.approx(expected, abs=1e-5)


def test_decisions_follow_the_prior_and_the_costs(audio):
    path = audio("voice0001-enroll00")
    match = Recognizer("models").verify("voice0001", path)
    assert match.accepted
    assert match.probability == pytest.approx(1 / (1 + np.exp(-match.llr)))
    assert not Recognizer("models", c_fa=1.01 * np.exp(match.llr)).verify("voice0001", path).accepted
    assert not Recognizer("models").verify("voice0004", path).accepted
    ranked = Recognizer("models").rank(path, top=99)
    assert [match.speaker for match in ranked] == ["voice0001"] + [None] * 7
    assert sum(match.probability for match in ranked) + ranked[0].p_unknown == pytest.approx(1)
    assert Recognizer("models", threshold=99).identify(path).speaker is None


def test_another_system_gives_scores_but_no_probabilities(audio):
    match = Recognizer("models", system=System({"name": "cascade_linear", "n_best": 2})).rank(
        audio("voice0001-enroll00"), top=7
    )
    assert (match[0].candidate, match[0].probability, match[0].accepted) == ("voice0001", None, None)
    assert match[6].score > REJECTED


def test_misspelt_settings_are_refused(audio):
    for settings in ({"norm": "ZT"}, {"selector": "fast"}, {"top_c": 2.5}, {"scorer": 3}):
        with pytest.raises(InputError, match=next(iter(settings))):
            System(**settings)
    for settings in ({"system": "cascade"}, {"channel": "left"}, {"threshold": "1"}, {"c_fa": "9"}):
        with pytest.raises(InputError, match=next(iter(settings))):
            Recognizer("models", **settings)
    with pytest.raises(InputError, match="top"):
        Recognizer("models").rank(audio("voice0001-test00"), top=2.5)


def test_a_few_frames_give_no_confident_answer(audio):
    recognizer, samples = Recognizer("models"), soundfile.read(audio("voice0001-enroll00"))[0]
    for start in range(0, len(samples) - 400, 1000):
        assert recognizer.identify(samples[start : start + 400], 8000).speaker is None
        assert recognizer.verify("voice0001", samples[start : start + 400], 8000).accepted is False


def test_threads_share_a_recognizer_while_the_directory_changes(audio):
    recognizer, editor = Recognizer("models"), Recognizer("models")
    samples, rate = soundfile.read(audio("voice0001-enroll00"))
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: recognizer.identify(samples, rate).speaker, range(300))
        for _ in range(10):
            editor.add("guest", audio("stranger0000-strangers00"))
            editor.remove("guest")
        assert set(answers) == {"voice0001"}


def test_silence_is_no_one_and_cannot_be_added(audio):
    recognizer, before = Recognizer("models"), snapshot("models")
    for samples in (np.zeros(8000), np.zeros(0)):
        assert recognizer.identify(samples, 8000).speaker is None
        assert recognizer.verify("voice0001", samples, 8000).accepted is False
    with pytest.raises(InputError, match="no speech"):
        recognizer.add("x", audio("voice0001-test00"), np.zeros(8000), sample_rate=8000)
    assert snapshot("models") == before


@pytest.mark.parametrize(
    ("sound", "rate", "words"),
    [
        (np.zeros(99), None, "sample_rate"),
        (np.zeros(99), "8000", "sample_rate"),
        (np.zeros((99, 9000)), 8000, "channels"),
        (np.zeros(99), 4000, "4000 Hz"),
        ("touch ran |", None, "not an audio file"),
    ],
)
def test_bad_audio_is_explained(audio, sound, rate, words):
    with pytest.raises(InputError, match=words):
        Recognizer("models").identify(sound, rate)


def test_add_extend_list_and_remove(audio, cli):
    name, takes, watcher = (
        "Zoë O'Neil, Jr.",
        [audio(f"stranger0000-strangers0{n}") for n in range(4)],
        Recognizer("models"),
    )
    others = snapshot("models/stats")
    times = [path.stat().st_mtime_ns for path in others]
    cli("add models=models", f"speaker={name}", *takes[:2])
    assert "added 2 of 3" in cli("add models=models", f"speaker={name}", f"audio={takes[1]}", *takes[2:]).out
    assert f"{name}\t4\t" in cli("speakers models=models").out
    assert cli("identify models=models", takes[0]).out.splitlines()[1].split("\t")[1] == name
    assert "\taccept\t" in cli("verify models=models", "speaker=Zoe\u0308 O'Neil, Jr.", takes[0]).out
    watcher.add("at once", *takes)
    assert watcher.verify(name, takes[0]).score == pytest.approx(watcher.verify("at once", takes[0]).score, abs=1e-5)
    cli("convert models=models scorer=mllr")
    cli("remove models=models", f"speaker={name}", "speaker=at once", "speaker=background0001")
    assert name not in watcher.speakers
    assert snapshot("models/stats") == others
    assert [path.stat().st_mtime_ns for path in others] == times
    assert not any(b"Neil" in data or b"background0001" in data for data in snapshot("models").values())
    cli("remove models=models speaker=nobody", fails="nobody: not enrolled")


def test_enrolling_again_does_not_drop_added_speakers(demo, audio, cli):
    enroll = f"enroll data={demo}/features/enroll ubm={demo}/ubm/final.dubm out=models"
    cli(enroll)
    Recognizer("models").add("mine", audio("stranger0000-strangers00"))
    cli(enroll, fails="added recordings of mine")
    Recognizer("models").remove("mine")
    cli(enroll)


def test_writers_take_turns(audio):
    commands = [
        [SPEAKERLIB, "add", "models=models", f"speaker=new{n % 2}", audio(f"stranger0001-strangers0{n}")]
        for n in range(4)
    ]
    assert [child.wait() for child in [*map(subprocess.Popen, commands)]] == [0] * 4
    index = ModelDirectory.open(Path("models")).index
    assert [len(index.get(f"new{n}").recordings) for n in range(2)] == [2, 2]
    assert len(snapshot("models/stats")) == len(index) + 4


def test_a_model_directory_moves_and_is_only_read(world, cli):
    cli("convert models=models norm=zt")
    cli(SCORE, "norm=zt")
    expected = read_scores()
    for name in ("enroll", "cohort"):
        shutil.rmtree(name)
    Path("models").rename("moved")
    Path("moved/.lock").unlink()
    before = snapshot("moved")
    cli(SCORE, "norm=zt", "models=moved")
    assert (read_scores(), snapshot("moved")) == (expected, before)


def test_calibrating_a_bare_model_directory(demo, cli):
    path = read_clips(demo / "data/enroll")["voice0000-enroll00"].source
    cli(f"enroll data={demo}/features/enroll ubm={demo}/ubm/final.dubm out=models")
    assert "no calibration" in cli("verify models=models speaker=voice0000", path).err
    cli(f"calibrate scores={demo}/results/mllr/scores trials={demo}/data/trials models=models scorer=mllr")
    assert "\taccept\t" in cli("verify models=models speaker=voice0000", path).out
    cli(f"score models=models data={demo}/features/test trials={demo}/data/trials out=scores")
    assert read_scores() == read_scores(demo / "results/mllr/scores")
    write("copy", Path("scores").read_bytes())
    cli(f"calibrate scores=copy trials={demo}/data/trials models=models", fails="say which system")
    assert Recognizer("models", system=System("mllr")).is_calibrated


def test_errors_can_be_told_apart(audio):
    people, path = Recognizer("models"), audio("voice0001-test00")
    with pytest.raises(AudioError):
        people.identify(write("bad.wav", "no audio"))
    for call in (lambda: people.verify("nobody", path), lambda: people.remove("nobody")):
        with pytest.raises(UnknownSpeakerError):
            call()
    write("models/final.dubm", "x")
    with pytest.raises(DamagedStoreError, match=r"final\.dubm"):
        Recognizer("models").identify(path)


def test_many_recordings_get_the_answers_of_each_alone(audio):
    people = Recognizer("models", nj=2)
    recordings = [audio(f"voice000{n % 8}-test{n % 20:02d}") for n in range(70)]
    recordings[33] = write("bad.wav", "no audio")
    ranked, verified = people.rank_all(recordings, top=2), people.verify_all("voice0003", recordings)
    assert [answer.recording for answer in ranked] == recordings
    assert [n for n, answer in enumerate(verified) if answer.error] == [33]
    for n in (0, 32, 34, 69):
        assert ranked[n].matches == people.rank(recordings[n], top=2)
        assert verified[n].matches == [people.verify("voice0003", recordings[n])]
    assert people.rank_all(str(recordings[0]), top=2)[0].matches == ranked[0].matches


@pytest.mark.parametrize("nj", [1, 2])
def test_nj_limits_the_threads(audio, monkeypatch, nj):
    threads, blas, score = [], set(), Gmm.score

    def spy(self, models, batch, wanted):
        threads.append((threading.current_thread() is threading.main_thread(), batch.threads))
        blas.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return score(self, models, batch, wanted)

    monkeypatch.setattr(Gmm, "score", spy)
    monkeypatch.setattr("speakerlib.recognition.model_set.available_cores", lambda: 8)
    people = Recognizer("models", nj=nj)
    with threadpool_limits(2, "blas"):  # The tests run with one.
        people.identify(audio("voice0001-test00"))
        people.rank_all([audio("voice0001-test00")] * 2)
    assert threads == [(True, nj)] + [(nj == 1, 1)] * 2
    assert blas == {1}


def test_noise_cannot_be_added_whatever_the_models_detector(audio):
    noise = np.random.default_rng(0).normal(0, 0.1, 80000).cumsum() % 1 / 5
    assert len(Recognizer("models").features(noise, 8000)) > 100
    with pytest.raises(AudioError, match="no speech"):
        Recognizer("models").add("noise", noise, sample_rate=8000)


def test_norm_top_without_a_norm_keeps_the_calibration(audio):
    assert Recognizer("models", system=System(norm="none", norm_top=7)).is_calibrated


def test_a_lone_recording_is_scored_without_a_copy(audio, monkeypatch):
    people = Recognizer("models")
    expected = people.score_features(people.features(audio("voice0001-test00"))).max()
    monkeypatch.setattr("speakerlib.recognition.model_set.join", None)
    assert people.identify(audio("voice0001-test00")).score == expected
