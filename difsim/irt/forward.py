"""Cheap overstatements of the Wald statistics along a growing anchor."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from difsim.batch import Floats, Ints
from difsim.irt.constraints import Constraints
from difsim.irt.differences import anchored_pairs, contrast
from difsim.irt.fits import Fit, invert
from difsim.irt.items import ItemModel
from difsim.irt.newton import foresee


def forward_bounds(
    model: ItemModel, separate: Fit, order: Ints
) -> Iterator[tuple[Ints, tuple[Floats, ...]]]:
    return iter(())
