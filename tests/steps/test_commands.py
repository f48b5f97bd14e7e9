"""The bare steps on awkward and bad input."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from helpers import SCORE, SPEAKERLIB, audio_dir, babble, read_scores, snapshot, write, write_features
from speakerlib import local, steps
from speakerlib.steps.cli.command import command_names


def test_unlabelled_trials_and_utterances_as_models(world, cli):
    write("trials", "s00-e1 s00-t1\ns01 s00-t1\n")
    cli(SCORE, fails=["1 models", "s00-e1", "trials="])
    cli("enroll data=enroll ubm=final.dubm out=models trials=trials")
    cli(SCORE)
    assert read_scores()["s00-e1", "s00-t1"] > read_scores()["s01", "s00-t1"]
    cli("evaluate scores=scores trials=trials out=metrics", fails="no labels")


def test_an_sre_test_set_has_no_truth(world, cli):
    assert "accuracy_percent: " in cli("identify models=models data=test out=answers").out
    right = np.array([key[:3] == model for key, model in read_scores("answers")]).reshape(-1, 5)
    curve = json.loads(Path("answers.metrics.json").read_text())["n_best_percent"]
    assert curve == pytest.approx(100 * right.cumsum(axis=1).mean(axis=0), abs=1e-3)
    write("test/utt2spk", "".join(f"{key} {key}\n" for key in world.tests))
    assert not cli("identify models=models data=test out=answers threshold=0").out
    assert not Path("answers.metrics.json").exists()


def spoil(world, frames):
    write_features("test", world.tests | {"s03-t0": frames})


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda w: write("trials", "".join(f"x{n} s00-t0\n" for n in range(9))), ["9 models", "x0, x1"]),
        (lambda w: write("trials", "s00 nobody\n"), ["1 utterances", "nobody"]),
        (lambda w: write("trials", ""), ["trials holds no trials"]),
        (lambda w: write("trials", "s00 s00-t0 target\n\ns01 s00-t0 maybe\n"), ["trials:3", "maybe"]),
        (lambda w: write("trials", "s00:s00-t0:target\n"), ["trials:1", "expected 3 fields"]),
        (lambda w: write("trials", "s00 s00-t0".encode("utf-16")), ["trials", "UTF-8"]),
        (lambda w: os.remove("trials"), ["trials: No such file"]),
        (lambda w: write("test/feats.scp", ""), ["feats.scp is empty"]),
        (lambda w: write("test/feats.scp", "a x:1\na y:2\n"), ["feats.scp:2", "line 1"]),
        (lambda w: os.rename("test/feats.ark", "moved"), ["feats.scp:1: s00-t0", "feats.ark is not a file"]),
        (lambda w: os.truncate("test/feats.ark", os.path.getsize("test/feats.ark") - 9), ["s11-t1", "truncated"]),
        (lambda w: spoil(w, np.full((3, 6), np.nan, "f")), ["s03-t0", "NaN"]),
        (lambda w: spoil(w, np.full((3, 6), -1e30, "f")), ["s03-t0", "above"]),
        (lambda w: spoil(w, np.ones((3, 39), "f")), ["s03-t0 has 39 dimensions", "models has 6"]),
        (lambda w: write("models/manifest.json", "[]"), ["manifest.json is damaged"]),
        (lambda w: write("models/manifest.json", '{"format_version": 4}'), ["format version 4", "upgrade"]),
        (lambda w: write(next(Path("models/stats").iterdir()), "x"), ["missing or damaged"]),
    ],
)
def test_bad_input_is_one_clear_line_and_keeps_earlier_scores(world, cli, damage, words):
    write("scores", "earlier")
    damage(world)
    assert len(cli(SCORE, fails=words).err.splitlines()) == 1
    assert Path("scores").read_text() == "earlier"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("scorer=nope", ["nope", "hddmm"]),
        ("topc=3", ["topc"]),
        ("top_c=0", ["top_c=0"]),
        ("top_c=many", ["top_c=many", "whole number"]),
        ("top_c=[", []),
        ("top_c=1,2", ["top_c=1,2"]),
        ("nj=0", ["nj=0"]),
        ("selector=fast", ["selector=fast", "sq"]),
        ("scorer.bits=3", ["scorer.bits"]),
        ("engine=nope", ["engine/nope"]),
        ("ubm=final.dubm", ["takes no ubm="]),
        ("out=trials", ["overwrite"]),
        ("out=test/feats.ark", ["overwrite"]),
        ("out=models/manifest.json", ["is a model directory"]),
        ("out=test", ["is a folder"]),
        ("models=test", ["not a model directory"]),
        ("--verbose", ["--verbose"]),
    ],
)
def test_bad_settings_are_one_clear_line(world, cli, settings, words):
    assert len(cli(f"{SCORE} {settings}", fails=words).err.splitlines()) == 1


@pytest.mark.parametrize("name", ["1_2", "1e3", "null", "a b, é=${x}", "[x]"])
def test_paths_stay_as_typed_and_hydra_leaves_nothing(world, cli, name):
    before = set(os.listdir())
    cli(SCORE, f"out={name}")
    assert set(os.listdir()) - before == {name}


@pytest.mark.parametrize("step", command_names())
def test_help_explains_each_step(cli, step):
    text = cli(f"{step} --help").out
    assert text.startswith(f"speakerlib {step}")
    assert "${" not in text
    assert "=None" not in text


def test_help_loads_no_kernels():
    code = "import sys; from speakerlib.steps.cli.main import main; main(['score', '--help']); assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_own_presets_win_over_packaged_ones(cli):
    write("mine/features/kaldi_sid.yaml", "name: mine\ndelta_order: 4\n")
    write("mine/recipe/small.yaml", "# @package _global_\ndefaults: [demo, _self_]\nem: {num_gauss: 7}\n")
    text = cli("run --config-dir mine recipe=small features=kaldi_sid --cfg").out
    assert all(line in text for line in ("delta_order: 4", "num_gauss: 7", "name: demo"))


@pytest.mark.parametrize(
    "command", [SCORE, "enroll data=enroll ubm=final.dubm out=models", "convert models=models scorer=dmm"]
)
def test_a_full_disk_loses_nothing(world, cli, command):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    cli(SCORE, "scorer=dmm")
    cli(SCORE)  # Compiling would add a line.
    before = snapshot(".")
    done = subprocess.run([SPEAKERLIB, *command.split()], preexec_fn=fill_disk, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert re.search(r"error: .*(scores|models).*: File too large", done.stderr)
    assert snapshot(".") == before


def test_a_killed_step_leaves_earlier_results_and_runs_again(cli):
    audio_dir("data", {"a-1": babble(1), "b-1": babble(1, seed=1)})
    cli("features data=data out=out")
    before = snapshot("out")
    write("data/wav.scp", "a-1 data/a-1.wav\nb-1 test -e started || { touch started; sleep 60; }; cat data/b-1.wav |\n")
    child = subprocess.Popen([SPEAKERLIB, "features", "data=data", "out=out"], start_new_session=True)
    while child.poll() is None and not os.path.exists("started"):
        time.sleep(0.02)
    os.killpg(child.pid, signal.SIGKILL)
    assert child.wait() == -signal.SIGKILL
    assert before.items() <= snapshot("out").items()
    cli("features data=data out=out")
    assert len(snapshot("out")) == len(before)
    assert next(Path("out").glob("*.ark")).read_bytes() in before.values()


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_only(cli, monkeypatch, terminal):
    audio_dir("data", {"a-1": babble(1)})
    write("data/wav.scp", "a-1 sleep 0.7; cat data/a-1.wav |\n")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    assert ("features: 100%" in cli("features data=data out=out").err) == terminal


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("enroll data=enroll ubm=final.dubm out=models scorer.relevance=4", "enroll takes no scorer="),
        ("enroll data=enroll ubm=final.dubm out=models cohort_size=9", "nothing without cohort="),
        (f"{SCORE} em.num_gauss=4", "score takes no em="),
        (f"{SCORE} +mine=4", "score takes no mine="),
        (f"{SCORE} --force", "score takes no --force"),
        (f"{SCORE} +engine.address=x", "engine=dask"),
        ("identify models=models data=test out=x p_target=0.1", "p_target= needs a table"),
        ("verify models=models speaker=s00 x.wav top=2", "verify takes no top="),
        ("calibrate scores=x trials=trials out=y norm=z", "norm="),
        ("run hydra/launcher=joblib", "nothing without -m"),
        ("run recipe=demo ubm=final.dubm em.num_gauss=3", "em.num_gauss= would do nothing"),
        ("run recipe=demo corpus=.", "the demo recipe takes no corpus="),
        ("score models=models data=test", "score needs trials= out="),
    ],
)
def test_a_key_that_would_be_ignored_is_an_error(world, cli, command, words):
    cli(command, fails=words)


def test_commands_work_without_docstrings(world, here):
    for words, expected in (
        ("--help", "train_ubm"),
        ("enroll --help", "cohort_size=256"),
        ("speakers models=models", "s11"),
    ):
        done = subprocess.run([sys.executable, "-OO", SPEAKERLIB, *words.split()], capture_output=True, text=True)
        assert expected in done.stdout, done.stderr


@pytest.mark.parametrize("field", ["\x1b]0;title\x07\x1b[2J", "x" * 100_000, "word " * 20_000])
def test_an_error_quotes_one_safe_line(world, cli, field):
    write("test/feats.scp", f"s00-t0 {field}\n")
    write("trials", "s00 s00-t0\n")
    for command in (SCORE, "validate data=test", f"score {field}"):
        printed = cli(command.split()[0], *command.split(" ", 4)[1:], fails=[])
        assert all(line.isprintable() and len(line) < 1000 for line in (printed.out + printed.err).splitlines())


def test_a_new_corpus_or_command_is_one_file(cli, monkeypatch, here):
    write(
        "corpora/mine.py",
        '''"""My own corpus."""
from speakerlib.local.corpus import INFO
PATHS = {"tapes": "where my tapes are"}
def inputs(request): return None
def prepare(request, out):
    (out / "trials").write_text(str(request.paths["tapes"]))
    (out / INFO).write_text("{}")
''',
    )
    write(
        "commands/greet.py",
        """from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.keys import path_key
COMMAND = Command("say hello", "Says hello.", [Form(lambda job: print("hello", job.word("to")), [path_key("to", "NAME", "whom")])])
""",
    )
    monkeypatch.setattr(local, "__path__", [*local.__path__, str(here / "corpora")])
    monkeypatch.setattr(steps, "__path__", [*steps.__path__, str(here / "commands")])
    local.corpora.cache_clear()
    try:
        assert "where my tapes are" in cli("run --help").out
        cli("prepare recipe=mine tapes=1_2 out=out")
    finally:
        local.corpora.cache_clear()
    assert Path("out/trials").read_text() == "1_2"
    assert "say hello" in cli("--help").out
    assert cli("greet to=1,2").out == "hello 1,2\n"


def test_help_leads_with_what_is_for_every_day(cli):
    overview = cli("--help").out
    assert overview.index("\n  identify ") < overview.index("\n  add ") < overview.index("\n  train_ubm ")
    everyday, research = cli("identify --help").out.split("For research:")
    assert "\n  data=" in everyday and "\n  top_c=" in research and "top_c" not in everyday
    assert "\n  ubm=" in cli("enroll --help").out.partition("For research:")[0]  # It is required there.
    [presets] = [line for line in cli("scorers").out.splitlines() if "dmm_" in line]
    assert presets.count("_") == 16
