"""speakerlib scorers"""

import json

from speakerlib.errors import InputError
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job


def list_scorers(job: Job) -> None:
    from speakerlib.scorers.registry import children, default_options, default_scorer, installed, is_built_in

    # A preset is an instance, whose name is in lower case, and any other scorer is a class.
    presets = [name for name in installed() if is_built_in(name) and installed()[name].attr.islower()]
    for name in sorted(installed().keys() - presets):
        options = []
        try:
            summary = (default_scorer(name).__doc__ or "").strip().split("\n")[0]
            options += [f"scorer@scorer.{role}={default}" for role, default in children(name).items()]
            for key, value in default_options(name).items():
                options.append(f"scorer.{key}={json.dumps(value, separators=(',', ':'), default=str)}")
        except InputError as error:
            summary = f"BROKEN: {error}"
        print(f"{name:16}{summary}\n{'':16}{' '.join(options)}".rstrip())
    print(f"\nThe papers' presets: {' '.join(presets)}")


COMMAND = Command(
    "list the installed scorers and their options",
    "Lists the installed scorers, built in or from other packages, with their options and defaults. A plugin that "
    "cannot be loaded is listed with the reason.",
    [Form(list_scorers)],
)
