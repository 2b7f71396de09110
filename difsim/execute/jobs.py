"""Workers from a job queue: submitted as the work needs them, replaced, and always cancelled.

dask-jobqueue writes the job scripts. Its clusters are not used, because they never ask the queue
about a job: they cannot tell one that waits from one that failed, nor replace one that ended.
"""

import math
import shlex
import shutil
import socket
import subprocess
import sysconfig
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client

from difsim.errors import DifsimError
from difsim.execute import pools
from difsim.execute.private import PrivateFolder
from difsim.execute.profile import Profile
from difsim.execute.queues import number

MAX_JOBS = 100
SECONDS_PER_WORKER = 30  # of work left, for a worker to be worth a job
FAILURES = 2  # jobs in a row that bring no worker, before the run gives up
START_SECONDS = 120  # for a started job to load Python, on top of the profile's death-timeout

_PYTHON = sysconfig.get_python_version()


@dataclass
class Job:
    id: str
    submitted: float
    started: float | None = None
    seen: float = 0.0  # when it last had a worker, if ever


class JobPool(pools.Pool):
    """Workers in the jobs of a queue."""

    def __init__(
        self, client: Client, profile: Profile, private: PrivateFolder, max_jobs: int
    ) -> None:
        super().__init__(client)
        self._profile, self._private, self._max_jobs = profile, private, max_jobs
        self._jobs: dict[str, Job] = {}  # by the name that their workers bear
        self._address = client.run_on_scheduler(_contact_address)
        self._cancel = shlex.split(profile.job(self._address, "any", private.path).cancel_command)
        self._n_submitted = 0
        self._failed: list[str] = []  # since a worker last connected
        self._queue_answers = True
        self._born = time.monotonic()
        self._next_poll = self._next_submission = 0.0

    def tend(self, n_workers: int, seconds_left: float) -> str:
        for name, python in self.client.run_on_scheduler(_pythons).items():
            if python != _PYTHON:  # it could not even unpickle the check of difsim's version
                raise DifsimError(
                    f"A worker has Python {python}, but this run has {_PYTHON}. "
                    "Give the workers the same Python environment."
                )
            if job := self._jobs.get(name):
                if not job.seen:
                    self._failed.clear()
                job.seen = time.monotonic()
        if time.monotonic() >= self._next_poll:
            self._poll()
            # Often at first, and then seldom enough to spare the queue's controller.
            self._next_poll = time.monotonic() + min(30, 1 + (time.monotonic() - self._born) / 20)
        if len(self._failed) >= FAILURES and not n_workers:
            raise self._never_connected()
        self._scale(jobs_wanted(self._profile, seconds_left, self._max_jobs))
        supply = super().tend(n_workers, seconds_left)
        if not self._queue_answers:
            return f"{supply}, no answer from {self._profile.queue.listing.split()[0]}"
        if waiting := len(self._waiting()):
            queued = f"{waiting} job{'s' * (waiting > 1)} waiting in the queue"
            return f"{supply}, {queued}" if n_workers else queued
        return supply

    def _waiting(self) -> list[str]:
        return [name for name, job in self._jobs.items() if not (job.started or job.seen)]

    def _poll(self) -> None:
        """Drop the jobs that have ended, and those that run but have long had no worker."""
        queue = self._profile.queue
        started = queue.jobs() if self._jobs else {}
        self._queue_answers = started is not None
        if started is None:
            return
        now = time.monotonic()
        patience = parse_timedelta(self._profile.settings["death-timeout"]) + START_SECONDS
        dropped = []
        for name, job in self._jobs.items():
            job.started = (job.started or now) if started.get(number(job.id)) else None
            stuck = now - max(job.started or now, job.seen) > patience
            if stuck or (number(job.id) not in started and now - job.submitted >= queue.lag):
                dropped.append(name)
        self._failed += [name for name in dropped if not self._jobs[name].seen]
        self._drop(dropped)

    def _scale(self, wanted: int) -> None:
        # An estimate wavers, so only a clear surplus gives up its place in the queue.
        if (surplus := len(self._jobs) - math.floor(1.5 * wanted)) > 0:
            self._drop(self._waiting()[-surplus:])
        deadline = time.monotonic() + 1  # results are waiting to be stored
        while len(self._jobs) < wanted and self._next_submission <= time.monotonic() < deadline:
            try:
                # In a thread, so that Ctrl-C cannot come between a submission and its record.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(self._submit).result()
            except DifsimError:
                if not self._jobs:
                    raise
                self._next_submission = time.monotonic() + 60  # likely a limit on a user's jobs

    def _submit(self) -> None:
        self._n_submitted += 1
        name = f"difsim{self._n_submitted}"
        job = self._profile.job(self._address, name, self._private.path)
        script, command = job.job_script(), shlex.split(job.submit_command)
        if not getattr(job, "use_stdin", False):
            command.append(str(self._private.write("job.sh", script)))
        try:
            reply = subprocess.run(
                command,
                input=script,
                capture_output=True,
                text=True,
                check=True,
                timeout=300,
                start_new_session=True,
            )
            job_id = job._job_id_from_submit_output(reply.stdout)
        except (subprocess.SubprocessError, OSError, ValueError) as error:
            said = getattr(error, "stderr", "") or getattr(error, "stdout", "") or error
            raise DifsimError(
                f"{command[0]} rejected the job: {str(said).strip()}\n"
                "Mend the profile; --dry-run prints the job script."
            ) from None
        self._jobs[name] = Job(job_id, time.monotonic())
        self._record()

    def _drop(self, names: list[str]) -> None:
        if names:
            # Even an ended job is cancelled, since some queues keep one that is held or in error.
            ids = [self._jobs[name].id for name in names]
            subprocess.run([*self._cancel, *ids], capture_output=True)
            self._jobs = {name: job for name, job in self._jobs.items() if name not in names}
            self._record()

    def _record(self) -> None:
        ids = [job.id for job in self._jobs.values()]
        self._private.at_exit([*self._cancel, *ids] if ids else [])

    def _never_connected(self) -> DifsimError:
        log = self._private.path / f"{self._failed[-1]}.log"
        if folder := self._profile.settings["log-directory"]:
            clue = f"Their logs are in {folder}."
        elif log.exists():
            lines = log.read_text(errors="replace").splitlines()[-12:]
            clue = "The last one's log ends:\n" + "\n".join(f"    {line}" for line in lines)
        else:
            clue = "The last one left no log: it was cancelled, or cannot see that folder."
        return DifsimError(
            f"{len(self._failed)} jobs ended, but their workers never connected. The nodes must "
            f"reach {self._address} (the profile's `interface`), run this Python "
            f"(`python`, `job-script-prologue`) and see {self._private.path.parent} "
            f"(`shared-temp-directory`). {clue}"
        )


def jobs_wanted(profile: Profile, seconds_left: float, max_jobs: int) -> int:
    """How many jobs the work deserves, given the time that one worker would need for it."""
    workers = seconds_left / SECONDS_PER_WORKER
    return min(max_jobs, max(1, math.ceil(workers / profile.settings["cores"])))


def check_available(profile: Profile, store: Path) -> None:
    """Raise a DifsimError unless this machine can submit jobs for the store to the queue."""
    lines = (profile.example(store).submit_command, profile.queue.listing)
    for command in (line.split()[0] for line in lines):
        if not shutil.which(command):
            raise DifsimError(
                f"The {profile.kind} queue needs `{command}`, which is not on this machine's PATH. "
                "Run on the cluster's login node, or leave out --cluster."
            )


@contextmanager
def queued(profile: Profile, store: Path, max_jobs: int) -> Iterator[pools.Pool]:
    """Start a scheduler that only holders of this run's key can use, and a pool of jobs for it."""
    options: dict[str, Any] = dict(profile.settings["scheduler-options"])
    options.pop("dashboard_address", None)
    host = options.pop("host", None)
    interface = options.pop("interface", None if host else profile.settings["interface"])
    where = {"interface": interface} if interface else {"host": host or socket.gethostname()}
    with ExitStack() as stack:
        # A task dies with each job that ends under it, through no fault of its own.
        stack.enter_context(dask.config.set({"distributed.scheduler.allowed-failures": 10}))
        private = stack.enter_context(PrivateFolder(profile.shared_folder(store)))
        try:
            client = stack.enter_context(pools.started(0, private, options, **where))
        except (OSError, ValueError, RuntimeError) as error:
            raise DifsimError(
                f"Cannot start a scheduler on {where.popitem()[1]}: {error.__cause__ or error}. "
                "Set the profile's `interface` to a network that the nodes share."
            ) from None
        yield JobPool(client, profile, private, max_jobs)


def _contact_address(dask_scheduler: Any) -> str:
    return dask_scheduler.contact_address or dask_scheduler.address


def _pythons(dask_scheduler: Any) -> dict[str, str]:
    """The Python of each job that has a worker. A job's workers are NAME, or NAME-0 and so on."""
    full = {str(w.name): w.versions["host"]["python"] for w in dask_scheduler.workers.values()}
    return {name.partition("-")[0]: ".".join(v.split(".")[:2]) for name, v in full.items()}
