import hashlib
import io
import tarfile
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import soundfile

from helpers import PARTS, write
from speakerlib.kaldi.lists import read_pairs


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
    def __init__(self, files, *args):
        self.files = files
        super().__init__(*args)

    def do_GET(self):
        body, length = self.files.get(self.path.rpartition("/")[2], (b"", None))
        self.send_response(200 if body else 404)
        if length:
            self.send_header("Content-Length", length)
        self.end_headers()
        self.wfile.write(body)


def test_only_whole_downloads_count(tree, cli, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    files, settings = {}, []
    for part in PARTS:
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz", compresslevel=1) as archive:
            archive.add(f"LibriSpeech/{part}")
            archive.add("LibriSpeech/SPEAKERS.TXT")
        files[f"{part}.tar.gz"] = packed.getvalue(), packed.tell()
        settings.append(f"prepare.archives.{part}.md5='{hashlib.md5(packed.getvalue()).hexdigest()}'")
    with HTTPServer(("127.0.0.1", 0), partial(Mirror, files)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [
            f"prepare recipe=librispeech out=out prepare.mirror=http://127.0.0.1:{server.server_port}",
            *settings,
        ]
        body, length = whole = files["dev-other.tar.gz"]
        for broken in ((body[:-9], length), (body[:-9], None), (body[:-1] + b"x", length), (b"", None)):
            files["dev-other.tar.gz"] = broken
            cli(*command, fails=["dev-other.tar.gz", "run again"])
            assert not Path("downloads/LibriSpeech/dev-other").exists()
        files["dev-other.tar.gz"] = whole
        del files["dev-clean.tar.gz"]  # It is whole on disk by now.
        cli(*command)
        server.shutdown()
    assert len(read_pairs(Path("out/strangers/utt2spk"))) == 20
