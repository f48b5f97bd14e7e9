"""The same scores from tuned NumPy: float32 products on pieces that stay in cache, with the features in memory.

It runs as a program of its own, so that BLAS gets the environment that `timer.run` gives it.
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse

from speakerlib.benchmark.inputs import Task
from speakerlib.benchmark.timer import Run, report_work, run
from speakerlib.gmm.model import DiagGmm
from speakerlib.kaldi.script import read_script
from speakerlib.kaldi.trials import read_trials, write_scores

_TOP = 5
_PIECE_FRAMES = 512  # The fastest of 64 to 4096.
_BATCH_TESTS = 256  # They share one product with the speakers.


def score(scorer: str, task: Task, out: Path) -> Run:
    """Writes the scores of a task's trials by the scorer gmm or linear."""
    speakers = task.exported(read_trials(task.trials).models)
    return run(sys.executable, "-m", __name__, scorer, task.ubm, task.data, task.trials, out, *speakers)


def _ubm_matrix(ubm: DiagGmm) -> np.ndarray:
    """Returns the matrix that turns [x, 1, x**2] into each component's log likelihood."""
    precisions = 1 / ubm.variances
    constants = np.log(ubm.weights) - 0.5 * (ubm.means**2 * precisions + np.log(ubm.variances)).sum(axis=1)
    return np.vstack([(ubm.means * precisions).T, constants, -0.5 * precisions.T]).astype(np.float32)


def _speaker_rows(ubm: DiagGmm, means: np.ndarray) -> np.ndarray:
    """Returns (speakers, M, D + 1). [x, 1] times a row is that component's log ratio to the UBM's."""
    slopes = (means - ubm.means) / ubm.variances
    constants = -0.5 * (slopes * (means + ubm.means)).sum(axis=-1, keepdims=True)
    return np.concatenate([slopes, constants], axis=-1, dtype=np.float32)


def _align(frames: np.ndarray, ubm_matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns [x, 1], and the best components of each frame with their posteriors, both (frames, top)."""
    extended = np.hstack([frames, np.ones((len(frames), 1), np.float32), frames * frames])
    components = np.empty((_TOP, len(frames)), np.intp)
    likelihoods = np.empty((_TOP, len(frames)), np.float32)
    for start in range(0, len(frames), _PIECE_FRAMES):
        piece = slice(start, start + _PIECE_FRAMES)
        table = extended[piece] @ ubm_matrix
        cells = table.reshape(-1)
        row_starts = np.arange(0, table.size, table.shape[1])
        for rank in range(_TOP):
            best = table.argmax(axis=1, out=components[rank, piece]) + row_starts
            likelihoods[rank, piece] = cells[best]
            cells[best] = -np.inf
    posteriors = np.exp(likelihoods - likelihoods[0])
    posteriors /= posteriors.sum(axis=0)
    return extended[:, : frames.shape[1] + 1], components.T, np.ascontiguousarray(posteriors.T)


def gmm_scores(
    tests: list[np.ndarray], claims: list[np.ndarray], ubm_matrix: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Returns (tests, speakers), where claimed. One batched product is faster than sparse ones."""
    scores = np.zeros((len(tests), len(rows)))
    for frames, claimed, own_scores in zip(tests, claims, scores, strict=True):
        inputs, components, posteriors = _align(frames, ubm_matrix)
        by_component = np.ascontiguousarray(rows[claimed].transpose(1, 0, 2))
        chosen = by_component.take(components, axis=0).reshape(len(frames), -1, inputs.shape[1])
        ratios = np.exp(chosen @ inputs[:, :, None]).reshape(len(frames), _TOP, -1)
        own_scores[claimed] = np.log(posteriors[:, None] @ ratios).mean(axis=0)[0]
    return scores


def linear_scores(tests: list[np.ndarray], ubm_matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns (tests, speakers). A sparse product gives each test's statistics."""
    scores = np.empty((len(tests), len(rows)))
    statistics = np.empty((_BATCH_TESTS, *rows.shape[1:]), np.float32)
    for start in range(0, len(tests), _BATCH_TESTS):
        batch = tests[start : start + _BATCH_TESTS]
        for number, frames in enumerate(batch):
            inputs, components, posteriors = _align(frames, ubm_matrix)
            entries = posteriors.ravel() / len(frames), components.ravel(), np.arange(0, components.size + 1, _TOP)
            statistics[number] = sparse.csc_array(entries, (rows.shape[1], len(frames))) @ inputs
        scores[start : start + len(batch)] = (
            statistics[: len(batch)].reshape(len(batch), -1) @ rows.reshape(len(rows), -1).T
        )
    return scores


def _main(scorer: str, ubm_file: str, data: str, trial_list: str, out: str, *speakers: str) -> None:
    ubm = DiagGmm.read(Path(ubm_file))
    trials = read_trials(Path(trial_list))
    entries = read_script(Path(data, "feats.scp"))
    tests = [np.array(entries[key].read(), np.float32) for key in trials.utterances]
    rows = _speaker_rows(ubm, np.array([DiagGmm.read(Path(file)).means for file in speakers]))
    ubm_matrix = _ubm_matrix(ubm)
    is_claimed = np.zeros((len(tests), len(rows)), bool)
    is_claimed[trials.utterance_index, trials.model_index] = True
    claims = [np.flatnonzero(row) for row in is_claimed]

    start = time.perf_counter()
    scores = gmm_scores(tests, claims, ubm_matrix, rows) if scorer == "gmm" else linear_scores(tests, ubm_matrix, rows)
    report_work(time.perf_counter() - start)
    write_scores(Path(out), trials, scores[trials.utterance_index, trials.model_index])


if __name__ == "__main__":
    _main(*sys.argv[1:])
