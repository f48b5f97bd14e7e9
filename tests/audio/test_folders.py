import os
from pathlib import Path

import av
from media import voice, wav

from helpers import write
from speakerlib.audio.folders import audio_files, with_folders_opened


def test_each_folder_is_visited_once_under_its_real_name():
    for name in ("people/ana/1.M4A", "people/ana/notes.txt", "people/bo/day/2.wav", "outside/3.webm", "stray.wav"):
        write(name, "")
    links = {"ana/bo": "../bo", "bo/ana": "../ana", "ana/up": "../..", "ana/self": "self", "ana/out": "../../outside"}
    for link, target in (links | {"bo/out": "../../outside"}).items():
        os.symlink(target, f"people/{link}")
    os.mkfifo("people/ana/pipe.wav")
    found = [str(path) for path in audio_files(Path("people"))]
    assert found == ["people/ana/1.M4A", "people/ana/out/3.webm", "people/bo/day/2.wav"]


def test_a_cover_picture_is_no_recording():
    song = write("album/song.wav", wav(voice(1)))
    with av.open("album/cover.jpg", "w") as container:
        pictures = container.add_stream("mjpeg", width=32, height=32, pix_fmt="yuvj420p")
        container.mux(pictures.encode(av.VideoFrame(32, 32, "yuvj420p")) + pictures.encode())
    assert [path.name for path in with_folders_opened(["album"])[0]] == [song.name]
