"""Makes model directories, and adds speakers to them or removes them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby, zip_longest
from pathlib import Path

import numpy as np

from speakerlib.data.dataset import Dataset, load
from speakerlib.data.frames import join
from speakerlib.errors import first_few, require
from speakerlib.frontend.settings import require_same_front_end
from speakerlib.gmm.model import DiagGmm
from speakerlib.gmm.statistics import packed_statistics
from speakerlib.kaldi.data_dir import by_speaker
from speakerlib.kaldi.script import Extent
from speakerlib.kaldi.trials import Trials
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import digest, fingerprint
from speakerlib.store import models

log = logging.getLogger(__name__)

_COHORT_FRAMES = 1500  # Of each utterance.
_TASK_UTTERANCES = 32


def model_utterances(speakers: Mapping[str, str], trials: Trials | None = None) -> dict[str, list[str]]:
    """Each model's utterances. Models are speakers, or the single utterances that trials name on their left."""
    groups = by_speaker(speakers)
    if trials is None:
        return groups
    singles = {key: [key] for key in sorted(trials.models) if key not in groups}
    unknown = [key for key in singles if key not in speakers]
    problem = f"{len(unknown)} models in {trials.source} are neither speakers nor utterances of the enrolment data"
    require(not unknown, f"{problem}: {first_few(unknown)}")
    return singles if len(singles) == len(trials.models) else groups | singles


def _gather(ubm: DiagGmm, ubm_name: str, batch: list[Extent]) -> list[tuple[np.ndarray, str]]:
    return [
        (packed_statistics(ubm, frames), digest(frames.tobytes())) for frames in load(batch, ubm.dim, ubm_name).split()
    ]


def _model_statistics(
    ubm: DiagGmm, ubm_name: str, data: Dataset, groups: Mapping[str, list[str]], engine: Engine
) -> Iterator[tuple[str, np.ndarray, list[str]]]:
    """The statistics and recording digests of each model that has speech."""
    pairs = [(model, key) for model, keys in groups.items() for key in keys if key not in data.silent]
    batches = data.batches((key for _, key in pairs), _TASK_UTTERANCES)
    results = (
        result for batch in engine.map(partial(_gather, ubm, ubm_name), batches, "enrolling") for result in batch
    )
    for model, own in groupby(zip(pairs, results, strict=True), lambda item: item[0][0]):
        total, recordings = np.zeros((ubm.size, ubm.dim + 1)), []
        for _, (packed, recording) in own:
            total += packed
            recordings.append(recording)
        if total[:, -1].any():
            yield model, total, recordings


def choose_cohort(data: Dataset, size: int) -> dict[str, list[str]]:
    """Up to `size` utterances, spread evenly over the speakers."""
    groups = by_speaker({key: data.speakers[key] for key in data.entries})
    shuffled = [sorted(groups[speaker], key=fingerprint) for speaker in sorted(groups, key=fingerprint)[:size]]
    keys = [key for turn in zip_longest(*shuffled) for key in turn if key][:size]
    return by_speaker({key: data.speakers[key] for key in keys})


def enroll(
    data: Dataset,
    ubm_path: Path,
    out: Path,
    engine: Engine,
    groups: Mapping[str, list[str]] | None = None,
    cohort: Dataset | None = None,
    cohort_size: int = 0,
) -> None:
    """`groups` gives each model's utterances; by default they are the speakers'."""
    require(cohort is None or cohort_size >= 2, f"cohort_size={cohort_size} must be at least 2")
    ubm, name, groups = DiagGmm.read(ubm_path), f"the UBM {ubm_path}", groups or model_utterances(data.speakers)
    trained_on = models.front_end_of_ubm(ubm_path)
    require(
        data.dim == ubm.dim,
        f"{data.folder} has {data.dim} dimensions, but {name} has {ubm.dim}; use the same front end",
    )
    for features in filter(None, (data, cohort)):
        require_same_front_end(features.front_end, features.folder, trained_on, name)
    with models.creating(out, ubm, (trained_on or {}) | (data.front_end or {}) or None) as change:
        for model, packed, recordings in _model_statistics(ubm, name, data, groups, engine):
            change.set_speaker(model, packed, recordings, data.speakers[groups[model][0]])
        silent = change.manifest["no_speech"] = sorted(groups.keys() - change.manifest["speakers"].keys())
        if silent:
            log.warning(
                "%d models have no speech, and their trials will be rejections: %s", len(silent), first_few(silent)
            )
        for speaker, keys in choose_cohort(cohort, cohort_size).items() if cohort else ():
            assert cohort
            entries = [cohort.entries[key] for key in keys]
            frames = join(
                [entry.read()[:_COHORT_FRAMES] for entry in entries], [entry.where for entry in entries], ubm.dim, name
            )
            change.set_cohort_speaker(
                speaker, {key: part for key, part in zip(keys, frames.split(), strict=True) if len(part)}
            )
    log.info("%s: %d models", out, len(groups) - len(silent))


def add_recordings(folder: Path, speaker: str, matrices: Sequence[np.ndarray]) -> int:
    """Adds features to a new or enrolled speaker. Returns how many recordings were not already theirs."""
    with models.changing(folder) as (before, change):
        record = before.manifest["speakers"].get(speaker, {})
        known = record.get("recordings", [])
        frames = join(matrices, [f"a recording of {speaker}"] * len(matrices), before.ubm.dim, f"the UBM in {folder}")
        new = {name: part for part in frames.split() if len(part) and (name := digest(part.tobytes())) not in known}
        if new:
            earlier = before.matrices("speakers", speaker) if record else []
            total = np.sum([*earlier, *(packed_statistics(before.ubm, part) for part in new.values())], axis=0)
            change.set_speaker(speaker, total, [*known, *new], record.get("owner"))
            change.manifest["speakers"][speaker]["added"] = True
    return len(new)


def remove_speakers(folder: Path, speakers: Sequence[str]) -> None:
    """Deletes their models, those of their single utterances, their cohort features and all converted tables."""
    with models.changing(folder) as (before, change):
        unknown = [name for name in speakers if name not in before.removable]
        require(not unknown, f"{first_few(unknown)}: not enrolled in {folder}; speakerlib speakers lists who is")
        for name in [
            *speakers,
            *(model for model, owner in zip(before.speakers, before.owners, strict=True) if owner in speakers),
        ]:
            change.remove(name)
