"""speakerlib add models=DIR speaker=NAME audio=FILE [FILE ...]

Adds a speaker, or more recordings of an enrolled one, without retraining and without rewriting anyone
else. A folder stands for the audio files in it. A recording that the speaker already has is skipped.
Converted tables are deleted; speakerlib convert stores them again.

  channel=N   for audio whose channels differ: 0, 1, ... or mix
"""

from speakerlib.api import Recognizer
from speakerlib.local.corpus import audio_files
from speakerlib.steps.job import Job


def main(job: Job) -> None:
    name = job.word("speaker")
    files = [file for path in job.paths("audio") for file in (audio_files(path) if path.is_dir() else [path])]
    added = Recognizer(job.path("models"), channel=job.config["channel"]).add(name, *files)
    print(f"{name}: added {added} of {len(files)} recordings")
