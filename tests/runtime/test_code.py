import subprocess
import sys

import pytest

from helpers import write

FILES = {
    "boxed/__init__.py": "",
    "boxed/scorer.py": "def score():\n    import sibling.inner, library\n",
    "boxed/deep/maths.py": "",
    "boxed/weights.txt": "",
    "lone.py": "def score():\n    from beside import (\n        helper,\n    )\n",
    "beside.py": "import os, further, library\nfrom tools import SIGN\nfrom loose.named import *\n",
    "tools/__init__.py": "from .signs import SIGN\n",
    "tools/signs.py": "import far\n",
    "far.py": "",
    "sibling/__init__.py": "",
    "sibling/inner.py": "",
    "loose/named.py": "",
    "loose/other.py": "",
    "library/__init__.py": "",
    "library-1.dist-info/RECORD": "library/__init__.py,,\n",
    "boxed-1.dist-info/RECORD": "boxed/scorer.py,,\nsibling/inner.py,,\n",
    "further.py": "",
    "unrelated.py": "",
}


def digests():
    code = "import boxed.scorer, lone; from speakerlib.runtime.code import code_digest as d; print(d('boxed.scorer'), d('lone'))"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split()


@pytest.mark.parametrize(
    ("edited", "changed"),
    [
        ("boxed/deep/maths.py", [True, False]),
        ("boxed/weights.txt", [True, False]),
        ("further.py", [False, True]),
        ("tools/signs.py", [False, True]),
        ("far.py", [False, True]),
        ("loose/named.py", [False, True]),
        ("sibling/inner.py", [True, False]),
        ("loose/other.py", [False, False]),
        ("library/__init__.py", [False, False]),
        ("unrelated.py", [False, False]),
    ],
)
def test_a_plugin_counts_with_all_its_code(edited, changed):
    for name, text in FILES.items():
        write(name, text)
    before = digests()
    write(edited, "EDITED = True\n")
    assert [old != new for old, new in zip(before, digests(), strict=True)] == changed
