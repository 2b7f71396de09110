"""Timing whole difsim commands, for the benchmarks beside this file."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    driver_mb: float  # peaks of resident memory
    largest_mb: float
    all_mb: float


def measure(*arguments: object) -> Cost:
    """Run a difsim command, and watch the memory of it and its children."""
    command = [sys.executable, "-m", "difsim", *map(str, arguments)]
    start, peaks = time.perf_counter(), [0, 0, 0]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            sizes = [p.memory_info().rss for p in [process, *process.children(recursive=True)]]
            peaks = list(map(max, peaks, [sizes[0], max(sizes), sum(sizes)]))
        time.sleep(0.1)
    if process.returncode:
        sys.exit(f"difsim {arguments[0]} failed")
    return Cost(time.perf_counter() - start, *(peak / 1e6 for peak in peaks))


def run_study(workers: int, **keys: Any) -> Cost:
    """Measure `difsim run` on a study with these keys."""
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder, "study.toml")
        study.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in keys.items()))
        return measure("run", study, "--out", Path(folder, "out"), "--workers", workers, "--quiet")


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)
