"""A dry run: what a study would cost, and the script of its jobs."""

import time
from dataclasses import replace
from os import PathLike

import numpy as np
from dask.utils import format_bytes, format_time
from threadpoolctl import threadpool_limits

from difsim import cells
from difsim.execute.jobs import MAX_JOBS, jobs_wanted
from difsim.execute.profile import Profile
from difsim.execute.request import Request, check_count
from difsim.store.manifest import Manifest
from difsim.store.metadata import read_manifest
from difsim.store.pages import Piece
from difsim.store.writer import is_vacant
from difsim.study import Study

TRIALS = 8
TRIAL_SECONDS = 0.3


def dry_run(
    study: Study | str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    cluster: str | PathLike[str] | None = None,
    max_jobs: int | None = None,
    first_replication: int = 0,
) -> str:
    """Describe what `run` would do, from a few timed datasets. Nothing is written or submitted."""
    request = Request.of(study, out, first_replication)
    check_count("max_jobs", max_jobs, 1, 10_000)
    profile = None if cluster is None else Profile.load(cluster)
    stored = request.cells if is_vacant(request.path) else read_manifest(request.path)
    manifest, pieces = request.against(stored)
    if not pieces:
        return f"{request.path} has every cell already."
    request.check_extensible(stored)
    n_cells = np.array([piece.n_cells for piece in pieces])
    # Evenly spaced through the cells, so that their mean stands for the whole.
    marks = (np.arange(TRIALS) + 0.5) / TRIALS * n_cells.sum()
    chosen, weights = np.unique(np.searchsorted(n_cells.cumsum(), marks), return_counts=True)
    with threadpool_limits(1):
        trials = [_try(manifest, pieces[index]) for index in chosen]
    seconds, size = np.average(trials, axis=0, weights=weights) * n_cells.sum()
    lines = [
        f"Cells to compute: {n_cells.sum():,}",
        f"Estimated time: {seconds / 3600:.3g} core-hours ({format_time(seconds)} on one core)",
        f"Estimated store size: {format_bytes(int(size))} more in {request.path}",
    ]
    if profile:
        n_jobs = jobs_wanted(profile, seconds, max_jobs or MAX_JOBS)
        script = profile.example(request.path).job_script().rstrip()
        lines += [f"Jobs at a time: {n_jobs}, each with this script:", "", script]
    return "\n".join(lines)


def _try(manifest: Manifest, piece: Piece) -> tuple[float, float]:
    """The seconds and the stored bytes of one cell, from as many datasets as are quickly done."""
    count = 1
    while True:
        trial = replace(piece, replications=piece.replications[:count])
        start = time.perf_counter()
        values = cells.compute(manifest.block(trial)).values
        seconds = time.perf_counter() - start
        # The first dataset also pays for warming up, so it stands alone only if it is slow.
        if seconds > TRIAL_SECONDS * (10 if count == 1 else 1) or trial == piece:
            break
        count *= 4
    # Chunks that fit the trial exactly, since a blank remainder would count as its bytes.
    layout = replace(manifest.layout, chunks=manifest.chunks | {"replication": count})
    files = layout.pack(replace(trial, replications=range(len(trial.replications))), values)
    return seconds / trial.n_cells, sum(map(len, files.values())) / trial.n_cells
