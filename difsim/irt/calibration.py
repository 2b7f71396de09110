"""What an IRT model offers to the item tests."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from difsim.batch import Batched, Floats, Ints, Mask, Record
from difsim.design import Effect
from difsim.status import Status


@dataclass(frozen=True)
class Contrasts(Batched):
    """Focal minus reference item parameters, on a common scale.

    An item has up to p parameters: its difficulties where the slopes are 1, otherwise its slope and
    then its intercepts. One that it lacks has a NaN difference, and so has an item that a fit does
    not contrast, or could not estimate.
    """

    difference: Floats  # (datasets, ..., items, p)
    covariance: Floats  # (datasets, ..., items, p, p), of the difference
    uncorrelated: Floats  # the same, without the covariance between the groups
    estimate: Floats  # (datasets, ..., items), the difference in difficulty, or mean threshold
    se: Floats  # its standard error
    status: Ints  # (datasets,)

    @classmethod
    def blank(cls, shape: tuple[int, ...], p: int) -> Self:
        difference, covariance, uncorrelated, estimate, se = (
            np.full(shape + tail, np.nan) for tail in [(p,), (p, p), (p, p), (), ()]
        )
        status = np.full(shape[0], Status.OK, np.int8)
        return cls(difference, covariance, uncorrelated, estimate, se, status)


@dataclass(frozen=True)
class Separate(Batched):
    """Each group's item parameters on a scale of its own, in the order of `Contrasts`.

    An untestable item's parameters, and those that an item lacks, are NaN, with covariances of 0.
    """

    parameters: Floats  # (datasets, groups, items, p)
    covariance: Floats  # (datasets, groups * items * p, groups * items * p)
    status: Ints

    def differences(self) -> tuple[Floats, Floats]:
        """Focal minus reference parameters, as (datasets, items * p), and their covariance."""
        difference = (self.parameters[:, 1] - self.parameters[:, 0]).reshape(len(self), -1)
        size = difference.shape[1]
        half = self.covariance[:, size:] - self.covariance[:, :size]
        return difference, half[..., size:] - half[..., :size]


class Calibration(Protocol):
    """A model fitted to a batch of datasets.

    ``rows`` picks datasets from the batch, and ``anchor`` is a (rows, items) mask that holds at
    least one item, all testable. A result depends on its dataset and anchor alone, to the last
    bit: never on the rest of the batch, nor on what was asked before.
    """

    @property
    def testable(self) -> Mask:
        """The (datasets, items) that the model can estimate in both groups."""

    def separate(self, rows: Ints) -> Separate:
        """Fit the groups with no anchor."""

    def anchored(self, rows: Ints, anchor: Mask) -> Contrasts:
        """Contrast the other items, with the anchor equal across groups."""

    def anchors_in_turn(self, rows: Ints, anchor: Mask) -> Contrasts:
        """Contrast each anchor item, with the rest of the anchor (one item or more) equal."""

    def linked(self, rows: Ints, anchor: Mask) -> Contrasts:
        """Contrast every item, with the focal mean and variance fixed at the anchored fit's."""

    def single_anchors(self, rows: Ints) -> Contrasts:
        """At [dataset, l, j], contrast item j with item l as the only anchor."""

    def forward_bounds(self, rows: Ints, order: Ints) -> Contrasts | None:
        """At [dataset, m, j], overstate item j's contrast with ``order[:, :m + 1]`` as the anchor.

        Every Wald statistic from these is at least the anchored fit's, or is NaN. A model with no
        cheap bound returns None.
        """


@dataclass(frozen=True)
class ChiSquares(Batched):
    """A statistic for each (dataset, item), or NaN. Only a score test fills in the estimates."""

    statistic: Floats
    df: Floats
    estimate: Floats  # one Newton step from no DIF
    se: Floats
    status: Ints

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> Self:
        statistic, df, estimate, se = np.full((4, *shape), np.nan)
        return cls(statistic, df, estimate, se, np.full(shape[0], Status.OK, np.int8))


class NestedFits(Protocol):
    """Compares fits with and without an item equal across groups, the rest of the anchor being so.

    Each of the (rows, items) ``studied`` is taken by itself, and may lie in the anchor or outside.
    Non-uniform DIF frees the slope after the intercepts; uniform DIF frees the intercepts alone.
    """

    def likelihood_ratios(
        self, rows: Ints, anchor: Mask, studied: Mask, effect: Effect
    ) -> ChiSquares:
        """Twice the rise in the log-likelihood, with any prior, when the item is freed."""

    def scores(self, rows: Ints, anchor: Mask, studied: Mask, effect: Effect) -> ChiSquares:
        """The same rise as the gradient and information of the tighter fit foretell it."""


def copy_items(target: Record, rows: Ints, items: Ints | int, source: Record, at: Ints) -> None:
    """Copy each item's result from dataset ``at`` to dataset ``rows``, and any failure with it."""
    for name, values in vars(source).items():
        if name == "status":
            np.maximum.at(vars(target)[name], rows, values[at])
        else:
            vars(target)[name][rows, items] = values[at, items]


def each_anchor_item(calibration: Calibration, rows: Ints, anchor: Mask, p: int) -> Contrasts:
    """``anchors_in_turn``, by anchoring on all but one item at a time."""
    result = Contrasts.blank(anchor.shape, p)
    n_items, pairs = anchor.shape[1], np.argwhere(anchor)
    # Every (dataset, item) is a fit. They go in batches whose matrices stay in the cache.
    size = max(1, 100_000 // (p * n_items) ** 2)
    for start in range(0, len(pairs), size):
        held, items = pairs[start : start + size].T
        rest = anchor[held] & (np.arange(n_items) != items[:, None])
        copy_items(
            result, held, items, calibration.anchored(rows[held], rest), np.arange(len(held))
        )
    return result
