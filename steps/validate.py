"""speakerlib validate data=DIR

Lists everything that is wrong with a data directory, each with its file and line, and fails if anything
is. It decodes every recording and reads every matrix, so it runs the commands in the scp files.

  nj=N   jobs; by default every core
"""

from speakerlib.data.validation import find_problems, unsorted_lists
from speakerlib.errors import require
from speakerlib.steps.job import Job


def main(job: Job) -> None:
    folder = job.path("data")
    problems = find_problems(folder, job.engine)
    for line in [*problems, *unsorted_lists(folder)]:
        print(line)
    require(not problems, f"{folder} has {len(problems)} problems")
    print(f"{folder} is valid")
