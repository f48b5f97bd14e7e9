"""What a step is asked to do, as the library's own option types."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from speakerlib.errors import require
from speakerlib.evaluation.detection import Costs
from speakerlib.frontend.settings import FrontEnd
from speakerlib.gmm.em import Em
from speakerlib.runtime.engine import Engine
from speakerlib.runtime.files import write_json
from speakerlib.runtime.options import build
from speakerlib.steps.cli.arguments import Arguments
from speakerlib.steps.cli.keys import Settings
from speakerlib.steps.cli.plain import plain_config
from speakerlib.system import System

if TYPE_CHECKING:
    from speakerlib.data.copies import Simulation
    from speakerlib.recognition.policy import Policy

log = logging.getLogger(__name__)


class Job:
    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments
        self.step = arguments.step
        self.typed = arguments.typed
        self.chosen = arguments.chosen
        self._values = plain_config(arguments, with_preset=False) or self.config
        self.settings = build(Settings, self._values_for(Settings))
        self._working_seconds = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type | None, *details: object) -> None:
        if "engine" in vars(self):
            self.engine.close()
        if self._working_seconds and not failure:
            self._report_time()

    @cached_property
    def config(self) -> dict[str, Any]:
        from speakerlib.steps.cli.config import compose

        return compose(self.arguments)

    def _values_for(self, kind: type) -> dict[str, Any]:
        return {field.name: self._values[field.name] for field in fields(kind) if field.name in self._values}

    def paths(self, key: str) -> list[Path]:
        return [Path(word) for word in self.typed[key]]

    def word(self, key: str) -> str:
        require(len(self.typed[key]) == 1, f"{self.step} takes one {key}=")
        return self.typed[key][0]

    def path(self, key: str) -> Path:
        return Path(self.word(key))

    def optional(self, key: str) -> Path | None:
        return self.path(key) if key in self.typed else None

    @property
    def network_name(self) -> str | None:
        return self.word("network") if "network" in self.typed else None

    @cached_property
    def engine(self) -> Engine:
        options = dict(self._values["engine"])
        if options.pop("name") == "local":
            require(not options, "engine=local has no options; they are for engine=dask")
            return Engine(self.settings.nj)
        from speakerlib.runtime.cluster import Cluster, DaskEngine

        return DaskEngine(build(Cluster, options, "engine."), self.settings.nj)

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Counts what happens inside as work, and not as start-up. A step may have several such spans."""
        from speakerlib.kernels.jit import working_time

        start = working_time()
        yield
        self._working_seconds += working_time() - start

    def _report_time(self) -> None:
        """Logs the working time, and writes it to the file that SPEAKERLIB_TIMES names, for the benchmark."""
        log.info("%s done in %.4f s after start-up", self.step, self._working_seconds)
        if path := os.environ.get("SPEAKERLIB_TIMES"):
            write_json(Path(path), {"step": self.step, "working_seconds": self._working_seconds})

    def front_end(self) -> FrontEnd:
        config = plain_config(self.arguments, with_preset=True) or self.config
        options = {key: value for key, value in config["features"].items() if key != "name"}
        return build(FrontEnd, options, "features.")

    @property
    def describes_mfcc(self) -> bool:
        """Whether the user has said what Kaldi's raw features were made with."""
        return "mfcc_conf" in self.typed or any(key.startswith("features.mfcc.") for key in self.chosen)

    def simulation(self, default: Any = ()) -> "Simulation":
        from speakerlib.audio.conditions import CONDITIONS
        from speakerlib.data.copies import Simulation

        names = default if self.settings.conditions is None else self.settings.conditions
        folders = {key: self.path(key).absolute() for key in ("noises", "rooms") if key in self.typed}
        return Simulation(tuple(CONDITIONS if names == "all" else names), folders.get("noises"), folders.get("rooms"))

    def em(self) -> Em:
        return build(Em, self._values["em"], "em.")

    def system(self) -> System:
        """Returns the parts of a system that the user or the recipe has chosen."""
        values = self._values_for(System)
        if not {"scorer", "recipe"} & self.arguments.groups:
            values.pop("scorer", None)  # Hydra needs a default there, but it is no one's choice.
        return System(**values)

    def policy(self) -> "Policy":
        from speakerlib.recognition.policy import Policy

        given = {key: getattr(self.settings, key) for key in ("p_target", "c_miss", "c_fa", "threshold")}
        return Policy.chosen(**{key: value for key, value in given.items() if value is not None})

    def costs(self) -> Costs:
        """Returns the prior and the costs of the DCF."""
        given = {key: getattr(self.settings, key) for key in ("p_target", "c_miss", "c_fa")}
        return Costs(**{key: value for key, value in given.items() if value is not None})
