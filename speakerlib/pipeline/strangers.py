"""Impostor scores for calibrating a system whose UBM was trained on its own few speakers.

Such a UBM explains an enrolled impostor too well, so that impostor scores far below a true stranger,
and a calibration on those trials would accept a third of all strangers. Here speakers take turns to be
left out of the UBM and the gallery.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from speakerlib.data.dataset import Dataset
from speakerlib.gmm.em import MIN_FRAMES_PER_GAUSSIAN, Em
from speakerlib.kaldi.trials import Trials, positions
from speakerlib.recognition.gallery import Gallery
from speakerlib.recognition.scoring import score_trials
from speakerlib.runtime.engine import Engine
from speakerlib.scorers.learning import learn, learners
from speakerlib.scorers.registry import create_scorer
from speakerlib.store.cache import SCRATCH
from speakerlib.store.directory import ModelDirectory
from speakerlib.store.records import UBM_FILE
from speakerlib.system import FullSystem
from speakerlib.training.background import background_for
from speakerlib.training.enrolment import Enrolment, model_utterances
from speakerlib.training.ubm import count_frames, fit_ubm

MANY_SPEAKERS = 40  # No one of so many shapes the UBM enough to matter.
_FOLDS = 5


def stranger_scores(
    train: Dataset, test: Dataset, em: Em, system: FullSystem, engine: Engine, workspace: Path
) -> tuple[Trials, np.ndarray]:
    """Returns impostor trials against the speakers of `train`, and their scores. `system` must use raw scores."""
    utterances = model_utterances({key: train.speakers[key] for key in train.entries})
    pairs = [np.empty((2, 0), int)]
    scores = [np.empty(0)]
    for fold in range(_FOLDS):
        strangers = set(list(utterances)[fold::_FOLDS])
        kept = {speaker: keys for speaker, keys in utterances.items() if speaker not in strangers}
        tests = [key for key in test.entries if test.speakers[key] in strangers]
        if not (kept and tests):
            continue
        keys = [key for keys in kept.values() for key in keys]
        size = min(int(em.num_gauss), max(1, count_frames(train, keys, engine) // MIN_FRAMES_PER_GAUSSIAN))
        with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=workspace) as name:
            folder = Path(name)
            ubm = fit_ubm(train, keys, replace(em, num_gauss=size), engine, folder)
            (folder / UBM_FILE).write_bytes(ubm.to_bytes())
            fitted = {
                key: learn(scorer, ubm, background_for(scorer, train, ubm, engine, keys))
                for key, scorer in learners([create_scorer(system.scorer)]).items()
            }
            Enrolment(train, folder / UBM_FILE, kept, fitted=fitted).write(folder, engine)
            trials = Trials(list(kept), tests, *np.indices((len(kept), len(tests))).reshape(2, -1))
            scores.append(score_trials(Gallery(ModelDirectory.open(folder), system, engine), test, trials, engine))
        models = positions(trials.models, list(utterances))[trials.model_index]
        pairs.append(np.array([models, positions(tests, list(test.entries))[trials.utterance_index]]))
    return Trials(list(utterances), list(test.entries), *np.hstack(pairs)), np.concatenate(scores)
