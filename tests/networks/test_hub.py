import hashlib

import huggingface_hub
import pytest

from speakerlib.errors import InputError
from speakerlib.networks import hub


def test_a_download_is_checked(tmp_path, monkeypatch):
    file = tmp_path / "model.onnx"
    file.write_bytes(b"weights")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: file)
    with pytest.raises(InputError, match=r"model\.onnx is not the network campplus .* delete it"):
        hub.fetch("campplus")
    published = hub.PUBLISHED["campplus"]._replace(sha256=hashlib.sha256(b"weights").hexdigest())
    monkeypatch.setitem(hub.PUBLISHED, "campplus", published)
    assert hub.fetch("campplus") == b"weights"


def test_a_refused_download_says_what_to_do(monkeypatch):
    def refuse(*_, **__):
        raise OSError("403 Forbidden\nand many more lines")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(
        InputError, match=r"\(403 Forbidden\); try again, or fetch .*onnx and give that file as network="
    ):
        hub.fetch("campplus")
