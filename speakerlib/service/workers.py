"""The threads that do the work. Questions, edits and long jobs each have their own, so none waits for another kind."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

from starlette.exceptions import HTTPException

from speakerlib.audio.reading import naming
from speakerlib.audio.sound import Sound
from speakerlib.data.speech import opened

Result = TypeVar("Result")

_SHORT_SECONDS = 30
_USUAL_SAMPLES_PER_SECOND = 2 * 48_000  # More channels or a higher rate make a job long sooner.
_MOST_WAITING = 64
_MOST_LONG_WAITING = 4


def overloaded() -> HTTPException:
    return HTTPException(503, "the service is overloaded; try again later", {"Retry-After": "1"})


class _LongJobError(Exception):
    """A job turns out to be too long for the threads of short ones."""


class Queue:
    """Some threads, and a limit on the jobs that may wait for them."""

    def __init__(self, threads: int, most_waiting: int) -> None:
        self._pool = ThreadPoolExecutor(threads)
        self._places = asyncio.Semaphore(threads + most_waiting)

    async def run(self, job: Callable[..., Result], *arguments: Any) -> Result:
        if self._places.locked():
            raise overloaded()
        async with self._places:
            return await asyncio.get_running_loop().run_in_executor(self._pool, job, *arguments)


class Workers:
    def __init__(self, threads: int, most_seconds: float) -> None:
        self.questions = Queue(threads, _MOST_WAITING)
        self.edits = Queue(1, _MOST_WAITING)
        self._long_jobs = Queue(max(1, threads // 2), _MOST_LONG_WAITING)
        self._most_seconds = most_seconds

    async def on_audio(self, job: Callable[..., Result], files: Sequence[bytes], queue: Queue) -> Result:
        """Returns what the job makes of the opened files. It runs in this queue if their audio is short."""
        try:
            return await queue.run(self._run, job, files, False)
        except _LongJobError:
            return await self._long_jobs.run(self._run, job, files, True)

    def _run(self, job: Callable[..., Result], files: Sequence[bytes], may_be_long: bool) -> Result:
        """Measures the audio first. A short recording keeps its decoded blocks, so the job does not decode it again."""
        too_long = HTTPException(413, f"the audio is over the limit of max_seconds={self._most_seconds:g}")
        with ExitStack() as stack:
            sounds = [stack.enter_context(opened(file, None)).sound for file in files]
            seconds = work = 0.0
            for sound in sounds:
                with naming(""):
                    if sound.outlasts(self._most_seconds - seconds, thoroughly=may_be_long):
                        raise too_long
                    whole = sound.with_all_tracks()
                    weight = max(1, whole.rate * whole.channels / _USUAL_SAMPLES_PER_SECOND)
                    enough = self._most_seconds - seconds if may_be_long else (_SHORT_SECONDS - work) / weight
                    length = _seconds_up_to(whole, enough)
                seconds += length
                work += weight * length
                if seconds > self._most_seconds:
                    raise too_long
                if work > _SHORT_SECONDS and not may_be_long:
                    raise _LongJobError
            return job(*sounds)


def _seconds_up_to(sound: Sound, enough: float) -> float:
    """Returns the length, or some value above `enough`. A compressed file may misstate it, so that is decoded."""
    if sound.length is not None:
        return sound.length / sound.rate
    return sum(map(len, sound.blocks(0, int(enough * sound.rate) + 2))) / sound.rate
