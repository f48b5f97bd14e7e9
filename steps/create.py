"""speakerlib create"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import ENROLLING, Command, Form
from speakerlib.steps.cli.job import Job

_MODELS = keys.out_folder("the model directory to make", name="models", is_models=True)


def create(job: Job) -> None:
    from speakerlib.builtin import builtin
    from speakerlib.errors import printable
    from speakerlib.recognition.conversion import create_gallery

    folder = job.path("models" if "models" in job.typed else "out")
    create_gallery(folder, builtin().directory)
    print(f"{printable(str(folder))} is ready; speakerlib add puts people in it")


COMMAND = Command(
    "make an empty gallery, on the built-in background",
    "Makes a model directory that holds no one yet. It needs no corpus and no training: it gets a copy of the "
    "built-in background, with its calibration. The folder must be new or empty.",
    [Form(create, [_MODELS]), Form(create, [keys.OUT_MODELS])],
    group=ENROLLING,
)
