"""Spares a network most of its work. The GMM settles what it is sure of, and the network hears the rest in pieces."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from speakerlib.data.vectors import spread_pieces, with_margins
from speakerlib.evaluation.detection import Costs
from speakerlib.frontend.speech import Speech
from speakerlib.networks.speaker import SpeakerNetwork, unit
from speakerlib.recognition.cosine_model import CosineModel
from speakerlib.recognition.policy import FEWEST_FRAMES, Match

Listen = Literal["as_needed", "all"]
Rank = Callable[[Sequence[Speech]], list[list[Match]]]  # Gives each recording its best two people at least.

MOST_PEOPLE_FOR_GMM = 1000  # Among more, the GMM is seldom sure, and takes more time and memory than the network.
_PIECE_FRAMES = 200
_MOST_PIECES = 10  # What 20 s leave in doubt, more does not settle.
# The `_lead` that an answer needs. The GMM is fooled more often, so it needs more.
_GMM_SURE = 2.0
_GMM_SURE_AMONG_MANY = 1.5  # Many people show the calibration better how their strangers score.
_MANY_PEOPLE = 16
_NETWORK_SURE = 1.0
_SURELY_A_STRANGER = -2.0


def _lead(ranking: list[Match], costs: Costs) -> float:
    """Returns the log odds by which the best name beats both a stranger and the next name; below 0, a stranger wins."""
    best = ranking[0]
    if best.llr is None or best.probability is None or best.p_unknown is None:
        return -np.inf
    own, stranger = np.log(np.maximum([best.probability * costs.c_miss, best.p_unknown * costs.c_fa], 1e-300))
    if own < stranger or len(ranking) == 1:
        return own - stranger
    return min(own - stranger, best.llr - (ranking[1].llr or 0.0))


def settled(ranking: list[Match], costs: Costs, model: CosineModel, people: int) -> list[Match] | None:
    """Returns the GMM's ranking if it is sure, with scores on the network's scale. It never settles a rejection,
    since a room or a telephone can hide a voice from it.
    """
    needed = _GMM_SURE if people < _MANY_PEOPLE else _GMM_SURE_AMONG_MANY
    if not ranking[0].accepted or _lead(ranking, costs) < needed:
        return None
    return [replace(match, score=model.usual_cosine(match.llr or 0.0)) for match in ranking]


def in_growing_parts(network: SpeakerNetwork, speech: Speech) -> Iterator[Speech]:
    """Yields more and more of the speech, each time with its vector. No piece goes through the network twice."""
    assert speech.samples is not None
    total = np.zeros(network.dim, np.float32)
    frames = 0
    for piece in spread_pieces(with_margins(speech), _PIECE_FRAMES)[:_MOST_PIECES]:
        total += network.embed_frames(speech.samples, piece)
        frames += len(piece)
        yield speech._replace(frames=speech.frames[:frames], vector=unit(total))  # Only the frames' number is read.


def until_sure(rank: Rank, network: SpeakerNetwork, speech: Speech, costs: Costs) -> list[Match]:
    """Returns the ranking by as little of the speech as leaves no doubt."""
    if speech.samples is None or speech.vector is not None or speech.speech_frames < FEWEST_FRAMES:
        return rank([speech])[0]
    for number, heard in enumerate(in_growing_parts(network, speech)):
        [ranking] = rank([heard])
        lead = _lead(ranking, costs)
        # The first piece may be a laugh or an aside, so no one is rejected for that alone.
        if lead >= _NETWORK_SURE or (number and lead <= _SURELY_A_STRANGER):
            break
    return ranking
