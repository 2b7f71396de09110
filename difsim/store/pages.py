"""Pages: the chunks, of every variable, that hold a run of one condition's replications.

Chunks are encoded here and not through Zarr's arrays, so that a worker can prepare them without
opening the store, and so that a page goes from prepared to stored by renaming alone.
"""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from numcodecs import Blosc
from numpy.typing import NDArray

from difsim.errors import DifsimError
from difsim.store.variables import VARIABLES, Variable

Values = dict[str, NDArray[Any]]  # by the variable's name, without the condition axis

COMPRESSION: dict[str, Any] = {"cname": "lz4", "clevel": 5}
_BLOSC = Blosc(shuffle=Blosc.SHUFFLE, **COMPRESSION)


class Page(NamedTuple):
    """A position on the grid of chunks."""

    condition: int
    number: int


@dataclass(frozen=True)
class Piece:
    """Cells within one page, by their positions in the store."""

    page: Page
    replications: range
    methods: tuple[int, ...]

    @property
    def n_cells(self) -> int:
        return len(self.replications) * len(self.methods)


@dataclass(frozen=True)
class Layout:
    """The size of each dimension, and of a chunk along it."""

    sizes: Mapping[str, int]
    chunks: Mapping[str, int]

    def pages(self, condition: int, replications: range) -> Iterator[tuple[Page, range]]:
        """The pages that these replications lie in, each with its share of them."""
        length, start = self.chunks["replication"], replications.start
        while start < replications.stop:
            stop = min((start // length + 1) * length, replications.stop)
            yield Page(condition, start // length), range(start, stop)
            start = stop

    def replications(self, page: Page) -> range:
        length = self.chunks["replication"]
        return range(self.sizes["replication"])[page.number * length :][:length]

    def fills_its_chunks(self, piece: Piece) -> bool:
        """Whether the piece shares no chunk with another cell."""
        width = self.chunks["method"]
        touched = {method // width for method in piece.methods}
        sharing = sum(method // width in touched for method in range(self.sizes["method"]))
        return piece.replications == self.replications(piece.page) and sharing == len(piece.methods)

    def blank(self, variable: Variable) -> NDArray[Any]:
        """An unwritten page of a variable, padded to whole chunks."""
        shape = [self._n_chunks(dim) * self.chunks[dim] for dim in variable.dims[2:]]
        return np.full((self.chunks["replication"], *shape), variable.fill, variable.dtype)

    def read(self, store: Path, page: Page, variable: Variable) -> NDArray[Any]:
        """A stored page of a variable, padded to whole chunks."""
        array = self.blank(variable)
        for key, chunk in self._chunks(page, variable, array):
            try:
                encoded = (store / key).read_bytes()
            except FileNotFoundError:
                continue
            try:
                chunk[...] = np.frombuffer(_BLOSC.decode(encoded), array.dtype).reshape(chunk.shape)
            except (RuntimeError, ValueError):
                raise DifsimError(
                    f"{store / key} is damaged. Restore it from a copy, or delete it and the "
                    f"files status/c.{page.condition}.{page.number}.* and run the study again."
                ) from None
        return array

    def read_rows(
        self, store: Path, condition: int, replications: range, variable: Variable
    ) -> NDArray[Any]:
        """A variable's stored values for these replications, without padding."""
        window = [slice(self.sizes[dim]) for dim in variable.dims[2:]]
        length = self.chunks["replication"]
        return np.concatenate(
            [
                self.read(store, page, variable)[rows.start % length :, *window][: len(rows)]
                for page, rows in self.pages(condition, replications)
            ]
        )

    def place(self, piece: Piece, values: Values, arrays: Values) -> None:
        """Copy a piece's values, in which NaN is unknown, into its page's arrays."""
        start = piece.replications.start % self.chunks["replication"]
        for variable in VARIABLES:
            new = values[variable.name]
            index: list[Any] = [slice(start, start + len(new))]
            if "method" in variable.dims:
                index.append(list(piece.methods))
            if "item" in variable.dims:
                index.append(slice(new.shape[-1]))
            arrays[variable.name][tuple(index)] = np.where(np.isnan(new), variable.fill, new)

    def encode(self, page: Page, arrays: Values, methods: set[int]) -> dict[str, bytes]:
        """The chunks that hold these methods (or all), by key, in the order of writing."""
        return {
            key: _BLOSC.encode(np.ascontiguousarray(chunk))
            for variable in VARIABLES
            for key, chunk in self._chunks(page, variable, arrays[variable.name], methods)
        }

    def pack(self, piece: Piece, values: Values) -> dict[str, bytes]:
        """The files of a piece that has its chunks to itself."""
        arrays = {variable.name: self.blank(variable) for variable in VARIABLES}
        self.place(piece, values, arrays)
        return self.encode(piece.page, arrays, set(piece.methods))

    def _n_chunks(self, dim: str) -> int:
        return math.ceil(self.sizes[dim] / self.chunks[dim])

    def _chunks(
        self, page: Page, variable: Variable, array: NDArray[Any], methods: set[int] | None = None
    ) -> Iterator[tuple[str, NDArray[Any]]]:
        """Each chunk's key, and its view of the page's array."""
        dims = variable.dims[2:]
        grid = {dim: list(range(self._n_chunks(dim))) for dim in dims}
        if methods and "method" in grid:
            grid["method"] = sorted({method // self.chunks["method"] for method in methods})
        for position in product(*grid.values()):
            window = [
                slice(i * self.chunks[dim], (i + 1) * self.chunks[dim])
                for dim, i in zip(dims, position, strict=True)
            ]
            yield f"{variable.name}/c." + ".".join(map(str, page + position)), array[:, *window]


def stage(files: Mapping[str, bytes], folder: Path) -> dict[str, str]:
    """Write files under unique names in an existing folder, and return those names by key."""
    prefix = uuid4().hex
    names = {key: f"{prefix}.{number}" for number, key in enumerate(files)}
    for key, name in names.items():
        with (folder / name).open("wb") as file:
            file.write(files[key])
            file.flush()
            os.fsync(file.fileno())  # or a crash of the machine could leave a status without data
    return names
