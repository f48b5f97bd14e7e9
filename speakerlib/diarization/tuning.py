"""The parameters of diarization. The conversations recipe tunes them on assembled conversations."""

from typing import NamedTuple


class Tuning(NamedTuple):
    change_cost: float = 150.0  # In log likelihood, of a change of voice. After a pause it is half.
    same_distance: float = 1.3  # Parts of a chunk merge at once if they are closer by `scatter.distances`,
    same_mean_distance: float = 3.0  # and by `scatter.mean_distances`.
    same_voice: float = 0.3  # After that, voices merge while their `pair_llr` is higher.
    counted_caution: float = 0.7  # It is raised by so much if the number of speakers is given.
    small_voice: float = 8.0  # For a voice of fewer seconds,
    small_voice_allowance: float = 3.5  # it is lowered by so much.
    pause: float = 0.5  # Seconds. A longer one ends a turn.
    margin: float = 0.12  # Seconds of a pause that go with the turn beside it.
    # The weights of `segments.pair_terms`, which are fitted by logistic regression.
    pair_weights: tuple[float, ...] = (0.66, -2.16, -0.46, 4.3, -1.75, 0.64, 3.66)


TUNED = Tuning()
TUNED_WITH_NETWORK = Tuning(
    same_voice=0.0,
    small_voice_allowance=2.5,
    margin=0.05,
    pair_weights=(0.31, -1.1, -0.98, 6.85, -0.76, 0.08, -4.47, 16.15),
)
