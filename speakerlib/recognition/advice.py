"""What to tell someone who has just added recordings."""

from collections.abc import Sequence
from contextlib import suppress

from speakerlib.data.names import display_name
from speakerlib.errors import InputError
from speakerlib.frontend.speech import Speech
from speakerlib.recognition.matcher import Matcher

ENOUGH_SECONDS = 10
_COMPARED_GROUPS = 4  # The first 256 models, so that adding takes no longer in a large gallery.


class Added(int):
    """The number of recordings that were new, with what was found in them."""

    seconds: float  # Of speech in the new recordings.
    total_seconds: float  # Of all the speaker's speech.
    sounds_like: list[str]  # The other people who would have been named for one of them.

    @property
    def is_enough(self) -> bool:
        return self.total_seconds >= ENOUGH_SECONDS


def similar_people(before: Matcher, key: str, speech: Sequence[Speech]) -> list[str]:
    """Returns the people, other than this one, whom the directory names for these recordings."""
    with suppress(InputError):  # It may be empty, or its scorer may be gone; neither should stop an edit.
        if speech and before.calibrator:
            groups = tuple(range(min(_COMPARED_GROUPS, len(before.directory.manifest.groups))))
            named = {best.speaker for [best] in before.identify(speech, groups=groups)}
            return sorted(name for name in named if name and name != display_name(key))
    return []
