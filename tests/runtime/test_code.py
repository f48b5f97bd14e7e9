import shutil
import subprocess
import sys

import pytest

from helpers import CHECKOUT, write

FILES = ["boxed/__init__.py", "boxed/scorer.py", "boxed/deep/maths.py", "boxed/weights.txt", "lone.py", "beside.py"]


def digests(*modules):
    code = f"import {', '.join(modules)}; from speakerlib.runtime.code import code_digest; print(*map(code_digest, {modules}))"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split()


@pytest.mark.parametrize(
    ("edited", "changed"),
    [
        ("boxed/deep/maths.py", [True, False]),
        ("boxed/weights.txt", [True, False]),
        ("boxed/.scorer.py.swp", [False, False]),
        ("lone.py", [False, True]),
        ("beside.py", [False, True]),
        ("notes.txt", [False, False]),
        ("library/__init__.py", [False, False]),
    ],
)
def test_a_plugin_counts_with_its_whole_package(edited, changed):
    for name in FILES:
        write(name, "")
    before = digests("boxed.scorer", "lone")
    write(edited, "EDITED = True\n")
    assert [old != new for old, new in zip(before, digests("boxed.scorer", "lone"), strict=True)] == changed


def test_two_installs_of_one_version_share_their_tables():
    """The copy is in another place, has other times, and has folders in place of the checkout's links."""
    ours = digests("speakerlib.scorers")
    ignored = shutil.ignore_patterns("__pycache__", "fitted", "cohort")
    shutil.copytree(CHECKOUT / "speakerlib", "speakerlib", ignore=ignored, copy_function=shutil.copy)
    assert digests("speakerlib.scorers") == ours
    write("speakerlib/local/demo.py", "EDITED = True\n")
    assert digests("speakerlib.scorers") != ours
