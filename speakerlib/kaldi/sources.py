"""Where an scp line points: a file, or a command that ends in "|"."""

import os
import re
import sys
import tempfile
from contextlib import ExitStack
from typing import BinaryIO, cast

from speakerlib.errors import InputError

MAX_COMMAND_OUTPUT = 1 << 32
SPOOLED_BYTES = 32 << 20  # More of a pipe than this waits in a temporary file.
_CUT_OFF = (141, 224)  # The statuses of a stage that SIGPIPE killed, and of FFmpeg after EPIPE.


def is_command(source: str) -> bool:
    return source.endswith("|")


def split_offset(source: str) -> tuple[str, int]:
    """Returns the archive and the offset of "file.ark:17". Anything else starts at 0."""
    file, _, offset = source.rpartition(":")
    if file and offset.isdecimal() and len(offset) < 16:
        return sys.intern(file), int(offset)
    return source, 0


def open_source(source: str, cwd: str) -> BinaryIO:
    """Returns a seekable stream. `cwd` is the user's working directory, which a remote worker does not share."""
    return command_output(source, cwd) if is_command(source) else open(existing_path(source, cwd), "rb")


def existing_path(source: str, cwd: str) -> str:
    path = os.path.join(cwd, source)
    if not os.path.isfile(path):
        hint = "" if os.path.isabs(source) else f" (relative paths start at {cwd})"
        raise InputError(f"{source} is not a file{hint}")
    return path


def files_behind(source: str) -> list[str]:
    """Returns the paths that a source may read, for telling whether it has changed."""
    if not is_command(source):
        return sorted({source, split_offset(source)[0]})
    import glob
    import shlex

    command = os.path.expandvars(source).replace("|", " | ")
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    paths = set()
    for word in words:
        for part in (word, *re.split("[=:<;]", word)):  # As in --input=a.wav, ark:a.ark and <a.wav
            name = os.path.expanduser(part)
            paths.add(name)
            if "*" in name:
                paths.update(glob.glob(name))
    return sorted(filter(os.path.isfile, paths))


def command_output(source: str, cwd: str) -> BinaryIO:
    """Runs "command |". Unlike in Kaldi, any stage of a pipeline that fails is an error, not only the last."""
    with ExitStack() as on_failure:
        output = cast(BinaryIO, on_failure.enter_context(tempfile.SpooledTemporaryFile(SPOOLED_BYTES)))
        _run(source, cwd, output)
        on_failure.pop_all()
    output.seek(0)
    return output


def _run(source: str, cwd: str, output: BinaryIO) -> None:
    import subprocess

    command = source[:-1]
    with tempfile.TemporaryFile() as errors, tempfile.TemporaryFile() as statuses:
        with subprocess.Popen(
            ["bash", "-c", _reporting_statuses(command, statuses.fileno())],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            pass_fds=[statuses.fileno()],
        ) as child:
            assert child.stdout
            while output.write(child.stdout.read(1 << 20)):
                if output.tell() > MAX_COMMAND_OUTPUT:
                    child.kill()
                    raise InputError(f"the command '{source}' wrote more than the limit of 4 GiB")
        said = _last_words(errors)
        stages = [int(status) for status in _last_words(statuses).split()]
    if status := _failure(child.returncode, stages, said):
        reason = f": {said[-300:]}" if said else ""
        raise InputError(f"the command '{source}' failed with status {status}{reason}")


def _reporting_statuses(command: str, descriptor: int) -> str:
    """Returns a script that runs the command, and then writes the status of each stage to the file descriptor."""
    lines = [f"""trap 'echo "${{PIPESTATUS[@]}}" >&{descriptor}' EXIT"""]
    # pipefail brings out failures inside brackets, but must not change which commands run.
    if not re.search(r"&&|\|\||\bif\b", command):
        lines.append("set -o pipefail")
    return "\n".join([*lines, command])


def _last_words(stream: BinaryIO) -> str:
    stream.seek(max(0, stream.tell() - 4096))
    return " ".join(stream.read().decode(errors="replace").split())


def _failure(status: int, stages: list[int], said: str) -> int:
    """Returns the status of the stage that really failed, or 0. A stage whose reader had had enough did not fail."""
    if status and status not in stages:  # The shell itself was ended.
        return status
    failures = [stage for stage in stages if stage and stage not in _CUT_OFF]
    # Python and older FFmpegs catch SIGPIPE, say so, and end with a status of their own.
    if failures and stages[-1] == 0 and "Broken pipe" in said:
        failures.pop()
    return failures[0] if failures else 0
