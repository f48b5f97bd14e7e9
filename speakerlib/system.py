"""Everything that decides a score, beside the models and the features, and the one rule that chooses it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from speakerlib.errors import require
from speakerlib.runtime.options import build

SelectorName = Literal["exact", "sq", "hash"]
Norm = Literal["none", "z", "t", "zt", "s", "as"]


@dataclass(frozen=True)
class FullSystem:
    """A system with every part settled."""

    scorer: Any = "gmm"  # A name, or {"name": ..., option: value, ...}.
    selector: SelectorName = "exact"
    top_c: int = 5
    norm: Norm = "none"
    norm_top: int = 64  # Cohort members per test: the closest for "as", and an even spread of them otherwise.
    frame_step: int = 1  # Every Nth frame of a test is scored. Enrolment uses them all.
    shortlist: int = 0  # If not 0, identification scores only so many speakers, whom a fast pass picks.

    def __post_init__(self) -> None:
        is_spec = isinstance(self.scorer, str) or (isinstance(self.scorer, Mapping) and "name" in self.scorer)
        require(is_spec, f"scorer={self.scorer!r} is neither a name nor a dict of a name and options")
        require(self.top_c >= 1, f"top_c={self.top_c} must be at least 1")
        require(self.norm_top >= 2, f"norm_top={self.norm_top} must be at least 2")
        require(self.frame_step >= 1, f"frame_step={self.frame_step} must be at least 1")
        require(self.shortlist >= 0, f"shortlist={self.shortlist} cannot be negative")

    @property
    def name(self) -> str:
        return self.scorer if isinstance(self.scorer, str) else self.scorer["name"]


PLAIN = FullSystem()


@dataclass(frozen=True)
class System:
    """A user's choice of how to score. The parts that are left as None are settled by `settled`."""

    scorer: Any = None
    selector: SelectorName | None = None
    top_c: int | None = None
    norm: Norm | None = None
    norm_top: int | None = None
    frame_step: int | None = None
    shortlist: int | None = None

    def __post_init__(self) -> None:
        self.settled()  # Refuses bad values now.

    @property
    def given(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def overriding(self, other: "System") -> "System":
        return replace(other, **self.given)

    def settled(self, stored: FullSystem | None = None, defaults: FullSystem = PLAIN) -> FullSystem:
        """What is given wins. The rest comes from a model directory's `stored` system, if there is one.

        Naming a scorer starts afresh from the `defaults`, since the stored settings were chosen for another.
        """
        base = stored if stored and self.scorer is None else defaults
        return build(FullSystem, vars(base) | self.given)
