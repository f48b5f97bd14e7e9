"""speakerlib score"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job


def score(job: Job) -> None:
    from speakerlib.kaldi.trials import read_trials, write_scores
    from speakerlib.recognition.calibrator import system_of
    from speakerlib.recognition.provenance import note_provenance
    from speakerlib.recognition.scoring import KnownIds, gallery_for, open_tests, score_trials
    from speakerlib.store.directory import ModelDirectory, reading

    engine = job.engine
    choice = job.system()
    out = job.path("out")

    def score_revision(models: ModelDirectory) -> None:
        system = system_of(models, choice)
        with job.timed():
            data = open_tests(job.path("data"), models, system, job.settings.channel)
            trials = read_trials(job.path("trials"), engine.local.map, KnownIds(data, models))
        gallery = gallery_for(trials, models, system, engine)
        with job.timed():
            write_scores(out, trials, score_trials(gallery, data, trials, engine), engine.local.map)
            note_provenance(out, models, system)

    reading(job.path("models"), score_revision)


COMMAND = Command(
    "verification: a score for each trial",
    'Writes "model utterance score" for each trial, in the trials\' order. data= holds finished features, or audio, '
    "for the models' own front end. A raw score is the log ratio to the UBM per frame. A trial that is pruned "
    "or has no speech scores -1000000000.",
    [Form(score, [keys.MODELS, keys.DATA, keys.TRIALS, keys.OUT_FILE], [*keys.SYSTEM, keys.CHANNEL, keys.ENGINE])],
    stage=5,
)
