"""Runs commands as a user would, and measures them."""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from speakerlib.errors import require

SPEAKERLIB = Path(sys.executable).with_name("speakerlib")
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float  # The peak of allocated memory, which leaves out mapped files. Linux only.
    output: str
    failed: bool

    @property
    def work(self) -> float:
        """The seconds that a step reports, from reading its input to writing its output."""
        match = re.search(r"in ([\d.]+) s after start-up", self.output)
        return float(match[1]) if match else self.seconds


def run(command: Sequence[object], may_fail: bool = False) -> Run:
    peak, finished = 0.0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not finished.wait(0.02):
            with suppress(OSError):
                if match := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text()):
                    peak = max(peak, int(match[1]) / 1024)

    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen([*map(str, command)], stdout=log, stderr=log, env=os.environ | _ONE_THREAD)
        threading.Thread(target=watch, daemon=True).start()
        status, seconds = child.wait(), time.perf_counter() - start
        finished.set()
        log.seek(0)
        output = log.read()
    require(may_fail or not status, f"{' '.join(map(str, command[:2]))} failed: {output[-300:].strip()}")
    return Run(seconds, peak, output, bool(status))


def step(name: str, *settings: object, may_fail: bool = False, **values: object) -> Run:
    return run([SPEAKERLIB, name, *settings, *(f"{key}={value}" for key, value in values.items())], may_fail)


def fastest_in_turns(jobs: Sequence[Callable[[], Run]], rounds: int) -> list[Run]:
    """Each job's fastest run. They take turns, so that a slow spell of the machine hits them alike."""
    runs = [[job() for job in jobs] for _ in range(rounds)]
    return [min(own, key=lambda result: (result.work, result.seconds)) for own in zip(*runs, strict=True)]


def timed_step(name: str, *settings: object, repeats: int = 3, **values: object) -> Run:
    """The fastest of a few runs, on one core unless `nj` says otherwise."""
    return fastest_in_turns([lambda: step(name, *settings, may_fail=False, **{"nj": 1} | values)], repeats)[0]
