import subprocess
from pathlib import Path

from helpers import SCORE, SPEAKERLIB, TINY, read_scores, write

SOURCE = """
from dataclasses import dataclass
from speakerlib.scorers.gmm import Linear

open("imported", "w").close()

@dataclass(frozen=True)
class Mine(Linear):
    pass
"""


def test_a_scorer_in_a_plain_file_takes_options_and_is_a_child(world, cli):
    write("first_try.py", SOURCE)
    cli(f"{SCORE} scorer=linear scorer.relevance=4")
    expected = read_scores()
    for words in (
        "first_try:Mine scorer.relevance=4",
        "cascade scorer@scorer.fine=first_try:Mine scorer.fine.relevance=4",
    ):
        cli(f"{SCORE} scorer={words}")
        assert read_scores() == expected
    cli(f"{SCORE} scorer=first_try:Other", fails="has no attribute 'Other'")
    cli(f"{SCORE} scorer=no_such_file:Mine", fails="No module named 'no_such_file'")


def test_a_sweep_takes_one(cli):
    write("swept_try.py", SOURCE)
    assert "\nswept_try:Mine " in cli("run -m", *TINY[:-1], "scorer=swept_try:Mine,gmm").out


def test_what_is_stored_imports_nothing(world, cli, monkeypatch):
    """Another process stores a calibration, tables and a score file's record, which all name the module."""
    write("stored_try.py", SOURCE)
    system = "scorer=cascade scorer@scorer.fine=stored_try:Mine"
    commands = (
        f"convert models=models {system}",
        f"{SCORE} {system}",
        "calibrate scores=scores trials=trials models=models",
    )
    script = " && ".join(f"{SPEAKERLIB} {command}" for command in (*commands[:2], f"{commands[2]} {system}"))
    subprocess.run(script, shell=True, check=True)
    Path("imported").unlink()
    monkeypatch.syspath_prepend(".")
    for command in (SCORE, "convert models=models", "identify models=models data=test out=answers"):
        cli(command, fails="stored_try:Mine would run code")
    cli(commands[2], fails="stored_try:Mine")
    cli("evaluate scores=scores trials=trials out=report")
    cli("remove models=models speaker=s00")
    cli("identify models=models data=test out=answers scorer=gmm")
    assert not Path("imported").exists()
