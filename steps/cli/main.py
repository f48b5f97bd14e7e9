"""The speakerlib command."""

import gc
import logging
import os
import signal
import sys

from speakerlib.errors import InputError, as_input_errors, one_line
from speakerlib.runtime.engine import one_blas_thread

_MORE_HELP = """Without a corpus, start with compare, or with create and add.
speakerlib STEP --help explains a step, and --cfg prints its whole configuration.
--config-dir DIR adds your own presets and recipes."""


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"speakerlib: {one_line(record.getMessage())}"


def set_up_process() -> None:
    """Sets up logging and BLAS, before numpy is imported. The engine has the threads, so BLAS gets none."""
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"
    if "numpy" not in sys.modules:
        one_blas_thread.assume()
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine())
    log = logging.getLogger("speakerlib")
    log.handlers = [handler]
    log.propagate = False
    log.disabled = False  # A sweep's Hydra turns it off.
    log.setLevel(logging.INFO)


def _overview() -> str:
    from speakerlib.steps.cli.command import GROUPS, RECIPES, command_names, listing, load_command

    commands = {name: load_command(name) for name in command_names()}
    rows: dict[str, list[tuple[str, str]]] = {group: [] for group in GROUPS}
    for name, command in sorted(commands.items(), key=lambda item: -1 if item[1].stage is None else item[1].stage):
        rows[command.group if command.stage is None else RECIPES].append((name, command.summary))
    sections = [f"{group}:\n{listing(rows[group], max(map(len, commands)))}" for group in GROUPS]
    return "\n\n".join(["speakerlib STEP [key=value ...]", *sections, _MORE_HELP])


def _run_step(step: str, words: list[str]) -> None:
    from speakerlib.steps.cli.arguments import parse
    from speakerlib.steps.cli.command import load_command
    from speakerlib.steps.cli.outputs import guard_outputs

    command = load_command(step)
    if {"-h", "--help"} & set(words):
        print(command.help(step), end="")
        return
    arguments = parse(step, command, words)
    form = command.form_for(step, arguments.groups, complete=not arguments.show_config)
    if not arguments.show_config:
        guard_outputs(form, arguments)
    if "-m" in arguments.flags and not arguments.show_config:
        from speakerlib.steps.cli.sweep import sweep

        sweep(arguments)
        return
    if form.takes_recipe or "features" in form.keys_by_group():
        from speakerlib.steps.cli.kaldi_files import with_kaldi_files

        arguments = with_kaldi_files(arguments)
    if arguments.show_config:
        from speakerlib.steps.cli.config import as_yaml

        print(as_yaml(arguments), end="")
        return
    from speakerlib.steps.cli.job import Job

    with Job(arguments) as job:
        form.run(job)


def _dispatch(words: list[str]) -> None:
    if not words or words[0] in ("-h", "--help", "help"):
        print(_overview())
    elif words[0] == "--version":
        from importlib.metadata import version

        print("speakerlib", version("speakerlib"))
    else:
        _run_step(words[0].replace("-", "_"), words[1:])


def main(words: list[str]) -> int:
    set_up_process()
    try:
        with as_input_errors():
            try:
                _dispatch(words)
                sys.stdout.flush()
            except BrokenPipeError:
                return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (InputError, MemoryError, UnicodeError) as error:
        print("speakerlib: error:", one_line(str(error) or "out of memory"), file=sys.stderr)
        return 1
    return 0


def console() -> None:
    # Imports make hundreds of thousands of objects that live to the end; collecting them is wasted time.
    gc.set_threshold(500_000)
    # Freeing one large block teaches glibc to keep a batch's memory instead of faulting it in anew each time.
    bytes(31 << 20)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that partial files are cleared away.
    status = main(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
