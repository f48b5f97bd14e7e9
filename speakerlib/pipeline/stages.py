"""Stages 0 to 5 of a recipe, from a corpus to scores."""

import logging
import shutil
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from speakerlib.data.audio_dataset import AudioDataset
from speakerlib.data.dataset import NO_SPEECH, Dataset, listed_speakers
from speakerlib.data.extract import make_features, sampled, uses_raw_features
from speakerlib.data.vectors import XVECTORS
from speakerlib.errors import first_few, require
from speakerlib.gmm.em import Em
from speakerlib.gmm.model import BLANK_UBM, DiagGmm
from speakerlib.kaldi.trials import write_scores
from speakerlib.kernels.jit import working_time
from speakerlib.local import corpus_module
from speakerlib.local.corpus import INFO, Request
from speakerlib.pipeline.experiment import SETS, Experiment
from speakerlib.pipeline.plan import Row
from speakerlib.recognition.conversion import describe, store_tables
from speakerlib.recognition.embedding import write_xvectors
from speakerlib.recognition.gallery import Gallery
from speakerlib.recognition.provenance import note_provenance
from speakerlib.recognition.scoring import Ranking, rank_utterances, score_trials
from speakerlib.runtime.files import output_folder, write_json
from speakerlib.scorers.base import Fitted, Scorer
from speakerlib.scorers.learning import fit_key, learn
from speakerlib.store import tables
from speakerlib.store.directory import ModelDirectory, front_end_of_ubm
from speakerlib.training import ubm
from speakerlib.training.background import background_for
from speakerlib.training.enrolment import Enrolment
from speakerlib.training.mismatch import require_fit

log = logging.getLogger(__name__)

_LISTS = ("wav.scp", "segments", "feats.scp", "vad.scp", XVECTORS, "utt2spk", "spk2utt", "spk2gender")


def write_corpus_lists(corpus: str, request: Request, out: Path) -> None:
    """Writes a corpus's data directories and trials. They replace those of an earlier run, and nothing else."""
    is_ours = (out / INFO).exists()
    in_the_way = [name for name in (*SETS, "trials") if (out / name).exists()]
    require(is_ours or not in_the_way, f"{out} already holds {', '.join(in_the_way)}; choose another out=")
    optional = ["spk2fold", *(f"{folder}/{name}" for folder in SETS for name in _LISTS)]
    with output_folder(out, "trials", optional) as staging:
        corpus_module(corpus).prepare(replace(request, destination=out.resolve()), staging)


def prepare(experiment: Experiment) -> None:
    plan = experiment.plan
    experiment.make({experiment.data: partial(write_corpus_lists, plan.corpus, plan.request)})
    experiment.link("data", experiment.data)


def _extract(experiment: Experiment, name: str, out: Path) -> None:
    data = experiment.data.require() / name
    network = experiment.plan.network
    if network:
        require((data / "wav.scp").exists(), f"network= needs audio, but {name}_data has no wav.scp")
    elif "vectors" in experiment.inputs:
        require((data / XVECTORS).exists(), f"this scorer needs network=, or an {XVECTORS} in {name}_data")
    if "frames" in experiment.inputs:
        _extract_frames(experiment, name, out)
    if network:
        audio = AudioDataset(data, experiment.front_end, experiment.plan.channel, True, network)
        write_xvectors(audio, out, out, experiment.engine)
    elif "vectors" in experiment.inputs:
        lists = (
            [XVECTORS] if "frames" in experiment.inputs else [XVECTORS, "utt2spk", "spk2gender", "utt2dur", NO_SPEECH]
        )
        for path in filter(Path.exists, (data / own for own in lists)):
            shutil.copy(path, out)


def _extract_frames(experiment: Experiment, name: str, out: Path) -> None:
    data = experiment.data.require() / name
    has_more = (data / "wav.scp").exists() or (data / "feats.scp").exists()
    require(has_more, f"{name}_data has vectors alone; give scorer=vector")
    if (data / "feats.scp").exists() and not ((data / "vad.scp").exists() or (data / "wav.scp").exists()):
        log.info("%s: taking feats.scp as finished features", data)
        shutil.copytree(data, out, dirs_exist_ok=True)
    else:
        plan = experiment.plan
        simulation = experiment.simulation(name)
        if experiment.is_sampled(name):
            simulation = sampled(simulation, data)
        make_features(data, out, experiment.front_end, experiment.engine, plan.channel, plan.describes_mfcc, simulation)


def _require_features(experiment: Experiment, name: str, needed: Iterable[str]) -> None:
    """Raises if features are missing. Kaldi leaves out of feats.scp what it fails on, but not out of other lists."""
    present = listed_speakers(experiment.features(name).require())
    missing = [key for key in needed if key not in present]
    require(
        not missing,
        f"the feats.scp of {name}_data lacks {len(missing)} utterances that enrolment or the trials need: "
        f"{first_few(missing)}; compute them, or remove them from the other lists",
    )


def features(experiment: Experiment) -> None:
    raw = [uses_raw_features(experiment.data.require() / name, experiment.front_end) for name in experiment.sets]
    raw = raw if "frames" in experiment.inputs else []
    require(
        all(raw) or not any(raw) or experiment.plan.describes_mfcc,
        "some data directories have Kaldi's features and some only audio; give the mfcc_conf= that made the features",
    )
    experiment.make({experiment.features(name): partial(_extract, experiment, name) for name in experiment.sets})
    for name in experiment.sets:
        experiment.link(f"features/{name}", experiment.features(name))
    if any(raw):
        _require_features(experiment, "enroll", (key for keys in experiment.model_utterances.values() for key in keys))
        _require_features(experiment, "test", experiment.trials.utterances)


def _train(experiment: Experiment, em: Em, out: Path) -> None:
    ubm.train_ubm(Dataset(experiment.features("train").require()), out, em, experiment.engine)


def _fit(experiment: Experiment, em: Em, scorer: Scorer, out: Path) -> None:
    data = experiment.dataset("train")
    gmm = BLANK_UBM
    if data.has_frames:
        path = experiment.ubm_file(em)
        gmm = DiagGmm.read(path)
        require_fit(data, gmm, front_end_of_ubm(path), f"the UBM {path}")
    log.info("%s: learning %s", data.folder, fit_key(scorer))
    for name, value in learn(scorer, gmm, background_for(scorer, data, gmm, experiment.engine)).items():
        if isinstance(value, bytes):
            (out / name).write_bytes(value)
        else:
            np.save(out / f"{name}.npy", value)


def _read_fitted(folder: Path) -> Fitted:
    return {path.stem: np.load(path) if path.suffix else path.read_bytes() for path in sorted(folder.glob("[!.]*"))}


def train_ubm(experiment: Experiment) -> None:
    """Makes the UBM, and then what the scorers learn with it."""
    plan = experiment.plan
    if plan.ubm:
        log.info("using the UBM %s", plan.ubm)
        if not plan.ubm.resolve().is_relative_to((experiment.output / "ubm").resolve()):
            experiment.link("ubm", None)
    elif "frames" in experiment.inputs:
        experiment.make({experiment.ubm(em): partial(_train, experiment, em) for em in plan.ems})
        experiment.link("ubm", experiment.ubm(plan.ems[0]))
    fits = {
        experiment.fitted(em, key): partial(_fit, experiment, em, scorer)
        for em in plan.ems
        for key, scorer in experiment.learners(em).items()
    }
    experiment.make(fits)


def enrolment_of(experiment: Experiment, name: str, em: Em) -> Enrolment:
    data = experiment.dataset(name)
    cohort = experiment.dataset("train") if "train" in experiment.sets else None
    utterances = experiment.model_utterances if name == "enroll" else None
    fitted = {key: _read_fitted(experiment.fitted(em, key).require()) for key in experiment.learners(em)}
    cohort_size = experiment.plan.cohort_size
    ubm_file = experiment.ubm_file(em) if data.has_frames else None
    return Enrolment(
        data, ubm_file, utterances, cohort, cohort_size, fitted, experiment.adopted, experiment.plan.network
    )


def _enroll(experiment: Experiment, em: Em, out: Path) -> None:
    enrolment_of(experiment, "enroll", em).write(out, experiment.engine)


def enroll(experiment: Experiment) -> None:
    experiment.make({experiment.models(em): partial(_enroll, experiment, em) for em in experiment.plan.ems})


def convert(experiment: Experiment) -> None:
    if experiment.plan.redo_before and not experiment.is_point:  # The points of a sweep share their tables.
        for em in experiment.plan.ems:
            tables.drop_all(experiment.models(em).require())
    for row in experiment.rows:
        print(describe(store_tables(experiment.models(row.em).require(), row.system, experiment.engine)))


def _identify(experiment: Experiment, models: ModelDirectory, row: Row, out: Path) -> float:
    """Stores the tests' and the strangers' best speakers, and returns the time that the tests took."""
    engine = experiment.engine
    top = experiment.plan.top
    gallery = Gallery(models, row.system, engine, top)
    start = working_time()
    rankings = list(rank_utterances(gallery, experiment.dataset("test"), top, engine))
    seconds = working_time() - start
    if "strangers" in experiment.sets:
        rankings += rank_utterances(gallery, experiment.dataset("strangers"), top, engine)
    write_scores(out / "identified", *Ranking.join(rankings).as_trials(gallery.speakers))
    return seconds


def _score(experiment: Experiment, row: Row, out: Path) -> None:
    engine = experiment.engine
    trials = experiment.trials
    models = ModelDirectory.open(experiment.models(row.em).require())
    data = experiment.dataset("test")
    gallery = Gallery(models, row.system, engine)
    start = working_time()
    scores = score_trials(gallery, data, trials, engine)
    facts = {"seconds": working_time() - start, "model_bytes": gallery.size, "num_gauss": gallery.ubm.size}
    write_scores(out / "scores", trials, scores)
    note_provenance(out / "scores", models, row.system)
    if row.system.norm != "none":
        raw = replace(row.system, norm="none")
        write_scores(out / "raw_scores", trials, score_trials(Gallery(models, raw, engine), data, trials, engine))
        note_provenance(out / "raw_scores", models, raw)
    # A list of single utterances asks about pairs, not about who is speaking.
    if any(keys != [model] for model, keys in experiment.model_utterances.items()):
        facts["identification_seconds"] = _identify(experiment, models, row, out)
    write_json(out / "cost.json", facts)
    log.info("%s: %d trials in %.2f s", row.label, len(trials), facts["seconds"])


def score(experiment: Experiment) -> None:
    experiment.make({experiment.scores(row): partial(_score, experiment, row) for row in experiment.rows})


TO_SCORES = (prepare, features, train_ubm, enroll, convert, score)
