"""The built-in calibration's decisions in other conditions, and what `add` says, for LibriSpeech readers."""

import shlex
import shutil
from itertools import pairwise

import numpy as np
import pytest
import soundfile
import soxr
from scipy import signal

import speakerlib
from speakerlib import Recognizer, System

RATE = 16000
PEOPLE = 20  # More than a gallery's reference people.


def samples_of(files, seconds):
    parts = []
    for file in files:
        if sum(map(len, parts)) < seconds * RATE:
            parts.append(soundfile.read(file, dtype="float32")[0])
    return np.concatenate(parts)[: seconds * RATE]


@pytest.fixture(scope="module")
def voices(readers):
    """For each reader, 20 s of one chapter and 8 s of another."""
    chosen = list(readers)[::2][:PEOPLE]
    return {name: (samples_of(readers[name][0], 20), samples_of(readers[name][1], 8)) for name in chosen}


@pytest.fixture(scope="module")
def gallery(voices, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gallery")
    people = Recognizer.create(folder)
    for name, (enrolment, _) in voices.items():
        people.add(name, enrolment, sample_rate=RATE)
    return folder


def llrs(people, samples):
    return {match.candidate: match.llr for match in people.rank(samples, RATE, top=PEOPLE)}


def test_neither_the_order_nor_a_name_nor_the_question_changes_an_llr(gallery, voices):
    first, *_, last = voices
    test = voices[first][1]
    expected = llrs(Recognizer(gallery), test)
    people = Recognizer(shutil.copytree(gallery, "other"))
    for name in list(voices)[:3]:  # The last person moves into the gap.
        people.remove(name)
        people.add("someone", voices[name][0], sample_rate=RATE)
        people.rename("someone", name)
    assert llrs(people, test) == pytest.approx(expected, abs=1e-3)
    assert Recognizer(gallery).verify(last, test, RATE).llr == pytest.approx(expected[last], abs=1e-3)
    for match in Recognizer(gallery, system=System(shortlist=3)).rank(test, RATE, top=3):
        assert match.llr == pytest.approx(expected[match.candidate], abs=1e-3)


def test_speech_is_accepted_against_itself(gallery, voices):
    people = Recognizer(gallery)
    for name, (enrolment, _) in voices.items():
        assert people.identify(enrolment[2 * RATE : 5 * RATE], RATE).speaker == name
    for enrolment, _ in list(voices.values())[:4]:
        assert speakerlib.compare(enrolment[: 2 * RATE], enrolment[: 2 * RATE], RATE)
    minutes = np.concatenate([enrolment for enrolment, _ in voices.values()][:9])
    assert speakerlib.compare(minutes, minutes, RATE)


def by_telephone(samples, random):
    band = signal.butter(4, (300, 3400), "bandpass", fs=8000, output="sos")
    return soxr.resample(signal.sosfilt(band, soxr.resample(samples, RATE, 8000)), 8000, RATE)


def in_a_room(samples, random):
    tail = random.standard_normal(RATE // 2) * np.exp(np.linspace(0, -7, RATE // 2))
    return signal.fftconvolve(samples, np.append(1, tail / np.linalg.norm(tail))) / 4


def in_noise(samples, random):
    noise = signal.lfilter([1], [1, -0.9], random.standard_normal(len(samples)))
    return (samples + noise * 0.3 * samples.std() / noise.std()) / 2


def test_households_name_their_people_in_other_conditions(gallery, voices):
    random = np.random.default_rng(0)
    names = list(voices)
    households = []
    for start in range(0, PEOPLE, 4):
        people = Recognizer(shutil.copytree(gallery, f"home{start}"))
        people.remove(*names[:start], *names[start + 4 :])
        households.append(people)
    for damage in (by_telephone, in_a_room, in_noise):
        tests = [damage(test, random) for _, test in voices.values()]
        answers = [
            (name, answer.matches[0].speaker)
            for people in households
            for name, answer in zip(names, people.rank_all(tests, RATE, top=1), strict=True)
        ]
        assert sum(name == answer for name, answer in answers) >= 0.55 * PEOPLE, damage
        assert sum(answer not in (name, None) for name, answer in answers) <= 0.05 * len(answers), damage


def test_add_remarks_on_another_voice_and_says_how_to_take_it_out(voices, cli):
    ana, other, *_ = voices.values()
    name = "Ana O'Neil; $HOME"
    Recognizer.create("my home").add(name, ana[0], sample_rate=RATE)
    before = Recognizer("my home").verify(name, other[0], RATE).llr
    soundfile.write("other.wav", other[1], RATE)
    remarks = cli("add", "models=my home", f"speaker={name}", "other.wav").err
    assert "other.wav does not sound like" in remarks
    cli(*shlex.split(remarks.partition("run: speakerlib")[2]))
    assert Recognizer("my home").verify(name, other[0], RATE).llr == before


def test_add_finds_the_odd_recording_of_one_call_and_seldom_blames_a_persons_own(voices):
    people = Recognizer.create("home")
    names = list(voices)[:8]
    blamed = []
    for name, neighbour in pairwise(names):
        added = people.add(name, *np.split(voices[name][0], 2), voices[name][1], voices[neighbour][1], sample_rate=RATE)
        ids = [own.id for own in people.recordings(name)]
        blamed += [ids.index(own.id) for own in added.unlike_others]
    assert blamed.count(3) >= 6
    assert len(blamed) - blamed.count(3) <= 1


def test_several_voices_are_remarked_on(voices, caplog):
    ana, *_, other = voices.values()
    both = np.concatenate([ana[0], other[0]])
    people = Recognizer.create("home")
    assert not people.add("ana", ana[0], sample_rate=RATE).several_voices
    assert people.add("both", both, sample_rate=RATE).several_voices == people.recordings("both")
    assert speakerlib.compare(ana[1], both, RATE).several_voices
    caplog.clear()
    speakerlib.group([ana[1], both], RATE)
    assert "several voices speak" in caplog.text


def test_one_occasion_is_not_enough_however_long(voices):
    enrolment, later = next(iter(voices.values()))
    people = Recognizer.create("home")
    once = people.add("ana", enrolment, sample_rate=RATE)
    assert once.total_seconds > 10 and not once.is_enough and "another day" in once.advice
    assert not people.add("ana", enrolment[RATE:], sample_rate=RATE).is_enough
    assert people.add("ana", later, sample_rate=RATE).is_enough
