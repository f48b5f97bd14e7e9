"""Puts questions about the voices that have been separated, and weighs the answers together."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from speakerlib.diarization.conversation import Conversation
from speakerlib.diarization.separation import Voice, spread
from speakerlib.recognition.answers import Decide
from speakerlib.recognition.policy import FEWEST_FRAMES, Match, Policy, posteriors

_JUDGED_FRAMES = 4000  # More of a voice hardly changes an answer.
_ROUNDS = 30
_MOST_LENIENT = 4.0  # Times the odds of a claim. Or else a guest would get the name of whoever is absent.


def best_matches(decide: Decide, conversation: Conversation, voices: Sequence[Voice]) -> list[Match]:
    """Returns what `identify` or `verify` would say of each voice alone."""
    speech = (conversation.speech(voice.channel, spread(voice.positions, _JUDGED_FRAMES)) for voice in voices)
    return [matches[0] for matches in decide(speech)]


def _ratios(matches: Sequence[Match]) -> np.ndarray:
    return np.exp(np.clip([match.llr or 0.0 for match in matches], -50, 50))


def _odds_by_the_others(chances: np.ndarray, policy: Policy) -> np.ndarray:
    """Returns each voice's prior odds of being sought, from the others' chances. A lone voice has `p_target`."""
    prior = policy.costs.p_target
    others = chances.sum() - chances
    return (prior + others) / (1 - prior + np.maximum(len(chances) - 1 - others, 0))


def _decided(matches: Sequence[Match], odds_by: Callable[[np.ndarray], np.ndarray], policy: Policy) -> list[Match]:
    """Each voice's prior odds depend on the others' chances, and those on their odds, so both are found in turns."""
    ratios = _ratios(matches)
    chances = np.zeros(len(matches))
    for _ in range(_ROUNDS):
        odds = odds_by(chances)
        chances = ratios * odds / (1 + ratios * odds)
    return [_at_odds(match, own, policy) for match, own in zip(matches, odds.tolist(), strict=True)]


def _at_odds(match: Match, odds: float, policy: Policy) -> Match:
    """Decides again, with these prior odds of the match's candidate against a stranger."""
    if match.llr is None or match.decision == "too_little_speech":
        return match
    assert match.probability is not None and match.p_unknown is not None
    probabilities, p_unknown = posteriors(np.array([[match.llr]]), min(odds / (1 + odds), 1 - 1e-12), 1)
    decision = policy.decide(match.score, FEWEST_FRAMES, probabilities.item(), p_unknown.item())
    if decision == "reject" and match.decision == "undecided":
        decision = "undecided"
    reason = match.reason if decision == "undecided" else None
    share = match.probability / max(1 - match.p_unknown, match.probability, 1e-300)  # The rest is the other names'.
    probability = share * probabilities.item()
    return replace(match, decision=decision, reason=reason, probability=probability, p_unknown=p_unknown.item())


def in_an_archive(matches: Sequence[Match], policy: Policy, independence: float = 1.0) -> list[Match]:
    """Decides for one person against all voices. Each may sound alike by chance, unless the person proves common.

    The same people recur, so N voices count as only N ** `independence` chances of a look-alike.
    """
    alone = policy.costs.p_target / (1 - policy.costs.p_target)
    return _decided(
        matches, lambda chances: alone * (_odds_by_the_others(chances, policy) / alone) ** independence, policy
    )


def in_a_recording(matches: Sequence[Match], people: int, policy: Policy) -> list[Match]:
    """Decides for one recording's voices, each of which is matched with the likeliest of so many people.

    Where enrolled people speak, another voice is more likely to be enrolled too, and has fewer names to choose from.
    """
    surest = {matches[number].candidate: number for number in _ratios(matches).argsort()}
    holds_name = np.isin(np.arange(len(matches)), list(surest.values()))
    alone = policy.costs.p_target / (1 - policy.costs.p_target)

    def odds_by(chances: np.ndarray) -> np.ndarray:
        names_taken = holds_name * (chances[holds_name].sum() - chances)
        odds = np.maximum(_odds_by_the_others(chances, policy), alone) / (people - names_taken)
        return np.where(holds_name, np.minimum(odds, _MOST_LENIENT * alone), alone / people)

    return _decided(matches, odds_by, policy)
