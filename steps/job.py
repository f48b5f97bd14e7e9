"""What a step is asked to do, as the library's own option types."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from speakerlib.errors import require
from speakerlib.evaluation.detection import Costs
from speakerlib.frontend.settings import FrontEnd
from speakerlib.gmm.em import Em
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.options import build, checked
from speakerlib.system import System

log = logging.getLogger(__name__)

_DATA_FILE = re.compile(r".*\.(ark|scp|dubm)|(utt|spk)2.*|segments|text|manifest.json|front_end.json")
_TYPES: dict[str, Any] = {
    "nj": int | None,
    "channel": int | Literal["mix"] | None,
    "cohort_size": int,
    "top": int,
    "threshold": float | None,
    "p_target": float | None,
    "c_miss": float,
    "c_fa": float,
    "scorers": list[Any],
    "ubm_sizes": list[int],
}


@dataclass
class Job:
    step: str
    config: dict[str, Any]
    plain: Mapping[str, list[str]]  # Paths and names, as typed.
    chosen: Mapping[str, str]  # The overrides that the user gave.

    def __post_init__(self) -> None:
        self.config |= {key: checked(self.config.get(key), kind, key) for key, kind in _TYPES.items()}
        require(self.config["top"] >= 1, f"top={self.config['top']} must be at least 1")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if "engine" in vars(self):
            self.engine.close()

    @property
    def in_recipe(self) -> bool:
        """Whether the step is a stage of a recipe, which knows its paths."""
        own_paths = self.plain.keys() & {"data", "models", "scores", "out"}
        require(
            not (own_paths and "exp" in self.plain),
            f"exp= makes {self.step} a stage of a recipe, which takes no {min(own_paths, default='')}=",
        )
        return self.config["prepare"] is not None and not own_paths

    def words(self, key: str) -> list[str]:
        require(key in self.plain, f"{self.step} needs {key}=; see speakerlib {self.step} --help")
        return self.plain[key]

    def paths(self, key: str) -> list[Path]:
        return [Path(word) for word in self.words(key)]

    def word(self, key: str) -> str:
        require(len(self.words(key)) == 1, f"{self.step} takes one {key}=")
        return self.words(key)[0]

    def path(self, key: str) -> Path:
        return Path(self.word(key))

    def optional(self, key: str) -> Path | None:
        return self.path(key) if key in self.plain else None

    def out_file(self) -> Path:
        """out=, which must not be something that the step reads."""
        out = self.path("out")
        for key in self.plain.keys() - {"out", "speaker"} if out.is_file() else ():
            for path in self.paths(key):
                inside = path.is_dir() and out.resolve().is_relative_to(path.resolve())
                clash = (inside and _DATA_FILE.fullmatch(out.name)) or (path.exists() and path.samefile(out))
                require(not clash, f"out={out} would overwrite the input {key}={path}; choose another file")
        return out

    @cached_property
    def engine(self) -> Engine:
        options = dict(self.config["engine"])
        if options.pop("name") == "local":
            return Engine(self.config["nj"])
        from speakerlib.runtime.cluster import Cluster, DaskEngine

        return DaskEngine(build(Cluster, options, "engine."), self.config["nj"])

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Logs the time that the work took, which is what the benchmark reads."""
        from speakerlib.kernels.jit import working_time

        start = working_time()
        yield
        log.info("%s done in %.4f s after start-up", self.step, working_time() - start)

    def front_end(self) -> FrontEnd:
        return build(
            FrontEnd, {key: value for key, value in self.config["features"].items() if key != "name"}, "features."
        )

    @property
    def describes_mfcc(self) -> bool:
        """Whether the user has said what Kaldi's raw features were made with."""
        return "mfcc_conf" in self.plain or any(key.startswith("features.mfcc.") for key in self.chosen)

    def em(self) -> Em:
        return build(Em, self.config["em"], "em.")

    def system(self, **changes: Any) -> System:
        values = {field.name: self.config[field.name] for field in fields(System)} | changes
        return build(System, values | {"norm": values["norm"] or "none"})

    @property
    def system_keys(self) -> set[str]:
        """The parts of the system that the user has chosen."""
        return {key.split("@")[0].split(".")[0] for key in self.chosen} & vars(System()).keys()

    def costs(self, default_prior: float = Costs.p_target) -> Costs:
        prior = self.config["p_target"]
        return Costs(default_prior if prior is None else prior, self.config["c_miss"], self.config["c_fa"])
