"""Real speech, from folders that the environment names, and the values that are pinned on it."""

import json
import os
from pathlib import Path

import pytest
import soundfile

PINNED = Path(__file__).with_name("pinned")


def skip(reason):
    (pytest.fail if os.environ.get("REQUIRE_REAL_SPEECH") else pytest.skip)(reason)


def folder_named_by(variable):
    if not os.environ.get(variable):
        skip(f"{variable} is not set")
    folder = Path(os.environ[variable]).absolute()
    assert folder.is_dir(), f"{variable} names {folder}, which is not a folder"
    return folder


def audio_in(folder):
    return sorted(path for path in folder.rglob("*") if path.suffix in (".flac", ".opus"))


@pytest.fixture(scope="session")
def librispeech():
    return folder_named_by("SPEAKERLIB_LIBRISPEECH")


@pytest.fixture(scope="session")
def conversations():
    return folder_named_by("SPEAKERLIB_CONVERSATIONS")


@pytest.fixture(scope="session")
def opus_copy(librispeech):
    """Is asked for by the tests whose exact values hold only for the copy that they were pinned on."""
    if audio_in(librispeech / "dev-clean/1272")[0].suffix != ".opus":
        skip("the exact values were pinned on LibriSpeech as 20 kbit/s Opus")


@pytest.fixture(scope="session")
def readers(librispeech):
    """For each reader of dev-clean and dev-other who has several chapters, the files of each chapter."""
    chapters = {
        reader.name: [audio_in(chapter) for chapter in sorted(reader.glob("*/"))]
        for reader in sorted(librispeech.glob("dev-*/*/"))
    }
    return {reader: files for reader, files in chapters.items() if len(files) > 1}


@pytest.fixture(scope="session")
def small_corpus(librispeech, readers, tmp_path_factory):
    """A LibriSpeech tree of half an hour: 20 readers with two chapters each, and 60 for the background."""
    background = sorted(librispeech.glob("train-clean-100/*/"))[:60]
    if not background:
        skip(f"{librispeech} has no train-clean-100")
    files = [audio_in(reader)[0] for reader in background]
    for first, second, *_ in list(readers.values())[::3]:
        files += first[:4] + second[:3]
    root = tmp_path_factory.mktemp("LibriSpeech")
    (root / "SPEAKERS.TXT").symlink_to(librispeech / "SPEAKERS.TXT")
    # Several recipes read these files, and decoding takes them longer than all else.
    for file in files:
        copy = root / file.relative_to(librispeech).with_suffix(".wav")
        copy.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(copy, *soundfile.read(file))
    return root


@pytest.fixture
def renewing():
    return bool(os.environ.get("RENEW_PINNED"))


@pytest.fixture
def pinned(request, renewing):
    """Compares a dict of values, or of lists of them, with the file in pinned/ that has the test's name."""
    path = PINNED / f"{request.node.originalname.removeprefix('test_')}.json"

    def compare(values, **tolerance):
        if renewing:
            rounded = json.loads(json.dumps(values), parse_float=lambda text: round(float(text), 4))
            lines = [f" {json.dumps(name)}: {json.dumps(value)}" for name, value in rounded.items()]
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        expected = json.loads(path.read_text())
        assert list(values) == list(expected)
        for name, value in values.items():
            assert value == pytest.approx(expected[name], **tolerance), name

    return compare
