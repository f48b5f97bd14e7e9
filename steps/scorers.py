"""speakerlib scorers

Lists the installed scorers, built in or from other packages, with their options and defaults.
A plugin that cannot be loaded is listed with the reason.
"""

import json

from speakerlib.errors import InputError
from speakerlib.scorers.registry import children, default_options, default_scorer, installed
from speakerlib.steps.job import Job


def main(job: Job) -> None:
    for name in installed():
        try:
            summary = (default_scorer(name).__doc__ or "").strip().split("\n")[0]
            options = [f"scorer@scorer.{role}={default}" for role, default in children(name).items()]
            values = default_options(name).items()
            options += [
                f"scorer.{key}={json.dumps(value, separators=(',', ':'), default=str)}" for key, value in values
            ]
        except InputError as error:
            summary, options = f"BROKEN: {error}", []
        print(f"{name:16}{summary}\n{'':16}{' '.join(options)}".rstrip())
