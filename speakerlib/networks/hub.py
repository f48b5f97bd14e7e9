"""The networks that have a name, and their download from Hugging Face."""

import hashlib
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from speakerlib.errors import InputError, require


class Published(NamedTuple):
    """One file on the hub."""

    repository: str
    file: str
    revision: str
    sha256: str


CAMPPLUS = "campplus"
SEGMENTATION = "segmentation"
PUBLISHED = {
    CAMPPLUS: Published(
        "csukuangfj/speaker-embedding-models",
        "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
        "0743f301363dec56491a490f6d6cbc9d67f9a3bf",
        "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
    ),
    SEGMENTATION: Published(
        "onnx-community/pyannote-segmentation-3.0",
        "onnx/model.onnx",
        "733a93b6473d019a773298e08cefa686894b1854",
        "057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25",
    ),
}


def from_extra(module: str) -> ModuleType:
    """Imports a library of the extra `network`."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f'a network needs {module}; in the speakerlib folder, run pip install ".[network]"') from None


def fetch(name: str) -> bytes:
    """Returns the checked content of a `PUBLISHED` network. The hub's library keeps it, so it is downloaded once."""
    hub = from_extra("huggingface_hub")
    repository, file, revision, sha256 = PUBLISHED[name]
    try:
        path = Path(hub.hf_hub_download(repository, file, revision=revision, token=False))
    except Exception as error:  # The library passes on the errors of whichever HTTP client it uses.
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        address = hub.hf_hub_url(repository, file, revision=revision)
        remedy = f"give that file as {'network' if name == CAMPPLUS else 'segmenter'}=FILE"
        raise InputError(
            f"the network {name} could not be downloaded ({cause}); try again, or fetch {address} and {remedy}"
        ) from error
    content = path.read_bytes()
    is_whole = hashlib.sha256(content).hexdigest() == sha256
    require(is_whole, f"{path.resolve()} is not the network {name} as it was published; delete it, and try again")
    return content
