"""Edits are whole, erase what they remove, and cost the same in any gallery."""

import os
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import (
    CHECKOUT,
    enrolled,
    frames_of,
    killed_copies,
    open_gallery,
    open_models,
    random_gmm,
    sample,
    snapshot,
    stored_anywhere,
    write,
)
from speakerlib import Recognizer, System, UnknownSpeakerError
from speakerlib.runtime.files import digest
from speakerlib.scorers.gmm import Gmm
from speakerlib.store import editing
from speakerlib.store.directory import ModelDirectory, reading
from speakerlib.store.index import IndexEditor
from speakerlib.store.records import Background, Manifest, Speaker, files_named

FORMAT_1 = CHECKOUT / "tests/data/format1"
FORMAT_2 = CHECKOUT / "tests/data/format2"
RECORDING = FORMAT_1 / "test.wav"


@pytest.fixture
def population(cli):
    """150 speakers, which is three groups, with stored tables. Returns a test utterance."""
    random = np.random.default_rng(0)
    ubm = random_gmm(random, 32, 6)
    voices = {f"s{n:03d}-0": sample(random, ubm, 80, random.normal(0, 0.4, 6)) for n in range(156)}
    enrolled(ubm, dict(list(voices.items())[:150]), dict(list(voices.items())[149:]))
    cli("convert models=models norm=zt")
    return sample(random, ubm, 50)


def answers(folder):
    return Recognizer(folder, nj=1).rank(RECORDING, top=9)


def unnamed_files(folder):
    models = ModelDirectory.open(folder)
    stored = {path.relative_to(folder) for path in snapshot(folder) if "converted" not in path.parts}
    return (
        stored - files_named(models.manifest, models.index) - {Path("manifest.json"), Path("final.dubm"), Path(".lock")}
    )


def enroll_anew(cli):
    write("data/wav.scp", f"a-1 {RECORDING}\n")
    write("data/utt2spk", "a-1 a\n")
    cli("features data=data out=features features=mfcc39_cmvn")
    cli("train_ubm data=features out=ubm em.num_gauss=2")
    return lambda: cli("enroll data=features ubm=ubm/final.dubm out=models")


def calibrate(cli):
    write("trials", "a 1 target\na 2 target\na 3 nontarget\na 4 nontarget\n")
    write("scores", "a 1 3\na 2 2\na 3 0\na 4 1\n")
    return lambda: cli("calibrate scores=scores trials=trials models=models norm=s default=true")


def take_out(cli):
    [pooled] = Recognizer("models").recordings("voice0001")
    if ModelDirectory.open(Path("models")).version == 3:
        Recognizer("models").add("voice0001", RECORDING)
    return lambda: Recognizer("models", nj=1).remove("voice0001", recording=pooled.id)


EDITS = {
    "add": lambda cli: lambda: Recognizer("models", nj=1).add("Bo", RECORDING),
    "extend": lambda cli: lambda: Recognizer("models", nj=1).add("voice0002", RECORDING),
    "remove": lambda cli: lambda: Recognizer("models", nj=1).remove("voice0001", "background0002"),
    "take out": take_out,
    "rename": lambda cli: lambda: Recognizer("models", nj=1).rename("voice0001", "Bo"),
    "calibrate": calibrate,
    "enroll": enroll_anew,
}


# The directory of format 2 holds added recordings, which enroll refuses to replace.
@pytest.mark.parametrize(("name", "version"), [case for case in product(EDITS, [1, 2, 3]) if case != ("enroll", 2)])
def test_a_kill_at_any_file_operation_leaves_the_old_answer_or_the_new(cli, name, version):
    shutil.copytree(FORMAT_2 / "own" if version == 2 else FORMAT_1 / "models", "models")
    if version == 3:
        cli("convert models=models")
    edit, old = EDITS[name](cli), answers("models")
    copies = killed_copies("models", edit)
    new = answers("models")
    outcomes = [[old, new].index(answers(copy)) for copy in copies]
    assert old != new
    assert outcomes == sorted(outcomes)
    assert {*outcomes} == {0, 1}
    for copy, outcome in zip(copies, outcomes, strict=True):
        with pytest.raises(UnknownSpeakerError):  # Any writer finishes the killed one's work, even one that is refused.
            Recognizer(copy).remove("nobody")
        assert answers(copy) == [old, new][outcome]
        assert not unnamed_files(copy)
        assert digest((copy / "final.dubm").read_bytes()) == ModelDirectory.open(copy).background.ubm
        if name in ("remove", "rename") and outcome:
            assert not stored_anywhere(copy, b"voice0001")


def test_a_killed_first_enrolment_runs_again(cli):
    edit = enroll_anew(cli)
    os.mkdir("models")
    for copy in killed_copies("models", edit):
        cli(f"enroll data=features ubm=ubm/final.dubm out={copy}")
        assert not unnamed_files(copy)


def test_a_commit_is_on_the_disk_before_anything_is_erased(population, monkeypatch):
    events, replace, unlink = [], Path.replace, Path.unlink
    monkeypatch.setattr(editing, "sync", lambda path: events.append(("sync", path.name)))
    monkeypatch.setattr(Path, "replace", lambda self, to: events.append(("move", to.name)) or replace(self, to))
    monkeypatch.setattr(
        Path, "unlink", lambda self, **kw: events.append(("erase", self.parent.name)) or unlink(self, **kw)
    )
    Recognizer("models").remove("s003")
    commit, erasing = events.index(("move", "manifest.json")), events.index(("erase", "stats"))
    assert all(("sync", name) in events[:n] for n, (kind, name) in enumerate(events) if kind == "move")
    assert ("sync", "index") in events[:commit]
    assert ("sync", "models") in events[commit:erasing]
    assert ("sync", "stats") in events[erasing:]


def test_an_edit_converts_its_own_groups_only(population, monkeypatch):
    def scores():
        people = Recognizer("models", system=System(norm="zt"))
        return dict(zip(people.speakers, people.score_features(population).tolist(), strict=True))

    expected, middle = scores(), snapshot("models")
    Recognizer("models").remove("s003")
    rewritten = {path.name for path, data in snapshot("models/converted").items() if middle[path] != data}
    assert {Path(name).stem for name in rewritten} == {"speakers-0", "speakers-2"}
    monkeypatch.setattr(Gmm, "convert", None)
    del expected["s003"]
    assert scores() == expected
    assert list(scores()) == sorted(expected)


def test_a_claim_reads_its_own_group_only(population, cli):
    write("trials", "s070 s000-0\n")
    cli("score models=models data=enroll trials=trials out=before norm=zt")
    groups = ModelDirectory.open(Path("models")).manifest.groups
    for number in (0, 2):
        os.remove(f"models/index/{groups[number]}.json")
    cli("score models=models data=enroll trials=trials out=after norm=zt")
    assert Path("after").read_text() == Path("before").read_text()


@pytest.mark.parametrize("name", ["s003", "s149"])  # The last is in the cohort too.
def test_remove_erases_every_trace(population, cli, name):
    cli("convert models=models scorer=mllr")
    gallery = open_gallery(norm="zt")
    traces = [name.encode(), gallery.models.arrays["shifts"][gallery.speakers.index(name)].tobytes()]
    traces.append(open_models("mllr").arrays["transforms"][gallery.speakers.index(name)].tobytes())
    assert all(stored_anywhere("models", trace) for trace in traces)
    Recognizer("models").remove(name)
    assert not any(stored_anywhere("models", trace) for trace in traces)


def test_an_open_models_neither_blocks_an_edit_nor_notices_it(population):
    expected = open_models(norm="zt").score(frames_of([population]))
    gallery = open_models(norm="zt")
    Recognizer("models").remove("s003", "s100", "s149")
    np.testing.assert_array_equal(gallery.score(frames_of([population])), expected)


def test_a_reader_that_an_edit_overtakes_starts_over(population):
    def count(models):
        if "s003" in models:
            Recognizer("models").remove("s003")
        return len(models.statistics(list(models.index)).counts)

    assert reading(Path("models"), count) == 149


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 140)), max_size=60), st.integers(0, 130))
def test_the_index_follows_a_plain_dict(changes, start):
    def write_file(content):
        files[digest(content)] = content
        return digest(content)

    files, expected, manifest = {}, {}, Manifest(Background(""))
    for step, (is_put, number) in enumerate([(True, n) for n in range(start)] + changes):
        if step == 0 or step >= start:
            index = IndexEditor(manifest, files.__getitem__)
        speaker = Speaker(f"m{number}", f"{step:016}", [], f"p{number % 7}" if number % 2 else None)
        if is_put:
            index.put(expected.setdefault(speaker.name, speaker))
        elif expected.pop(speaker.name, None):
            index.delete(index.place(speaker.name))
        if step >= start - 1:
            index.save(write_file)
    index = IndexEditor(manifest, files.__getitem__)
    assert sorted(index, key=str) == sorted(expected.values(), key=str)
    for name in [f"m{n}" for n in range(141)] + [f"p{n}" for n in range(7)]:
        own = {speaker.name for speaker in expected.values() if name in (speaker.name, speaker.owner)}
        assert {index.at(place).name for place in index.places(name)} == own


@pytest.mark.parametrize("kept", [150, 100, 64, 3])
def test_enrolling_again_keeps_just_the_files_that_still_serve(population, cli, kept):
    write("enroll/feats.scp", "".join(Path("enroll/feats.scp").read_text().splitlines(True)[:kept]))
    cli("enroll data=enroll ubm=final.dubm out=models")
    assert ModelDirectory.open(Path("models")).is_whole()
    assert not unnamed_files(Path("models"))
    assert not stored_anywhere("models", f"s{kept:03d}".encode())
