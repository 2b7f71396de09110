"""From Rasch fits, by marginal or conditional likelihood, to the contrasts of the items.

Each group's difficulties β have an origin of their own. Items are equal across groups when they
share one value of d = β_focal - β_reference, so item j's DIF is d_j - d_a for any anchor item a.
The uncorrelated variance is that of Craig's scale, where the first anchor item is 0.
"""

from abc import ABC, abstractmethod

import numpy as np

from difsim.batch import Floats, Ints, Mask, by_group
from difsim.irt.calibration import Contrasts, Separate, each_anchor_item
from difsim.irt.rasch_fit import Constraints, Fit

SIGN = np.array([-1.0, 1.0])[:, None, None]  # focal minus reference


class DifficultyCalibration(ABC):
    """See `difsim.irt.calibration.Calibration`. A group's parameters lead with its difficulties.

    ``refit`` and ``climb`` take rows that are ``alike``.
    """

    def __init__(self, testable: Mask, unanchored: Fit, kinds: Ints) -> None:
        self.testable, self.n_items = testable, testable.shape[1]
        self.unanchored, self.kinds = unanchored, kinds

    @abstractmethod
    def refit(self, rows: Ints, constraints: Constraints) -> Fit:
        """Fit under constraints, from the separate fits."""

    @abstractmethod
    def climb(self, rows: Ints, parameters: Floats) -> tuple[Floats, Floats]:
        """The (rows,) log-likelihood, up to a constant, and its (rows, groups, ...) gradient."""

    @abstractmethod
    def linked(self, rows: Ints, anchor: Mask) -> Contrasts: ...

    def forward_bounds(self, rows: Ints, order: Ints) -> Contrasts | None:
        return None

    def separate(self, rows: Ints) -> Separate:
        testable, k = self.testable[rows, None], self.n_items
        difficulty = np.where(testable, self.unanchored.parameters[rows, :, :k], np.nan)
        within = self.unanchored.curvature.free[rows, :, :k, :k]
        covariance = np.zeros((len(rows), 2 * k, 2 * k))
        covariance[:, :k, :k], covariance[:, k:, k:] = (
            within * testable[..., None] * testable[:, None]
        ).swapaxes(0, 1)
        return Separate(difficulty[..., None], covariance, self.unanchored.status[rows])

    def anchored(self, rows: Ints, anchor: Mask) -> Contrasts:
        def contrast(group: Ints) -> Contrasts:
            k = self.n_items
            fit = self.refit(rows[group], self.equal(anchor[group]))
            first = anchor[group].argmax(axis=1)[:, None, None]
            difficulty = from_item(fit.parameters[..., :k], first)
            leverage = from_item(fit.curvature.leverage[..., :k], first[..., None])
            gain = fit.curvature.precision[:, None] @ leverage
            within = contrast_variances(fit.curvature.free[..., :k, :k], first)[:, :, 0]
            within -= np.einsum("dgcj,dgcj->dgj", leverage, gain)
            between = -np.einsum("dcj,dcj->dj", leverage[:, 0], gain[:, 1])
            tested = self.testable[rows[group]] & ~anchor[group]
            return contrasts(difficulty, within, between, tested, fit.status)

        return by_group(self.alike(rows, anchor), contrast)

    def anchors_in_turn(self, rows: Ints, anchor: Mask) -> Contrasts:
        return each_anchor_item(self, rows, anchor, p=1)

    def single_anchors(self, rows: Ints) -> Contrasts:
        """One anchor item only sets the scale, so the separate fits hold every such fit."""
        k = self.n_items
        difficulty = self.unanchored.parameters[rows, :, :k]
        covariance = self.unanchored.curvature.free[rows, :, :k, :k]
        variance = np.einsum("...jj->...j", covariance)
        # Exactly symmetric, so that two items' statistics against each other tie.
        within = (variance[..., None, :] + variance[..., None]) - (covariance + covariance.mT)
        testable = self.testable[rows]
        tested = testable[:, None] & testable[..., None] & ~np.eye(k, dtype=bool)
        difficulty = difficulty[..., None, :] - difficulty[..., None]
        return contrasts(difficulty, within, 0.0, tested, self.unanchored.status[rows])

    def equal(self, anchor: Mask) -> Constraints:
        """The constraints that hold the anchor equal across groups."""
        length = anchor.sum(axis=1, keepdims=True)
        items = np.argsort(~anchor, axis=1, kind="stable")[:, : _padded(length).max()]
        padded = np.where(np.arange(items.shape[1]) < length, items, items[:, :1])
        return equalities(padded, self.unanchored.parameters.shape[-1])

    def alike(self, rows: Ints, anchor: Mask) -> Ints:
        """Datasets are fitted together if their arrays have one shape, whatever the batch."""
        return self.kinds[rows] + 100 * _padded(anchor.sum(axis=1))


def _padded(length: Ints) -> Ints:
    return np.where(length <= 4, 4, -(-length // 10) * 10)


def equalities(items: Ints, n_parameters: int) -> Constraints:
    """Require each of the (datasets, m) items to have the d of the first."""
    picks = (items[..., None] == np.arange(n_parameters)) * 1.0
    matrix = SIGN * (picks[:, 1:] - picks[:, :1])[:, None]
    return Constraints(matrix, np.zeros((len(items), items.shape[1] - 1)))


def from_item(values: Floats, item: Ints) -> Floats:
    return values - np.take_along_axis(values, item, axis=-1)


def contrast_variances(covariance: Floats, items: Ints) -> Floats:
    """Var(β_j - β_a), as (datasets, groups, a, j), for the (datasets, 1, a) items."""
    variance = np.einsum("...jj->...j", covariance)
    with_item = covariance[np.arange(len(items))[:, None, None], np.arange(2)[:, None], items]
    return variance[:, :, None] + np.take_along_axis(variance, items, -1)[..., None] - 2 * with_item


def contrasts(
    difficulty: Floats, within: Floats, between: Floats | float, tested: Mask, status: Ints
) -> Contrasts:
    """Contrasts from each group's difficulties and their variances, with groups on axis 1."""
    uncorrelated = within[:, 0] + within[:, 1]
    variance = uncorrelated - 2 * between
    known = np.where(tested & (variance > 0) & (uncorrelated > 0), 1.0, np.nan)
    estimate, variance = (difficulty[:, 1] - difficulty[:, 0]) * known, variance * known
    return Contrasts(
        difference=estimate[..., None].copy(),
        covariance=variance[..., None, None],
        uncorrelated=(uncorrelated * known)[..., None, None],
        estimate=estimate,
        se=np.sqrt(variance),
        status=status,
    )
