"""How many voices a timeline finds among readers."""

import numpy as np
import pytest

import speakerlib
from speakerlib.recipes.conversations.assembling import RATE, STYLES, random_conversation, readers_in


@pytest.mark.parametrize(
    ("style", "conversations", "fewest", "most"),
    [("one reader", 8, 1, 1.2), ("six people in 22 s", 4, 4.7, 7), ("24 people in five minutes", 1, 19, 27)],
)
def test_the_number_of_voices(librispeech, style, conversations, fewest, most):
    readers = readers_in(librispeech / "dev-other")
    recordings = (random_conversation(readers, STYLES[style], seed).samples for seed in range(conversations))
    assert fewest <= np.mean([len(speakerlib.diarize(own, RATE).speaking_times) for own in recordings]) <= most
