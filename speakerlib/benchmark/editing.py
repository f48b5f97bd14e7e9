"""What an edit costs in galleries of every size."""

import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from speakerlib.api import Recognizer
from speakerlib.benchmark.bench import Bench
from speakerlib.benchmark.commands import step
from speakerlib.reporting.tables import Table
from speakerlib.store.models import Models
from speakerlib.system import System

_SIZES = (300, 10_000, 100_000)
_ROUNDS = 5
_SYSTEM = {"scorer": "gmm", "selector": "sq", "norm": "zt"}
_NEWCOMER = "newcomer"


def _by_command(models: Path, file: Path) -> list[Callable[[], object]]:
    """Adding and verifying, and then removing someone from the middle, whose gap the last speaker has to fill."""

    def add_and_verify() -> None:
        step("add", models=models, speaker=_NEWCOMER, audio=file)
        step("verify", may_fail=False, models=models, speaker=_NEWCOMER, audio=file, **_SYSTEM)

    return [add_and_verify, partial(step, "remove", models=models, speaker=_distractor(models))]


def _from_python(models: Path, file: Path) -> list[Callable[[], object]]:
    people = Recognizer(models, system=System(**_SYSTEM))  # type: ignore[arg-type]

    def add_and_verify() -> None:
        people.add(_NEWCOMER, file)
        people.verify(_NEWCOMER, file)

    return [add_and_verify, partial(people.remove, _distractor(models))]


def _distractor(models: Path) -> str:
    index = Models.open(models).index
    return index.at(len(index) // 2).name


def _seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def edits(bench: Bench) -> Iterator[tuple[str, Table]]:
    file = bench.recording(10)
    galleries = {size: bench.tuned.normalised_gallery(size) for size in _SIZES}
    for models in galleries.values():
        step("convert", may_fail=False, models=models, **_SYSTEM)
    runs: dict[int, list[list[float]]] = {size: [] for size in _SIZES}
    for _ in range(_ROUNDS):  # In turns, so that a slow spell of the machine hits all alike.
        for size, models in galleries.items():
            runs[size].append([])
            for interface in (_by_command, _from_python):
                runs[size][-1] += map(_seconds, interface(models, file))
                Recognizer(models).remove(_NEWCOMER)
    for models in galleries.values():
        shutil.rmtree(models)
    best = {size: [min(column) for column in zip(*rounds, strict=True)] for size, rounds in runs.items()}
    rows = [
        [str(size), *(f"{own:.2f} ({own / base:.2f})" for own, base in zip(times, best[_SIZES[0]], strict=True))]
        for size, times in best.items()
    ]
    header = ["speakers", "add and verify", "remove", "add and verify from Python", "remove from Python"]
    yield f"Edits with norm=zt: seconds, and times the cost among {_SIZES[0]}", Table(header, rows)
