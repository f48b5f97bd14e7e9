"""speakerlib identify"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speakerlib.errors import require
from speakerlib.evaluation.ranking import UNKNOWN
from speakerlib.runtime.files import write_json
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import RECOGNISING, Command, Form
from speakerlib.steps.cli.job import Job

if TYPE_CHECKING:
    from speakerlib.recognition.matcher import Matcher
    from speakerlib.recognition.policy import Match
    from speakerlib.recognition.scoring import Ranking, Tests
    from speakerlib.store.directory import ModelDirectory

_METRICS = ".metrics.json"
_OUT = keys.out_file("with data=, the file to write", keys.TABLE_SUFFIXES, side_files=(_METRICS,))


def _rows(matches: "list[Match]") -> Iterator[dict[str, Any]]:
    """Yields the decision, and then the runners-up."""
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


def _utterance_rows(matches: "list[Match]") -> list[dict[str, Any]]:
    """Where nothing can decide, the table is a ranking, which speakerlib evaluate can read as scores."""
    rows = list(_rows(matches))
    if matches[0].decision == "undecided" and matches[0].llr is None:
        _, best, *others = rows
        return [best | {"decision": "undecided"}, *others]
    return rows


def identify_audio(job: Job) -> None:
    from speakerlib.steps.cli.answers import deciding_recognizer, write_answers

    ask = partial(deciding_recognizer(job).rank_all, top=job.settings.top)
    write_answers(job, ask, ["speaker", "probability", "llr", "score", "decision"], _rows)


def _report(metrics: dict[str, Any], out: Path) -> None:
    for name, value in metrics.items():
        line = f"{name}: {' '.join(map(str, value)) if isinstance(value, list) else value}"
        print(line, file=sys.stdout if out.is_file() else sys.stderr)
    if out.is_file():
        path = out.with_name(out.name + _METRICS)
        write_json(path, metrics) if metrics else path.unlink(missing_ok=True)


def _write_decisions(job: Job, matcher: "Matcher", data: "Tests") -> "tuple[Ranking, list[str]]":
    """Writes the table that audio files would get. Returns its order, and the names that its columns stand for."""
    from speakerlib.recognition.answers import remark_on_undecided
    from speakerlib.recognition.scoring import Ranking, identify_utterances
    from speakerlib.steps.cli.answers import write_rows

    matches, errors = identify_utterances(matcher, data, job.settings.top)
    remark_on_undecided((key, own[0]) for key, own in matches.items())
    rows = [{"utterance": key, **row} for key, own in matches.items() for row in _utterance_rows(own)]
    write_rows(job, ["utterance", "speaker", "score", "probability", "llr", "decision"], rows)
    names = matcher.gallery(job.settings.top).people.names
    return Ranking.of_matches(matches, names, errors), names


def _write_ranking(job: Job, matcher: "Matcher", data: "Tests") -> "tuple[Ranking, list[str]]":
    """Writes the best models by their scores. Returns that ranking, and the names that its columns stand for."""
    from speakerlib.kaldi.trials import write_scores
    from speakerlib.recognition.scoring import Ranking, rank_utterances

    for key in ("p_target", "c_miss", "c_fa"):
        require(key not in job.arguments.groups, f"{key}= needs a table of decisions; end out= in .tsv, .csv or .json")
    threshold = job.settings.threshold
    gallery = matcher.gallery(job.settings.top)
    is_ambiguous = threshold is not None and UNKNOWN in gallery.speakers
    require(not is_ambiguous, f"a speaker is named {UNKNOWN}, like the open-set answer; rename them")
    ranking = Ranking.join(rank_utterances(gallery, data, job.settings.top, job.engine))
    write_scores(job.path("out"), *ranking.as_trials(gallery.speakers, threshold))
    return ranking, gallery.speakers


def identify_data(job: Job) -> None:
    from speakerlib.kaldi.data_dir import read_optional
    from speakerlib.recognition.matcher import Matcher
    from speakerlib.recognition.scoring import accuracy, open_tests
    from speakerlib.store.directory import reading

    def open_matcher(directory: "ModelDirectory") -> Matcher:
        matcher = Matcher(directory, job.system(), job.policy(), job.engine, job.settings.listen)
        matcher.gallery(job.settings.top)
        return matcher

    out = job.path("out")
    matcher = reading(job.path("models"), open_matcher)
    data = open_tests(job.path("data"), matcher.directory, matcher.system, job.settings.channel, require_files=False)
    truth = read_optional(data.folder, "utt2spk") | data.silent
    write = _write_decisions if out.suffix.lower() in (".csv", ".tsv", ".json") else _write_ranking
    with job.timed():
        ranking, names = write(job, matcher, data)
    _report(accuracy(matcher.directory, *ranking.as_trials(names), truth, job.settings.threshold), out)
    if ranking.errors:
        from speakerlib.steps.cli.answers import require_no_errors

        require_no_errors(ranking.errors, any_answered=bool(ranking.utterances))


COMMAND = Command(
    "who is speaking in each recording or utterance?",
    "With audio, says who is speaking and how probable that is, by the directory's calibration. A recording's first "
    "row is the decision, and names a speaker only if that is accept; the runners-up follow. A bad file is named, the "
    'others go on, and the exit status is 1. With data=, of features or audio, writes "utterance model score" for the '
    "best speakers of each utterance, or the table of decisions if out= ends in .tsv, .csv or .json. Where utt2spk "
    "gives the truth, it prints the accuracy and the N-best curve, and saves them as FILE.metrics.json.",
    [
        Form(
            identify_audio,
            [keys.MODELS, keys.AUDIO],
            [keys.OUT_TABLE, keys.TOP, *keys.DECISION, keys.LISTEN, keys.CHANNEL_OR_EACH, *keys.SYSTEM],
        ),
        Form(
            identify_data,
            [keys.MODELS, keys.DATA, _OUT],
            [keys.TOP, *keys.DECISION, keys.LISTEN, keys.CHANNEL, *keys.SYSTEM, keys.ENGINE],
        ),
    ],
    group=RECOGNISING,
)
