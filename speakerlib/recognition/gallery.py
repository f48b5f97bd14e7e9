"""Loads the enrolled speakers of a model directory, converted for one system."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from speakerlib.data.dataset import BATCH_UTTERANCES
from speakerlib.errors import require
from speakerlib.gmm.selection import SELECTORS, Arrays, Selector, select_exact
from speakerlib.networks.speaker import SpeakerNetwork
from speakerlib.recognition.memory import require_room
from speakerlib.recognition.model_set import ModelSet
from speakerlib.recognition.normalisation import Cohort, Normaliser
from speakerlib.recognition.policy import People
from speakerlib.runtime.code import code_digest
from speakerlib.runtime.engine import Engine
from speakerlib.scorers.base import ModelArrays, Scorer
from speakerlib.scorers.cascade import Cascade
from speakerlib.scorers.learning import inputs_of, learners
from speakerlib.scorers.registry import create_scorer, identity
from speakerlib.scorers.signs import Signs
from speakerlib.store.directory import ModelDirectory
from speakerlib.store.records import GROUP_SIZE
from speakerlib.store.tables import ConvertedTable, Part, Tables
from speakerlib.system import FullSystem

_BATCH_SCORES = 1 << 22


def _basis(directory: ModelDirectory) -> tuple[str, str]:
    """Returns what every table of the directory depends on."""
    return directory.background.ubm, code_digest(__name__)


def _selector(directory: ModelDirectory, name: str, tables: Tables) -> Selector:
    if not directory.background.has_frames:
        return partial(select_exact, directory.ubm)
    names = SELECTORS if tables.store else [name]  # Their tables are small, so one conversion serves them all.
    made = {own: tables.shared(own, _basis(directory), partial(SELECTORS[own].tables, directory.ubm)) for own in names}
    return SELECTORS[name].selector(directory.ubm, made[name].arrays)


def empty_models(directory: ModelDirectory, system: FullSystem) -> ModelSet:
    """Returns a set without models, which aligns speech on this background and may enrol people in memory."""
    selector = _selector(directory, system.selector, Tables(directory.folder))
    return ModelSet(directory.ubm, system, selector, directory.fitted_scorer(create_scorer(system.scorer)))


def network_for(directory: ModelDirectory, system: FullSystem) -> SpeakerNetwork | None:
    """Returns the directory's network, if it has one and this system reads vectors."""
    is_used = directory.background.networks and "vectors" in inputs_of(create_scorer(system.scorer))
    return directory.network if is_used else None


def groups_holding(system: FullSystem, places: Iterable[int]) -> tuple[int, ...] | None:
    """Returns the groups to open for claims of these places. None is everyone, whom a cascade ranks for any claim."""
    if create_scorer(system.scorer).shortlist():
        return None
    return tuple(sorted({place // GROUP_SIZE for place in places})) or None


def _convert_group(scorer: Scorer, directory: ModelDirectory, part: Part) -> Arrays:
    return scorer.convert(directory.ubm, directory.statistics(directory.index.group(part.number)))


class Gallery:
    """The speakers of a directory as a `ModelSet`. Stored tables are mapped, and the others are converted."""

    def __init__(
        self,
        directory: ModelDirectory,
        system: FullSystem,
        engine: Engine,
        answers: int = 1,
        groups: Sequence[int] | None = None,
        tables: Tables | None = None,
    ) -> None:
        """`answers` is how many speakers must be ranked. `groups`, in rising order, opens only a part of the index."""
        require(len(directory.index), f"no speaker is enrolled in {directory.folder}; add one")
        self.directory = directory
        self.system = system
        self.ubm = directory.ubm
        self._engine = engine
        self._opened_with = answers, groups
        self._tables = tables or Tables(directory.folder)

        groups = groups or range(len(directory.manifest.groups))
        self._parts = [Part(number, directory.manifest.groups[number], "speakers") for number in groups]
        members = [speaker for number in groups for speaker in directory.index.group(number)]
        self.speakers = [speaker.name for speaker in members]

        self._inputs = directory.inputs_for(create_scorer(system.scorer))
        scorer = directory.fitted_scorer(create_scorer(system.scorer).answering(answers))
        require_room(scorer, system.name, self.ubm, len(members))
        self._basis = _basis(directory), [repr(directory.background.fitted[name]) for name in learners([scorer])]
        shared = self._tables.shared("shared", self._key(scorer), partial(scorer.shared, self.ubm))
        self.table = self._converted(system.name, scorer)
        self.size = shared.nbytes + self.table.nbytes

        arrays = shared.arrays | self.table.arrays
        selector = scorer.selector(arrays, self.ubm) or _selector(directory, system.selector, self._tables)
        owners = [speaker.person for speaker in members]
        self.models = ModelSet(self.ubm, system, selector, scorer, arrays, owners, engine=engine)
        if system.norm != "none":
            cohort = Cohort(directory, system, self._basis, self._tables, engine)
            self.models = replace(self.models, normaliser=Normaliser(cohort, self.models, self._parts, shared.arrays))
        # `shortlist=` prunes identification alone, so claims are tried on `models`.
        self.ranking_models = self._behind_signs(max(system.shortlist, answers)) if system.shortlist else self.models

    def __reduce__(self) -> tuple[Any, ...]:
        """A remote worker maps the stored tables itself."""
        return Gallery, (self.directory, self.system, Engine(1), *self._opened_with)

    @property
    def batch_utterances(self) -> int:
        """How many utterances to score at once, so that their scores take little memory."""
        return max(1, min(BATCH_UTTERANCES, _BATCH_SCORES // len(self.speakers)))

    @cached_property
    def people(self) -> People:
        return People(self.models.owners)

    @cached_property
    def by_name(self) -> list[int]:
        """The columns, in the order of their speakers' names."""
        return sorted(range(len(self.speakers)), key=self.speakers.__getitem__)

    def _key(self, scorer: Scorer) -> Any:
        return self._basis, identity(scorer, tables_only=True)

    def _converted(self, label: str, scorer: Scorer) -> ConvertedTable:
        # A closure over the gallery would make a cycle, which keeps an old revision in memory after an edit.
        convert = partial(self._engine.map, partial(_convert_group, scorer, self.directory), label="converting")
        return self._tables.get(label, self._key(scorer), self._parts, convert)

    def _behind_signs(self, n_best: int) -> ModelSet:
        """The signs have a table of their own, so that the system's table serves with a shortlist and without."""
        fine = self.models.scorer
        require(not fine.shortlist(), f"scorer={self.system.name} has a shortlist already; set scorer.n_best")
        require("frames" in self._inputs, f"scorer={self.system.name} is as fast without shortlist=; leave it out")
        coarse = Signs.suiting(fine)
        table = self._converted("signs", coarse)
        self.size += table.nbytes
        arrays = ModelArrays.by_role(coarse=table.arrays, fine=self.models.arrays)
        return replace(self.models, scorer=Cascade(coarse, fine, n_best), arrays=arrays)
