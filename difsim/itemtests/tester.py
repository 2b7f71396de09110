"""What a test offers to the anchor methods, whatever the model behind it."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from difsim.batch import Batched, Floats, Ints, Mask
from difsim.status import Status


@dataclass(frozen=True)
class Tests(Batched):
    """A test of each (dataset, ..., item). An item that was not tested is NaN."""

    __test__ = False  # not for pytest

    statistic: Floats  # a chi-square
    p_value: Floats
    estimate: Floats  # positive if the item is harder for the focal group
    se: Floats
    status: Ints  # (datasets,)

    @classmethod
    def none(cls, shape: tuple[int, ...], status: Status) -> Self:
        statistic, p_value, estimate, se = np.full((4, *shape), np.nan)
        return cls(statistic, p_value, estimate, se, np.full(shape[0], status, np.int8))

    def where(self, items: Mask, other: Self) -> Self:
        """These tests for ``items``, and the other's for the rest."""
        return type(self)(
            np.where(items, self.statistic, other.statistic),
            np.where(items, self.p_value, other.p_value),
            np.where(items, self.estimate, other.estimate),
            np.where(items, self.se, other.se),
            np.maximum(self.status, other.status),
        )


class Tester(Protocol):
    """A test of a batch of datasets. The arguments are those of `Calibration`."""

    @property
    def testable(self) -> Mask:
        """The (datasets, items) that can be tested or serve as anchors."""

    def anchored(self, rows: Ints, anchor: Mask) -> Tests:
        """Test the items outside the anchor."""

    def anchors_in_turn(self, rows: Ints, anchor: Mask) -> Tests:
        """Test each anchor item against the others."""

    def linked(self, rows: Ints, anchor: Mask) -> Tests:
        """Link the scales through the anchor, and then test every item."""

    def single_anchors(self, rows: Ints) -> Tests:
        """At [dataset, l, j], test item j with item l as the only anchor."""

    def surely_unflagged(self, rows: Ints, order: Ints, alpha: float) -> Mask:
        """At [dataset, m, j], whether item j is sure to pass against ``order[:, :m + 1]``.

        False is always a safe answer.
        """
