"""The guard on outputs. It runs before every command, and is driven by what the command's keys declare."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from speakerlib.errors import require
from speakerlib.runtime.files import is_stdout, written_files
from speakerlib.steps.cli.arguments import Arguments
from speakerlib.steps.cli.command import Form
from speakerlib.steps.cli.keys import FileOutput, FolderOutput

# The files of a data directory. Others, such as the scores of an earlier run, may lie there too and be replaced.
_DATA_FILE = re.compile(
    r".*\.(ark|scp|dubm)|(utt|spk|reco)2\w+(\.no_speech)?|segments|text|rttm|(manifest|front_end|archive)\.json"
)


def has_many_recordings(arguments: Arguments) -> bool:
    words = arguments.typed["audio"]
    return len(words) > 1 or Path(words[0]).is_dir()


def guard_outputs(form: Form, arguments: Arguments) -> None:
    """Raises InputError if an output would replace an input or a recording, or would lie in a model directory."""
    path_keys = [key for key in form.keys_by_group().values() if key.is_path]
    paths = [(key, Path(word)) for key in path_keys for word in arguments.typed.get(key.name, ())]
    inputs = [path for key, path in paths if not key.output]
    for key, path in paths:
        if isinstance(key.output, FileOutput) and key.output.is_folder_for_many and has_many_recordings(arguments):
            _guard_folder(path, FolderOutput(), inputs)
        elif isinstance(key.output, FileOutput) and not is_stdout(path):
            _guard_file(path, key.output, inputs)
        elif isinstance(key.output, FolderOutput):
            _guard_folder(path, key.output, inputs)


def _guard_file(path: Path, output: FileOutput, inputs: Sequence[Path]) -> None:
    from speakerlib.reporting.destinations import require_file_destination

    require_file_destination(path, output.suffixes, _files_read(inputs))
    for ending in output.side_files:
        side_file = Path(f"{path}{ending}")
        require_file_destination(side_file, [side_file.suffix], _files_read(inputs))


def _guard_folder(folder: Path, output: FolderOutput, inputs: Sequence[Path]) -> None:
    from speakerlib.reporting.destinations import require_no_input_among, require_outside_models

    require_outside_models(folder, may_be_models=output.is_models)
    if not folder.exists():
        return
    require(folder.is_dir(), f"{folder} is a file; name a folder to write")
    for path in inputs:
        require(not (path.is_dir() and path.samefile(folder)), f"{folder} is also an input; choose another folder")
    replaced = written_files(folder) if output.files is None else output.files
    require_no_input_among([folder / name for name in replaced], _files_read(inputs))


def _files_read(inputs: Sequence[Path]) -> Iterator[Path]:
    """Yields the input files, the lists of the input folders, and the recordings and archives that those name."""
    from speakerlib.kaldi.script import read_script
    from speakerlib.kaldi.sources import files_behind

    yield from inputs
    for folder in filter(Path.is_dir, inputs):
        lists = [path for path in folder.iterdir() if _DATA_FILE.fullmatch(path.name) and path.is_file()]
        yield from lists
        for script in (path for path in lists if path.suffix == ".scp"):
            entries = read_script(script, report=lambda problem: None)  # The command itself reports bad lines.
            for source in {entry.source for entry in entries.values()}:
                yield from map(Path, files_behind(source))
