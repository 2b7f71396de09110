"""Combining stores that were run separately."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np
import xarray as xr

from difsim.errors import DifsimError
from difsim.status import Status
from difsim.store import reading
from difsim.store.agreement import agree
from difsim.store.manifest import Manifest
from difsim.store.metadata import read_manifest
from difsim.store.pages import Values
from difsim.store.union import Conflict, unite
from difsim.store.variables import STATUS, VARIABLES
from difsim.store.writer import drafting, is_vacant


def merge(stores: Iterable[str | PathLike[str]], out: str | PathLike[str]) -> xr.Dataset:
    """Copy the cells of several stores into a new one, and return its dataset.

    The stores may differ in conditions, methods and replications, and must agree wherever they
    overlap. They are left as they are.
    """
    listed = [stores] if isinstance(stores, str | PathLike) else stores
    sources = {path: read_manifest(path) for path in (Path(s).expanduser() for s in listed)}
    if len(sources) < 2:
        raise DifsimError("Name at least two different stores to merge.")
    target = Path(out).expanduser().resolve()
    if not is_vacant(target):
        raise DifsimError(f"{out} exists. A merge makes a new store, so give a new path.")
    manifest = _unite_all(sources)
    layout = manifest.layout
    positions = {path: {c: i for i, c in enumerate(m.planned)} for path, m in sources.items()}
    with drafting(target, manifest) as writer:
        for position, (condition, planned) in enumerate(manifest.planned.items()):
            for page, rows in layout.pages(position, planned):
                arrays = {variable.name: layout.blank(variable) for variable in VARIABLES}
                start = rows.start % layout.chunks["replication"]
                window = {name: array[start:][: len(rows)] for name, array in arrays.items()}
                for path, source in sources.items():
                    if condition not in source.planned:
                        continue
                    values = _read(path, source, positions[path][condition], rows)
                    if not _overlay(window, values, [*map(manifest.labels.index, source.labels)]):
                        raise DifsimError(
                            f"{path} and an earlier store have different results for the same "
                            f"cells, at {manifest.study.conditions[condition]}. Leave one out."
                        )
                if arrays["status"].any():
                    writer.write(layout.encode(page, arrays, set()))
    return reading.open(target)


def _unite_all(sources: dict[Path, Manifest]) -> Manifest:
    (first, manifest), *others = sources.items()
    for path, other in others:
        try:
            if other.revision != manifest.revision:
                raise Conflict("its cells were computed differently, by another version of difsim")
            manifest = unite(manifest, other, cross_fixed=True)
        except Conflict as conflict:
            raise DifsimError(f"{first} cannot be merged with {path}: {conflict}.") from None
    return manifest


def _read(path: Path, source: Manifest, condition: int, rows: range) -> Values:
    # The status first, so that a store which is being written has values for all that it claims.
    return {v.name: source.layout.read_rows(path, condition, rows, v) for v in VARIABLES[::-1]}


def _overlay(page: Values, values: Values, methods: list[int]) -> bool:
    """Copy a source's cells onto a page. Return False if they contradict what is there."""
    old, new = page["status"][:, methods], values["status"]
    had, has = (~np.isin(status, [Status.NOT_RUN, Status.ERROR]) for status in (old, new))
    taken = (new != STATUS.fill) & ~had
    for variable in VARIABLES:
        source, target = values[variable.name], page[variable.name]
        if "item" in variable.dims:
            target = target[..., : source.shape[-1]]
        if "method" not in variable.dims:
            if not agree(variable, target, source):
                return False
            target[taken.any(axis=1)] = source[taken.any(axis=1)]
            continue
        if not agree(variable, target[:, methods][had & has], source[had & has]):
            return False
        rows, columns = taken.nonzero()
        target[rows, np.take(methods, columns)] = source[taken]
    return True
