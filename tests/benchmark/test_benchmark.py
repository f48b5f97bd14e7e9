from functools import partial

import pytest

from speakerlib import Recognizer
from speakerlib.benchmark import calls, suites
from speakerlib.benchmark.inputs import Shape
from speakerlib.benchmark.timer import Run, Workload, measure
from speakerlib.steps.benchmark import _SUITES


def rows_of(markdown):
    header, _, *lines = (
        [cell.strip() for cell in line.split("|")] for line in markdown.splitlines() if line.startswith("|")
    )
    return {line[1]: dict(zip(header, line, strict=True)) for line in lines}


def test_every_suite_has_its_workloads():
    assert all(callable(getattr(suites, name)) for name in _SUITES)
    assert {"exact", "sq"} <= set(suites.SELECTORS)


def test_a_table_has_the_best_of_the_rounds_and_the_speed_ups():
    slow = iter([Run(9, 8, 0)])
    fast = iter([Run(30, 1, 99), Run(3, 2, 50)])
    workloads = [Workload("slow", partial(next, slow), once=True), Workload("fast", partial(next, fast), {"x": "slow"})]
    assert measure(workloads, rounds=2).rows == [
        ["slow", "9.000", "8.000", "", ""],
        ["fast", "3.000", "1.000", "50", "8.00"],
    ]


@pytest.mark.usefixtures("kaldi")
def test_both_peers_agree_with_us(tree, cli, monkeypatch):
    monkeypatch.setattr(suites, "IDENTIFICATION", Shape(suites.IDENTIFICATION.front_end, 16))
    monkeypatch.setattr(suites, "SELECTORS", ["exact"])
    monkeypatch.setattr("speakerlib.benchmark.inputs.Inputs.speakers", lambda self, *sets: ["100", "101", "102"])
    rows = rows_of(cli("benchmark recipe=librispeech corpus=. exp=exp suite=identification rounds=1").out)
    assert float(rows["Kaldi"]["off ours by"]) < 1e-3
    assert float(rows["NumPy, linear"]["off ours by"]) < 1e-3
    assert float(rows["linear selector=exact"]["identified %"]) > 0


def test_every_timed_call_works(demo):
    people = Recognizer.create("home")
    for call in calls.CALLS.values():
        call(people, str(demo / "data/audio/voice0001-enroll00.wav"))
    assert people.speakers == [calls.NEWCOMER]
    calls.remove_newcomer("home")
    assert not people.speakers
