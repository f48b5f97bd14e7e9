"""The outputs in the manual are what its examples print for these LibriSpeech readers."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from tabulate import tabulate

from helpers import CHECKOUT
from manual import OMISSION, examples, output_of, text_of
from speakerlib import Recognizer

pytestmark = pytest.mark.usefixtures("opus_copy")

ANA, BEN, CLEO, DAN = "5338", "1272", "2035", "251"
NUMBER = re.compile(r"-?\d+\.\d+")


def aligned(output):
    rows = [line.split("\t") for line in output.splitlines()]
    return tabulate(rows, tablefmt="plain", disable_numparse=True) + "\n" if "\t" in output else output


def excerpt(printed, shown):
    """Returns as many lines as are shown, from the one that starts with the same two words."""
    lines = printed.splitlines()
    start = [line.split()[:2] for line in lines].index(shown.split()[:2])
    count = shown.splitlines().index(OMISSION)
    return "\n".join([*lines[start : start + count], OMISSION, ""])


def words(output):
    """Returns its words, with fractions as numbers. A table's seconds, which are its last column but one, are left out."""
    rows = [line.split() for line in output.splitlines()]
    if rows and rows[0][-2:] == ["seconds", "MiB"]:
        rows = [row[:-2] + row[-1:] for row in rows]
    return [float(word) if NUMBER.fullmatch(word) else word for row in rows for word in row]


@pytest.fixture
def follow(cli, capfd, renewing):
    """Runs a page's examples in their order, and compares what they print with the page."""

    def run(page, **tolerance):
        for language, code, shown in list(examples(page)):
            printed = aligned(output_of(language, code, cli, capfd))
            if OMISSION in shown.splitlines():
                printed = excerpt(printed, shown)
            if renewing and shown:
                before, _, after = text_of(page).partition(code)
                (CHECKOUT / page).write_text(before + code + after.replace(shown, printed, 1))
            else:
                expected = [
                    word if isinstance(word, str) else pytest.approx(word, **tolerance) for word in words(shown)
                ]
                assert words(printed) == expected, f"{code}\n{printed}"

    return run


@pytest.fixture
def recordings(readers):
    """Writes the files that the pages name. A part of one is a reader, a chapter, and the seconds to start and end at."""

    def speech(reader, chapter, start, end):
        files = iter(readers[reader][chapter])
        samples = np.zeros(0)
        while len(samples) < end * 16000:
            samples = np.append(samples, soundfile.read(next(files))[0])
        return samples[start * 16000 : end * 16000]

    def save(path, *parts):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.concatenate([speech(*part) for part in parts]), 16000)

    for name, reader in (("ana", ANA), ("ben", BEN)):
        save(f"{name}1.wav", (reader, 0, 0, 15))
        save(f"{name}2.wav", (reader, 2, 0, 15))
    save("new.wav", (ANA, 1, 0, 10))
    save("visitor.wav", (CLEO, 0, 0, 10))
    save("meeting.wav", (ANA, 1, 0, 8), (BEN, 1, 0, 7), (CLEO, 0, 0, 8), (ANA, 1, 8, 15), (BEN, 1, 7, 14))
    return save


def test_the_readme(recordings, follow):
    follow("README.md", abs=0.01)


def test_recognising_people(recordings, follow):
    for name, reader in (("Ana", ANA), ("Ben", BEN), ("Cleo", CLEO), ("Dan", DAN)):
        for chapter in range(3):
            recordings(f"people/{name}/{chapter}.wav", (reader, chapter, 0, 20))
    follow("docs/people.md", abs=0.01)


def test_timelines(recordings, follow):
    recordings("calls/monday.wav", (BEN, 1, 0, 8), (ANA, 2, 20, 26), (BEN, 1, 8, 14))
    recordings("calls/tuesday.wav", (DAN, 1, 0, 8), (ANA, 1, 0, 7), (DAN, 1, 8, 14), (ANA, 1, 7, 16))
    for name, reader, chapter in (("a", ANA, 0), ("b", BEN, 0), ("c", ANA, 1), ("d", BEN, 1), ("e", CLEO, 0)):
        recordings(f"memos/{name}.wav", (reader, chapter, 0, 15))
    people = Recognizer.create("home")
    people.add("Ana", "ana1.wav", "ana2.wav")
    people.add("Ben", "ben1.wav", "ben2.wav")
    follow("docs/timelines.md", abs=0.03)


def test_kaldi_and_experiments(small_corpus, cli, follow):
    """The second page evaluates the first one's scores. Training rounds differently on each kind of processor."""
    shutil.copytree(small_corpus, "LibriSpeech")
    cli("prepare recipe=librispeech corpus=LibriSpeech out=data")
    follow("docs/kaldi.md", rel=0.2, abs=0.1)
    follow("docs/experiments.md", rel=0.2, abs=0.1)
