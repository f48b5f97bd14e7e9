"""What the corpus preparations share.

Any other module here is a corpus, and a recipe of its name. The help shows its docstring's first line and `PATHS`.
`inputs(request)` cheaply describes what it reads, for the cache, and `prepare(request, out)` does the work.

Each writes the data directories `train`, `enroll` and `test`, and `trials`. It may add `strangers`, who
test open-set identification; `everything`, which the final models enrol; `spk2fold`, which splits the
speakers for calibration; and `corpus.json`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from speakerlib.audio.reading import Channel, naming, open_clip
from speakerlib.errors import require
from speakerlib.kaldi.data_dir import Clip, write_data_dir
from speakerlib.kaldi.sources import is_command
from speakerlib.kaldi.trials import Trials, write_trials
from speakerlib.runtime.files import stamp, write_json

INFO = "corpus.json"

Labelled = tuple[Clip, str]  # A clip and its speaker.


@dataclass(frozen=True)
class Request:
    """The paths that the user gave, and the recipe's own options."""

    paths: Mapping[str, Path]
    options: Mapping[str, Any] = field(default_factory=dict)
    has_ubm: bool = False
    ours: Path | None = None  # The experiment's folder, which is no part of the corpus even if it lies there.
    jobs: int | None = None  # The most threads to use; None is every core.
    destination: Path = Path()  # Where the output will lie once it is complete.
    channel: Channel = None  # As the features will be made, for corpora that read their audio.

    def folder(self, key: str, recipe: str) -> Path:
        require(key in self.paths, f"the {recipe} recipe needs {key}=DIR")
        require(self.paths[key].is_dir(), f"{key}={self.paths[key]} is not a folder")
        return self.paths[key].absolute()


def stamps(paths: Iterable[Path | str]) -> list[Any]:
    return [(str(path), stamp(path)) for path in paths]


def audio_format(clip: Clip) -> tuple[int, float]:
    """Returns the recording's sample rate, and its length in seconds. A compressed one is decoded to tell."""
    with open_clip(clip) as sound, naming(clip.source, clip.where):
        return int(sound.rate), sound.seconds()


def _sample_rate(clip: Clip) -> int:
    with open_clip(clip) as sound:
        return int(sound.rate)


def sample_rates(clips: Sequence[Clip]) -> list[int]:
    """Returns the rates of the files, and of a few of the commands, which are slow to ask."""
    recordings = list({clip.source: clip for clip in clips}.values())
    commands = [clip for clip in recordings if is_command(clip.source)]
    files = [clip for clip in recordings if not is_command(clip.source)]
    return [_sample_rate(clip) for clip in files + commands[:: len(commands) // 8 + 1]]


def rate_info(rates: Sequence[int]) -> dict[str, int]:
    """Returns the lowest of the recordings' rates and their median, for `write_corpus`."""
    return {"sample_rate": min(rates), "usual_rate": sorted(rates)[len(rates) // 2]} if rates else {}


def all_pairs(models: Sequence[str], tests: Mapping[str, str], sexes: Mapping[str, str]) -> Trials:
    """Returns every test against every model of the same sex; those of unknown sex are a group of their own."""
    utterances = sorted(tests)
    speakers = np.array([tests[key] for key in utterances])
    model_sexes = np.array([sexes.get(speaker, "") for speaker in models])
    test_sexes = np.array([sexes.get(speaker, "") for speaker in speakers])
    model_index, utterance_index = np.nonzero(model_sexes[:, None] == test_sexes)
    return Trials(
        list(models),
        utterances,
        model_index,
        utterance_index,
        np.array(models)[model_index] == speakers[utterance_index],
    )


def write_corpus(
    out: Path,
    sets: Mapping[str, Sequence[Labelled]],
    sexes: Mapping[str, str],
    trials: Trials | None = None,
    **info: Any,
) -> None:
    """Writes the lists, by default with `all_pairs` as trials. `info` may give the `sample_rate` and `notes`."""
    for name, utterances in sets.items():
        if utterances:
            write_data_dir(out / name, utterances, sexes)
    if trials is None:
        models = sorted({speaker for _, speaker in sets["enroll"]})
        trials = all_pairs(models, {clip.key: speaker for clip, speaker in sets["test"]}, sexes)
    write_trials(out / "trials", trials)
    write_json(out / INFO, info)
