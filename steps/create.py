"""speakerlib create"""

from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import ENROLLING, Command, Form
from speakerlib.steps.cli.job import Job

_MODELS = keys.out_folder("the model directory to make", name="models", is_models=True)


def create(job: Job) -> None:
    from speakerlib.api import Recognizer
    from speakerlib.errors import printable

    folder = job.path("models" if "models" in job.typed else "out")
    Recognizer.create(folder, network=job.network_name)
    print(f"{printable(str(folder))} is ready; speakerlib add puts people in it")


COMMAND = Command(
    "make an empty gallery, on the built-in background",
    "Makes a model directory that holds no one yet. It needs no corpus and no training: it gets a copy of the "
    "built-in background, with its calibration. The folder must be new or empty. With network=, it also keeps a "
    "copy of that speaker network, and decides by it.",
    [Form(create, [_MODELS], [keys.NETWORK]), Form(create, [keys.OUT_MODELS], [keys.NETWORK])],
    group=ENROLLING,
)
