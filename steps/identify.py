"""speakerlib identify"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speakerlib.errors import require
from speakerlib.evaluation.ranking import REJECTED, UNKNOWN
from speakerlib.runtime.files import write_json
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job

if TYPE_CHECKING:
    import numpy as np

    from speakerlib.kaldi.trials import Trials
    from speakerlib.search.decisions import Match
    from speakerlib.store.models import Models

_METRICS = ".metrics.json"
_OUT = keys.out_file("with data=, the file to write", keys.TABLE_SUFFIXES, side_files=(_METRICS,))


def _rows(matches: "list[Match]") -> Iterator[dict[str, Any]]:
    """The decision, and then the runners-up."""
    from speakerlib.steps.cli.answers import figures

    first = matches[0]
    if not first.accepted:
        yield {
            "speaker": UNKNOWN,
            "probability": first.p_unknown,
            "llr": None,
            "score": None,
            "decision": first.decision,
        }
    for match in matches:
        if match.candidate:
            name = f'"{UNKNOWN}"' if match.candidate == UNKNOWN else match.candidate  # A person, not the answer.
            yield {"speaker": name, **figures(match), "decision": "accept" if match.accepted else "runner_up"}


def identify_audio(job: Job) -> None:
    from speakerlib.steps.cli.answers import deciding_recognizer, write_answers

    ask = partial(deciding_recognizer(job).rank_all, top=job.settings.top)
    write_answers(job, ask, ["speaker", "probability", "llr", "score", "decision"], _rows)


def _write_table(job: Job, answers: "Trials", scores: "np.ndarray") -> None:
    from speakerlib.steps.cli.answers import write_rows

    utterances = [answers.models[index] for index in answers.model_index.tolist()]
    speakers = [answers.utterances[index] for index in answers.utterance_index.tolist()]
    rows = [
        {"utterance": utterance, "speaker": speaker, "score": score if score > REJECTED else None}
        for utterance, speaker, score in zip(utterances, speakers, scores.tolist(), strict=True)
    ]
    write_rows(job, ["utterance", "speaker", "score"], rows)


def _report(metrics: dict[str, Any], out: Path) -> None:
    for name, value in metrics.items():
        line = f"{name}: {' '.join(map(str, value)) if isinstance(value, list) else value}"
        print(line, file=sys.stdout if out.is_file() else sys.stderr)
    if out.is_file():
        path = out.with_name(out.name + _METRICS)
        write_json(path, metrics) if metrics else path.unlink(missing_ok=True)


def identify_data(job: Job) -> None:
    from speakerlib.kaldi.data_dir import read_optional
    from speakerlib.kaldi.trials import write_scores
    from speakerlib.search.decisions import system_of
    from speakerlib.search.gallery import Gallery
    from speakerlib.search.scoring import Ranking, accuracy, identify, open_tests
    from speakerlib.store.models import reading

    def open_gallery(models: "Models") -> Gallery:
        return Gallery(models, system_of(models, job.system()), job.engine, job.settings.top)

    threshold = job.settings.threshold
    out = job.path("out")
    gallery = reading(job.path("models"), open_gallery)
    data = open_tests(job.path("data"), gallery.models, job.settings.channel, require_files=False)
    truth = read_optional(data.folder, "utt2spk") | data.silent
    is_ambiguous = threshold is not None and UNKNOWN in gallery.speakers
    require(not is_ambiguous, f"a speaker is named {UNKNOWN}, like the open-set answer; rename them")
    with job.timed():
        answers = Ranking.join(identify(gallery, data, job.settings.top, job.engine))
        if out.suffix.lower() in (".csv", ".tsv", ".json"):
            _write_table(job, *answers.as_trials(gallery.speakers, threshold))
        else:
            write_scores(out, *answers.as_trials(gallery.speakers, threshold))
    _report(accuracy(gallery.models, *answers.as_trials(gallery.speakers), truth, threshold), out)
    if answers.errors:
        from speakerlib.steps.cli.answers import require_no_errors

        require_no_errors(answers.errors, any_answered=bool(answers.utterances))


COMMAND = Command(
    "who is speaking in each recording or utterance?",
    "With audio, says who is speaking and how probable that is, by the directory's calibration. A recording's first "
    "row is the decision, and names a speaker only if that is accept; the runners-up follow. A bad file is named, the "
    'others go on, and the exit status is 1. With data=, of features or audio, writes "utterance model score" for the '
    "best speakers of each utterance, or a table if out= ends in .tsv, .csv or .json. Where utt2spk gives the truth, "
    "it prints the accuracy and the N-best curve, and saves them as FILE.metrics.json.",
    [
        Form(
            identify_audio,
            [keys.MODELS, keys.AUDIO],
            [keys.OUT_TABLE, keys.TOP, *keys.DECISION, keys.CHANNEL_OR_EACH, *keys.SYSTEM],
        ),
        Form(
            identify_data,
            [keys.MODELS, keys.DATA, _OUT],
            [keys.TOP, keys.THRESHOLD, keys.CHANNEL, *keys.SYSTEM, keys.ENGINE],
        ),
    ],
)
