"""speakerlib STEP [key=value ...]

The steps of a recipe, which also run alone:
  prepare     corpus -> Kaldi data directories and trials
  features    audio, or Kaldi's raw features -> features ready for modelling
  train_ubm   features -> final.dubm
  enroll      features -> a model directory
  convert     store a scorer's tables in a model directory
  score       verification: a score for each trial
  identify    the best speakers for each utterance or audio file
  evaluate    error rates, and a report
  run         all of these; with -m, a Hydra sweep

On a model directory:
  verify      is this audio file the claimed speaker?
  add         add a speaker, or more recordings of one
  remove      delete a speaker's data
  speakers    list the speakers
  export      write a speaker's model as a Kaldi DiagGMM

Tools:
  calibrate   fit log-likelihood ratios to the scores of one or more systems
  fuse        apply such a calibration
  validate    list everything that is wrong with a data directory
  scorers     list the installed scorers and their options
  benchmark   time Kaldi and speakerlib side by side

speakerlib STEP --help explains a step, and --cfg prints its whole configuration.
--config-dir DIR adds your own presets and recipes.
"""

import gc
import logging
import os
import re
import signal
import sys
from importlib import import_module
from pathlib import Path

from speakerlib.errors import InputError, printable, require

STEPS = re.findall(r"^  (\w+)  ", __doc__, re.MULTILINE)


def set_up_process() -> None:
    """Must run before numpy is imported. The engine's threads are the parallelism, so BLAS gets none."""
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"
    log, handler = logging.getLogger("speakerlib"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("speakerlib: %(message)s"))
    log.handlers, log.propagate, log.disabled = [handler], False, False
    log.setLevel(logging.INFO)


def usage(step: str) -> str:
    """A step's docstring, read without importing the step."""
    return Path(__file__).with_name(f"{step}.py").read_text(encoding="utf-8").split('"""')[1]


def _dispatch(arguments: list[str]) -> None:
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(__doc__, end="")
        return
    if arguments[0] == "--version":
        from importlib.metadata import version

        print("speakerlib", version("speakerlib"))
        return
    step = arguments[0].replace("-", "_")
    require(step in STEPS, f"{arguments[0]} is not a step; choose from {', '.join(STEPS)}")
    from speakerlib.steps import config

    if {"-h", "--help"} & set(arguments):
        print(config.with_defaults(usage(step)), end="")
        return
    command = config.Command.parse(step, arguments[1:], usage(step))
    if command.show_config:
        print(command.as_yaml(), end="")
    elif command.multirun:
        require(step == "run", "-m sweeps whole recipes; use speakerlib run -m")
        import_module("speakerlib.steps.sweep").sweep(command)
    else:
        with command.job() as job:
            import_module(f"speakerlib.steps.{step}").main(job)


def main(arguments: list[str]) -> int:
    set_up_process()
    try:
        _dispatch(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (InputError, OSError, MemoryError, UnicodeError) as error:
        if isinstance(error, OSError) and error.strerror:
            error = InputError(
                f"{error.filename}: {error.strerror}" if error.filename else f"cannot read or write: {error.strerror}"
            )
        message = " ".join(str(error).split("\n")) or "out of memory"
        print("speakerlib: error:", printable(message), file=sys.stderr)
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
