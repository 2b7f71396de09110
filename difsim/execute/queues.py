"""The job queues that difsim can use, and how to ask each about its jobs."""

import getpass
import re
import shlex
import subprocess
from dataclasses import dataclass


@dataclass(frozen=True)
class Queue:
    """What difsim needs to know of a queue, beyond what dask-jobqueue does."""

    job_class: str  # in dask-jobqueue's module of the queue's name
    listing: str  # a command that prints a line for each of the user's jobs, with its number first
    column: int  # of the job's state
    waiting: str  # patterns of states
    ended: str
    no_output: tuple[str, ...] = ()  # directives that stop the queue from leaving files about
    directives: tuple[str, ...] = ()
    lag: float = 0  # seconds for which a new job may be absent from the listing

    def jobs(self) -> dict[str, bool] | None:
        """Whether each live job has started, by its number. None if the queue does not answer."""
        command = shlex.split(self.listing.format(user=shlex.quote(getpass.getuser())))
        try:
            reply = subprocess.run(command, capture_output=True, text=True, timeout=60)
        except (OSError, subprocess.TimeoutExpired):
            return None
        if reply.returncode and "No unfinished job found" not in reply.stderr:  # LSF's empty list
            return None
        return self.read(reply.stdout)

    def read(self, listing: str) -> dict[str, bool]:
        rows = [line.split() for line in listing.splitlines() if re.match(r"\s*\d+\S*\s+\S", line)]
        return {
            number(row[0]): not re.fullmatch(self.waiting, row[self.column])
            for row in rows
            if not re.fullmatch(self.ended, row[self.column])
        }


def number(job_id: str) -> str:
    """A job's number, without the server or process that some queues append."""
    return re.split(r"\D", job_id)[0]


QUEUES = {
    "slurm": Queue(
        "SLURMJob",
        "squeue --all --noheader --user={user} --format='%i %t'",
        column=1,
        waiting="PD|CF|RQ|RH|RF|RD",
        ended="CG",
        no_output=("-o /dev/null",),
        directives=("-N 1",),
    ),
    "pbs": Queue(
        "PBSJob",
        "qstat -u {user}",
        column=-2,
        waiting="[QHWT]",
        ended="[CEF]",
        no_output=("-o /dev/null", "-e /dev/null"),
        directives=("-S /bin/bash",),  # the default is the user's login shell
    ),
    "sge": Queue(
        "SGEJob",
        "qstat -u {user}",
        column=4,
        waiting=".*q.*",
        ended="[Ed].*",
        no_output=("-o /dev/null",),
        directives=("-S /bin/bash",),  # Grid Engine may ignore the script's first line
    ),
    "lsf": Queue(
        "LSFJob",
        "bjobs -noheader -o 'jobid stat'",
        column=1,
        waiting="PEND|PSUSP|PROV|WAIT",
        ended="DONE|EXIT|ZOMBI",
        no_output=("-o /dev/null",),
        lag=60,  # queries may be answered from a copy that is refreshed now and then
    ),
    "htcondor": Queue(
        "HTCondorJob",
        "condor_q {user} -af ClusterId JobStatus",
        column=1,
        waiting="1",
        ended="[345]",  # removed, completed, held
    ),
}
