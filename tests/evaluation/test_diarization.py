import json
from pathlib import Path

import numpy as np
import pytest
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

from helpers import write
from speakerlib.evaluation.diarization import diarization_errors


def annotation(turns):
    result = Annotation()
    for track, (start, end, speaker) in enumerate(turns):
        result[Segment(start, end), track] = speaker
    return result


@pytest.mark.filterwarnings("ignore:'uem' was approximated")
@pytest.mark.parametrize("seed", range(30))
def test_the_errors_are_those_of_pyannote(seed):
    random = np.random.default_rng(seed)

    def turns(count):
        return [
            (start, start + random.uniform(0, 6), f"s{random.integers(4)}") for start in random.uniform(0, 40, count)
        ]

    reference, hypothesis = turns(seed % 13), turns(seed % 11)
    collar = [0, 0.5, 1][seed % 3]
    scored = [turn[:2] for turn in turns(6)] if seed % 2 else None
    uem = scored and Timeline([Segment(*span) for span in scored]).support()
    expected = DiarizationErrorRate(collar)(annotation(reference), annotation(hypothesis), uem=uem, detailed=True)
    errors = diarization_errors(reference, hypothesis, collar, scored)
    assert errors == pytest.approx([expected[key] for key in ("total", "missed detection", "false alarm", "confusion")])
    assert errors.metrics()["der_percent"] == pytest.approx(100 * expected["diarization error rate"])


def rttm(path, *turns):
    Path(path).parent.mkdir(exist_ok=True)
    write(path, "".join(f"SPEAKER {name} 1 {times} <NA> <NA> {who} <NA> <NA>\n" for name, times, who in turns))


def test_evaluate_scores_each_recording_and_pools_them(cli):
    rttm("truth/a.rttm", ("a", "0 6", "Ana"), ("a", "6 4", "Ben"))
    rttm("truth/b.rttm", ("b", "0 10", "Ana"))
    rttm("found.rttm", ("a", "0 11", "x"), ("c", "0 1", "x"))
    words = "evaluate reference=truth hypothesis=found.rttm"
    printed = cli(words, "collar=0", "out=der").out
    assert "no turns in b" in printed
    assert "lacks them: c" in printed
    metrics = json.loads(Path("der/metrics.json").read_text())
    assert (metrics["der_percent"], metrics["recordings"]["a"]["confusion_percent"]) == (75, 40)

    write("scored.uem", "a 1 0 6\n")
    cli(words, "uem=scored.uem", "out=der")
    assert json.loads(Path("der/metrics.json").read_text())["speech_seconds"] == 5.5
    cli(words, "collar=-1", fails="collar=-1")
    cli("evaluate reference=truth/b.rttm hypothesis=found.rttm", fails="ids must agree")
    rttm("truth/copy.rttm", ("b", "0 10", "Ana"))
    cli(words, fails="keep one")
