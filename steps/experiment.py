"""The paths that join a recipe's stages.

What a stage makes lies under a fingerprint of its options and inputs. Runs and sweep points that agree on
those share it, and no stage can pick up an output that was made otherwise.
"""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from speakerlib.data.dataset import listed_speakers
from speakerlib.errors import require
from speakerlib.frontend.settings import FrontEnd
from speakerlib.gmm.em import Em
from speakerlib.kaldi.data_dir import read_optional
from speakerlib.kaldi.lists import read_table
from speakerlib.kaldi.script import read_script
from speakerlib.kaldi.sources import files_behind
from speakerlib.kaldi.trials import read_trials
from speakerlib.local.corpus import INFO, Request
from speakerlib.runtime.files import digest, fingerprint, locked, read_json, stamp, write_json
from speakerlib.scorers.registry import create_scorer, identity
from speakerlib.steps.job import Job
from speakerlib.steps.systems import Row, listed_systems, listed_ubms, result_rows
from speakerlib.store.models import CONVERTED, UBM_FILE
from speakerlib.training.enrolment import model_utterances

log = logging.getLogger(__name__)

SETS = ("train", "enroll", "test", "strangers", "everything")
_CORPORA = ("demo", "librispeech", "folder", "kaldi", "voxceleb")
_STAGES = {"data": 0, "features": 1, "ubm": 2, "models": 3, "scores": 5}
_DONE = ".done.json"
_COHORT_SPEAKERS = 20


@dataclass(frozen=True)
class Product:
    """A folder that one stage fills, and the fingerprint that it must have been made with."""

    kind: str
    folder: Path
    key: str

    @property
    def is_made(self) -> bool:
        if not (self.folder / _DONE).exists():
            return False
        done = read_json(self.folder / _DONE)
        return done["key"] == self.key and all((self.folder / name).exists() for name in done["files"])

    def make(self, fill: Callable[[Path], None]) -> None:
        """Once only, also when several processes ask at the same time."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder / ".making"):
            if self.is_made:
                log.info("%s is up to date", self.folder)
                return
            (self.folder / _DONE).unlink(missing_ok=True)
            fill(self.folder)
            files = [path.name for path in self.folder.iterdir() if path.name[0] != "." and path.name != CONVERTED]
            write_json(self.folder / _DONE, {"key": self.key, "files": files})

    def require(self) -> Path:
        stage = _STAGES[self.kind]
        require(
            self.is_made,
            f"stage {stage} has not made the {self.kind} for these settings and inputs; run from --stage {stage}",
        )
        return self.folder


def corpus_module(job: Job) -> tuple[Any, Request]:
    options = dict(job.config["prepare"])
    name = options.pop("name", None)
    require(name in _CORPORA, f"prepare.name={name} must be one of {', '.join(_CORPORA)}")
    module = import_module(f"speakerlib.local.{name}")
    for key in job.plain.keys() - {"exp", "out", "ubm", "mfcc_conf", "vad_conf", "suite"}:
        require(key in module.PATHS, f"the {name} recipe takes no {key}=")
    paths = {key: job.path(key) for key in module.PATHS if key in job.plain}
    output = job.optional("out") or experiment_root(job.optional("exp"), job.chosen["recipe"])
    channel = job.config["channel"] if name == "folder" else None
    return module, Request(paths, options, "ubm" in job.plain, output.resolve(), channel=channel)


@cache
def _version() -> str:
    return version("speakerlib")


def _contents(folder: Path) -> Any:
    """A data directory's lists, and the state of the files that they point to."""
    lists = {path.name: digest(path.read_bytes()) for path in folder.iterdir() if path.is_file()}
    sources = {source for _, source in read_table(folder / "wav.scp").values()} if "wav.scp" in lists else set()
    for name in lists.keys() & {"feats.scp", "vad.scp"}:
        sources |= {entry.source for entry in read_script(folder / name).values()}
    return lists, sorted((path, stamp(path)) for source in sources for path in files_behind(source))


class Experiment:
    def __init__(self, job: Job, point: str | None = None) -> None:
        """`point` names a point of a sweep, which keeps its results apart."""
        self.job, self.is_point = job, point is not None
        self.root = experiment_root(job.optional("exp"), job.chosen["recipe"])
        self.output = self.root / "sweep" / point if point else self.root
        self._features: dict[str, Product] = {}
        self.ems = listed_ubms(job)
        for check in (Job.front_end, Job.costs, listed_systems):
            check(job)  # A bad setting fails before any stage starts.

    def _product(self, kind: str, *depends_on: Any) -> Product:
        key = fingerprint(_version(), self.root, *depends_on)
        return Product(kind, self.root / "cache" / f"{kind}-{key}", key)

    def link(self, name: str, product: Product | None) -> None:
        """A stable name for what the latest run used."""
        path = self.output / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink() and "cache" in path.readlink().parts:
            path.unlink()
        if product and not (path.exists() or path.is_symlink()):
            path.symlink_to(product.folder)

    @cached_property
    def data(self) -> Product:
        module, request = corpus_module(self.job)
        return self._product("data", module.__name__, asdict(request), module.inputs(request))

    @cached_property
    def info(self) -> dict[str, Any]:
        return read_json(self.data.require() / INFO)

    @cached_property
    def sets(self) -> list[str]:
        return [name for name in SETS if (self.data.require() / name).is_dir()]

    @property
    def trials(self) -> Path:
        return self.data.require() / "trials"

    @cached_property
    def front_end(self) -> FrontEnd:
        """The configured one, at the corpus's sample rate if that is lower and nothing fixes the rate."""
        front_end, rate = self.job.front_end(), self.info.get("sample_rate")
        fixed = self.job.plain.keys() & {"mfcc_conf", "ubm"} or "features.mfcc.sample_frequency" in self.job.chosen
        if rate is None or fixed or rate >= front_end.mfcc.sample_frequency:
            return front_end
        return replace(front_end, mfcc=replace(front_end.mfcc, sample_frequency=float(rate)))

    def features(self, name: str) -> Product:
        if name not in self._features:
            settings = asdict(self.front_end), self.job.config["channel"]
            raw = (self.data.require() / name / "vad.scp").exists() and self.job.describes_mfcc
            self._features[name] = self._product("features", settings, raw, _contents(self.data.require() / name))
        return self._features[name]

    def ubm(self, em: Em) -> Product:
        return self._product("ubm", self.features("train").key, asdict(em))

    def ubm_file(self, em: Em) -> Path:
        return self.job.optional("ubm") or self.ubm(em).require() / UBM_FILE

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """Each model's utterances."""
        return model_utterances(listed_speakers(self.data.require() / "enroll"), read_trials(self.trials))

    def models(self, em: Em) -> Product:
        given = self.job.optional("ubm")
        ubm = digest(given.read_bytes()) if given else self.ubm(em).key
        cohort = (self.features("train").key, self.job.config["cohort_size"]) if "train" in self.sets else None
        return self._product("models", ubm, self.features("enroll").key, self.groups, cohort)

    def scores(self, row: Row) -> Product:
        tests = [self.features(name).key for name in self.sets if name in ("test", "strangers")]
        system = asdict(row.system) | {"scorer": identity(create_scorer(row.system.scorer))}
        key = fingerprint(
            self.models(row.em).key, tests, digest(self.trials.read_bytes()), system, self.job.config["top"]
        )
        return Product("scores", self.output / "results" / row.label, key)

    @cached_property
    def rows(self) -> list[Row]:
        return result_rows(self.job, self._has_cohort)

    def _has_cohort(self) -> bool:
        """Normalising by a few speakers, or by the enrolled ones, does more harm than good."""
        background, enrolled = (read_optional(self.data.require() / name, "utt2spk") for name in ("train", "enroll"))
        return len({*background.values()} - {*enrolled.values()}) >= _COHORT_SPEAKERS


def experiment_root(exp: Path | None, recipe: str) -> Path:
    return (exp or Path("exp") / recipe.replace(",", "_")).resolve()
