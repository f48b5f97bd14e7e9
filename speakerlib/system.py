"""Everything that decides a score, beside the models and the features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_type_hints

from speakerlib.errors import require
from speakerlib.runtime.options import checked


@dataclass(frozen=True)
class System:
    scorer: Any = "gmm"  # A name, or {"name": ..., option: value, ...}.
    selector: Literal["exact", "sq"] = "exact"
    top_c: int = 5
    norm: Literal["none", "z", "t", "zt", "s", "as"] = "none"
    norm_top: int = 64  # Cohort members per test: the closest for "as", and an even spread of them otherwise.

    def __post_init__(self) -> None:
        for name, hint in get_type_hints(System).items():
            checked(getattr(self, name), hint, name)
        require(
            isinstance(self.scorer, str | Mapping), f"scorer={self.scorer!r} is neither a name nor a dict of options"
        )
        require(self.top_c >= 1, f"top_c={self.top_c} must be at least 1")
        require(self.norm_top >= 2, f"norm_top={self.norm_top} must be at least 2")

    @property
    def name(self) -> str:
        return self.scorer if isinstance(self.scorer, str) else self.scorer["name"]
