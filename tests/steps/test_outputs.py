"""No command writes over an input, a recording, a model directory or a user's file."""

import csv
import errno
import fcntl
import json
import os
import shutil
import stat
from pathlib import Path

import pytest
import soundfile

import speakerlib
from helpers import SCORE, babble, read_csv, snapshot, write
from speakerlib import InputError, Recognizer, Timeline, Turn
from speakerlib.steps.cli.command import command_names, load_command
from speakerlib.steps.cli.keys import FileOutput, FolderOutput, path_key

OUTPUTS = [
    pytest.param(name, form, key, id=f"{name}-{number}-{key.name}")
    for name in command_names()
    for number, form in enumerate(load_command(name).possible_forms(in_recipe=True))
    for key in form.keys
    if key.output
]
FILE_OUTPUTS = [case for case in OUTPUTS if isinstance(case.values[2].output, FileOutput)]
NAME = "山田\u3000太郎 a\u200cb\u00a0c\u202fé"


def command_line(name, form, output):
    """The guard comes before the work, so the inputs need not be real. Each is named after its key."""
    others = [key for key in form.required if key != output]
    return [name, *(f"{key.name}={'demo' if key.name == 'recipe' else key.name}" for key in others)]


def test_an_output_cannot_be_declared_without_the_guard():
    with pytest.raises(AssertionError, match="guarded"):
        path_key("out", "FILE", "where to write")


@pytest.mark.parametrize(("name", "form", "key"), OUTPUTS)
def test_nothing_is_written_in_a_model_directory(cli, name, form, key):
    write("gallery/manifest.json", "{}")
    write("gallery/final.dubm", "")
    os.symlink("gallery", "link")
    places = ["gallery/new", "link/stats/new", "x/../gallery/new", Path(speakerlib.__file__).parent / "builtin/new"]
    if isinstance(key.output, FolderOutput) and not key.output.is_models:
        places.append("gallery")
    for place in places:
        cli(*command_line(name, form, key), f"{key.name}={place}", fails="is a model directory")


@pytest.mark.parametrize(("name", "form", "key"), FILE_OUTPUTS)
def test_no_file_replaces_a_recording_or_an_input(cli, name, form, key):
    words = command_line(name, form, key)
    soundfile.write("memo", babble(1), 16000, format="FLAC")
    cli(*words, "out=memo", fails="would overwrite a recording")
    for source in (other for other in form.required if other.is_path and other != key):
        path = write(f"{source.name}/utt2spk" if source.value == "DIR" else source.name, "a b\n")
        os.symlink(path, f"soft-{source.name}")
        os.link(path, f"hard-{source.name}")
        for alias in (path, path.absolute(), f"soft-{source.name}", f"hard-{source.name}"):
            cli(*words, f"out={alias}", fails="would overwrite the input")


@pytest.mark.parametrize(("name", "form", "key"), FILE_OUTPUTS)
def test_a_suffix_of_another_format_is_refused(cli, name, form, key):
    for suffix in {".srt", ".XLSX", ".wav", ".gz", ".html", ".rttm", ".csv", ".json"} - set(key.output.suffixes):
        cli(*command_line(name, form, key), f"out=a{suffix}", fails=f"cannot be written as {suffix.lower()}")


@pytest.mark.parametrize(
    ("script", "line"),
    [("wav.scp", "a raw"), ("wav.scp", "a sox -t raw <raw -t wav - |"), ("feats.scp", "a raw:12[0:3]")],
)
def test_what_a_data_directory_names_is_an_input(cli, script, line):
    write("raw", "samples")
    write(f"data/{script}", line)
    cli("score models=models data=data trials=trials out=raw", fails="would overwrite the input raw")
    os.symlink("raw", "answers.metrics.json")
    cli("identify models=models data=data out=answers", fails="would overwrite the input raw")


def test_commands_run_again_over_their_own_output(world, cli):
    for _ in range(2):
        cli("enroll data=enroll ubm=models/final.dubm out=models")
        cli(SCORE, "out=test/scores.dev")
        cli("identify models=models data=test out=answers.csv")
        cli("export models=models speaker=s00 out=s00")
        cli("embed models=models data=test out=shared")
        cli("train_ubm data=enroll out=shared em.num_gauss=2")
        cli("prepare prepare.speakers=4 prepare.background_speakers=4 out=shared")
    cli(
        "prepare recipe=kaldi enroll_data=shared/enroll test_data=shared/test trials=shared/trials out=shared",
        fails="the input",
    )
    cli("embed models=models data=test out=test", fails="is also an input")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("evaluate scores=scores trials=trials", "report.html"),
        ("evaluate scores=scores trials=trials", "metrics.json"),
        ("embed models=models data=test", "vectors.scp"),
        ("embed models=models data=test", "vectors.ark"),
        ("train_ubm data=enroll em.num_gauss=2", "front_end.json"),
    ],
)
def test_a_users_file_in_an_output_folder_stays(world, cli, command, name):
    cli(SCORE)
    mine = write(f"paper/{name}", "mine")
    for _ in range(2):
        cli(command, "out=paper", fails=[f"paper/{name}", "did not write"])
    assert mine.read_text() == "mine"


def test_folders_of_version_0_2_can_be_written_again(world, cli):
    cli(SCORE)
    commands = ["evaluate scores=scores trials=trials out=old", "embed models=models data=test out=old"]
    for command in commands:
        cli(command)
    before = snapshot("old")
    write("old/.lock", "")
    os.remove("old/.written")
    for command in commands:
        cli(command)
    assert snapshot("old") == before | {Path("old/.lock"): b""}


def test_a_timeline_is_guarded_from_python_too(world):
    soundfile.write("memo", babble(1), 16000, format="WAV")
    timeline = Timeline([], 1.0)
    for place, problem in [("memo", "a recording"), ("models/t.rttm", "model directory"), ("t.srt", "as .srt")]:
        with pytest.raises(InputError, match=problem):
            timeline.write(place)


def test_both_sides_of_a_call_are_on_rttms_channel_1():
    turns = [Turn(start=side, end=side + 2.0, speaker=f"s{side}", channel=side, probability=None) for side in (0, 1)]
    Timeline(turns, 3.0, "call.wav").write("call.rttm")
    assert [line.split()[2] for line in Path("call.rttm").read_text().splitlines()] == ["1", "1"]


def test_names_are_written_as_typed(audio, cli):
    file = shutil.copy(audio("stranger0000-strangers00"), "9.41\u202fAM.wav")
    assert NAME in cli("add models=models", f"speaker={NAME}", file).out
    assert f"{file}\t{NAME}\t" in cli("identify models=models top=1", file).out
    for out in ("out.csv", "out.tsv", "out.json"):
        cli(f"identify models=models top=1 out={out}", file)
        assert all(text in Path(out).read_text() for text in (NAME, file))
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbffile,")
    assert Path("out.tsv").read_bytes().startswith(b"file\t")


def test_overrides_of_direction_and_hidden_formulas_stay_harmless():
    names = ["a\u202eb\x9b\u2028", "\u200c=1+1", "\u3000@x"]
    timeline = Timeline([Turn(start=0.0, end=1.0, speaker=name, channel=None, probability=None) for name in names], 1)
    timeline.write("t.csv")
    timeline.write("t.json")
    assert [row["speaker"] for row in read_csv("t.csv")] == [r"a\u202eb\x9b\u2028", "'\u200c=1+1", "'\u3000@x"]
    assert r'"a\u202eb\u009b\u2028"' in Path("t.json").read_text()
    assert [row["speaker"] for row in json.loads(Path("t.json").read_text())] == names


def test_a_csv_with_a_byte_order_mark_is_read_back(world, cli):
    for name in ("test/feats.scp", "test/utt2spk"):
        write(name, Path(name).read_text().replace("-t", "-é"))
    write("trials", Path("trials").read_text().replace("-t", "-é"))
    cli("identify models=models data=test out=answers.csv top=12")
    assert next(csv.reader(Path("answers.csv").read_text().splitlines()))[0] == "\ufeffutterance"
    cli(SCORE)
    for scores in ("scores", "answers.csv"):
        cli(f"evaluate scores={scores} trials=trials out=of-{scores}")
    assert read_csv("of-scores/results.csv")[0]["EER %"] == read_csv("of-answers.csv/results.csv")[0]["EER %"]


def test_a_file_system_need_not_sync_folders(audio, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    Recognizer("models").add("Ana", audio("stranger0000-strangers00"))
    assert "Ana" in Recognizer("models").speakers


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_named(world, cli, monkeypatch, code):
    def flock(stream, operation):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)
    cli("embed models=models data=test out=vectors", fails=["vectors is on", "locking"])
    with pytest.raises(InputError, match=r"models is on .* locking"):
        Recognizer("models").remove("s00")
