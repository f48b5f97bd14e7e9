"""speakerlib serve"""

import logging
import os
from functools import partial
from typing import Any

from speakerlib.errors import InputError, require
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import RECOGNISING, Command, Form
from speakerlib.steps.cli.job import Job

_HOST = keys.text_key("host", "127.0.0.1", "the address to listen on; any but loopback needs a token")
_KEYS = (
    _HOST,
    keys.Key("port", str(keys.Settings.port), "0 takes a free one"),
    keys.Key("max_mb", str(keys.Settings.max_mb), "the largest upload, in megabytes"),
    keys.Key("max_seconds", str(keys.Settings.max_seconds), "the most audio in one request"),
)


def serve(job: Job) -> None:
    from speakerlib import blind
    from speakerlib.api import Recognizer
    from speakerlib.builtin import known_network
    from speakerlib.steps.cli.answers import decision_options
    from speakerlib.store.directory import reading

    try:
        from speakerlib.service import app, server, uploads, warming, workers
    except ModuleNotFoundError as error:
        raise InputError(f"serve needs its extra, as {error.name} is missing: pip install '.[serve]'") from None

    settings = job.settings
    require(settings.max_mb > 0 and settings.max_seconds > 0, "max_mb and max_seconds must be above 0")
    token = os.fsencode(os.environ.get(server.TOKEN_VARIABLE, "")).strip()
    options: dict[str, Any] = decision_options(job) | {"nj": 1}  # The requests are what runs in parallel.
    people_for = partial(Recognizer, job.path("models"), system=job.system(), listen=settings.listen, **options)
    logging.getLogger("speakerlib").setLevel(logging.ERROR)  # Remarks on single recordings are in the answers.
    with server.listen(job.word("host") if "host" in job.typed else _HOST.value, settings.port, token) as listener:
        people = people_for()
        network: Any = reading(job.path("models"), lambda directory: directory.network)
        # A network without a shipped calibration could not decide a comparison.
        compare = partial(blind.compare, network=network if network and known_network(network) else None, **options)
        warming.warm_up(people, compare, network)
        threads = workers.Workers(job.engine.jobs, settings.max_seconds)
        service = app.create_app(people, people_for, compare, uploads.Uploads(settings.max_mb), threads)
        server.run(service, listener, token)


COMMAND = Command(
    "answer other programs over HTTP",
    "Keeps the models loaded, and identifies, verifies, compares, makes timelines and edits the gallery over HTTP. It "
    "prints its address once it is warm, and /openapi.json there describes the routes. If SPEAKERLIB_TOKEN is set, "
    "every request must send it as a bearer token. It needs the extra serve.",
    [Form(serve, [keys.MODELS], [*_KEYS, *keys.DECISION, keys.LISTEN, keys.CHANNEL, *keys.SYSTEM])],
    group=RECOGNISING,
)
