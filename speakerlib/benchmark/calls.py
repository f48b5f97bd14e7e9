"""Times a call of the Python interface. It runs as a program of its own, so that its memory can be watched."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import soundfile

import speakerlib
from speakerlib.api import Recognizer
from speakerlib.benchmark.timer import Run, report_work, run

NEWCOMER = "newcomer"
_CHUNKS_PER_SECOND = 10


def _stream(people: Recognizer, file: str) -> None:
    """Feeds a recording in chunks, and asks every second who is speaking."""
    with soundfile.SoundFile(file) as sound:
        live = people.stream(sound.samplerate)
        for number, chunk in enumerate(sound.blocks(sound.samplerate // _CHUNKS_PER_SECOND, dtype="float32"), 1):
            live.feed(chunk)
            if number % _CHUNKS_PER_SECOND == 0:
                live.match()


CALLS: dict[str, Callable[[Recognizer, str], object]] = {
    "add": lambda people, file: people.add(NEWCOMER, file),
    "identify": lambda people, file: people.identify(file),
    "verify": lambda people, file: people.verify(people.speakers[0], file),
    "embed": lambda people, file: people.embed(file),
    "timeline": lambda people, file: people.timeline(file),
    "compare": lambda _, file: speakerlib.compare(file, file, nj=1),
    "diarize": lambda _, file: speakerlib.diarize(file, nj=1),
    "stream": _stream,
}


def remove_newcomer(models: Path) -> None:
    people = Recognizer(models)
    if NEWCOMER in people.speakers:
        people.remove(NEWCOMER)


def timed_call(name: str, models: Path, file: Path, first_file: Path) -> Run:
    """Runs a call on one thread. Its work counts after a call on `first_file` has loaded the kernels and models."""
    return run(sys.executable, "-m", __name__, name, models, file, first_file)


def _main(name: str, models: str, file: str, first_file: str) -> None:
    people = Recognizer(models, nj=1)
    CALLS[name](people, first_file)
    start = time.perf_counter()
    CALLS[name](people, file)
    report_work(time.perf_counter() - start)
    remove_newcomer(Path(models))


if __name__ == "__main__":
    _main(*sys.argv[1:])
