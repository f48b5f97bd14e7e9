import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from media import encoded, voice, wav

from helpers import metrics, read_csv, read_features, shell, snapshot, write
from speakerlib import Recognizer
from speakerlib.data.names import display_name
from speakerlib.kaldi.data_dir import read_clips
from speakerlib.kaldi.lists import read_pairs
from speakerlib.local.corpus import Request
from speakerlib.local.folder import prepare
from speakerlib.store.directory import ModelDirectory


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
    assert "knows no audio like yours" in printed
    page = Path("exp/report.html").read_text()
    assert (
        page.index("The right person was named in") < page.index("A stranger was given a name in") < page.index("EER")
    )
    people = read_csv("exp/people.csv")
    assert sorted(row["person"] for row in people) == sorted(names)
    assert sum(int(row["tests"]) for row in people) == len(read_features("exp/features/test"))
    assert sum(int(row["named"]) for row in people) > sum(int(row["unknown"]) for row in people)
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
    assert metrics("exp/results/gmm")["system"]["norm"] == "s"
    assert all("background" in key for key in read_features("exp/features/train"))
    top_c = cli("verify models=exp/models speaker=p0 people/p0/only.wav top_c=5").out
    assert top_c == cli("verify models=exp/models speaker=p0 people/p0/only.wav").out
    cli("remove models=exp/models speaker=p1")
    assert not any(b"more.wav" in data for data in snapshot("exp/models").values())
    cli("run recipe=folder corpus=people/p0 exp=exp", fails="for each person")


def prepared(channel=None):
    """The speaker of each file that the recipe uses, and its notes."""
    out = Path(f"data-{channel}").absolute()
    out.mkdir()
    prepare(Request({"corpus": Path("people")}, destination=out, channel=channel), out)
    speakers = read_pairs(out / "everything/utt2spk")
    used = {
        os.path.relpath(os.path.realpath(clip.source), "people"): display_name(speakers[key])
        for key, clip in read_clips(out / "everything").items()
    }
    return used, " ".join(json.loads((out / "corpus.json").read_text())["notes"])


def test_real_files_win_over_links_and_a_call_is_skipped(caplog):
    write("people/ana/1.m4a", encoded(voice(3), "ipod", "aac"))
    write("people/ana/2.wav", wav(np.column_stack([voice(3, 1), -voice(3, 1)])))
    write("people/bo/day/3.wav", wav(voice(3, 2)))
    write("people/bo/call.wav", wav(np.column_stack([voice(3, 3), voice(3, 4)])))
    for link, target in {"ana/0.wav": "../bo/day/3.wav", "ana/bo": "../bo", "bo/ana": "../ana", "al": "bo"}.items():
        os.symlink(target, f"people/{link}")
    used, notes = prepared()
    assert used == {"ana/1.m4a": "ana", "ana/2.wav": "ana", "bo/day/3.wav": "bo"}
    assert "2 audio files were skipped; the log says why: call.wav, 0.wav" in notes
    assert "call.wav: its 2 channels differ" in caplog.text
    assert prepared(channel=1)[0]["bo/call.wav"] == "bo"


def test_any_name_is_used(demo, cli):
    latin = os.fsdecode(b"caf\xe9")
    names = [
        f"{latin}.wav",
        "two\nlines.wav",
        "pipe |",
        "end ",
        "end",
        " ",
        "at:12",
        "\ufeff.wav",
        "é.wav",
        "e\u0301.wav",
    ]
    files = {f"{latin}/{name}": latin for name in names} | {"bo/a.wav": "bo", "bo/b.wav": "bo"}
    for name, source in zip(files, sorted((demo / "data/audio").glob("voice0000-*")), strict=False):
        write(f"people/{name}", source.read_bytes())
    write(f"people/bo/{latin}.mp3", "damaged")
    assert prepared()[0] == files
    assert "caf\\udce9.mp3" in cli("run recipe=folder corpus=people exp=exp conditions=[] scorer=gmm").out
    assert len(read_features("exp/features/everything")) == len(files)


@pytest.fixture
def alike_names():
    for seed, name in enumerate(["Ana", "Ana María", "Ana-Sol", "Ana!", "Ana!!", "Anabel"]):
        write(f"people/{name}/long.wav", wav(voice(3.2345, seed)))
    write("people/Ana/short.wav", wav(voice(1, 9)))
    prepared()


def test_data_directories_meet_kaldis_rules(alike_names):
    for name in ("train", "enroll", "test", "everything"):
        # What utils/validate_data_dir.sh demands of the order and of segments.
        shell(f"""cd data-None/{name}; export LC_ALL=C
            for file in *; do cut -d' ' -f1 $file | sort -cu; done
            sort -k2 utt2spk | cmp - utt2spk
            awk '{{for (i = 2; i <= NF; i++) print $i, $1}}' spk2utt | cmp - utt2spk
            test ! -e segments || awk 'NF != 4 || $4 <= $3 {{exit 1}}' segments""")


def test_kaldi_cuts_the_segments(kaldi, alike_names):
    lengths = kaldi(
        "cd data-None/test; extract-segments scp:wav.scp segments ark:- | wav-to-duration --read-entire-file ark:- ark,t:-"
    )
    assert len(lengths.splitlines()) == 6


def test_one_telephone_recording_leaves_the_folder_wide(demo, cli):
    for number in range(2):
        for take, path in enumerate(sorted((demo / "data/audio").glob(f"voice000{number}-enroll*"))):
            rate = 8000 if number == take == 0 else 16000
            write(f"people/{number}/{take}.wav", b"")
            soundfile.write(f"people/{number}/{take}.wav", soxr.resample(*soundfile.read(path), rate), rate)
    for settings, rate in (("conditions=[phone]", 16000), ("conditions=[]", 8000)):
        printed = cli(f"run recipe=folder corpus=people exp=exp scorer=gmm {settings}").out
        assert ModelDirectory.open(Path("exp/models")).front_end.mfcc.sample_frequency == rate
        assert ("the rate of 0.wav" in printed) == (rate == 8000)
