"""What a worker does."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import ThreadpoolController

from difsim import cells
from difsim.store.pages import Layout, Piece, Values, stage


@dataclass
class Parcel:
    """A computed piece, in the one of three forms that leaves the driver least to do."""

    piece: Piece
    seconds: float
    errors: dict[str, str]
    sees_store: bool
    staged: dict[str, str] = field(default_factory=dict)  # whole chunks, in the store's spool
    encoded: dict[str, bytes] = field(default_factory=dict)  # whole chunks, with no shared disk
    values: Values = field(default_factory=dict)  # part of a chunk


@dataclass(frozen=True)
class Task:
    """Pieces to compute, and what is needed to prepare them for the store."""

    blocks: dict[Piece, cells.Block]
    layout: Layout
    spool: Path

    def __call__(self) -> list[Parcel]:
        # An inherited OMP_NUM_THREADS would override the limit that Dask sets.
        with _thread_pools().limit(limits=1):
            return [self._compute(piece, block) for piece, block in self.blocks.items()]

    def _compute(self, piece: Piece, block: cells.Block) -> Parcel:
        start = time.perf_counter()
        results = cells.compute(block)
        parcel = Parcel(
            piece, time.perf_counter() - start, results.errors, os.access(self.spool, os.W_OK)
        )
        if not self.layout.fills_its_chunks(piece):
            parcel.values = results.values
            return parcel
        parcel.encoded = self.layout.pack(piece, results.values)
        with suppress(OSError):  # the spool is out of reach or full, so the driver must try
            parcel.staged, parcel.encoded = stage(parcel.encoded, self.spool), {}
        return parcel


@cache
def software() -> str:
    """What the driver and its workers must share. numpy's streams may change with a release."""
    numpy = ".".join(version("numpy").split(".")[:2])
    return f"difsim {version('difsim')} (revision {cells.REVISION}) with numpy {numpy}"


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
