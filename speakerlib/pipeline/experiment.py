"""The paths that join a recipe's stages.

What a stage makes lies under a fingerprint of its options, inputs and code. Runs and sweep points that agree on
those share it, and no stage can pick up an output that was made otherwise.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from speakerlib.audio.conditions import TELEPHONE_RATE
from speakerlib.data import extract
from speakerlib.data.copies import NO_SIMULATION, Simulation
from speakerlib.data.dataset import Dataset, listed_speakers
from speakerlib.data.vectors import XVECTORS
from speakerlib.errors import require
from speakerlib.frontend.settings import FrontEnd
from speakerlib.gmm.em import Em
from speakerlib.kaldi.data_dir import read_optional
from speakerlib.kaldi.lists import read_table
from speakerlib.kaldi.script import read_script
from speakerlib.kaldi.sources import files_behind
from speakerlib.kaldi.spelling import EVERY_ID
from speakerlib.kaldi.trials import Trials, read_trials
from speakerlib.local import corpus_module
from speakerlib.local.corpus import INFO
from speakerlib.pipeline.plan import Plan, Row, Speakers
from speakerlib.runtime.code import code_digest
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import file_checksum, fingerprint, read_json, stamp
from speakerlib.scorers.base import Scorer
from speakerlib.scorers.learning import inputs_of, learners
from speakerlib.scorers.registry import create_scorer, identity
from speakerlib.store.cache import CACHE, SWEEP, Product, note_use
from speakerlib.store.directory import ModelDirectory
from speakerlib.store.records import UBM_FILE
from speakerlib.training import enrolment

SETS = ("train", "enroll", "test", "strangers", "everything")
_SCORE_FILES = ("scores", "raw_scores", "identified", "cost.json", "metrics.json", "llr")
_AUDIO_LIBRARIES = ("av", "soundfile", "soxr")
_SIMULATED_SETS = ("train", "enroll", "everything")


def _contents(folder: Path) -> Any:
    """Returns a data directory's lists, and the state of the files that they point to."""
    lists = {path.name: file_checksum(path) for path in folder.iterdir() if path.is_file()}
    sources = {source for _, source in read_table(folder / "wav.scp").values()} if "wav.scp" in lists else set()
    for name in lists.keys() & {"feats.scp", "vad.scp", XVECTORS}:
        sources |= {entry.source for entry in read_script(folder / name).values()}
    return lists, sorted((path, stamp(path)) for source in sources for path in files_behind(source))


class Experiment:
    adopted: ModelDirectory | None = None  # A finished background, in place of one that is trained here.

    def __init__(self, plan: Plan, engine: Engine, point: str | None = None) -> None:
        """`point` names a point of a sweep, which keeps its results apart."""
        self.plan = plan
        self.engine = engine
        self.is_point = point is not None
        self.output = plan.root / SWEEP / point if point else plan.root
        # Each product checks its files once, so it is kept.
        self.features = cache(self._features)
        self.ubm = cache(self._ubm)
        self.fitted = cache(self._fitted)
        self.models = cache(self._models)
        self._scores: dict[str, Product] = {}

    def product(self, kind: str, *depends_on: Any, **settings: Any) -> Product:
        """Returns a cached folder. `settings` name what the user has chosen of `depends_on`, for messages."""
        code = code_digest(__name__)
        key = fingerprint(self.plan.root, kind, code, *depends_on)
        product = Product(kind, self.plan.root / CACHE / f"{kind}-{key}", key)
        return product.with_settings(self.output, settings | {"exp": self.plan.root, "code": code})

    def make(self, fills: Mapping[Product, Callable[[Path], None]]) -> None:
        """Makes all the products of one stage, each by the function that fills its folder."""
        note_use(self.output, list(fills))
        for product, fill in fills.items():
            product.make(fill, self.plan.redo_before)

    def link(self, name: str, product: Product | None) -> None:
        """Makes a stable name for what the latest run used."""
        path = self.output / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink() and CACHE in path.readlink().parts:
            path.unlink()
        if product and not (path.exists() or path.is_symlink()):
            path.symlink_to(product.folder)

    @cached_property
    def data(self) -> Product:
        module = corpus_module(self.plan.corpus)
        request = self.plan.request
        settings = request.paths, request.options, request.has_ubm
        paths = {key: request.paths.get(key) for key in module.PATHS}
        named = {"recipe": self.plan.corpus, **paths, "prepare": request.options, "ubm": self.plan.ubm}
        code = code_digest(module.__name__)
        return self.product("data", code, module.__name__, settings, module.inputs(request), **named)

    @cached_property
    def info(self) -> dict[str, Any]:
        return read_json(self.data.require() / INFO)

    @cached_property
    def sets(self) -> list[str]:
        return [name for name in SETS if (self.data.require() / name).is_dir()]

    @cached_property
    def trials(self) -> Trials:
        return read_trials(self.data.require() / "trials", known=EVERY_ID)

    def _is_audio(self, name: str) -> bool:
        return extract.starts_from_audio(self.data.require() / name, self.plan.front_end)

    @cached_property
    def _has_background_audio(self) -> bool:
        return self._is_audio("train")

    def simulation(self, name: str) -> Simulation:
        """Returns the copies to make of a set. They are of use only if the background has them too."""
        is_simulated = name in _SIMULATED_SETS and self._is_audio(name) and self._has_background_audio
        return self.plan.simulation if is_simulated else NO_SIMULATION

    def is_sampled(self, name: str) -> bool:
        """Returns whether only a part of the set is copied. A background that is enrolled too is copied whole."""
        if name != "train" or not self.simulation(name).conditions:
            return False
        return _contents(self.data.require() / "train") != _contents(self.data.require() / "enroll")

    @cached_property
    def front_end(self) -> FrontEnd:
        """The planned front end, at the corpus's sample rate if that is lower and nothing fixes the rate.

        Where narrower recordings can be upsampled, the rate of most of them decides, and otherwise the lowest.
        """
        front_end = self.simulation("train").suiting(self.plan.front_end)
        rate = self.info.get("sample_rate")
        if front_end.upsample and rate and rate >= TELEPHONE_RATE:
            rate = self.info.get("usual_rate", rate)
        if rate is None or self.plan.rate_is_fixed or rate >= front_end.mfcc.sample_frequency:
            return front_end
        return replace(front_end, mfcc=replace(front_end.mfcc, sample_frequency=float(rate)))

    @cached_property
    def inputs(self) -> list[str]:
        """What the systems read of speech. Models that keep a network have both kinds, so that they can take audio."""
        needed = [inputs_of(create_scorer(row.system.scorer)) for row in self.rows]
        return ["frames", "vectors"] if self.plan.network else sorted(set().union(*needed))

    def dataset(self, name: str) -> Dataset:
        return Dataset(self.features(name).require(), self.inputs)

    def _features(self, name: str) -> Product:
        folder = self.data.require() / name
        settings = asdict(self.front_end), self.plan.channel, (folder / "vad.scp").exists() and self.plan.describes_mfcc
        libraries = [version(library) for library in _AUDIO_LIBRARIES]
        copies = self.simulation(name).inputs(), self.is_sampled(name)
        named = {"features": asdict(self.front_end), "channel": self.plan.channel, **asdict(self.plan.simulation)}
        vectors = {"inputs": self.inputs, "network": self.plan.network and self.plan.network.digest}
        return self.product("features", settings, copies, libraries, vectors, _contents(folder), **named, **vectors)

    def _ubm(self, em: Em) -> Product:
        return self.product("ubm", self.features("train").identity, asdict(em), em=asdict(em))

    def ubm_file(self, em: Em) -> Path:
        return self.plan.ubm or self.ubm(em).require() / UBM_FILE

    def _ubm_identity(self, em: Em) -> str:
        if "frames" not in self.inputs:
            return ""
        return file_checksum(self.plan.ubm) if self.plan.ubm else self.ubm(em).identity

    def learners(self, em: Em) -> dict[str, Scorer]:
        """Returns the scorers that learn with this UBM, by `fit_key`."""
        usual = self.plan.usual_scorers if self._has_background_audio and "frames" in self.inputs else []
        found = learners(map(create_scorer, [*usual, *(row.system.scorer for row in self.rows if row.em == em)]))
        require(not found or "train" in self.sets, f"{', '.join(found)} must learn from a background; give train_data=")
        return dict(sorted(found.items()))

    def _fitted(self, em: Em, key: str) -> Product:
        _, code, _ = identity(self.learners(em)[key])
        speech = self.features("train").identity
        return self.product(
            "fitted", self._ubm_identity(em), speech, key, code, scorer=key, scorer_code=code, ubm=self.plan.ubm
        )

    @cached_property
    def model_utterances(self) -> dict[str, list[str]]:
        return enrolment.model_utterances(listed_speakers(self.data.require() / "enroll"), self.trials)

    def _models(self, em: Em) -> Product:
        speech = self.features("enroll").identity, self.model_utterances
        learnt = [self.fitted(em, key).identity for key in self.learners(em)]
        cohort = (self.features("train").identity, self.plan.cohort_size) if "train" in self.sets else None
        named = {"cohort_size": self.plan.cohort_size, "scorers": list(self.learners(em)), "ubm": self.plan.ubm}
        return self.product("models", speech, self._ubm_identity(em), learnt, cohort, em=asdict(em), **named)

    def scores(self, row: Row) -> Product:
        if row.label not in self._scores:
            tests = [self.features(name).identity for name in self.sets if name in ("test", "strangers")]
            trials = file_checksum(self.data.require() / "trials")
            scorer = create_scorer(row.system.scorer)
            system = asdict(row.system) | {"scorer": identity(scorer)}
            key = fingerprint(code_digest(__name__), self.models(row.em).identity, tests, trials, system, self.plan.top)
            product = Product("scores", self.output / "results" / row.label, key, _SCORE_FILES)
            options = {f"scorer.{name}": value for name, value in asdict(scorer).items()}
            named = asdict(row.system) | {"scorer": row.system.name, **options, "top": self.plan.top}
            self._scores[row.label] = product.with_settings(self.output, named | {"em": asdict(row.em)})
        return self._scores[row.label]

    @cached_property
    def background_speakers(self) -> Speakers:
        trained, enrolled = (
            set(read_optional(self.data.require() / name, "utt2spk").values()) for name in ("train", "enroll")
        )
        return Speakers(len(trained & enrolled), len(trained - enrolled), self._has_background_audio)

    @cached_property
    def rows(self) -> list[Row]:
        return self.plan.rows(self.background_speakers)
