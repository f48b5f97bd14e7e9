"""What a recipe is asked to do, and the systems that it compares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from speakerlib.audio.reading import Channel
from speakerlib.data.copies import Simulation
from speakerlib.evaluation.detection import Costs
from speakerlib.frontend.settings import FrontEnd
from speakerlib.gmm.em import Em
from speakerlib.local.corpus import Request
from speakerlib.networks.speaker import SpeakerNetwork
from speakerlib.scorers.learning import learners
from speakerlib.scorers.registry import create_scorer
from speakerlib.system import FullSystem, System

_COHORT_SPEAKERS = 20  # Normalising by fewer, or by the enrolled ones, does more harm than good.
_SPEAKERS_TO_LEARN_FROM = 10  # From fewer, and those the enrolled ones, a scorer learns to accept strangers.


@dataclass(frozen=True)
class Speakers:
    """How many of the background's speakers are enrolled too, and how many are not."""

    enrolled: int
    strangers: int
    has_audio: bool


@dataclass(frozen=True)
class Listed:
    """One entry of a recipe's list of systems."""

    system: System  # What the entry itself says.
    only: int | None = None  # The one UBM size that it is for.


@dataclass(frozen=True)
class Row:
    """A row of the results: a UBM and a way to score."""

    label: str
    em: Em
    system: FullSystem


@dataclass(frozen=True)
class Plan:
    name: str
    command: str  # For the report.
    root: Path
    corpus: str  # A module of local/.
    request: Request
    front_end: FrontEnd
    rate_is_fixed: bool  # Otherwise it falls to the corpus's.
    describes_mfcc: bool  # Whether the user has said what Kaldi's raw features were made with.
    channel: Channel
    ubm: Path | None  # The user's own.
    ems: Sequence[Em]
    cohort_size: int
    simulation: Simulation  # For the background and for enrolment.
    listed: Sequence[Listed]
    usual_scorers: Sequence[str]  # They learn whichever scorer is chosen, so that the runs share their models.
    scorers_are_chosen: bool  # Otherwise `listed` holds the usual ones.
    choice: System  # For what an entry leaves open.
    tuned: System  # For what the choice leaves open too.
    top: int
    threshold: float | None
    costs: Costs
    study: str | None  # A recipe whose own module adds tables and plots.
    network: SpeakerNetwork | None = None  # It makes the vectors, and the published models keep it.
    offers_builtin: bool = False  # Whether the built-in background competes with the one that is trained.
    redo_before: float = 0.0  # What the running stage made before this time is made again.

    def _systems(self, background: Speakers) -> list[tuple[Listed, FullSystem]]:
        """Returns the systems in order. Those that learn from the background gain nothing from normalising by it."""
        systems = []
        for entry in self.listed:
            chosen = entry.system.overriding(self.choice)
            is_normalised = background.strangers >= _COHORT_SPEAKERS and not _learns(chosen.settled())
            tuned = self.tuned if is_normalised else replace(self.tuned, norm=None)
            systems.append((entry, chosen.settled(defaults=tuned.settled())))
        if self.scorers_are_chosen:
            return systems
        plain = [pair for pair in systems if not _learns(pair[1])]
        if not background.has_audio:
            return plain
        if not background.strangers and background.enrolled < _SPEAKERS_TO_LEARN_FROM:
            return plain + [pair for pair in systems if pair not in plain]
        return systems

    def rows(self, background: Speakers) -> list[Row]:
        """Returns the rows of the results. The first is the one to publish."""
        rows: dict[str, Row] = {}
        for em in self.ems:
            for entry, system in self._systems(background):
                if entry.only in (None, em.num_gauss):
                    size = str(em.num_gauss) if len(self.ems) > 1 else None
                    label = "_".join(filter(None, [system.name, entry.system.selector, entry.system.norm, size]))
                    if label in rows:
                        label += f"_{len(rows)}"
                    rows[label] = Row(label, em, system)
        return list(rows.values())


def _learns(system: FullSystem) -> bool:
    return bool(learners([create_scorer(system.scorer)]))
