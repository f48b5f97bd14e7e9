"""What a gallery with the built-in background answers for LibriSpeech readers, by default."""

import shutil

import pytest
import soundfile
import soxr
from media import encoded

import speakerlib
from helpers import write
from speakerlib import Recognizer, System

ENROLLED = 12
STRANGERS = 12
SCORERS = [
    "gmm",
    "linear",
    "mllr",
    "cascade",
    "cascade_linear",
    "isv",
    "ivector",
    "fusion",
    "robust",
    "dmm",
    "hddmm",
    "hddm",
]


def longest(files, count):
    """Of a chapter's first eight files."""
    return sorted(files[:8], key=lambda file: -soundfile.info(file).duration)[:count]


def figures(match):
    return [match.candidate, match.decision, match.score, match.llr, match.probability]


@pytest.fixture(scope="module")
def gallery(readers, tmp_path_factory):
    """Each person is enrolled from two files of their first chapter. Tests must not change it."""
    folder = tmp_path_factory.mktemp("gallery")
    people = Recognizer.create(folder)
    for reader in list(readers)[:ENROLLED]:
        people.add(reader, *longest(readers[reader][0], 2))
    return folder


@pytest.fixture(scope="module")
def tests(readers):
    """The samples and the rate of a file of each reader's second chapter. The enrolled come before the strangers."""
    chosen = list(readers)[: ENROLLED + STRANGERS]
    return {reader: soundfile.read(longest(readers[reader][1], 1)[0], dtype="float32") for reader in chosen}


def test_the_enrolled_are_named_and_strangers_are_not(gallery, tests):
    people = Recognizer(gallery)
    named = {reader: people.identify(*audio).speaker for reader, audio in tests.items()}
    assert sum(named[reader] == reader for reader in people.speakers) >= 9
    assert sum(name not in (reader, None) for reader, name in named.items()) <= 1


def test_true_claims_are_accepted_and_false_ones_are_not(gallery, tests):
    people = Recognizer(gallery)
    claims = [(name, reader) for name in people.speakers for reader in tests]
    accepted = [(name, reader) for name, reader in claims if people.verify(name, *tests[reader]).accepted]
    assert sum(name == reader for name, reader in accepted) >= 10
    assert sum(name != reader for name, reader in accepted) <= 0.02 * len(claims)


def test_identify(opus_copy, gallery, tests, pinned):
    people = Recognizer(gallery)
    pinned({reader: figures(people.identify(*audio)) for reader, audio in tests.items()}, abs=5e-3)


def test_verify_short_and_narrow(opus_copy, gallery, tests, pinned):
    """The calibration heeds the length and the bandwidth of a test."""
    people = Recognizer(gallery)
    answers = {}
    for reader in list(tests)[:ENROLLED]:
        samples, rate = tests[reader]
        answers[f"{reader} whole"] = figures(people.verify(reader, samples, rate))
        answers[f"{reader} 2 s"] = figures(people.verify(reader, samples[: 2 * rate], rate))
        answers[f"{reader} 8 kHz"] = figures(people.verify(reader, soxr.resample(samples, rate, 8000), 8000))
    pinned(answers, abs=5e-3)


def test_compare(opus_copy, readers, pinned):
    """These are read from their files, so they pin the decoding too."""
    files = {reader: [longest(chapter, 1)[0] for chapter in readers[reader][:2]] for reader in list(readers)[:5]}
    answers = {}
    for reader, neighbour in zip(files, list(files)[1:], strict=False):
        for other in (reader, neighbour):
            match = speakerlib.compare(files[reader][0], files[other][1])
            answers[f"{reader} {other}"] = [match.decision, match.score, match.llr, match.probability]
    pinned(answers, abs=5e-3)


def test_a_flac_is_compared_with_an_m4a(cli, readers):
    for reader in ("1272", "174"):
        samples, rate = soundfile.read(longest(readers[reader][0], 1)[0])
        soundfile.write(f"{reader}.flac", samples, rate)
    samples, _ = soundfile.read(longest(readers["174"][1], 1)[0])
    write("174.m4a", encoded(samples, "ipod", "aac"))
    assert "\taccept\t" in cli("compare 174.flac 174.m4a").out
    assert "\treject\t" in cli("compare 1272.flac 174.m4a").out


def test_every_scorer(opus_copy, gallery, tests, pinned):
    systems = {name: System(name) for name in SCORERS}
    systems |= {f"gmm norm={norm}": System("gmm", norm=norm) for norm in ("z", "t", "zt", "s")}
    systems["gmm selector=sq"] = System("gmm", selector="sq")
    systems["gmm frame_step=2"] = System("gmm", frame_step=2)
    systems["shortlist=4"] = System(shortlist=4)
    answers = {}
    for name, system in systems.items():
        people = Recognizer(gallery, system=system)
        for reader in list(tests)[:2]:
            matches = people.rank(*tests[reader], top=3)
            answers[f"{name}, {reader}"] = [value for match in matches for value in (match.candidate, match.score)]
    pinned(answers, abs=5e-3)


def test_a_removed_person_is_a_stranger(gallery, tests):
    people = Recognizer(shutil.copytree(gallery, "copy"))
    reader = next(reader for reader, audio in tests.items() if people.identify(*audio).speaker == reader)
    people.remove(reader)
    assert people.identify(*tests[reader]).decision == "reject"
