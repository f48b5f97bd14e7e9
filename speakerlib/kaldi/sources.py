"""Where an scp line points: a file, or a command that ends in "|"."""

import io
import os
import re
import sys
import tempfile
from typing import BinaryIO

from speakerlib.errors import InputError

MAX_COMMAND_OUTPUT = 1 << 32


def is_command(source: str) -> bool:
    return source.endswith("|")


def split_offset(source: str) -> tuple[str, int]:
    """The archive and the offset of "file.ark:17". Anything else starts at 0."""
    file, _, offset = source.rpartition(":")
    if file and offset.isdecimal() and len(offset) < 16:
        return sys.intern(file), int(offset)
    return source, 0


def open_source(source: str, cwd: str) -> BinaryIO:
    """A seekable stream. `cwd` is the user's working directory, which a remote worker does not share."""
    return command_output(source, cwd) if is_command(source) else open(existing_path(source, cwd), "rb")


def existing_path(source: str, cwd: str) -> str:
    path = os.path.join(cwd, source)
    if not os.path.isfile(path):
        hint = "" if os.path.isabs(source) else f" (relative paths start at {cwd})"
        raise InputError(f"{source} is not a file{hint}")
    return path


def files_behind(source: str) -> list[str]:
    """The paths that a source may read, for telling whether it has changed."""
    if not is_command(source):
        return sorted({source, split_offset(source)[0]})
    import glob
    import shlex

    command = os.path.expandvars(source).replace("|", " | ")
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    names = {os.path.expanduser(name) for word in words for name in (word, *re.split("[=:<;]", word))}
    return sorted(
        {path for name in names for path in (name, *(glob.glob(name) if "*" in name else ())) if os.path.isfile(path)}
    )


def command_output(source: str, cwd: str) -> io.BytesIO:
    import subprocess

    command, output = source[:-1], io.BytesIO()
    with tempfile.TemporaryFile() as errors:
        arguments = ["bash", "-o", "pipefail", "-c", command]
        with subprocess.Popen(
            arguments, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as child:
            assert child.stdout
            while output.write(child.stdout.read(1 << 20)):
                if output.tell() > MAX_COMMAND_OUTPUT:
                    child.kill()
                    raise InputError(f"the command '{command}|' wrote more than the limit of 4 GiB")
        if child.returncode:
            errors.seek(max(0, errors.tell() - 300))
            said = " ".join(errors.read().decode(errors="replace").split())
            raise InputError(f"the command '{command}|' failed with status {child.returncode}{said and ': '}{said}")
    output.seek(0)
    return output
