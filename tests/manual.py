"""Finds the manual's examples, and runs them."""

import re
import shlex

from helpers import CHECKOUT, shell

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
OMISSION = "..."


def text_of(page):
    return (CHECKOUT / page).read_text()


def examples(page):
    """The language, the code and the output that the page shows."""
    blocks = BLOCK.findall(text_of(page))
    for (language, code), (next_language, next_code) in zip(blocks, [*blocks[1:], ("", "")], strict=True):
        if language == "python":
            yield language, code, next_code if next_language == "text" else ""
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE):
                yield language, command, shown


def output_of(language, code, cli, capfd):
    if language == "python":
        capfd.readouterr()
        exec(code, {"__name__": "__main__"})
        return capfd.readouterr().out
    program, *words = shlex.split(code)
    return cli(*words).out if program == "speakerlib" else shell(code)
