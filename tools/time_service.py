"""Measures speakerlib serve: its cost over the same call in Python, and 16 clients while edits go on.

Usage: python tools/time_service.py LIBRISPEECH/dev-clean [SECONDS]. It needs Linux, for the server's memory.
"""

import io
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import soundfile

from speakerlib import Recognizer

PEOPLE = 4
CLIENTS = 16
ROUNDS = 300


def as_wav(path, seconds):
    samples, rate = soundfile.read(path)
    file = io.BytesIO()
    soundfile.write(file, samples[: seconds * rate], rate, format="WAV")
    return file.getvalue()


def ask(connection, method, path, body=None):
    connection.request(method, path, body)
    reply = connection.getresponse()
    answer = json.load(reply)
    assert reply.status == 200, answer
    return answer


def milliseconds(call):
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)


def time_one_clip(people, connection, clip):
    calls = partial(people.rank, clip), partial(ask, connection, "POST", "/identify", clip)
    print(f"The first request: {milliseconds(calls[1]):.2f} ms")
    rounds = [[milliseconds(call) for call in calls] for _ in range(ROUNDS)]
    python, service = map(statistics.median, zip(*rounds, strict=True))
    print(f"Medians: Python {python:.2f} ms, the service {service:.2f} ms, which is {service - python:.2f} ms more")


def load(people, connect, clips, newcomer, seconds, pid):
    """An answer is right if its candidate and score are those that Python gave before the edits."""
    expected = [people.identify(clip) for clip in clips]
    end = time.monotonic() + seconds

    def client():
        connection, counts = connect(), Counter()
        for clip, match in itertools.cycle(zip(clips, expected, strict=True)):
            if time.monotonic() > end:
                break
            answer = ask(connection, "POST", "/identify", clip)
            is_right = answer["candidate"] == match.candidate and abs(answer["score"] - match.score) < 1e-3
            counts["right" if is_right else "wrong"] += 1
        return counts

    def editor():
        counts = Counter()
        while time.monotonic() < end:
            ask(connect(), "POST", "/speakers?speaker=newcomer", newcomer)
            people.remove("newcomer")
            people.add("newcomer", newcomer)
            ask(connect(), "DELETE", "/speakers?speaker=newcomer")
            counts["edits"] += 4
        return counts

    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        jobs = [pool.submit(job) for job in [client] * CLIENTS + [editor]]
        for _ in range(6):
            time.sleep(seconds / 6)
            print("The server's memory:", re.search(r"VmRSS:\s*(.*)", Path(f"/proc/{pid}/status").read_text())[1])
    print(dict(sum((job.result() for job in jobs), Counter())))


def main(corpus, seconds="60"):
    speakers = sorted(Path(corpus).iterdir())[: PEOPLE + 1]
    *files, of_newcomer = [
        sorted(path for path in own.rglob("*") if path.suffix not in ("", ".txt")) for own in speakers
    ]
    with tempfile.TemporaryDirectory() as models:
        people = Recognizer.create(models, nj=1)
        for number, own in enumerate(files):
            people.add(f"person {number}", *own[:3])
        clips = [as_wav(own[3], 2) for own in files]
        command = [Path(sys.executable).with_name("speakerlib"), "serve", f"models={models}", "port=0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                connect = partial(HTTPConnection, "127.0.0.1", int(server.stdout.readline().rpartition(":")[2]))
                time_one_clip(people, connect(), clips[0])
                load(people, connect, clips, as_wav(of_newcomer[0], 10), float(seconds), server.pid)
            finally:
                server.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
