"""Runs programs as a user would, measures them, and lays the results out as a table."""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from speakerlib.errors import require
from speakerlib.reporting.tables import Table
from speakerlib.runtime.files import read_json, write_json

_TIMES = "SPEAKERLIB_TIMES"  # Names the file to which a program writes the seconds of its work.
_ONE_BLAS_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_SLOWING_BLAS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # They keep it from the kernels that suit the processor.
_MEMORY_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Run:
    seconds: float
    work: float  # The seconds after start-up if the program reports them, and otherwise all of them.
    megabytes: float  # The peak of allocated memory, without mapped files. It is 0 where it is not known, as off Linux.


@dataclass(frozen=True)
class Workload:
    """One row of a table."""

    name: str
    run: Callable[[], Run]
    against: Mapping[str, str] = field(default_factory=dict)  # For each column of speed-ups, the row to compare with.
    check: Callable[[], Mapping[str, str]] = dict  # Returns cells that show whether the answers were right.
    before: Callable[[], object] = lambda: None  # Undoes an earlier round, and is not timed.
    once: bool = False  # Long work varies little, and is timed in the first round only.


def run(*command: object) -> Run:
    words = [str(word) for word in command]
    inherited = {name: value for name, value in os.environ.items() if name not in _SLOWING_BLAS}
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        times = Path(folder, "times.json")
        environment = inherited | _ONE_BLAS_THREAD | {_TIMES: str(times)}
        start = time.perf_counter()
        child = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=log, env=environment)
        megabytes = _wait_watching_memory(child)
        seconds = time.perf_counter() - start
        log.seek(0)
        require(child.returncode == 0, f"{' '.join(words[:2])} failed: {log.read()[-300:].strip()}")
        return Run(seconds, read_json(times)["working_seconds"] if times.exists() else seconds, megabytes)


def _wait_watching_memory(child: subprocess.Popen[bytes]) -> float:
    peak = 0.0
    finished = threading.Event()

    def watch() -> None:
        nonlocal peak
        while not finished.wait(_MEMORY_POLL_SECONDS):
            with suppress(OSError):
                if match := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text()):
                    peak = max(peak, int(match[1]) / 1024)

    threading.Thread(target=watch, daemon=True).start()
    child.wait()
    finished.set()
    return peak


def speakerlib(words: str, *files: Path, **keys: object) -> Run:
    """Runs a command. `words` holds its name and any settings, with spaces between them."""
    program = Path(sys.executable).with_name("speakerlib")
    return run(program, *words.split(), *files, *(f"{key}={value}" for key, value in keys.items()))


def report_work(seconds: float) -> None:
    """Tells `run` how long the work took. It is for the programs that `run` starts."""
    write_json(Path(os.environ[_TIMES]), {"working_seconds": seconds})


def measure(workloads: Sequence[Workload], rounds: int) -> Table:
    """Returns each workload's best times. They take turns, so that a slow spell of the machine hits them alike."""
    runs: dict[str, list[Run]] = {workload.name: [] for workload in workloads}
    for _ in range(rounds):
        for workload in workloads:
            if not (workload.once and runs[workload.name]):
                workload.before()
                runs[workload.name].append(workload.run())
    work = {name: min(result.work for result in results) for name, results in runs.items()}
    rows = []
    for workload in workloads:
        best = min(runs[workload.name], key=lambda result: result.seconds)
        row = {"workload": workload.name, "whole s": f"{best.seconds:.3f}", "work s": f"{work[workload.name]:.3f}"}
        row["MB"] = f"{best.megabytes:.0f}" if best.megabytes else ""
        for heading, other in workload.against.items():
            row[heading] = f"{work[other] / work[workload.name]:.2f}"
        rows.append(row | dict(workload.check()))
    header = list(dict.fromkeys(heading for row in rows for heading in row))
    return Table(header, [[row.get(heading, "") for heading in header] for row in rows])
