"""Running a study into a store."""

from contextlib import nullcontext
from os import PathLike
from pathlib import Path

import xarray as xr
from distributed import Client

from difsim import store
from difsim.errors import DifsimError
from difsim.execute import pools
from difsim.execute.backlog import Backlog, missing
from difsim.execute.dispatch import Dispatcher
from difsim.execute.display import Display
from difsim.store.manifest import Manifest
from difsim.store.union import Conflict, unite
from difsim.store.writer import writing
from difsim.study import Study


def run(
    study: Study | str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    client: Client | None = None,
    workers: int | None = None,
    cells_per_task: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Compute the cells of a study that the store lacks, and return the store's dataset."""
    stem = "study" if isinstance(study, Study) else Path(study).stem
    path = Path(out or f"{stem}.zarr").expanduser().resolve()
    study = study if isinstance(study, Study) else Study.load(study)
    asked = Manifest.new(study, range(study.replications))
    display = Display(quiet=not progress)
    with writing(path, asked) as writer:
        try:
            manifest = unite(writer.manifest, asked)
        except Conflict as conflict:
            raise DifsimError(f"{path} holds a different study: {conflict}.") from None
        if pieces := list(missing(path, manifest, asked.planned, asked.labels)):
            writer.describe(manifest)
            source = nullcontext(pools.Pool(client)) if client else pools.local(workers)
            with display.running(), source as pool:
                backlog = Backlog(pieces, list(manifest.planned), cells_per_task)
                Dispatcher(pool, writer, display).complete(backlog)
    return store.open(path)
