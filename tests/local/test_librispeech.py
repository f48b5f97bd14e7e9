import hashlib
import io
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import soundfile

from helpers import PARTS, write
from speakerlib.errors import InputError
from speakerlib.kaldi.lists import read_pairs
from speakerlib.local import librispeech
from speakerlib.local.corpus import Request
from speakerlib.local.download import download_part


def test_the_protocol(cli):
    lengths = {"1-20": 4, "1-100": 4, "1-3": 2, "2-1": 1, "2-2": 2, "3-1": 2, "3-2": 1, "4-1": 2, "9-1": 1}
    for chapter, count in lengths.items():
        folder = Path("c", "train-x" if chapter[0] == "9" else PARTS[chapter[0] == "3"], *chapter.split("-"))
        folder.mkdir(parents=True)
        for n in range(count):
            soundfile.write(folder / f"{chapter}-{n}.flac", np.zeros(8000 * 50), 8000)
    write("c/SPEAKERS.TXT", "1 | F |\n2 | F |\n3 | M |\n4 | M |\n9 | M |\n")
    cli("prepare recipe=librispeech corpus=c out=out")
    sets = {name: list(read_pairs(Path("out", name, "utt2spk"))) for name in ("train", "enroll", "test", "strangers")}
    assert sets["enroll"] == ["1-100-0", "1-100-1", "1-100-2", "2-2-0", "2-2-1", "3-1-0", "3-1-1"]
    assert (sets["train"], sets["strangers"], len(sets["test"])) == (["9-1-0"], ["4-1-0", "4-1-1"], 8)
    trials = Path("out/trials").read_text().splitlines()
    assert len(trials) == 2 * 7 + 1
    assert {"1 2-1-0 nontarget", "3 3-2-0 target"} <= set(trials)


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        body, length = self.server.files.get(self.path.rpartition("/")[2], (b"", None))
        self.send_response(200 if body else 404)
        if length:
            self.send_header("Content-Length", length)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def mirror(monkeypatch):
    """A server on loopback. Its `files` map a name to a body and the length that is stated for it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files = {}
        server.asked = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def publish(mirror, part, *extra_members):
    """Serves a part of the tree, and returns its MD5."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        archive.add(f"LibriSpeech/{part}")
        archive.add("LibriSpeech/SPEAKERS.TXT")
        for member in extra_members:
            archive.addfile(member)
    mirror.files[f"{part}.tar.gz"] = packed.getvalue(), packed.tell()
    return hashlib.md5(packed.getvalue()).hexdigest()


def test_only_whole_downloads_count(tree, cli, mirror):
    checksums = [f"prepare.archives.{part}.md5='{publish(mirror, part)}'" for part in PARTS]
    command = [f"prepare recipe=librispeech out=out prepare.mirror={mirror.url}", *checksums]
    body, length = whole = mirror.files["dev-other.tar.gz"]
    for broken in ((body[:-9], length), (body[:-9], None), (body[:-1] + b"x", length), (b"", None)):
        mirror.files["dev-other.tar.gz"] = broken
        cli(*command, fails=["dev-other.tar.gz", "run again"])
        assert not Path("downloads/LibriSpeech/dev-other").exists()
    mirror.files["dev-other.tar.gz"] = whole
    del mirror.files["dev-clean.tar.gz"]  # It is whole on disk by now.
    cli(*command)
    assert len(read_pairs(Path("out/strangers/utt2spk"))) == 20


def test_a_fingerprint_downloads_nothing_and_outlasts_the_download(tree, mirror, here):
    archives = {part: {"path": f"{part}.tar.gz", "md5": publish(mirror, part)} for part in PARTS}
    request = Request({}, {"parts": PARTS[:2], "downloads": "downloads", "mirror": mirror.url, "archives": archives})
    before = librispeech.inputs(request)
    assert not mirror.asked
    assert not Path("downloads").exists()
    librispeech.prepare(request, here / "out")
    assert librispeech.inputs(request) == before
    write("downloads/LibriSpeech/train-mine/7/1/7-1-0.flac", "")
    assert librispeech.inputs(request) != before


@pytest.fixture
def small_part():
    write("LibriSpeech/part/a.flac", "sound")
    write("LibriSpeech/SPEAKERS.TXT", "")


def test_runs_at_the_same_time_share_one_download(small_part, mirror, here):
    arguments = f"{mirror.url}/part.tar.gz", publish(mirror, "part"), "LibriSpeech/part", here / "downloads"
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: download_part(*arguments), range(3)))
    assert mirror.asked == ["/part.tar.gz"]
    assert Path("downloads/LibriSpeech/part/a.flac").read_text() == "sound"


@pytest.mark.parametrize(("name", "kind"), [("../../../outside", tarfile.REGTYPE), ("link", tarfile.SYMTYPE)])
def test_an_archive_unpacks_plain_files_inside_its_folder_only(small_part, mirror, here, name, kind):
    member = tarfile.TarInfo(name)
    member.type = kind
    with pytest.raises(InputError, match="not a plain file"):
        download_part(f"{mirror.url}/part.tar.gz", publish(mirror, "part", member), "LibriSpeech/part", here / "to")
    assert not Path("outside").exists()
    assert not Path("to/LibriSpeech").exists()
