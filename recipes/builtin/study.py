"""Calibrates the trained background, measures it on people whom it has not heard, and writes it for the package."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from speakerlib.audio.conditions import TELEPHONE_RATE, Condition
from speakerlib.evaluation.calibration import UNCHANGED
from speakerlib.kaldi.data_dir import read_optional
from speakerlib.pipeline.experiment import Experiment
from speakerlib.recipes.builtin import households
from speakerlib.recipes.builtin.fitting import fit_quality
from speakerlib.recipes.builtin.scenes import Scene, Setting, TrialSimulator, Voice, clips_by_speaker, read_voice
from speakerlib.recognition.calibrator import QualityCalibrator, store_calibrators
from speakerlib.reporting.report import Section
from speakerlib.reporting.tables import Metrics, Table
from speakerlib.runtime.engine import Engine
from speakerlib.store.directory import ModelDirectory
from speakerlib.store.editing import writing

# With costs that are equal, a fifth of all strangers would be named from 2 s of speech.
_C_FA = 3.5
_PLAIN_WEIGHT = 3.0  # Of scenes that are not simulated at all, and whose tests come from another day.
_REPEATS = 2
_UNFAMILIAR = "unfamiliar"
_ONE_ROOM = Setting(shared=Condition(room=1, microphone=1))
_GALLERY_SIZES = (1, 2, 4, 25)

_Voices = dict[str, list[Voice]]


def _development_voices(data: Path, engine: Engine) -> _Voices:
    """By their part of LibriSpeech."""
    enrolment, tests = (clips_by_speaker(data / name) for name in ("enroll", "test"))
    parts = read_optional(data, "spk2fold")
    read = engine.map(read_voice, [(enrolment[name], tests[name]) for name in enrolment], "reading")
    voices: _Voices = {}
    for name, voice in zip(enrolment, read, strict=True):
        voices.setdefault(parts.get(name, ""), []).append(voice)
    return voices


def _other_voices(data: Path, engine: Engine) -> list[Voice]:
    halves = [(own[: (len(own) + 1) // 2], own[(len(own) + 1) // 2 :]) for own in clips_by_speaker(data).values()]
    return list(engine.map(read_voice, halves, "reading"))


def _training_scenes(
    experiment: Experiment, simulator: TrialSimulator, development: _Voices
) -> list[tuple[str, Scene, float]]:
    """Scenes to learn from, with their corpus and their weight."""
    data = experiment.data.require()
    voices = development | {name: _other_voices(data / name, experiment.engine) for name in ("speechocean", "commands")}
    turns = [*development, *voices]

    def scene_of(seed: int) -> tuple[str, Scene, float]:
        corpus = turns[seed % len(turns)]
        scene, setting = simulator.random_scene(voices[corpus], seed)
        return corpus, scene, _PLAIN_WEIGHT if corpus in development and setting == Setting() else 1.0

    return list(experiment.engine.map(scene_of, range(experiment.plan.request.options["scenes"]), "scenes"))


def _test_scenes(
    experiment: Experiment, simulator: TrialSimulator, development: _Voices
) -> list[tuple[str, str, Scene]]:
    """Scenes to measure on, with their row of the table and their corpus."""
    voices = dict(development)
    rows = [("LibriSpeech", part, Setting()) for part in development]
    rows += [("LibriSpeech in one room", part, _ONE_ROOM) for part in development]
    if (folder := experiment.data.require() / _UNFAMILIAR).is_dir():
        voices[_UNFAMILIAR] = _other_voices(folder, experiment.engine)
        rows += [
            ("Unfamiliar", _UNFAMILIAR, Setting()),
            ("Unfamiliar at 8 kHz", _UNFAMILIAR, Setting(rate=TELEPHONE_RATE)),
        ]

    def scene_of(number: int) -> tuple[str, str, Scene]:
        row, corpus, setting = rows[number // _REPEATS]
        random = np.random.default_rng([1, number])
        return (
            row,
            corpus,
            simulator.scene(voices[corpus], setting, lambda: (households.ENROLMENT, households.TESTS), random),
        )

    return list(experiment.engine.map(scene_of, range(_REPEATS * len(rows)), "households"))


def _tables(training: Sequence[tuple[str, Scene, float]], tests: Sequence[tuple[str, str, Scene]]) -> list[Section]:
    """Each corpus is measured by a calibration that has learnt from the others alone."""
    qualities = {
        corpus: fit_quality([(scene, weight) for source, scene, weight in training if source != corpus])
        for corpus in {corpus for _, corpus, _ in tests}
    }
    in_galleries = []
    in_pairs = []
    for row in dict.fromkeys(row for row, _, _ in tests):
        scenes = [(scene, qualities[corpus]) for name, corpus, scene in tests if name == row]
        in_galleries += [[row, str(size), *households.figures(scenes, _C_FA, size)] for size in _GALLERY_SIZES]
        in_pairs.append([row, *households.figures(scenes, _C_FA, 1, long_tests=True)])
    loss = "Cllr - minCllr"
    galleries = Table(["Speakers", "People", "Named rightly %", "Strangers named %", loss], in_galleries)
    pairs = Table(["Speakers", "Same accepted %", "Different accepted %", loss], in_pairs)
    return [
        Section("Households: 9 s of enrolment, 2 s tests", galleries, name="households"),
        Section("Pairs: 9 s against 10 s", pairs, name="pairs"),
    ]


def sections(experiment: Experiment, results: Sequence[Metrics]) -> list[Section]:
    row = experiment.rows[0]
    trained = ModelDirectory.open(experiment.models(row.em).require())
    simulator = TrialSimulator(trained, row.system)
    development = _development_voices(experiment.data.require(), experiment.engine)
    training = _training_scenes(experiment, simulator, development)
    quality = fit_quality([(scene, weight) for _, scene, weight in training])
    with (
        writing(experiment.output / "package", trained.ubm) as writer,
        writer.creating(trained.ubm, trained.background.front_end) as edit,
    ):
        edit.adopt_background(trained)
        store_calibrators(
            edit, [QualityCalibrator(system=row.system, calibration=UNCHANGED, c_fa=_C_FA, quality=quality)]
        )
    return _tables(training, _test_scenes(experiment, simulator, development))
