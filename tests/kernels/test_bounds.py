"""No kernel checks its bounds, so each is run between guards, by ordinary library calls on odd shapes.

A new kernel fails this test until one of the `EXERCISES` reaches it.
"""

import inspect
import io
import threading
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import numpy as np
import pytest
from guards import run_guarded
from media import voice
from numpy.lib.stride_tricks import as_strided

from helpers import (
    babble,
    enrolled,
    frames_of,
    open_gallery,
    open_models,
    random_gmm,
    sample,
    score_pairs,
    write,
    write_features,
)
from speakerlib import diarize, kernels
from speakerlib.data.dataset import Dataset
from speakerlib.frontend.chain import speech_of_blocks
from speakerlib.frontend.settings import FrontEnd, Mfcc, Vad
from speakerlib.gmm.em import Em
from speakerlib.gmm.subspace import Subspace
from speakerlib.kaldi.matrix import COMPRESSED_HEADER, read_array
from speakerlib.kaldi.trials import read_scores, write_scores
from speakerlib.kernels import buffers
from speakerlib.kernels.jit import Out, kernel
from speakerlib.kernels.viterbi import best_path
from speakerlib.runtime.engine import Engine
from speakerlib.training.ubm import fit_ubm

SPILLING = {"filter_rows", "quantise"}  # By design, their last store runs into the line after an `aligned` output.
FRONT_ENDS = [
    FrontEnd(Mfcc(dither=1, snip_edges=False), Vad(frames_context=3), norm_vars=True, norm_window=37),
    FrontEnd(Mfcc(8000, 23, 7, num_mel_bins=19, num_ceps=17), Vad("gaussians"), True, 1, 5, "warp", norm_window=51),
    FrontEnd(Mfcc(num_mel_bins=41, num_ceps=33), Vad("speech"), delta_order=3, norm="utterance", norm_before_vad=False),
    FrontEnd(Mfcc(11025, 3, 11, num_mel_bins=3, num_ceps=1), Vad("speech"), delta_order=0, norm="none"),
]
SYSTEMS = [
    {"scorer": "gmm"},
    {"scorer": "gmm", "selector": "sq", "top_c": 3},
    {"scorer": "gmm", "selector": "hash", "top_c": 7},
    {"scorer": "linear", "top_c": 17},
    {"scorer": "mllr", "top_c": 1},
    {"scorer": "hddm"},
    {"scorer": "dmm"},
    {"scorer": "hddmm"},
]


def extract(random):
    for front_end in FRONT_ENDS:
        rate = int(front_end.mfcc.sample_frequency)
        for seconds in (0.001, 0.027, 0.193, 3.31):
            samples = babble(seconds, rate).astype("f")
            for typed in (samples, (32767 * samples).astype(np.int16)):
                speech_of_blocks([block.copy() for block in np.array_split(typed, 3)], front_end)


def read_and_write(random):
    for rows, columns in ((1, 1), (9, 5), (17, 33), (131, 16)):
        header = COMPRESSED_HEADER.pack(-3, 7, rows, columns)
        quartiles = np.sort(random.integers(1 << 16, size=(columns, 4), dtype=np.uint16))
        read_array(io.BytesIO(b"CM " + header + quartiles.tobytes() + random.bytes(rows * columns)), binary=True)
    for count in (1, 7, 333):
        lines = [f"{'m' * (1 + n % 19)} é{'u' * (n % 71)} {random.normal() * 10 ** (n % 11)}" for n in range(count)]
        write_scores(Path("copy"), *read_scores(write("scores", "\n".join(lines))))


def train(random):
    for size, dim, length in ((1, 1, 33), (5, 17, 301), (35, 7, 1531)):
        data = Dataset(write_features("train", {"a-0": sample(random, random_gmm(random, size, dim), length)}))
        fit_ubm(data, ["a-0"], Em(num_gauss=size, num_iters=1), Engine(1), Path())


def score(random):
    for size, dim, speakers in ((1, 1, 1), (13, 17, 3), (37, 5, 67), (131, 33, 2)):
        ubm = random_gmm(random, size, dim)
        enrolled(ubm, {f"s{n:02d}-0": sample(random, ubm, 23 + n) for n in range(speakers)})
        tests = [sample(random, ubm, length) for length in (1, 15, 17, 0, 131, 5, 33, 2, 49)]
        some_pairs = np.array([0, 4, 4, 8]), np.array([0, 0, speakers - 1, speakers // 2])
        for system in SYSTEMS:
            gallery = open_models(**system)
            gallery.score(frames_of(tests))
            score_pairs(gallery, frames_of(tests), *some_pairs)
            gallery.score(frames_of([sample(random, ubm, 1037)]))
        open_gallery(shortlist=2).ranking_models.best(frames_of(tests), 1)


def find_factors(random):
    for rank, size, dim, count in ((1, 1, 1, 1), (33, 9, 15, 7), (65, 131, 2, 13)):
        Subspace(random.normal(size=(rank, size, dim))).removed_from(random.random((count, size, dim + 1), "f"))


def follow_voices(random):
    for steps, states in ((1, 1), (2, 3), (33, 17)):
        best_path(random.random(steps), random.normal(size=(steps, states)), np.empty(steps, np.int64))
    diarize(voice(7.31), 16000, speakers=2)


EXERCISES = [extract, read_and_write, train, score, find_factors, follow_voices]


def test_every_kernel_stays_inside_its_arrays(monkeypatch):
    modules = [import_module(f"{kernels.__name__}.{module.name}") for module in iter_modules(kernels.__path__)]
    untried = {value._function for module in modules for value in vars(module).values() if isinstance(value, kernel)}
    assert untried
    call = kernel.__call__
    one_at_a_time = threading.Lock()  # Threads may share an output.

    def guarded(self, *arguments):
        parameters = inspect.signature(self._function).parameters.values()
        outputs = [place for place, parameter in enumerate(parameters) if parameter.annotation is Out]
        spills = self._function.__name__ in SPILLING
        untried.discard(self._function)
        vars(buffers._per_thread).clear()  # So that the next `scratch` is no larger than was asked for.
        with one_at_a_time:
            return run_guarded(lambda *moved: call(self, *moved), arguments, outputs, spills)

    vars(buffers._per_thread).clear()
    monkeypatch.setattr(kernel, "__call__", guarded)
    for exercise in EXERCISES:
        exercise(np.random.default_rng(0))
    assert not untried, "add a call that reaches these kernels to the EXERCISES"


def test_the_guards_notice_one_element_too_many():
    def one_more(array):
        return as_strided(array, (len(array) + 1,), writeable=True)

    values = buffers.aligned(5, fill=1)
    assert run_guarded(lambda array: one_more(array).sum(), [values], []) == 5
    with pytest.raises(AssertionError, match="wrote outside"):
        run_guarded(lambda array: one_more(array).fill(2), [values], [0])
    with pytest.raises(AssertionError, match="depends on memory outside"):
        run_guarded(lambda array: as_strided(array, (5 + 17,)).sum(), [buffers.aligned(32, fill=1)[:5]], [])
