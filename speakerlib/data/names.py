"""People's names as Kaldi ids, which cannot hold spaces."""

import re
import unicodedata
from collections.abc import Container
from functools import lru_cache
from urllib.parse import quote

from speakerlib.errors import require

_ESCAPES = re.compile(r"(?:%[0-9A-F]{2})+")


def _needs_escape(character: str) -> bool:
    return character in "% " or not character.isprintable()


def speaker_id(name: str, enrolled: Container[str] = ()) -> str:
    """Percent-escapes spaces. Accents stay, composed, since macOS and keyboards spell them differently."""
    require(isinstance(name, str), f"a speaker's name is text, not {name!r}")
    if name in enrolled:
        return name
    require(name.strip(), "a speaker's name cannot be empty")
    composed = unicodedata.normalize("NFC", name.strip())
    return "".join(quote(c, errors="surrogateescape") if _needs_escape(c) else c for c in composed)


@lru_cache(maxsize=4096)  # Every answer names a few people.
def display_name(key: str) -> str:
    """The name behind an id that `speaker_id` made; any other id is its own name."""
    name = _ESCAPES.sub(lambda run: bytes.fromhex(run[0].replace("%", "")).decode(errors="surrogateescape"), key)
    return name if name.strip() and speaker_id(name) == key else key
