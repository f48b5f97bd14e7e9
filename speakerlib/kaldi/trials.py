"""Trial lists and score files, held as arrays so that millions of lines are cheap."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np

from speakerlib.errors import InputError, first_few, require
from speakerlib.kaldi.columns import Block, Column, Map, Numbered, read_columns, score_lines
from speakerlib.kaldi.fields import LABELLED_SCORE_FILE, LABELS, SCORE_FILE, TRIAL_LIST, Kind
from speakerlib.kaldi.spelling import is_audio_path, respelled, with_side
from speakerlib.runtime.files import atomic_file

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
    written: Mapping[str, str] = field(default_factory=dict)  # How the list wrote each id that was respelled.

    def __len__(self) -> int:
        return len(self.model_index)

    def name(self, trial: int) -> str:
        return f"{self.models[self.model_index[trial]]} {self.utterances[self.utterance_index[trial]]}"

    def labels(self) -> np.ndarray:
        if self.is_target is None:
            raise InputError(f"{self.source} has no labels; add target or nontarget to every line")
        return self.is_target


def read_trials(path: Path, mapped: Map = map, known: Container[str] = ()) -> Trials:
    """Reads "model utterance [target|nontarget]", and the other layouts of docs/formats.md.

    `known` holds the ids of the models and utterances that exist. An id among them is never respelled.
    """
    (models, utterances), labels = _read_rows(path, TRIAL_LIST, known, _labels, mapped)
    require(models[0], f"{path} holds no trials")
    tests_are_paths = is_audio_path(utterances[0][0])
    require(
        labels is not None
        or not tests_are_paths
        or any(key in known or key not in ("1", "2", "3") for key in models[0]),
        f"{path} puts files in the sets 1, 2 and 3, as VoxCeleb's iden_split.txt does, and holds no trials; "
        "give a list of pairs, such as veri_test2.txt",
    )
    is_voxceleb = tests_are_paths and is_audio_path(models[0][0])
    return _trials(path, models, utterances, labels, known, rename_paths=is_voxceleb)


def read_scores(path: Path, known: Container[str] = (), with_labels: bool = False) -> tuple[Trials, np.ndarray]:
    """Reads "model utterance score", and the other layouts of docs/formats.md, some of which hold labels too."""
    kind = LABELLED_SCORE_FILE if with_labels else SCORE_FILE
    (models, utterances, *truth), scores = _read_rows(path, kind, known, Block.numbers, map)
    require(scores is not None or not models[0], f"{path} has no column named score")
    labels = None
    if len(truth) == 2:
        labels = _are_same(*truth)
    elif truth:
        [(words, word_of_row)] = truth
        if others := [word for word in words if word.lower() not in LABELS]:
            labels = _are_same(models, utterances)  # bob writes "claimed_person real_person utterance score".
            real_person = np.zeros(len(words), int)
            real_person[word_of_row] = utterances[1]
            is_bobs = labels.any() and (real_person[word_of_row] == utterances[1]).all()
            require(is_bobs, f"{path}: {others[0][:40]!r} stands beside a score, but is not target or nontarget")
            [utterances] = truth
        else:
            labels = np.array([LABELS[word.lower()] for word in words]).take(word_of_row)
    trials = _trials(path, models, utterances, labels, known, rename_paths=False)
    return trials, np.empty(0) if scores is None else scores


def _are_same(left: Numbered, right: Numbered) -> np.ndarray:
    """Returns whether two columns hold the same word, for each row."""
    return positions(left[0], right[0])[left[1]] == right[1]


def _read_rows(
    path: Path, kind: Kind, known: Container[str], read_values: Callable[[Block, int], np.ndarray], mapped: Map
) -> tuple[list[Numbered], np.ndarray | None]:
    """Returns the models, utterances and any columns of truth as written, and the labels or scores if any."""

    def parse(block: Block) -> tuple[list[Numbered], np.ndarray | None]:
        values = read_values(block, block.columns[kind.value]) if kind.value in block.columns else None
        truth = [block.numbered(block.columns[name]) for name in ("truth", "claimed", "real") if name in block.columns]
        return [block.numbered(block.columns["model"]), _utterances(block), *truth], values

    columns = [Column(), Column()]
    values = []
    for block_columns, block_values in read_columns(path, kind, known, parse, mapped):
        columns += [Column() for _ in block_columns[len(columns) :]]
        for column, numbered in zip(columns, block_columns, strict=True):
            column.extend(*numbered)
        if block_values is not None:
            values.append(block_values)
    return [column.finish() for column in columns], np.concatenate(values) if values else None


def _utterances(block: Block) -> Numbered:
    segments, segment_of_row = block.numbered(block.columns["utterance"])
    if "side" not in block.columns:
        return segments, segment_of_row
    sides, side_of_row = block.numbered(block.columns["side"])
    pairs, pair_of_row = np.unique(segment_of_row.astype(np.int64) * len(sides) + side_of_row, return_inverse=True)
    return [with_side(segments[pair // len(sides)], sides[pair % len(sides)]) for pair in pairs.tolist()], pair_of_row


def _labels(block: Block, column: int) -> np.ndarray:
    words, word_of_row = block.numbered(column)
    for number, word in enumerate(words):
        if word.lower() not in LABELS:
            where = block.where(int(np.argmax(word_of_row == number)))
            raise InputError(f"{where}: the label {word[:40]!r} is neither target nor nontarget")
    return np.array([LABELS[word.lower()] for word in words]).take(word_of_row)


def _trials(
    path: Path,
    models: Numbered,
    utterances: Numbered,
    labels: np.ndarray | None,
    known: Container[str],
    rename_paths: bool,
) -> Trials:
    written: dict[str, str] = {}

    def renamed(words: list[str], index: np.ndarray) -> Numbered:
        keys = respelled(words, known, str(path), rename_paths)
        if keys == words:
            return words, index
        written.update(zip(keys, words, strict=True))
        distinct, places = np.unique(keys, return_inverse=True)  # Two spellings may be one id.
        return distinct.tolist(), places[index]

    model_ids, model_index = renamed(*models)
    utterance_ids, utterance_index = renamed(*utterances)
    return Trials(model_ids, utterance_ids, model_index, utterance_index, labels, str(path), written)


def _places_among(scored: list[str], tried: list[str], trials: Trials) -> np.ndarray:
    """Returns the place of each of a score file's ids among the trials', or -1. Either file may be respelled."""
    known = set(scored)
    written = [key if key in known else trials.written.get(key, key) for key in tried]
    return positions(scored, respelled(written, known, trials.source))


def scores_of(trials: Trials, path: Path) -> np.ndarray:
    """Returns the file's score for each trial, joined on the pair of ids."""
    scored, scores = read_scores(path, known={*trials.models, *trials.utterances})
    models = _places_among(scored.models, trials.models, trials)
    utterances = _places_among(scored.utterances, trials.utterances, trials)

    def pair_numbers(model: np.ndarray, utterance: np.ndarray) -> np.ndarray:
        """Returns a number for each pair. The + 1 keeps an unused id, whose place is -1, apart from every trial."""
        return model.astype(np.int64, copy=False) * (len(trials.utterances) + 1) + utterance + 1

    given = pair_numbers(models[scored.model_index], utterances[scored.utterance_index])
    order = np.argsort(given)
    given = np.append(given[order], np.iinfo(np.int64).max)  # No search runs off the end.
    scores = scores[order]

    wanted = pair_numbers(trials.model_index, trials.utterance_index)
    in_order = np.argsort(wanted)  # Searching in order stays in cache.
    found = np.empty_like(wanted)
    found[in_order] = np.searchsorted(given, wanted[in_order])

    missing = np.flatnonzero(given[found] != wanted)
    if len(missing):
        examples = first_few([trials.name(trial) for trial in missing[:6]])
        empty = "" if len(scores) else " is empty, so it"
        raise InputError(f"{path}{empty} has no score for {len(missing)} of the trials in {trials.source}: {examples}")
    clashes = np.flatnonzero((given[:-2] == given[1:-1]) & (scores[:-1] != scores[1:]))
    clashes = clashes[np.isin(given[clashes], wanted)]
    if len(clashes):
        raise InputError(f"{path} gives '{scored.name(order[clashes[0]])}' two different scores; keep one")
    return scores[found]


def positions(names: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """Returns each name's index in `among`, or -1."""
    index = dict(zip(among, count(), strict=False))
    return np.array([index.get(name, -1) for name in names], np.int64)


def write_scores(path: Path, trials: Trials, scores: np.ndarray, mapped: Map = map) -> None:
    with atomic_file(path) as stream:
        stream.writelines(
            score_lines(trials.models, trials.utterances, trials.model_index, trials.utterance_index, scores, mapped)
        )


def write_trials(path: Path, trials: Trials) -> None:
    models = np.array([f"{model} " for model in trials.models], object)
    utterances = np.array(trials.utterances, object)
    if trials.is_target is None:
        endings = np.array(["\n"], object)
        ending_index = np.zeros(len(trials), np.int8)
    else:
        endings = np.array([" nontarget\n", " target\n"], object)
        ending_index = trials.is_target.astype(np.int8)
    with atomic_file(path) as stream:
        for start in range(0, len(trials), _WRITE_BLOCK):
            part = slice(start, start + _WRITE_BLOCK)
            fields = [
                models[trials.model_index[part]],
                utterances[trials.utterance_index[part]],
                endings[ending_index[part]],
            ]
            stream.write("".join(np.column_stack(fields).ravel().tolist()).encode())
