"""Opening a store, and asking a dataset about its study."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np
import xarray as xr

from difsim.cells import Block
from difsim.design import Function
from difsim.errors import DifsimError, suggest
from difsim.status import Status
from difsim.store.manifest import Manifest
from difsim.store.metadata import read_manifest
from difsim.store.pages import Page, Piece
from difsim.store.variables import STATUS, VARIABLES
from difsim.study import Study
from difsim.study.functions import require_code


def open(path: str | PathLike[str]) -> xr.Dataset:
    """Open a store lazily, whether it is finished, interrupted or being written.

    The dataset holds the cells that were finished at this moment. All else reads as NaN.
    """
    path = Path(path).expanduser().absolute()
    read_manifest(path)
    ds = xr.open_zarr(path, consolidated=True)
    for coordinate in ds.coords.values():
        coordinate.load()
    status = _read_status(path, ds)
    ds["status"] = status.chunk(ds.status.chunksizes)
    # A page's status is stored last, so an interrupted writer can leave values ahead of it.
    unfinished = any((status == code).any() for code in (Status.NOT_RUN, Status.ERROR))
    codes = ds.status.variable
    finished = (codes != Status.NOT_RUN.value) & (codes != Status.ERROR.value)
    for variable in VARIABLES:
        if variable.name not in ds:  # the store is older than the variable
            sizes = {dim: ds.sizes[dim] for dim in variable.dims}
            ds[variable.name] = xr.Variable((), np.float32("nan")).chunk().set_dims(sizes)
        elif unfinished and variable is not STATUS and "method" in variable.dims:
            ds[variable.name] = ds[variable.name].variable.where(finished)
    return ds


def _read_status(path: Path, ds: xr.Dataset) -> xr.DataArray:
    layout = Manifest.from_attrs(ds.attrs).layout
    status = np.empty(ds.status.shape, STATUS.dtype)
    for condition in range(len(status)):
        status[condition] = layout.read_rows(path, condition, range(status.shape[1]), STATUS)
    return xr.DataArray(status, dims=STATUS.dims, attrs=ds.status.attrs)


def study_of(ds: xr.Dataset) -> Study:
    """The study that spans every run into the store.

    Its conditions need not be in the dataset's order, and after a merge may be more.
    """
    return Manifest.from_attrs(ds.attrs).study


def factors(ds: xr.Dataset) -> tuple[str, ...]:
    """The coordinates along ``condition`` that are crossed, in the study's order."""
    return study_of(ds).factors


def planned(ds: xr.Dataset) -> xr.DataArray:
    """Whether each (condition, replication) was asked for. Only such a cell can be missing.

    A run may start past replication 0, and a target precision gives each condition its own end.
    """
    ranges = list(Manifest.from_attrs(ds.attrs).planned.values())
    start = ds.condition.copy(data=np.array([r.start for r in ranges])[ds.condition.values])
    stop = ds.condition.copy(data=np.array([r.stop for r in ranges])[ds.condition.values])
    return (start <= ds.replication) & (stop > ds.replication)


def errors_of(ds: xr.Dataset) -> dict[str, str]:
    """For each method that has cells with the status ``error``, an exception that it raised."""
    errors = Manifest.from_attrs(ds.attrs).errors
    return {
        label: error
        for label, error in errors.items()
        if label in ds.indexes["method"]
        and (ds.status.sel({"method": label}) == Status.ERROR.value).any()
    }


def block_of(
    ds: xr.Dataset,
    condition: int,
    replication: int,
    method: str,
    functions: Iterable[Function] = (),
) -> Block:
    """The block that computes one cell, given by its labels, with the user's ``functions``."""
    manifest = Manifest.from_attrs(ds.attrs).with_code(functions)
    for dim, label in (("condition", condition), ("replication", replication)):
        if label not in range(size := manifest.layout.sizes[dim]):
            raise DifsimError(f"There is no {dim} {label}; they run from 0 to {size - 1}.")
    if method not in manifest.labels:
        raise DifsimError(f"The store has no method {method!r}. {suggest(method, manifest.labels)}")
    page = Page(condition, replication // manifest.chunks["replication"])
    block = manifest.block(
        Piece(page, range(replication, replication + 1), (manifest.labels.index(method),))
    )
    require_code(block.functions)
    return block
