"""Trial lists and score files, held as arrays so that millions of lines are cheap."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from speakerlib.errors import InputError, first_few, require
from speakerlib.kaldi.columns import Block, Column, Map, Numbered, read_columns, score_lines
from speakerlib.kaldi.lists import line_holding
from speakerlib.runtime.files import atomic_file

_LABELS = {"target": True, "tgt": True, "nontarget": False, "non-target": False, "imp": False, "1": True, "0": False}
_WRITE_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class Trials:
    """Trial i claims that utterances[utterance_index[i]] was spoken by models[model_index[i]]."""

    models: list[str]
    utterances: list[str]
    model_index: np.ndarray
    utterance_index: np.ndarray
    is_target: np.ndarray | None = None
    source: str = "the trials"

    def __len__(self) -> int:
        return len(self.model_index)

    def name(self, trial: int) -> str:
        return f"{self.models[self.model_index[trial]]} {self.utterances[self.utterance_index[trial]]}"

    def labels(self) -> np.ndarray:
        if self.is_target is None:
            raise InputError(f"{self.source} has no labels; add target or nontarget to every line")
        return self.is_target


def voxceleb_id(path: str) -> str:
    """Kaldi's id of the file speaker/video/00001.wav."""
    *folders, name = path.replace("\\", "/").split("/")
    return "-".join([*folders[-2:], name.rpartition(".")[0] or name])


def _numbered(block: Block) -> list[Numbered]:
    return [block.numbered(column) for column in range(block.spans.shape[1])]


def read_trials(path: Path, mapped: Map = map) -> Trials:
    """Reads "model utterance [target|nontarget]", or VoxCeleb's "[1|0] a/b/1.wav c/d/2.wav"."""
    columns = [Column() for _ in range(3)]
    for block in read_columns(path, (2, 3), "model utterance target|nontarget", _numbered, mapped):
        for column, numbered in zip(columns, block, strict=False):
            column.extend(*numbered)
    left, right, label = (column.finish() for column in columns)
    require(left[0], f"{path} holds no trials")
    voxceleb = _are_paths(right[0], label[0] or left[0])
    if voxceleb and label[0]:
        label, left, right = left, right, label
    for word in label[0]:
        if word.lower() not in _LABELS:
            raise InputError(f"{line_holding(path, word)}: the label {word[:40]!r} is neither target nor nontarget")
    is_target = np.array([_LABELS[word.lower()] for word in label[0]])[label[1]] if label[0] else None
    trials = Trials(left[0], right[0], left[1], right[1], is_target, str(path))
    return _with_voxceleb_ids(trials) if voxceleb else trials


def _are_paths(*columns: list[str]) -> bool:
    firsts = [words[0].lower().replace("\\", "/") if words else "" for words in columns]
    return all("/" in word and word.endswith((".wav", ".m4a", ".flac")) for word in firsts)


def _with_voxceleb_ids(trials: Trials) -> Trials:
    (models, by_model), (utterances, by_utterance) = (
        np.unique([voxceleb_id(path) for path in paths], return_inverse=True)
        for paths in (trials.models, trials.utterances)
    )
    indices = by_model[trials.model_index], by_utterance[trials.utterance_index]
    return Trials(models.tolist(), utterances.tolist(), *indices, trials.is_target, trials.source)


def read_scores(path: Path) -> tuple[Trials, np.ndarray]:
    """Reads "model utterance score"."""
    models, utterances, scores = Column(), Column(), [np.empty(0)]
    for block in read_columns(path, (3,), "model utterance score", lambda block: block):
        models.extend(*block.numbered(0))
        utterances.extend(*block.numbered(1))
        scores.append(block.numbers(2))
    left, right = models.finish(), utterances.finish()
    return Trials(left[0], right[0], left[1], right[1], source=str(path)), np.concatenate(scores)


def scores_of(trials: Trials, path: Path) -> np.ndarray:
    """The file's score for each trial, joined on the pair of ids."""
    scored, scores = read_scores(path)
    if _are_paths(scored.models, scored.utterances) and not _are_paths(trials.models):
        scored = _with_voxceleb_ids(scored)
    models, utterances = positions(scored.models, trials.models), positions(scored.utterances, trials.utterances)
    # An id that no trial uses has position -1, which the + 1 keeps apart from every trial's key.
    width = len(trials.utterances) + 1
    keys = models[scored.model_index] * width + utterances[scored.utterance_index] + 1
    order = np.argsort(keys)
    keys, scores = np.append(keys[order], np.iinfo(np.int64).max), scores[order]
    wanted = trials.model_index.astype(np.int64) * width + trials.utterance_index + 1
    in_order = np.argsort(wanted)  # Searching in order stays in cache.
    found = np.empty_like(wanted)
    found[in_order] = np.searchsorted(keys, wanted[in_order])
    if len(missing := np.flatnonzero(keys[found] != wanted)):
        examples = first_few([trials.name(trial) for trial in missing[:6]])
        empty = "" if len(scores) else " is empty, so it"
        raise InputError(f"{path}{empty} has no score for {len(missing)} of the trials in {trials.source}: {examples}")
    clashes = np.flatnonzero((keys[:-2] == keys[1:-1]) & (scores[:-1] != scores[1:]))
    if len(clashes := clashes[np.isin(keys[clashes], wanted)]):
        raise InputError(f"{path} gives '{scored.name(order[clashes[0]])}' two different scores; keep one")
    return scores[found]


def positions(names: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """Each name's index in `among`, or -1."""
    index = dict(zip(among, count(), strict=False))
    return np.array([index.get(name, -1) for name in names], np.int64)


def write_scores(path: Path, trials: Trials, scores: np.ndarray, mapped: Map = map) -> None:
    pairs = trials.models, trials.utterances, trials.model_index, trials.utterance_index
    with atomic_file(path) as stream:
        stream.writelines(score_lines(*pairs, scores, mapped))


def write_trials(path: Path, trials: Trials) -> None:
    models, utterances = np.array([f"{model} " for model in trials.models], object), np.array(trials.utterances, object)
    endings = np.array([" nontarget\n", " target\n", "\n"], object)
    kinds = np.full(len(trials), 2, np.int8) if trials.is_target is None else trials.is_target.astype(np.int8)
    with atomic_file(path) as stream:
        for start in range(0, len(trials), _WRITE_BLOCK):
            part = slice(start, start + _WRITE_BLOCK)
            fields = models[trials.model_index[part]], utterances[trials.utterance_index[part]], endings[kinds[part]]
            stream.write("".join(np.column_stack(fields).ravel().tolist()).encode())
