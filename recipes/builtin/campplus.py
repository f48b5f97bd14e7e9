"""Fits the calibration that the package ships for a speaker network, and measures it on other people.

    python -m speakerlib.recipes.builtin.campplus NETWORK LISTS OUT.json

LISTS is what `speakerlib prepare recipe=builtin` writes. Only its background teaches the calibration.
"""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from tabulate import tabulate

from speakerlib.audio.conditions import CONDITIONS, Condition, Simulator, Sounds
from speakerlib.builtin import builtin
from speakerlib.data.speech import speech_of_voice
from speakerlib.data.vectors import enrolled_vectors, with_vectors
from speakerlib.evaluation.calibration import UNCHANGED, fit_calibration
from speakerlib.frontend.speech import Speech
from speakerlib.gmm.statistics import ByCondition
from speakerlib.networks.speaker import SpeakerNetwork, open_network
from speakerlib.recipes.builtin.scenes import RATE, Voice, clips_by_speaker, read_voice
from speakerlib.recognition.calibrator import NetworkCalibrator
from speakerlib.recognition.cosine_model import CosineModel, references_among, terms_of
from speakerlib.recognition.known_network import CENTRED, KnownNetwork, vector_models, vector_statistics
from speakerlib.recognition.listening import in_growing_parts
from speakerlib.recognition.model_set import Evidence
from speakerlib.recognition.policy import FEWEST_FRAMES, People, Policy
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import write_json
from speakerlib.scorers.base import Fitted

_SCENES = 40
_GROUP = 10
_ENROLMENT_SECONDS = (2, 15)
_TEST_SECONDS = ((0.6, 2), (2, 3), (2, 6))
_GALLERY_SIZES = (1, 2, 3, 4, 4, 6, 9)
_ANY_CHANNEL = Condition(room=0.5, noise=0.35, microphone=0.8, telephone=0.3)
_CHANNEL_SHARE = 0.4  # Of the groups, all of whose speech passes through one room and line.
_FOREIGN_SHARE = 0.3  # Of the groups, who are played backwards, faster or slower.
_AWAY_SHARE = 0.5  # Of the tests, which meet a condition of their own.
_C_FA = 2.0
_HOUSEHOLDS = 60


class _Scene(NamedTuple):
    enrolments: list[ByCondition]
    frames: list[int]  # Of each enrolment.
    tests: list[Speech]  # Each with its vector.
    owners: np.ndarray


def _excerpt(samples: np.ndarray, seconds: float, random: np.random.Generator) -> np.ndarray:
    start = random.integers(max(1, len(samples) - int(seconds * RATE)))
    return samples[start : start + int(seconds * RATE)]


def _scene(network: SpeakerNetwork, people: Sequence[Sequence[np.ndarray]]) -> _Scene:
    """Each person's first clip is enrolled, and the others are tests."""
    enrolments: list[ByCondition] = []
    frames, tests, owners = [], [], []
    for clips in people:
        first, *others = (speech_of_voice(clip, RATE, builtin().front_end, None, keep_samples=True) for clip in clips)
        if first.speech_frames < FEWEST_FRAMES:
            continue
        for speech in others:
            if speech.speech_frames >= FEWEST_FRAMES:
                *_, heard = in_growing_parts(network, speech)
                tests.append(heard._replace(frames=np.zeros((len(heard.frames), 1), np.float32), samples=None))
                owners.append(len(enrolments))
        enrolments.append(enrolled_vectors(network, first))
        frames.append(len(first.frames))
    return _Scene(enrolments, frames, tests, np.array(owners))


def _random_scene(network: SpeakerNetwork, corpora: Sequence[list], seed: int) -> _Scene:
    random = np.random.default_rng(seed)
    corpus = corpora[seed % len(corpora)]
    speed = random.uniform(0.85, 1.18) if random.random() < _FOREIGN_SHARE else None
    channel = int(random.integers(1 << 30)) if random.random() < _CHANNEL_SHARE else None

    def clip(samples: np.ndarray, seconds: tuple[float, float], may_be_away: bool) -> np.ndarray:
        samples = _excerpt(samples, np.exp(random.uniform(*np.log(seconds))), random)
        if speed:
            samples = soxr.resample(samples[::-1].copy(), RATE * speed, RATE, "LQ")
        if channel is not None:  # The same seed draws the same room.
            return Simulator(samples, RATE, np.random.default_rng(channel), Sounds()).copy(_ANY_CHANNEL)
        if may_be_away and random.random() < _AWAY_SHARE:
            condition = list(CONDITIONS.values())[random.integers(len(CONDITIONS))]
            return Simulator(samples, RATE, random, Sounds()).copy(condition)
        return samples

    people = []
    for number in random.permutation(len(corpus))[:_GROUP]:
        first, second = _halves(corpus[number])
        people.append([clip(first, _ENROLMENT_SECONDS, False), *(clip(second, span, True) for span in _TEST_SECONDS)])
    return _scene(network, people)


def _halves(clips: list) -> Voice:
    middle = (len(clips) + 1) // 2
    return read_voice((clips[:middle], clips[middle:]))


def _in_gallery(scene: _Scene, fitted: Fitted, members: np.ndarray) -> Evidence:
    statistics = vector_statistics([scene.enrolments[own] for own in members], [scene.frames[own] for own in members])
    models = vector_models(fitted).enrolled(statistics)
    frames = with_vectors(models.frames_of([test.frames for test in scene.tests]), scene.tests, None)
    return models.evidence(frames, None, True, references_among(models, models.mutual_evidence(statistics)))


def _fit_model(scenes: Sequence[_Scene], fitted: Fitted) -> CosineModel:
    random = np.random.default_rng(0)
    inputs = []
    labels = []
    for scene in scenes:
        for size in _GALLERY_SIZES:
            members = random.permutation(len(scene.frames))[:size]
            evidence = _in_gallery(scene, fitted, members)
            inputs.append([term.ravel() for term in np.broadcast_arrays(evidence.scores, *terms_of(evidence))])
            labels.append((scene.owners[:, None] == members).ravel())
    table = np.hstack(inputs)
    line = fit_calibration(table, np.concatenate(labels))
    slope, offset = np.polyfit(line.apply(table), table[0], 1).tolist()
    return CosineModel(line.weights[0], line.weights[1:], line.offset, (slope, offset))


def fit(network: SpeakerNetwork, background: Path, engine: Engine) -> KnownNetwork:
    corpora: dict[str, list] = {}
    for speaker, clips in clips_by_speaker(background).items():
        corpora.setdefault(speaker.rpartition("-")[0], []).append(clips)
    turns = [corpora[""], *corpora.values()]  # LibriSpeech has the most speech of each person, and counts twice.
    scenes = list(engine.map(partial(_random_scene, network, turns), range(_SCENES), "scenes"))
    means = np.concatenate([vector_statistics(own.enrolments, own.frames).mean_vectors() for own in scenes])
    centre, by_telephone = means.mean(axis=0)
    fitted = {"centre": centre, "telephone": by_telephone - centre}
    calibrator = NetworkCalibrator(system=CENTRED, calibration=UNCHANGED, c_fa=_C_FA, model=_fit_model(scenes, fitted))
    vectors = (tuple(own.astype(float).round(5).tolist()) for own in (network.signature, *fitted.values()))
    return KnownNetwork(*vectors, calibrator)  # type: ignore[call-arg, arg-type]


def _households(scene: _Scene, known: KnownNetwork, size: int) -> list[float]:
    """Returns the members who are named rightly and the strangers who are named, in percent."""
    policy = Policy.chosen(c_fa=known.calibrator.c_fa)
    random = np.random.default_rng(0)
    frames = np.array([len(test.frames) for test in scene.tests])
    named = []
    strangers = []
    for _ in range(_HOUSEHOLDS):
        members = random.permutation(len(scene.frames))[:size]
        evidence = _in_gallery(scene, known.fitted, members)
        llrs = known.calibrator.model.llrs(evidence)
        rankings = policy.matches(People(list(map(str, members))), evidence.scores, llrs, frames, 1)
        for owner, [best] in zip(scene.owners, rankings, strict=True):
            if owner in members:
                named.append(best.speaker == str(owner))
            else:
                strangers.append(best.speaker is not None)
    return [100 * float(np.mean(named)), 100 * float(np.mean(strangers))]


def measure(network: SpeakerNetwork, known: KnownNetwork, lists: Path) -> str:
    """Returns a table of households with 9 s of enrolment and tests of 2 s, by the network alone."""
    enrolment, tests = (clips_by_speaker(lists / name) for name in ("enroll", "test"))
    corpora = {"LibriSpeech": (read_voice((enrolment[name][:4], tests[name])) for name in enrolment)}
    if (lists / "unfamiliar").is_dir():
        corpora["Unfamiliar"] = (_halves(clips) for clips in clips_by_speaker(lists / "unfamiliar").values())
    rows = []
    for name, voices in corpora.items():
        random = np.random.default_rng(1)
        people = [
            [_excerpt(first, 9, random), *(_excerpt(second, 2, random) for _ in range(6))] for first, second in voices
        ]
        scene = _scene(network, people)
        rows += [[name, size, *_households(scene, known, size)] for size in (1, 2, 4, 25)]
    return tabulate(rows, ["Speakers", "People", "Named rightly %", "Strangers named %"], "pipe", floatfmt=".1f")


def main(name: str, lists: str, out: str) -> None:
    network = open_network(name)
    known = fit(network, Path(lists, "train"), Engine())
    write_json(Path(out), asdict(known))
    print(measure(network, known, Path(lists)))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
