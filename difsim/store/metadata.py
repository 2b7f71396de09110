"""A store's Zarr metadata and coordinates: everything but its cells."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from difsim.errors import DifsimError
from difsim.store.manifest import FORMAT, Manifest
from difsim.store.pages import COMPRESSION
from difsim.store.variables import VARIABLES

ROOT = "zarr.json"

_FLAT_KEYS: Any = {"name": "default", "separator": "."}  # quotas on clusters count directories
_INTEGER_KEYS: Any = {"name": "v2", "separator": "."}
_COORDINATE_CHUNK = {"condition": 1000, "replication": 100_000, "method": 1000, "item": 1000}


def read_manifest(path: Path) -> Manifest:
    """The manifest of the store at this path."""
    if not path.exists():
        raise DifsimError(f"There is no store at {path}. `difsim run STUDY` makes one.")
    try:
        attrs = json.loads((path / ROOT).read_bytes())["attributes"]
        written_format = attrs["difsim_format"]
    except PermissionError as error:
        raise DifsimError(f"Cannot read {path}: {error.strerror}.") from None
    except (OSError, ValueError, KeyError, TypeError):
        raise DifsimError(f"{path} is not a difsim store. Give another path.") from None
    if written_format > FORMAT:
        raise DifsimError(
            f"{path} has format {written_format}, and this difsim reads up to {FORMAT}. "
            "Upgrade difsim."
        )
    return Manifest.from_attrs(attrs)


def metadata_files(manifest: Manifest) -> dict[str, bytes]:
    """The files that describe a store, by key, with the root's last.

    The root repeats every array's shape, and readers go by it. Coordinates only grow, within
    chunks of a fixed size. So a store changes shape at the instant that its root is replaced.
    """
    layout, files = manifest.layout, dict[str, Any]()
    levels = [manifest.study.conditions[condition] for condition in manifest.planned]
    group = zarr.create_group(
        files, attributes=manifest.attrs() | {"coordinates": " ".join(levels[0])}
    )
    _add_coordinate(group, "condition", "condition", np.arange(len(levels)))
    _add_coordinate(group, "replication", "replication", np.arange(layout.sizes["replication"]))
    _add_coordinate(group, "method", "method", manifest.labels)
    _add_coordinate(group, "item", "item", np.arange(layout.sizes["item"]) + 1)
    for key in levels[0]:
        _add_coordinate(group, key, "condition", [level[key] for level in levels])
    for variable in VARIABLES:
        group.create_array(
            variable.name,
            shape=tuple(layout.sizes[dim] for dim in variable.dims),
            chunks=tuple(layout.chunks[dim] for dim in variable.dims),
            dtype=variable.dtype,
            fill_value=variable.fill,
            compressors=BloscCodec(shuffle="shuffle", **COMPRESSION),
            dimension_names=variable.dims,
            chunk_key_encoding=_FLAT_KEYS,
            attributes={"long_name": variable.holds, **variable.attrs},
        )
    with warnings.catch_warnings():
        # Zarr warns on writing this, and xarray warns on opening a store without it.
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(group.store)
    return {key: files[key].to_bytes() for key in sorted(files, key=lambda key: key == ROOT)}


def _add_coordinate(group: zarr.Group, name: str, dim: str, labels: Any) -> None:
    values = np.asarray(labels)
    array = group.create_array(
        name,
        shape=values.shape,
        chunks=(_COORDINATE_CHUNK[dim],),
        dtype=str if values.dtype.kind == "U" else values.dtype,
        dimension_names=[dim],
        # A new level can turn integers into reals, which must not replace the old root's chunk.
        chunk_key_encoding=_INTEGER_KEYS if values.dtype.kind == "i" else _FLAT_KEYS,
        config={"write_empty_chunks": True},
    )
    array[:] = values
