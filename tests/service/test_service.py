"""Real requests against real servers, which listen on loopback alone."""

import http.client
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
import soundfile

import speakerlib
from helpers import SPEAKERLIB, snapshot, write
from manual import BLOCK, text_of
from speakerlib import Recognizer
from speakerlib.store.editing import writing
from tiny_network import write_network

TOKEN = "the-token-of-this-test"
FORM = {"Content-Type": "multipart/form-data; boundary=cut-here"}


class Service:
    def __init__(self, process, folder):
        self.process, self.folder, self.models = process, folder, folder / "home"
        line = process.stdout.readline()
        assert line.startswith("ready at http://127.0.0.1:"), process.stderr.read()
        self.port = urlsplit(line.split()[-1]).port

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def __call__(self, route, body=None, headers=None, status=200, **keys):
        method, path = route.split()
        with self.connect() as connection:
            connection.request(method, f"{path}?{urlencode(keys)}", body, headers or {})
            reply = connection.getresponse()
            answer = json.loads(reply.read(), parse_constant=pytest.fail)
        assert status in (None, reply.status), answer
        return reply.status if status is None else answer.get("error", answer)


@contextmanager
def serving(folder, *words, token=""):
    (folder / "tmp").mkdir()
    environment = os.environ | {"SPEAKERLIB_TOKEN": token, "TMPDIR": str(folder / "tmp")}
    command = [SPEAKERLIB, "serve", "models=home", "port=0", *words]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes) as process:
        try:
            yield Service(process, folder)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def take(demo):
    return lambda voice, number: (demo / f"data/audio/voice000{voice}-enroll0{number}.wav").read_bytes()


@pytest.fixture(scope="module")
def service(take, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    people = Recognizer.create(folder / "home")
    for voice, name in enumerate(("Ana", "Ben")):
        people.add(name, take(voice, 0), take(voice, 1))
    with serving(folder, "max_mb=3", "max_seconds=100", "nj=2", "p_target=0.99") as running:
        yield running
        running.process.terminate()
        assert running.process.communicate() == ("", "")


def form(*files):
    head = b'--cut-here\r\nContent-Disposition: form-data; name="audio"; filename="../a.wav"\r\n\r\n'
    return b"".join(head + file + b"\r\n" for file in files) + b"--cut-here--\r\n"


def encoded(samples, format="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, 8000, "PCM_16", format=format)
    return file.getvalue()


def samples(file):
    return soundfile.read(io.BytesIO(file))[0]


def test_the_answers_are_the_librarys(service, take):
    people, audio = Recognizer(service.models, p_target=0.99), take(0, 3)
    best, other = people.rank(audio)
    for body, headers in ((audio, {}), (form(audio), FORM), (iter([audio[:99], audio[99:]]), {})):
        answer = service("POST /identify", body, headers)
        assert (answer["speaker"], answer["llr"]) == (best.speaker, pytest.approx(best.llr))
        assert [(own["candidate"], own["llr"]) for own in answer["runners_up"]] == [("Ben", pytest.approx(other.llr))]
    flac = encoded(samples(audio), "FLAC")
    assert service("POST /verify", flac, speaker="Ben")["llr"] == pytest.approx(people.verify("Ben", flac).llr)
    compared = service("POST /compare", form(audio, take(0, 2)), FORM)
    assert compared["llr"] == pytest.approx(speakerlib.compare(audio, take(0, 2)).llr)
    meeting = encoded(np.concatenate([samples(take(n // 4, n % 4)) for n in range(8)]), "FLAC")  # A long job.
    turns = service("POST /timeline", meeting, speakers=2)["turns"]
    assert [(own["start"], own["speaker"]) for own in turns] == [
        (own.start, own.speaker) for own in people.timeline(meeting, speakers=2)
    ]
    call = encoded(np.column_stack([samples(audio), samples(take(1, 3))]))
    assert "channel=0" in service("POST /identify", call, status=422)
    assert service("POST /identify", call, channel=1)["candidate"] == "Ben"
    silent = service("POST /verify", encoded(np.zeros(8000)), speaker="Ana")
    assert (silent["decision"], silent["speaker"], silent["score"]) == ("too_little_speech", None, None)


def test_edits_take_any_name_and_a_recording_by_its_id_alone(service, take):
    name, path = "../Zoë & 李/?#%2F", str(write("take.wav", take(2, 0)).absolute())
    assert service("POST /speakers", form(take(2, 0), take(2, 1)), FORM, speaker=name)["added"] == 2
    assert name in service("GET /speakers")["speakers"]
    first, second = service("GET /recordings", speaker=name)["recordings"]
    assert "no recording with the id" in service("DELETE /recordings", speaker=name, recording=path, status=404)
    assert "recording" in service("DELETE /speakers", speaker=name, recording=first["id"], status=400)
    with service.connect() as connection:
        connection.request("DELETE", "/speakers?speaker=Ana&speaker=Ben")
        assert connection.getresponse().status == 400
    os.mkfifo(service.folder / first["id"])  # Opening it would never return.
    service("DELETE /recordings", speaker=name, recording=first["id"])
    assert service("GET /recordings", speaker=name)["recordings"] == [second]
    service("DELETE /speakers", speaker=name)
    assert "not enrolled" in service("DELETE /speakers", speaker=name, status=404)
    for bad in ("", "unknown", b"Jos\xe9"):
        service("POST /speakers", take(2, 0), speaker=bad, status=400)


def test_it_follows_the_edits_of_other_processes(service, take):
    people = Recognizer(service.models)
    people.add("Cy", take(3, 0), take(3, 1))
    assert service("POST /identify", take(3, 0))["candidate"] == "Cy"
    with ThreadPoolExecutor(16) as pool:
        asked = pool.map(lambda n: service("POST /identify", take(n % 2, 0))["candidate"], range(64))
        people.remove("Cy")
        assert list(asked) == ["Ana", "Ben"] * 32
    assert service("GET /speakers") == {"speakers": ["Ana", "Ben"]}


def test_long_jobs_hold_up_no_short_ones_and_too_many_are_refused(service, take):
    """The first long job waits for the gallery's lock, four wait for it, and the sixth has no place."""
    long = encoded(np.concatenate([samples(take(0, 0)), np.zeros(8000 * 30)]), "FLAC")
    with ThreadPoolExecutor(6) as pool, writing(service.models):
        jobs = [pool.submit(service, "POST /speakers", long, speaker="Dee", status=None) for _ in range(6)]
        assert next(as_completed(jobs, 60)).result() == 503
        assert service("POST /identify", take(1, 0))["candidate"] == "Ben"
        assert sum(job.done() for job in jobs) == 1
    assert sorted(job.result() for job in jobs) == [200] * 5 + [503]
    service("DELETE /speakers", speaker="Dee")


def test_bad_and_large_uploads_are_refused_with_the_cause(service, take):
    path = write("take.wav", take(0, 0)).absolute()
    os.link(path, service.folder / "take.wav")
    playlists = (
        f"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{path}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile take.wav\n",
    )
    for body in ("", str(path), path.as_uri(), *playlists):
        assert "cannot be read as audio" in service("POST /identify", body, status=422)
    assert "cut short" in service("POST /identify", take(0, 0)[:30000], status=422)
    service("POST /identify", audio=path, status=400)
    assert "files alone" in service("POST /identify", form(b"a.wav").replace(b"filename", b"x"), FORM, status=400)
    assert "must be 2" in service("POST /compare", take(0, 0), status=400)
    assert "top" in service("POST /identify", take(0, 0), top="nan", status=400)

    assert "max_mb=3" in service("POST /identify", headers={"Content-Length": str(10**12)}, status=413)
    assert "max_mb=3" in service("POST /identify", iter([bytes(10**6)] * 4), status=413)
    hour = encoded(np.zeros(8000 * 3600, np.int16), "FLAC")
    unstated = hour[:22] + bytes(4) + hour[26:]  # A count of 0 samples stands for an unknown length.
    for body in (hour, unstated, encoded(np.zeros(8000 * 101))):
        assert "max_seconds=100" in service("POST /identify", body, status=413)
    assert "max_seconds" in service("POST /compare", form(*[encoded(np.zeros(8000 * 60))] * 2), FORM, status=413)


def test_an_unfinished_upload_holds_up_nothing_and_is_not_on_disk(service, take):
    body = form(encoded(np.zeros(8000 * 99)))
    with service.connect() as connection:
        connection.request("POST", "/identify", body[:-99], FORM | {"Content-Length": str(len(body))})
        for _ in range(10):
            assert service("POST /identify", take(0, 0))["candidate"] == "Ana"
        opened = [path.resolve() for path in Path(f"/proc/{service.process.pid}/fd").glob("*")]
        assert not [path for path in opened if path.is_relative_to(service.folder / "tmp")]
    assert not snapshot(service.folder / "tmp")


def test_web_pages_are_refused(service):
    for headers in ({"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}, {"Host": "127.0.0.1.rebound.example:80"}):
        service("DELETE /speakers", headers=headers, speaker="Ana", status=403)
    for host in ("localhost:1", "[::1]:1", "[::1]"):
        assert service("GET /health", headers={"Host": host}) == {"status": "ready"}


def test_openapi_describes_every_route_and_there_is_no_page(service):
    paths = service("GET /openapi.json")["paths"]
    assert all(path in text_of("docs/service.md") for path in paths)
    for route in (route for methods in paths.values() for route in methods.values()):
        assert route["responses"].keys() == {"200", "4XX", "5XX"}
        assert route["responses"]["200"]["content"]["application/json"]["schema"]["$ref"]
    service("GET /docs", status=404)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_manuals_requests_succeed(service, take):
    for name, audio in {"cy1": take(3, 0), "cy2": take(3, 1), "new": take(0, 3), "meeting": take(1, 3)}.items():
        write(f"{name}.wav", audio)
    lines = [line for _, code in BLOCK.findall(text_of("docs/service.md")) for line in code.splitlines()]
    requests = [line for line in lines if line.startswith("curl") and "localhost" in line]
    assert len(requests) >= 6
    for line in requests:
        command = line.replace("localhost:8750", f"127.0.0.1:{service.port}") + " --fail --silent --noproxy '*'"
        assert json.loads(subprocess.check_output(command, shell=True))


def test_a_token_an_empty_gallery_with_a_network_and_a_clean_stop(here, take):
    Recognizer.create("home", network=write_network(here / "tiny.onnx"))
    allowed = {"Authorization": f"Bearer {TOKEN}"}
    with serving(here, token=TOKEN) as service:
        for headers in ({}, {"Authorization": "Bearer wrong\xe9"}, {"Authorization": TOKEN}):
            service("GET /openapi.json", headers=headers, status=401)
        assert service("GET /speakers", headers=allowed | {"Host": "voices.example"}) == {"speakers": []}
        assert "no speaker is enrolled" in service("POST /identify", take(0, 0), allowed, status=400)
        service("POST /speakers", take(1, 0), allowed, speaker="Ben")
        answer = service("POST /verify", take(1, 1), allowed, speaker="Ben")
        assert answer["score"] == pytest.approx(Recognizer("home").verify("Ben", take(1, 1)).score)
        with service.connect() as connection:
            audio = take(0, 0)
            connection.request("POST", "/speakers?speaker=Ana", audio[:99], allowed | {"Content-Length": len(audio)})
            service("GET /health", headers=allowed)
            service.process.send_signal(signal.SIGTERM)
            time.sleep(0.3)
            connection.send(audio[99:])
            assert connection.getresponse().status == 200
        assert service.process.communicate() == ("", "")
        assert service.process.returncode == 0
    assert Recognizer("home").speakers == ["Ana", "Ben"]


def test_what_stops_it_from_starting(cli, service, monkeypatch):
    cli("serve models=home", f"port={service.port}", fails="cannot listen")
    monkeypatch.setattr(socket, "create_server", pytest.fail)
    monkeypatch.setenv("SPEAKERLIB_TOKEN", " ")
    for host in ("0.0.0.0", "::", "voices.example"):
        cli(f"serve models=home host={host}", fails="needs a token")
