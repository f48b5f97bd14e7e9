"""speakerlib identify models=DIR data=DIR out=FILE
speakerlib identify models=DIR audio=FILE [FILE ...]

With data=, writes "utterance model score" for the best speakers of each utterance, best first. Where
utt2spk gives the truth, it prints the accuracy and the N-best curve, and saves them as FILE.metrics.json.

With audio files, prints who is speaking and how probable that is, by the directory's calibration.
The first line for a file is the decision, and may be unknown.

  top=${top}              answers per utterance
  threshold=X        answer unknown where the best score is below X
  p_target=0.5       for audio: the prior that the voice is enrolled; c_miss= and c_fa= are the costs
  channel=N          for audio whose channels differ: 0, 1, ... or mix
  scorer=, selector=, top_c=, norm=, nj=   as for speakerlib score
"""

import sys
from pathlib import Path

from speakerlib.data.dataset import Dataset
from speakerlib.errors import require
from speakerlib.evaluation.identification import identification_metrics
from speakerlib.evaluation.ranking import UNKNOWN
from speakerlib.kaldi.data_dir import read_optional
from speakerlib.kaldi.trials import write_scores
from speakerlib.runtime.files import write_json
from speakerlib.search.gallery import Gallery
from speakerlib.search.scoring import Ranking, identify
from speakerlib.steps.job import Job
from speakerlib.steps.verify import figures, print_rows, recognizer


def _identify_files(job: Job) -> None:
    speakers, rows = recognizer(job), [["file", "speaker", "probability", "llr", "score"]]
    for path in job.paths("audio"):
        matches = speakers.rank(path, top=job.config["top"])
        if matches[0].accepted is False:
            stranger = None if matches[0].p_unknown is None else f"{matches[0].p_unknown:.4f}"
            rows.append([str(path), UNKNOWN, stranger or "-", "-", "-"])
        for match in matches:
            if match.candidate:  # Quotes tell a person named unknown from the answer.
                rows.append(
                    [str(path), f'"{UNKNOWN}"' if match.candidate == UNKNOWN else match.candidate, *figures(match)]
                )
    print_rows(job, rows)


def _print_metrics(metrics: dict[str, object], out: Path) -> None:
    for name, value in metrics.items():
        line = f"{name}: {' '.join(map(str, value)) if isinstance(value, list) else value}"
        print(line, file=sys.stdout if out.is_file() else sys.stderr)
    if out.is_file():
        write_json(out.with_name(out.name + ".metrics.json"), metrics)


def main(job: Job) -> None:
    require(("audio" in job.plain) != ("data" in job.plain), "identify needs either data=DIR or audio files")
    if "audio" in job.plain:
        _identify_files(job)
        return
    top, threshold, out, data = job.config["top"], job.config["threshold"], job.out_file(), Dataset(job.path("data"))
    truth = read_optional(data.folder, "utt2spk") | data.silent
    gallery = Gallery.open(job.path("models"), job.system(), job.engine, top)
    require(
        threshold is None or UNKNOWN not in gallery.speakers,
        f"a speaker is named {UNKNOWN}, like the open-set answer; rename them",
    )
    with job.timed():
        answers = Ranking.join(identify(gallery, data, top, job.engine))
        write_scores(out, *answers.as_trials(gallery.speakers, threshold))
    people = gallery.models.owners
    metrics = identification_metrics(*answers.as_trials(people), truth, {*people, *gallery.models.everyone}, threshold)
    if metrics:
        _print_metrics(metrics, out)
    elif out.is_file():
        out.with_name(out.name + ".metrics.json").unlink(missing_ok=True)
