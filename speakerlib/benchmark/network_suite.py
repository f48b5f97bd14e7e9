"""The suite that compares a gallery with a network to sherpa-onnx with the same file."""

import json
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from speakerlib.api import Recognizer
from speakerlib.audio.conditions import CLEAN, CONDITIONS, Simulator, Sounds
from speakerlib.benchmark import sherpa_peer
from speakerlib.benchmark.inputs import Inputs
from speakerlib.benchmark.recordings import RATE
from speakerlib.benchmark.timer import Workload, run, speakerlib
from speakerlib.kaldi.data_dir import read_clips, read_speakers
from speakerlib.networks.speaker import open_network
from speakerlib.recognition.calibrator import system_of
from speakerlib.recognition.conversion import store_tables
from speakerlib.runtime.engine import Engine
from speakerlib.store.editing import writing
from speakerlib.store.records import Speaker
from speakerlib.system import System

_ENROLLED_SECONDS = 30
_TESTS = 100  # In each condition.
_MINUTES = "minutes"
_HOUR = 3600
_CROWD = 10_000


def _utterances(data: Path, most: int | None = None) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the speaker and the samples of all utterances, or of about so many."""
    clips = read_clips(data)
    speakers = read_speakers(data, clips)
    for key in sorted(clips)[:: max(1, len(clips) // (most or len(clips)))]:
        yield speakers[key], soundfile.read(clips[key].source, dtype="float32")[0]


def _first_seconds(data: Path, seconds: int) -> dict[str, list[np.ndarray]]:
    people: dict[str, list[np.ndarray]] = {}
    for speaker, samples in _utterances(data):
        if (left := seconds * RATE - sum(map(len, people.setdefault(speaker, [])))) >= RATE:
            people[speaker].append(samples[:left])
    return people


def _recordings(inputs: Inputs, name: str) -> Iterator[tuple[str, np.ndarray]]:
    if name == "enroll":
        people = _first_seconds(inputs.wav / "enroll", _ENROLLED_SECONDS)
        yield from ((speaker, samples) for speaker, parts in people.items() for samples in parts)
    elif name == _MINUTES:
        people = _first_seconds(inputs.wav / "test", 60)
        yield from ((speaker, np.concatenate(parts)) for speaker, parts in people.items())
    else:
        random = np.random.default_rng(0)
        for speaker, samples in _utterances(inputs.wav / "test", _TESTS):
            yield (
                speaker,
                samples if name == CLEAN else Simulator(samples, RATE, random, Sounds()).copy(CONDITIONS[name]),
            )


def _folder(inputs: Inputs, name: str) -> Path:
    """Returns a folder of the enrolment or of some tests, which has a folder for each speaker."""
    folder = inputs.folder / "network" / name
    if not folder.exists():
        unfinished = folder.with_suffix(".unfinished")
        for number, (speaker, samples) in enumerate(_recordings(inputs, name)):
            (unfinished / speaker).mkdir(parents=True, exist_ok=True)
            soundfile.write(unfinished / speaker / f"{number}.wav", samples, RATE, "PCM_16")
        unfinished.rename(folder)
    return folder


def _gallery(inputs: Inputs, network: str) -> Path:
    models = inputs.folder / "network" / open_network(network).digest
    if not models.exists():
        unfinished = models.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        gallery = Recognizer.create(unfinished, network=network)
        for person in sorted(_folder(inputs, "enroll").iterdir()):
            gallery.add(person.name, *sorted(person.iterdir()))
        unfinished.rename(models)
    return models


def _crowded(models: Path) -> Path:
    """Returns a copy of the gallery in which the first person is enrolled under thousands of further names."""
    folder = models.with_suffix(".crowd")
    if not folder.exists():
        shutil.copytree(models, folder)
    with writing(folder) as writer, writer.changing(before := writer.directory) as edit:
        statistics = before.enrolment(before.index.at(0))
        for name in (f"filler{number}" for number in range(len(before.index), _CROWD)):
            recording = edit.store_recording(name, statistics, [name])
            edit.set_speaker(Speaker(name, recording.archive, [recording]), statistics)
    store_tables(folder, system_of(writer.directory, System()), Engine())
    return folder


def _identified(out: Path) -> dict[str, str]:
    """Returns the share of the files whose best candidate is their speaker, whether it is accepted or not."""
    rows = json.loads(out.read_text())
    best = {row["file"]: row["speaker"] for row in reversed(rows) if row["score"] is not None}
    files = {row["file"] for row in rows}
    return {"identified %": f"{100 * np.mean([best.get(file) == Path(file).parent.name for file in files]):.1f}"}


def network_suite(inputs: Inputs, network: str) -> tuple[str, list[Workload]]:
    models = _gallery(inputs, network)
    [file] = (models / "networks").iterdir()
    vectors = models.with_suffix(".sherpa.json")
    sherpa = partial(run, sys.executable, "-m", sherpa_peer.__name__, file, vectors)
    if not vectors.exists():
        sherpa(_folder(inputs, "enroll"))
    rows = []
    for name in (CLEAN, *CONDITIONS, _MINUTES):
        tests = _folder(inputs, name)
        theirs, ours = (tests.with_suffix(f".{who}.json") for who in ("sherpa", "speakerlib"))
        peer = partial(sherpa, tests, theirs)
        identify = partial(speakerlib, "identify", tests, models=models, out=ours, nj=1)
        rows.append(Workload(f"{name}, sherpa-onnx", peer, check=partial(_identified, theirs)))
        rows.append(Workload(name, identify, {"x sherpa-onnx": rows[-1].name}, partial(_identified, ours)))
    for words in ("identify", "identify listen=all"):
        rows.append(
            Workload(f"{words}, {_HOUR} s", partial(speakerlib, words, inputs.recording(_HOUR), models=models, nj=1))
        )
    among_many = partial(speakerlib, "identify", inputs.recording(10), models=_crowded(models), nj=1)
    rows.append(Workload(f"identify 10 s among {_CROWD}", among_many))
    return "identify with a network, beside sherpa-onnx, as whole commands", [replace(row, once=True) for row in rows]
