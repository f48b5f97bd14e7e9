"""What a recipe is asked to do, and the systems that it compares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from speakerlib.audio.reading import Channel
from speakerlib.evaluation.detection import Costs
from speakerlib.frontend.settings import FrontEnd
from speakerlib.gmm.em import Em
from speakerlib.local.corpus import Request
from speakerlib.system import FullSystem, System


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
    listed: Sequence[Listed]
    choice: System  # For what an entry leaves open.
    tuned: System  # For what the choice leaves open too.
    top: int
    threshold: float | None
    costs: Costs
    study: str | None  # A recipe whose own module adds tables and plots.
    redo_before: float = 0.0  # What the running stage made before this time is made again.

    def rows(self, has_cohort: Callable[[], bool]) -> list[Row]:
        tuned = self.tuned if self.tuned.norm is None or has_cohort() else replace(self.tuned, norm=None)
        rows: dict[str, Row] = {}
        for em in self.ems:
            for entry in self.listed:
                if entry.only in (None, em.num_gauss):
                    system = entry.system.overriding(self.choice).settled(defaults=tuned.settled())
                    size = str(em.num_gauss) if len(self.ems) > 1 else None
                    label = "_".join(filter(None, [system.name, entry.system.selector, entry.system.norm, size]))
                    if label in rows:
                        label += f"_{len(rows)}"
                    rows[label] = Row(label, em, system)
        return list(rows.values())
