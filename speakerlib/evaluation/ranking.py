"""Orders speakers by score."""

import numpy as np

# The score of a pruned speaker and of any trial that cannot be scored. Every real score is above it.
REJECTED = -1e9
UNKNOWN = "unknown"  # The open-set answer.


def best_columns(scores: np.ndarray, count: int) -> np.ndarray:
    """Each row's `count` highest columns, best first. Of equals, the first wins."""
    count = min(count, scores.shape[1])
    lowest = np.partition(scores, -count, axis=1)[:, -count, None]
    rows, columns = np.nonzero(scores >= lowest)
    ranked = columns[np.lexsort((-scores[rows, columns], rows))]
    row_starts = np.searchsorted(rows, np.arange(len(scores)))
    return ranked[row_starts[:, None] + np.arange(count)]
