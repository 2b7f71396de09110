"""Fikis and Oshima's study through `difsim run`, and its methods on a long test and a large sample.

Usage: python benchmarks/purification.py [--replications N]

Times include start-up and the tables. Memory is the peak of the largest process, driver or worker.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import difsim

# Without DIF nearly every item is an anchor to retest, which costs the most.
LARGE_STUDY = """
seed = 1
replications = 20
methods = ["Wald2", "Wald2-partial", "Wald2-full"]
[data]
model = "3pl"
n_per_group = {n_per_group}
n_items = {n_items}
impact = -0.5
dif_percent = 0
[analysis]
guessing = 0.2
"""


def row(name: str, study: str, replications: int, workers: int, folder: str) -> None:
    store = Path(tempfile.mkdtemp(dir=folder), "results.zarr")
    options = ["--out", store, "--replications", str(replications), "--workers", str(workers)]
    command = [sys.executable, "-m", "difsim", "run", study, *options, "--quiet"]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"{name} failed")
    status = difsim.open(store).status.values
    n_datasets = status.shape[0] * replications
    print(
        f"| {name} | {n_datasets:,} | {workers} | {seconds:.1f} "
        f"| {seconds * workers / n_datasets:.3f} | {usage.ru_maxrss / 1024:.0f} "
        f"| {(status != 1).sum()} of {status.size:,} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=100, help="a fifth for the large ones")
    replications = parser.parse_args().replications
    print(
        "| Study | Datasets | Workers | Time (s) | Worker seconds a dataset | Memory (MB) "
        "| Failed cells |\n|---" + "|--:" * 6 + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        row("`fikis_oshima2017`", "fikis_oshima2017", replications, 2, folder)
        for n_per_group, n_items in [(1000, 100), (25_000, 30)]:
            study = Path(folder, "large.toml")
            study.write_text(LARGE_STUDY.format(n_per_group=n_per_group, n_items=n_items))
            name = f"Its methods at 2 x {n_per_group:,} x {n_items}"
            row(name, str(study), max(replications // 5, 1), 2, folder)


if __name__ == "__main__":
    main()
