"""identify and verify on the files that people have."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from helpers import SPEAKERLIB, read_scores, write

COMMANDS = ["identify models=models top=1", "verify models=models speaker=voice0001"]


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as stream:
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
    printed = [cli(f"identify models=models data={demo}/{kind}/test out={kind}").out for kind in ("data", "features")]
    assert printed[0] == printed[1]
    assert read_scores("data") == read_scores("features")
