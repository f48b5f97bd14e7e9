"""The manual's examples run, its reference is complete, and its links lead somewhere."""

import inspect
import re
import shlex
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import soundfile

import speakerlib
from helpers import CHECKOUT
from manual import BLOCK, OMISSION, examples, output_of, text_of
from speakerlib.frontend.settings import FrontEnd, Vad
from speakerlib.steps.cli.arguments import parse
from speakerlib.steps.cli.command import command_names, corpus_keys, load_command
from speakerlib.steps.cli.config import packaged_recipes

PATTERNS = ("*.md", "docs/*.md", "recipes/*/README.md", "speakerlib/builtin/README.md")
PAGES = sorted(str(path.relative_to(CHECKOUT)) for pattern in PATTERNS for path in CHECKOUT.glob(pattern))
# What depends on the voices: numbers, names, files and decisions.
VALUE = re.compile(
    r"\S*\d\S*|\S+\.wav|(?<!\S)-(?!\S)|\b(Ana|Ben|None|unknown|accept|reject|undecided|yes|no|runner_up|none|s|robust|gmm|hddm)\b"
)


def forms(output):
    """Its lines and sentences, with a mark in place of each value."""
    lines = [line for line in re.split(r"\n|(?<=\.) ", output) if line.strip() not in ("", OMISSION)]
    return [" ".join(VALUE.sub("#", line).split()) for line in lines]


@pytest.fixture
def follow(cli, capfd):
    """Runs a page's examples in their order, and returns how many there were."""

    def run(page):
        found = list(examples(page))
        for language, code, shown in found:
            printed = forms(output_of(language, code, cli, capfd))
            if OMISSION in shown.splitlines():
                assert forms(shown)[0] in printed, code
            else:
                assert set(printed) == set(forms(shown)), code
        return len(found)

    return run


@pytest.fixture
def recordings(demo):
    """The files that the pages name, each joined from the demo's takes of 5 s."""
    audio = demo / "data/audio"

    def save(path, *takes):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        parts = [soundfile.read(audio / f"voice000{voice}-enroll0{take}.wav") for voice, take in takes]
        soundfile.write(path, np.concatenate([samples for samples, _ in parts]), parts[0][1])

    for voice, name in enumerate(("ana", "ben")):
        save(f"{name}1.wav", (voice, 0), (voice, 1))
        save(f"{name}2.wav", (voice, 2))
        save(f"memos/{name}.wav", (voice, 0))
    for voice in range(3):
        for take in range(4):
            save(f"people/{voice}/{take}.wav", (voice, take))
    save("new.wav", (0, 3))
    save("visitor.wav", (2, 0))
    save("meeting.wav", (0, 3), (1, 3))
    save("calls/monday.wav", (0, 3), (3, 0))


def test_the_readme(recordings, follow):
    assert follow("README.md") >= 2


def test_recognising_people(recordings, follow):
    assert follow("docs/people.md") >= 8
    assert Path("exp/folder/report.html").is_file()


def test_timelines(recordings, follow):
    people = speakerlib.Recognizer.create("home")
    people.add("Ana", "ana1.wav")
    people.add("Ben", "ben1.wav")
    assert follow("docs/timelines.md") >= 5


def test_kaldi_and_experiments(egs, tree, follow):
    """The second page evaluates the first one's scores. Its plugins are installed in scorers/test_plugins.py."""
    assert follow("docs/kaldi.md") >= 2
    assert follow("docs/experiments.md") >= 2
    assert Path("paper/det.pdf").is_file()


@pytest.mark.parametrize("page", PAGES)
def test_the_other_commands_have_valid_keys(page):
    scripts = "".join(code for language, code in BLOCK.findall(text_of(page)) if language == "sh")
    for line in re.findall(r"^speakerlib (.*)", scripts.replace("\\\n", ""), re.MULTILINE):
        name, *words = shlex.split(line, comments=True)
        command = load_command(name)
        assert command.form_for(name, parse(name, command, words).groups)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", path.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    with chdir((CHECKOUT / page).parent):
        for link in re.findall(r"\]\((?!https?:)(.*?)\)", BLOCK.sub("", text_of(page))):
            file, _, anchor = link.partition("#")
            target = Path(file or Path(page).name)
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    assert not [page for page in PAGES if page.startswith("docs/") and f"({page})" not in text_of("README.md")]


def section(title):
    """Of the reference."""
    return text_of("docs/reference.md").partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def terms(text):
    """The names that start a piece of code."""
    return [re.split(r"[=( ]", code)[0] for code in re.findall(r"`(.+?)`", text)]


def listed(text):
    """The terms in the first column of its tables."""
    return terms("\n".join(re.findall(r"^\| ([^|]*)\|", text, re.MULTILINE)))


def members(kind):
    names = {*vars(kind), *inspect.get_annotations(kind)}
    return {name for name in names if not name.startswith("_")}


def test_the_reference_lists_each_command_once():
    assert sorted(listed(section("Commands"))) == sorted(command_names())


def test_the_reference_lists_each_key_once():
    command_forms = [form for name in command_names() for form in load_command(name).possible_forms(in_recipe=True)]
    keys = {key.name for form in command_forms for key in form.keys} | {key.name for key in corpus_keys()}
    keys |= set(inspect.get_annotations(FrontEnd)) - {"mfcc", "vad"}
    keys |= {f"vad.{name}" for name in inspect.get_annotations(Vad)}
    documented = listed(section("Keys"))
    assert keys - {"scorer.relevance"} <= set(documented)  # That one is a scorer.KEY.
    assert {key for key in documented if documented.count(key) > 1} == {"norm"}  # Of scores, and of features.
    assert set(packaged_recipes()) <= set(listed(text_of("docs/experiments.md")))


def test_the_reference_lists_every_python_name_and_hook():
    python = section("Python")
    hooks = section("The hooks of a scorer")
    assert set(speakerlib.__all__) - {"Scorer"} <= {*listed(python), *listed(hooks)}
    assert members(speakerlib.Recognizer) <= set(listed(python))
    assert members(speakerlib.Scorer) <= set(listed(hooks))
    for name in ("Match", "Answer", "Timeline", "Turn", "Hit", "Member", "Stream"):
        row = re.search(rf"^\| `{name}` .*", python, re.MULTILINE)[0]
        assert members(getattr(speakerlib, name)) <= set(terms(row)), name
