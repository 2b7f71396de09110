"""Job-queue profiles, in dask-jobqueue's configuration form, and the job scripts they give."""

import os
import re
import shlex
import sys
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, Self
from unittest import mock

import dask
import yaml
from dask.utils import parse_bytes, parse_timedelta
from distributed.comm.addressing import get_address_host

import difsim.cluster as bundled
from difsim.errors import DifsimError, suggest
from difsim.execute.pools import LOOPBACK, SETTINGS
from difsim.execute.queues import QUEUES, Queue
from difsim.study.files import read_text

_SCHEDULER_OPTIONS = ("host", "interface", "port", "contact_address", "dashboard_address")
_LEAST_MEMORY = "200MB"  # for one worker
_STAND_IN = "tls://SCHEDULER:0"
# Prints the address from which a node reaches a host. Connecting a datagram socket sends nothing.
_OWN_ADDRESS = (
    "import socket, sys; s = socket.socket(type=socket.SOCK_DGRAM); "
    "s.connect((sys.argv[1], 1)); print(s.getsockname()[0])"
)


@dataclass(frozen=True)
class Profile:
    """A queue, and the settings of its jobs: Dask's own configuration overlaid with a file's."""

    kind: str
    settings: dict[str, Any]

    @classmethod
    def load(cls, profile: str | PathLike[str]) -> Self:
        """Read a YAML file, or the bundled profile of that name."""
        _import_jobqueue()
        path = Path(profile).expanduser()
        if not path.is_file() and str(profile).casefold() in QUEUES:
            path = Path(bundled.__file__).with_name(f"{str(profile).casefold()}.yaml")
        elif not path.exists():
            raise DifsimError(
                f"There is no file or bundled profile named {str(profile)!r}. "
                + suggest(str(profile), QUEUES)
            )
        try:
            kind, keys = _section(yaml.load(read_text(path), _Loader))
            loaded = cls(kind, _settings(kind, keys))
            loaded.job(_STAND_IN, "difsim1", Path()).job_script()
        except (ValueError, TypeError, KeyError, RecursionError, yaml.YAMLError) as error:
            raise DifsimError(f"{path}: {error}") from None
        return loaded

    @property
    def queue(self) -> Queue:
        return QUEUES[self.kind]

    def shared_folder(self, store: Path) -> Path:
        """Where the run's private folder of keys and logs goes. The nodes must see it."""
        folder = Path(self.settings["shared-temp-directory"] or store.parent)
        # No quoting hides a line break from a queue, nor a $ from HTCondor's macros.
        if not str(folder).isprintable() or (self.kind == "htcondor" and "$" in str(folder)):
            raise DifsimError(
                f"A {self.kind} job script cannot name the folder {str(folder)!r}. "
                "Set the profile's shared-temp-directory to one with a plainer name."
            )
        return folder

    def example(self, store: Path = Path("store")) -> Any:
        """A job like those of a run, with stand-ins for what only the run will know."""
        return self.job(_STAND_IN, "difsim1", self.shared_folder(store) / ".difsim-RUN")

    def job(self, scheduler: str, name: str, folder: Path) -> Any:
        """A dask-jobqueue job whose workers take their keys from the folder, and log to it."""
        settings = dict(self.settings)
        certificate, key = (shlex.quote(str(folder / f)) for f in ("certificate.pem", "key.pem"))
        settings["worker-extra-args"] = [
            *settings["worker-extra-args"],
            *("--protocol", "tls", "--no-dashboard", "--dashboard-address", LOOPBACK),
            *("--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key),
        ]
        prologue = [*settings["job-script-prologue"], _exports()]
        chosen = re.search("--(host|interface|listen-address)", str(settings["worker-extra-args"]))
        if not (chosen or settings["interface"]):  # a worker would listen on every interface
            find = shlex.join(["-c", _OWN_ADDRESS, get_address_host(scheduler)])
            prologue.append(f"own_address=`{settings['python']} {find}`")
            settings["worker-extra-args"] += ["--host", '"$own_address"']
        directives = self.queue.directives
        if not settings["log-directory"]:
            directives += self.queue.no_output
            prologue.insert(0, f"exec >>{shlex.quote(str(folder / name))}.log 2>&1")
        settings["job-script-prologue"] = prologue
        if directives:
            settings["job-extra-directives"] = [*directives, *settings["job-extra-directives"]]
        job_class = getattr(import_module(f"dask_jobqueue.{self.kind}"), self.queue.job_class)
        with dask.config.set({f"jobqueue.{self.kind}": settings}):
            return job_class(scheduler, name=name)


def _exports() -> str:
    """A shell command that gives a job's workers the settings of local ones."""
    keys = [key for key in SETTINGS if key.startswith("distributed.worker.")]
    variables = (f"DASK_{key.replace('.', '__').upper()}={SETTINGS[key]}" for key in keys)
    return shlex.join(["export", *variables])


def _import_jobqueue() -> None:
    """Import dask-jobqueue, which registers its defaults with Dask.

    It would also make Ctrl-C exit silently with success, and so fail outside the main thread.
    """
    try:
        with mock.patch("signal.signal"):
            import_module("dask_jobqueue")
    except ImportError:
        raise DifsimError("Job queues need `pip install 'difsim[cluster]'`.") from None


class _Loader(yaml.SafeLoader):  # type: ignore[misc,unused-ignore]
    """Keeps 1:00:00 as text. YAML makes it 3600, which SLURM would take for minutes."""


_Loader.add_constructor(
    "tag:yaml.org,2002:int",
    lambda loader, node: node.value if ":" in node.value else loader.construct_yaml_int(node),
)


def _section(document: Any) -> tuple[str, dict[str, Any]]:
    sections = _keys(_keys(document).get("jobqueue", document))
    filled = {kind: _keys(keys) for kind, keys in sections.items() if _keys(keys)}
    if len(filled) > 1:  # a copy of dask-jobqueue's own file lists every queue
        filled = {kind: keys for kind, keys in filled.items() if keys.get("cores")}
    if len(filled) != 1:
        raise ValueError(
            f"it should describe one queue ({', '.join(QUEUES)}), as in "
            "jobqueue: {slurm: {cores: 1, memory: 2GB}}"
        )
    [(kind, keys)] = filled.items()
    if kind not in QUEUES:
        raise ValueError(f"there is no queue {kind!r}. {suggest(kind, QUEUES)}")
    return kind, keys


def _keys(table: Any) -> dict[str, Any]:
    items = table.items() if isinstance(table, dict) else ()
    return {str(key).casefold().replace("_", "-"): value for key, value in items}


def _settings(kind: str, keys: dict[str, Any]) -> dict[str, Any]:
    settings = _keys(dask.config.get(f"jobqueue.{kind}"))
    for key, value in keys.items():
        if key not in settings:
            raise ValueError(f"unknown key {key!r}. {suggest(key, settings)}")
        if isinstance(settings[key], list) and isinstance(value, str):
            settings[key] = value.splitlines()
        elif key in ("cores", "processes") and str(value).isdecimal():
            settings[key] = int(value)
        elif value is not None:
            settings[key] = value
    # dask-jobqueue would drop these older keys in favour of the lists that difsim adds to.
    renamed = {"extra": "worker-extra-args", "env-extra": "job-script-prologue"}
    for old, new in (renamed | {"job-extra": "job-extra-directives"}).items():
        settings[new], settings[old] = settings[new] or settings[old] or settings[new], None
    settings["processes"] = settings["processes"] or settings["cores"]
    settings["python"] = settings["python"] or shlex.quote(sys.executable)
    for key in ("shared-temp-directory", "log-directory"):  # no shell expands these
        if settings[key]:
            folder = os.path.expanduser(os.path.expandvars(str(settings[key])))  # noqa: PTH111
            settings[key] = str(Path(folder).absolute())
    options = _keys(settings["scheduler-options"])
    settings["scheduler-options"] = {key.replace("-", "_"): v for key, v in options.items()}
    _check(settings)
    return settings


def _check(settings: dict[str, Any]) -> None:
    cores, processes = settings["cores"], settings["processes"]
    if type(cores) is not int or cores < 1:
        raise ValueError(f"cores should be the number of cores in one job, not {cores!r}")
    if type(processes) is not int or not 1 <= processes <= cores:
        raise ValueError(f"processes should be from 1 to cores, not {processes!r}; leave it out")
    if parse_bytes(settings["memory"] or 0) < processes * parse_bytes(_LEAST_MEMORY):
        raise ValueError(
            f"memory should be one job's, with a unit as in 2GB, and at least {_LEAST_MEMORY} "
            f"for each core, not {settings['memory']!r}"
        )
    try:
        parse_timedelta(settings["death-timeout"])
    except (KeyError, ValueError, IndexError):
        raise ValueError("death-timeout should be a number of seconds") from None
    get_address_host(settings["scheduler-options"].get("contact_address") or _STAND_IN)
    for key in settings["scheduler-options"]:
        if key not in _SCHEDULER_OPTIONS:
            raise ValueError(f"scheduler-options has {key!r}. {suggest(key, _SCHEDULER_OPTIONS)}")
