"""Measures `search` in an archive of assembled calls, with and without a network."""

import shutil
from pathlib import Path

import numpy as np
import soundfile

from speakerlib.api import Recognizer
from speakerlib.recipes.conversations.assembling import RATE, STYLES, Reader, assemble, enrolment

CALLS = 300
PEOPLE = 6
TRUE_CALLS = 30  # For each person.
_TURNS = 5
_SEED = 7


def _write_calls(readers: dict[str, Reader], folder: Path) -> list[str]:
    """Returns the people who are sought. Each has one turn in calls of their own, between two other readers."""
    random = np.random.default_rng(_SEED)
    people = random.choice([name for name in readers if len(readers[name]) > 1], PEOPLE, replace=False).tolist()
    others = [name for name in readers if name not in people]
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(CALLS):
        order = np.resize(random.choice(others, 2, replace=False), _TURNS).tolist()
        if number < PEOPLE * TRUE_CALLS:
            order[random.integers(_TURNS)] = people[number // TRUE_CALLS]
        soundfile.write(folder / f"{number}.wav", assemble(readers, order, STYLES["read turns"], random).samples, RATE)
    return people


def search_figures(readers: dict[str, Reader], folder: Path, network: str | None) -> dict[str, float]:
    """Returns the figures of the searches for all the people. `folder` keeps the calls and their archive."""
    people = _write_calls(readers, folder / "calls")
    shutil.rmtree(folder / "models", ignore_errors=True)
    gallery = Recognizer.create(folder / "models", network=network)
    gallery.archive([folder / "calls"], folder / "archive")
    for name in people:
        gallery.add(name, enrolment(readers[name]), sample_rate=RATE)

    precisions, true_calls, false_calls = [], [], []
    for place, name in enumerate(people):
        hits = gallery.search(name, data=folder / "archive")
        ranked = list(dict.fromkeys(int(Path(str(hit.recording)).stem) for hit in hits))
        accepted = {int(Path(str(hit.recording)).stem) for hit in hits if hit.decision == "accept"}
        own = range(place * TRUE_CALLS, (place + 1) * TRUE_CALLS)
        ranks = np.flatnonzero(np.isin(ranked, own)) + 1
        precisions.append(np.sum(np.arange(1, len(ranks) + 1) / ranks) / TRUE_CALLS)
        true_calls.append(len(accepted.intersection(own)))
        false_calls.append(len(accepted.difference(own)))
    return {
        "average precision": float(np.mean(precisions)),
        "true calls accepted %": 100 * sum(true_calls) / (PEOPLE * TRUE_CALLS),
        "false calls accepted, most in one search": max(false_calls),
    }
