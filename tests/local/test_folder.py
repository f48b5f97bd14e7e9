import os
from pathlib import Path

import numpy as np
import soundfile

from helpers import metrics, read_features, snapshot, write
from speakerlib import Recognizer
from speakerlib.kaldi.data_dir import read_clips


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
