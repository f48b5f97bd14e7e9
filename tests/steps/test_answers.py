"""identify and verify on the files that people have."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from helpers import SCORE, SPEAKERLIB, audio_dir, read_scores, write, write_features

COMMANDS = ["identify models=models top=1", "verify models=models speaker=voice0001"]


def rows_of(path):
    with open(path, newline="", encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream, delimiter="," if path.endswith(".csv") else "\t"))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_folder_with_a_bad_file_gives_the_other_results_and_fails(audio, cli, command):
    for n in range(3):
        write(f"tapes/deep/{n}.wav", audio(f"voice0001-enroll0{n}").read_bytes())
    write("tapes/deep/1.wav", b"RIFF")
    write("tapes/notes.txt", "no audio")
    assert "skipping" in cli(f"{command} tapes out=out.tsv", fails=["1 of the recordings", "1.wav"]).err
    found = [(row["file"], row["speaker"], row["decision"]) for row in rows_of("out.tsv")]
    assert found == [(f"tapes/deep/{n}.wav", "voice0001", "accept") for n in (0, 2)]
    cli(f"{command} tapes out=tapes/deep/0.wav", fails="overwrite")


@pytest.mark.parametrize("command", COMMANDS)
def test_stdin_gives_the_files_result(audio, cli, command):
    path = audio("voice0001-enroll00")
    piped = subprocess.run([SPEAKERLIB, *command.split(), "-"], input=path.read_bytes(), capture_output=True)
    assert piped.stdout.decode() == cli(command, path).out.replace(str(path), "-"), piped.stderr


def test_every_format_tells_decisions_from_runners_up(audio, cli):
    files = [audio("voice0001-enroll00"), audio("background0002-train00")]
    for name in ("out.tsv", "out.csv", "out.json"):
        cli(f"identify models=models top=2 c_fa=5 out={name}", *files)
    exact = json.loads(Path("out.json").read_text())
    assert [row["decision"] for row in exact] == ["accept", "runner_up", "reject", "runner_up", "runner_up"]
    assert [exact[0]["speaker"], exact[2]["speaker"], exact[2]["score"]] == ["voice0001", "unknown", None]
    for rows in (rows_of("out.tsv"), rows_of("out.csv")):
        assert [(row["speaker"], row["decision"]) for row in rows] == [(r["speaker"], r["decision"]) for r in exact]
        assert [float(row["probability"]) for row in rows] == pytest.approx([r["probability"] for r in exact], abs=1e-4)


def test_names_stay_text(audio, cli):
    name, file = '=HYPERLINK("x"), \x1b[2J', "@caf\udce9\n.wav"
    shutil.copy(audio("stranger0000-strangers00"), file)
    assert "\x1b" not in cli("add models=models", f"speaker={name}", file).out
    for out in ("out.csv", "out.tsv", "out.json"):
        cli(f"identify models=models top=1 out={out}", file)
    for (row,) in (rows_of("out.csv"), rows_of("out.tsv")):
        assert (row["file"], row["speaker"]) == ("'@caf\\udce9\\n.wav", '\'=HYPERLINK("x"), \\x1b[2J')
    assert [[row["file"], row["speaker"]] for row in json.loads(Path("out.json").read_text())] == [[file, name]]


def test_each_side_of_a_call_gets_a_result(audio, cli):
    soundfile.write(
        "call.wav", np.column_stack([soundfile.read(audio(f"voice000{n}-enroll00"))[0] for n in (1, 4)]), 8000
    )
    cli("identify models=models call.wav", fails="channel=")
    cli("identify models=models call.wav channel=each top=1 out=out.csv")
    assert [(row["channel"], row["speaker"]) for row in rows_of("out.csv")] == [("0", "voice0001"), ("1", "voice0004")]


def test_a_data_directory_of_audio_scores_as_its_features_do(demo, audio, cli):
    cli(f"score models=models data={demo}/data/test trials={demo}/data/trials out=scores")
    assert read_scores() == read_scores(demo / "results/gmm/scores")
    for kind in ("data", "features"):
        assert "accuracy_percent" in cli(f"identify models=models data={demo}/{kind}/test out={kind}").out
    heard = read_scores("data")
    unheard = {key for key, speaker in heard if speaker == "unknown"}
    assert all("too_little_speech" in cli(COMMANDS[0], audio(key)).out for key in unheard)
    stored = {pair: score for pair, score in read_scores("features").items() if pair[0] not in unheard}
    assert heard == stored | {(key, "unknown"): -1e9 for key in unheard}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("bad", ["bad.wav", "bad.wav gone.wav", "empty"])
def test_earlier_results_do_not_outlive_a_run_without_any(audio, cli, command, bad):
    write("bad.wav", "no audio")
    write("empty/notes.txt", "no audio")
    for out in ("out.csv", "out.json"):
        cli(f"{command} out={out}", audio("voice0001-enroll00"))
    header = Path("out.csv").read_text().splitlines()[0]
    for out in ("out.csv", "out.json"):
        cli(f"{command} {bad} out={out}", fails=bad.split()[0])
    assert Path("out.csv").read_text().splitlines() == [header]
    assert json.loads(Path("out.json").read_text()) == []


def test_audio_in_a_folder_counts_whatever_its_name(audio, cli):
    data = audio("voice0001-enroll00").read_bytes()
    write("tapes/REC001", data)
    soundfile.write("tapes/memo.dat", *soundfile.read("tapes/REC001"), format="FLAC")
    write("tapes/cut.part", data[:9000])
    write("tapes/junk.bin", np.random.default_rng(0).bytes(9000))
    write("tapes/nothing", "")
    write("empty/notes.txt", "no audio")
    said = cli(f"{COMMANDS[0]} empty tapes out=out.tsv", fails="2 of the recordings").err
    assert "empty holds no audio" in said and "cut.part: the file is cut short" in said
    assert "junk" not in said and "nothing" not in said
    assert [row["file"] for row in rows_of("out.tsv")] == ["tapes/REC001", "tapes/memo.dat"]
    cli("add models=models speaker=new empty tapes/REC001", fails="empty holds no audio")


def test_quotes_survive_a_tsv(audio, cli):
    shutil.copy(audio("voice0001-enroll00"), '"a.wav')
    cli(f'{COMMANDS[0]} "a.wav "a.wav out=out.tsv')
    assert [row["file"] for row in rows_of("out.tsv")] == ['"a.wav'] * 2


def test_a_data_directory_names_nobody_for_too_little_speech(audio, cli):
    speech, rate = soundfile.read(audio("voice0001-enroll00"))
    loudest = abs(speech).argmax()
    noise = np.random.default_rng(0).normal(0, 0.1, 80000).cumsum() % 1 / 5
    audio_dir("data", {"brief": speech[loudest - 500 : loudest + 500], "noise": noise, "speech": speech}, rate)
    cli("identify models=models data=data top=1 out=out")
    assert list(read_scores("out")) == [("brief", "unknown"), ("noise", "unknown"), ("speech", "voice0001")]

    cli("features data=data out=features ubm=models/final.dubm")
    cli("identify models=models data=features top=1 out=out")
    assert ("brief", "unknown") in read_scores("out")
    Path("features/front_end.json").unlink()
    Path("features/feats.scp").write_text(Path("features/feats.scp").read_text().splitlines()[0])
    cli("identify models=models data=features top=1 out=out")
    assert read_scores("out").popitem()[1] > -100


def test_a_data_directory_carries_on_past_bad_audio(audio, cli):
    write("data/wav.scp", f"bad {write('bad.wav', 'no audio')}\ngone gone.wav\ngood {audio('voice0001-enroll00')}\n")
    write("data/segments", "a bad 0 1\nb bad 1 2\nc gone 0 1\nd good 0 -1\ne good 900 901\n")
    for out in ("out", "out.csv", "out.tsv", "out.json"):
        said = cli(f"identify models=models data=data top=1 out={out}", fails="3 of the recordings").err
        assert "bad.wav" in said and "gone.wav" in said and "outside the recording" in said
    score = pytest.approx(read_scores("out")["d", "voice0001"], abs=1e-4)
    for (row,) in (rows_of("out.csv"), rows_of("out.tsv"), json.loads(Path("out.json").read_text())):
        assert (row["utterance"], row["speaker"], float(row["score"])) == ("d", "voice0001", score)
    write("data/segments", "a bad 0 1\n")
    cli("identify models=models data=data out=out", fails="bad.wav")
    assert not read_scores("out")


@pytest.mark.parametrize("command", [SCORE, "identify models=models data=test out=scores"])
def test_features_that_do_not_fit_the_ubm_are_refused(world, cli, command):
    write_features("test", {key: frames + np.float32([20, 0, 0, 0, 0, 0]) for key, frames in world.tests.items()})
    cli(command, fails=["does not fit", "features.norm=sliding"])
