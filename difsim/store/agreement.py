"""Whether two computations of the same cells agree."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from difsim import cells
from difsim.design import Function
from difsim.status import Status
from difsim.store.manifest import Manifest
from difsim.store.pages import Piece
from difsim.store.variables import STATUS, VARIABLES, Variable


def agree(variable: Variable, first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Compare the values that both know, since a store may be older than a variable.

    Real numbers may differ in their last digits from one processor to another.
    """
    known = [~np.isnan(values) & (values != variable.fill) for values in (first, second)]
    both = known[0] & known[1]
    return np.allclose(first[both], second[both], rtol=1e-3, atol=1e-3)


def is_reproducible(path: Path, stored: Manifest, functions: Sequence[Function]) -> bool:
    """Whether this version computes what the store holds, by its revision and by trying.

    The trial, of one dataset for each model and generator, also catches a change in numpy's random
    streams, or in what the user's ``functions`` import.
    """
    if stored.revision != cells.REVISION:
        return False
    manifest = stored.with_code(functions)
    layout, tried = manifest.layout, set()
    without_code = {f.name for f in stored.study.functions.generators if f not in functions}
    # Backwards, since a study's first condition seldom has DIF.
    for position, (condition, planned) in reversed([*enumerate(manifest.planned.items())]):
        kind = condition.model, condition.generator
        for page, rows in layout.pages(position, planned):
            if kind in tried or condition.generator in without_code:
                break
            ok = layout.read_rows(path, position, rows, STATUS) == Status.OK
            if ok.any():
                row = int(ok.sum(axis=1).argmax())
                piece = Piece(page, rows[row : row + 1], tuple(np.flatnonzero(ok[row]).tolist()))
                if not _recomputes(path, manifest, piece):
                    return False
                tried.add(kind)
    return True


def _recomputes(path: Path, manifest: Manifest, piece: Piece) -> bool:
    fresh = cells.compute(manifest.block(piece)).values
    ran = fresh["status"][0] != Status.ERROR  # an exception says nothing of the values
    for variable in VARIABLES:
        old = manifest.layout.read_rows(path, piece.page.condition, piece.replications, variable)
        new = fresh[variable.name]
        if "method" in variable.dims:
            old, new = old[:, list(piece.methods)][:, ran], new[:, ran]
        if not agree(variable, old[..., : new.shape[-1]], new):
            return False
    return True
