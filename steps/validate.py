"""speakerlib validate"""

from speakerlib.errors import one_line, require
from speakerlib.steps.cli import keys
from speakerlib.steps.cli.command import Command, Form
from speakerlib.steps.cli.job import Job


def validate(job: Job) -> None:
    from speakerlib.data.validation import find_problems, unsorted_lists

    folder = job.path("data")
    problems = find_problems(folder, job.engine)
    for line in [*problems, *unsorted_lists(folder)]:
        print(one_line(line))
    require(not problems, f"{folder} has {len(problems)} problems")
    print(one_line(f"{folder} is valid"))


COMMAND = Command(
    "list everything that is wrong with a data directory",
    "Lists everything that is wrong with a data directory, each with its file and line, and fails if anything is. It "
    "decodes every recording and reads every matrix, so it runs the commands in the scp files.",
    [Form(validate, [keys.DATA], [keys.ENGINE])],
)
