"""Calibrates the background, measures it on people whom it has not heard, and writes it for the package."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speakerlib.audio.conditions import CLEAN, CONDITIONS, TELEPHONE_RATE, Condition
from speakerlib.audio.samples import samples_of
from speakerlib.builtin import builtin
from speakerlib.evaluation.calibration import UNCHANGED
from speakerlib.kaldi.data_dir import Clip, read_optional
from speakerlib.pipeline.experiment import Experiment
from speakerlib.recipes.builtin.fitting import fit_pairs, fit_quality
from speakerlib.recipes.builtin.households import figures
from speakerlib.recipes.builtin.scenes import (
    RATE,
    Recorded,
    Scene,
    Setting,
    Take,
    TrialSimulator,
    Voice,
    clips_by_speaker,
    random_takes,
    read_voice,
    takes_of,
)
from speakerlib.recognition.calibrator import QualityCalibrator, store_calibrators
from speakerlib.recognition.quality import QualityModel
from speakerlib.reporting.report import Section
from speakerlib.reporting.tables import Metrics, Table
from speakerlib.store.directory import ModelDirectory
from speakerlib.store.editing import writing

_C_FA = 4.0  # With costs that are equal, a fifth of all strangers would be named from 2 s of speech.
_OTHER_CORPORA = ("speechocean", "commands")
_UNFAMILIAR = "unfamiliar"
_SAME_WORDS = "same words"

_PLAIN_WEIGHT = 15.0  # Of scenes whose home is not simulated, and whose tests come from another day.
_ONE_DAY_WEIGHT = 0.5  # Of the corpora whose speakers have a single session.
_TWO_HOMES_WEIGHT = 0.2

_REPEATS = 2
_ONE_ROOM = Setting(shared=Condition(room=1, microphone=1))
_GALLERY_SIZES = (1, 2, 4, 25)
_ENROLMENT = [3.0] * 3
_SHORT = 2.0
_TESTS = [_SHORT] * 10 + [10.0] * 3
_HOUSEHOLD = 4
_HOUSEHOLD_SECONDS = 30
_MOST_TESTS = 10  # Of one person in one condition.


class Lesson(NamedTuple):
    corpus: str
    scene: Scene
    weight: float


class Exam(NamedTuple):
    row: str
    corpus: str
    scene: Scene


class Study:
    def __init__(self, experiment: Experiment, simulator: TrialSimulator) -> None:
        self._experiment = experiment
        self._simulator = simulator
        self._engine = experiment.engine
        self._data = experiment.data.require()
        self._enrolments, self._tests = (clips_by_speaker(self._data / name) for name in ("enroll", "test"))
        folds = read_optional(self._data, "spk2fold")
        self._parts: dict[str, list[str]] = {}  # The speakers of each part of LibriSpeech.
        for name in self._enrolments:
            self._parts.setdefault(folds.get(name, ""), []).append(name)
        self._voices = {
            part: self._read([(self._enrolments[name], self._tests[name]) for name in names])
            for part, names in sorted(self._parts.items())
        }
        for corpus in (*_OTHER_CORPORA, _UNFAMILIAR):
            if (self._data / corpus).is_dir():
                speakers = clips_by_speaker(self._data / corpus).values()
                halves = [(own[: (len(own) + 1) // 2], own[(len(own) + 1) // 2 :]) for own in speakers]
                self._voices[corpus] = self._read(halves)

    def _read(self, speakers: list[tuple[list[Clip], list[Clip]]]) -> list[Voice]:
        return list(self._engine.map(read_voice, speakers, "reading"))

    def home(self) -> np.ndarray:
        """Returns the mean session of the background's LibriSpeech speakers, from one utterance of each."""
        speakers = clips_by_speaker(self._data / "train")
        clips = [own[0] for name, own in speakers.items() if not name.startswith(_OTHER_CORPORA)]
        takes = (Take(0, samples_of(clip, RATE), is_test=bool(number)) for number, clip in enumerate(clips[:1] + clips))
        return self._simulator.scene(self._simulator.recorded(takes)).tests.measured.tests.session.mean(axis=0)

    def _round(self, seeds: range) -> list[Lesson]:
        """Returns the lessons of one group from each corpus in turn, and of two galleries that join two groups."""
        lessons = []
        groups: list[tuple[str, Recorded, float]] = []
        for corpus, seed in zip(self._turns, seeds, strict=False):
            takes, home = random_takes(self._voices[corpus], seed)
            recorded = self._simulator.recorded(takes, home.rate)
            is_plain = not home.shared and home.speed == 1
            weight = _ONE_DAY_WEIGHT if corpus in _OTHER_CORPORA else _PLAIN_WEIGHT if is_plain else 1.0
            groups.append((corpus, recorded, weight))
            lessons += [Lesson(corpus, self._simulator.scene(own), weight) for own in (recorded, recorded.shortened())]
        for (corpus, read, weight), (_, other, _) in zip(groups, groups[2 * len(self._parts) :], strict=False):
            lessons.append(Lesson(corpus, self._simulator.scene(read.joined(other)), _TWO_HOMES_WEIGHT * weight))
        return lessons

    @property
    def _turns(self) -> list[str]:
        return [*sorted(self._parts) * 2, *_OTHER_CORPORA]

    def lessons(self) -> list[Lesson]:
        seeds = range(self._experiment.plan.request.options["scenes"])
        rounds = [seeds[start : start + len(self._turns)] for start in seeds[:: len(self._turns)]]
        return list(chain(*self._engine.map(self._round, rounds, "scenes")))

    def short_exams(self) -> list[Exam]:
        """Returns scenes of a few seconds of speech, in which both sides share a condition."""
        voices_of = dict(self._voices)
        parts = sorted(self._parts)
        rows = [("LibriSpeech", part, Setting()) for part in parts]
        rows += [("LibriSpeech in one room", part, _ONE_ROOM) for part in reversed(parts)]
        if _UNFAMILIAR in self._voices:
            rows.append(("Unfamiliar", _UNFAMILIAR, Setting()))
            rows.append(("Unfamiliar at 8 kHz", _UNFAMILIAR, Setting(rate=TELEPHONE_RATE)))
            voices_of[_SAME_WORDS] = [(first, first) for first, _ in self._voices[_UNFAMILIAR]]
            rows.append(("Unfamiliar, tested on the enrolment's words", _SAME_WORDS, Setting()))

        def exam(number: int) -> Exam:
            row, corpus, setting = rows[number // _REPEATS]
            random = np.random.default_rng([1, number])
            voices = enumerate(voices_of[corpus])
            takes = [take for person, voice in voices for take in takes_of(person, voice, _ENROLMENT, _TESTS, random)]
            recorded = self._simulator.recorded(setting.applied(takes, random), setting.rate)
            return Exam(row, corpus, self._simulator.scene(recorded))

        return list(self._engine.map(exam, range(_REPEATS * len(rows)), "households"))

    def _conditions(self) -> dict[str, tuple[dict[str, list[Clip]], Setting]]:
        """Returns each condition's tests by their speaker, and what must still be done to them."""
        if "damaged" not in self._experiment.plan.request.paths:
            simulated = {name: (self._tests, Setting(condition)) for name, condition in CONDITIONS.items()}
            return {CLEAN: (self._tests, Setting()), **simulated}
        lists = sorted(Path(self._experiment.plan.request.paths["damaged"]).glob("*/wav.scp"))
        return {path.parent.name: (clips_by_speaker(path.parent), Setting()) for path in lists}

    def condition_exams(self) -> Iterator[Exam]:
        """Yields scenes of clean enrolments, whose tests are whole utterances in other conditions."""
        random = np.random.default_rng(2)
        for part, names in sorted(self._parts.items()):
            voices = enumerate(self._voices[part])
            clean = [Take(person, first[: _HOUSEHOLD_SECONDS * RATE], False) for person, (first, _) in voices]
            enrolments = self._simulator.recorded(clean).enrolments
            for condition, (tests, setting) in self._conditions().items():
                takes = []
                for person, name in enumerate(names):
                    clips = tests.get(name, [])
                    for clip in clips[:: len(clips) // _MOST_TESTS + 1]:
                        takes += setting.applied([Take(person, samples_of(clip, RATE), True)], random)
                recorded = Recorded(enrolments, self._simulator.recorded(takes).tests)
                yield Exam(condition, part, self._simulator.scene(recorded))


def _by_row(exams: Sequence[Exam], qualities: dict[str, QualityModel]) -> dict[str, list[tuple[Scene, QualityModel]]]:
    rows: dict[str, list[tuple[Scene, QualityModel]]] = {}
    for row, corpus, scene in exams:
        rows.setdefault(row, []).append((scene, qualities[corpus]))
    return rows


def _tables(short: list[Exam], in_conditions: list[Exam], qualities: dict[str, QualityModel]) -> list[Section]:
    """`qualities` holds, for each corpus, a calibration that has learnt from the others alone."""
    conditions = []
    for row, scenes in _by_row(in_conditions, qualities).items():
        named, strangers, _ = figures(scenes, _C_FA, _HOUSEHOLD)
        conditions.append([row, f"{named:.1f}", f"{strangers:.1f}"])
    households = []
    for row, scenes in _by_row(short, qualities).items():
        brief = [(scene.of_tests(scene.seconds <= 1.5 * _SHORT), quality) for scene, quality in scenes]
        long = [(scene.of_tests(scene.seconds > 1.5 * _SHORT), quality) for scene, quality in scenes]
        cells = {size: figures(brief, _C_FA, size) for size in _GALLERY_SIZES}
        loss = f"{cells[_HOUSEHOLD].loss:.2f}"
        households.append([row, *map(str, cells.values()), str(figures(long, _C_FA, 1)), loss])
    columns = ["Speakers", *(f"{size} enrolled" for size in _GALLERY_SIZES), "1, with 10 s tests", "Cllr - minCllr, 4"]
    return [
        Section(
            "Households of four in other conditions: 30 s of clean enrolment",
            Table(["Condition", "Named rightly %", "Strangers named %"], conditions),
            name="conditions",
        ),
        Section(
            "Households with 9 s of enrolment and 2 s tests: named rightly % / strangers named %",
            Table(columns, households),
            name="households",
        ),
    ]


def sections(experiment: Experiment, results: Sequence[Metrics]) -> list[Section]:
    row = experiment.rows[0]
    background = experiment.adopted or ModelDirectory.open(experiment.models(row.em).require())
    study = Study(experiment, TrialSimulator(background, row.system))
    home = study.home()
    lessons = study.lessons()
    everything = [(scene, weight) for _, scene, weight in lessons]
    quality = fit_quality(everything, home)
    # Diarization's thresholds are tuned to its model, which therefore stays as long as the background does.
    pairs = builtin().calibrator.pairs if experiment.adopted else fit_pairs(everything)
    calibrator = QualityCalibrator(system=row.system, calibration=UNCHANGED, c_fa=_C_FA, quality=quality, pairs=pairs)
    with (
        writing(experiment.output / "package", background.ubm) as writer,
        writer.creating(background.ubm, background.background.front_end) as edit,
    ):
        edit.adopt_background(background)
        store_calibrators(edit, [calibrator])

    short = study.short_exams()
    qualities = dict.fromkeys((exam.corpus for exam in short), quality)
    for corpus in qualities.keys() & {lesson.corpus for lesson in lessons}:
        qualities[corpus] = fit_quality([(scene, weight) for own, scene, weight in lessons if own != corpus], home)
    return _tables(short, list(study.condition_exams()), qualities)
