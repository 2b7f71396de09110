"""Two-group Rasch calibration of complete data, at a cost that does not grow with the sample.

Each group's difficulties β are measured from its own mean ability. Items are equal across groups
when they share one value of d = β_focal - β_reference, so item j's DIF is d_j - d_a for any anchor
item a. The uncorrelated variance is that of Craig's scale, where the first anchor item is 0.
"""

import numpy as np

from difsim.batch import Floats, Ints, Mask, by_group
from difsim.irt.calibration import Contrasts, Separate
from difsim.irt.quadrature import fineness, standard_nodes
from difsim.irt.rasch_fit import Constraints, Fit, fit_separately, refit
from difsim.irt.rasch_likelihood import Counts
from difsim.responses import Responses
from difsim.status import Status

SIGN = np.array([-1.0, 1.0])[:, None, None]  # focal minus reference

# The quadratic approximation errs in a contrast by a multiple of the squared move from the separate
# fits, and in its standard error by a multiple of the move. The first tends to at most 1/2, since a
# logistic's third derivative is bounded by its second. Over 250,000 tests in designs of 4 to 40
# items and 15 to 25,000 people, the largest multiples were 0.63 and 0.14.
CONTRAST_ERROR = 0.75
SE_ERROR = 0.25
LONGEST_MOVE = 1.0


class RaschCalibration:
    """See `difsim.irt.calibration.Calibration`."""

    def __init__(self, responses: Responses) -> None:
        self.counts = counts = Counts.of(responses)
        self.n_items = responses.n_items
        start = counts.starting_values()
        self.fineness = fineness(start[..., -1].max(axis=1))
        self.unanchored = by_group(
            self.fineness, lambda rows: fit_separately(counts[rows], start[rows], self._nodes(rows))
        )

    @property
    def testable(self) -> Mask:
        return self.counts.testable

    def separate(self, rows: Ints) -> Separate:
        testable, k = self.testable[rows, None], self.n_items
        difficulty = np.where(testable, self.unanchored.parameters[rows, :, :-1], np.nan)
        within = self.unanchored.curvature.free[rows, :, :-1, :-1]
        covariance = np.zeros((len(rows), 2 * k, 2 * k))
        covariance[:, :k, :k], covariance[:, k:, k:] = (
            within * testable[..., None] * testable[:, None]
        ).swapaxes(0, 1)
        return Separate(difficulty[..., None], covariance, self._status(rows))

    def anchored(self, rows: Ints, anchor: Mask) -> Contrasts:
        def contrast(group: Ints) -> Contrasts:
            fit = self._fit_anchored(rows[group], anchor[group])
            first = anchor[group].argmax(axis=1)[:, None, None]
            difficulty = _from_item(fit.parameters[..., :-1], first)
            leverage = _from_item(fit.curvature.leverage[..., :-1], first[..., None])
            gain = fit.curvature.precision[:, None] @ leverage
            within = _contrast_variances(fit.curvature.free, first)[:, :, 0]
            within -= np.einsum("dgcj,dgcj->dgj", leverage, gain)
            between = -np.einsum("dcj,dcj->dj", leverage[:, 0], gain[:, 1])
            tested = self.testable[rows[group]] & ~anchor[group]
            return _contrasts(difficulty, within, between, tested, fit.status)

        return by_group(self._alike(rows, anchor), contrast)

    def anchors_in_turn(self, rows: Ints, anchor: Mask) -> Contrasts:
        nothing = np.zeros((len(rows), 2, self.n_items))
        result = _contrasts(nothing, nothing, 0.0, np.zeros_like(anchor), self._status(rows))
        for item in np.flatnonzero(anchor.any(axis=0)):
            held = np.flatnonzero(anchor[:, item])
            freed = self.anchored(rows[held], anchor[held] & (np.arange(self.n_items) != item))
            for name in ("difference", "covariance", "uncorrelated", "estimate", "se"):
                getattr(result, name)[held, item] = getattr(freed, name)[:, item]
            result.status[held] = np.maximum(result.status[held], freed.status)
        return result

    def linked(self, rows: Ints, anchor: Mask) -> Contrasts:
        def contrast(group: Ints) -> Contrasts:
            anchored = self._fit_anchored(rows[group], anchor[group])
            matrix = np.zeros((len(group), 2, 1, self.n_items + 1))
            matrix[:, 1, 0, -1] = 1
            focal_sd = np.copysign(anchored.parameters, self.unanchored.parameters[rows[group]])
            fit = self._refit(rows[group], Constraints(matrix, focal_sd[:, 1, -1:]))
            first = anchor[group].argmax(axis=1)[:, None, None]
            difficulty = fit.parameters[..., :-1] - np.take_along_axis(
                anchored.parameters, first, 2
            )
            free, leverage, precision = vars(fit.curvature).values()
            within = np.einsum("...jj->...j", free) - leverage[:, :, 0] ** 2 * precision
            status = np.maximum(anchored.status, fit.status)
            return _contrasts(difficulty, within[..., :-1], 0.0, self.testable[rows[group]], status)

        return by_group(self._alike(rows, anchor), contrast)

    def single_anchors(self, rows: Ints) -> Contrasts:
        """One anchor item only sets the scale, so the separate fits hold every such fit."""
        difficulty = self.unanchored.parameters[rows, :, :-1]
        covariance = self.unanchored.curvature.free[rows, :, :-1, :-1]
        variance = np.einsum("...jj->...j", covariance)
        # Exactly symmetric, so that two items' statistics against each other tie.
        within = (variance[..., None, :] + variance[..., None]) - (covariance + covariance.mT)
        testable = self.testable[rows]
        tested = testable[:, None] & testable[..., None] & ~np.eye(self.n_items, dtype=bool)
        difficulty = difficulty[..., None, :] - difficulty[..., None]
        return _contrasts(difficulty, within, 0.0, tested, self._status(rows))

    def forward_bounds(self, rows: Ints, order: Ints) -> Contrasts:
        """Condition the separate fits' normal approximation on one anchor item after another."""
        separate, free = self.unanchored.parameters[rows], self.unanchored.curvature.free[rows]
        constraints = _equalities(order, self.n_items)
        leverage = constraints.matrix @ free
        # The leading rows of a Cholesky factor serve every shorter anchor.
        spread = (leverage @ constraints.matrix.mT).sum(axis=1)
        failed = self._status(rows) != Status.OK
        spread[failed] = np.eye(spread.shape[-1])
        whiten = np.linalg.inv(np.linalg.cholesky(spread))
        leverage = whiten[:, None] @ leverage[..., :-1]  # (datasets, groups, constraints, items)
        so_far = np.tri(order.shape[1], order.shape[1] - 1, -1)  # (steps, constraints)
        move = (so_far * -(whiten @ constraints.violation(separate)).mT)[:, None] @ leverage

        first = np.minimum.accumulate(order, axis=1)[:, None]
        at_first = so_far * np.take_along_axis(leverage, first[:, :, None], -1).mT
        difficulty = _from_item(separate[:, :, None, :-1] + move, first[..., None])

        def explained(g: int, h: int) -> Floats:
            """The sum of (L_gj - L_ga)(L_hj - L_ha) over the constraints so far."""
            products = so_far @ (leverage[:, g] * leverage[:, h])
            products -= at_first[:, g] @ leverage[:, h] + at_first[:, h] @ leverage[:, g]
            return products + np.einsum("dsc,dsc->ds", at_first[:, g], at_first[:, h])[..., None]

        within = _contrast_variances(free, first) - np.stack([explained(0, 0), explained(1, 1)], 1)
        longest = np.abs(move).max(axis=1).max(axis=-1, keepdims=True)
        trusted = (longest < LONGEST_MOVE) & ~failed[:, None, None] & self.testable[rows, None]
        bounds = _contrasts(difficulty, within, -explained(0, 1), trusted, self._status(rows))
        size = (np.abs(bounds.estimate) + CONTRAST_ERROR * longest**2) * (1 + SE_ERROR * longest)
        bounds.difference[..., 0] = size
        return bounds

    def _fit_anchored(self, rows: Ints, anchor: Mask) -> Fit:
        length = anchor.sum(axis=1, keepdims=True)
        items = np.argsort(~anchor, axis=1, kind="stable")[:, : _padded(length).max()]
        padded = np.where(np.arange(items.shape[1]) < length, items, items[:, :1])
        return self._refit(rows, _equalities(padded, self.n_items))

    def _refit(self, rows: Ints, constraints: Constraints) -> Fit:
        fit = refit(self.counts[rows], constraints, self.unanchored[rows], self._nodes(rows))
        np.maximum(fit.status, self._status(rows), out=fit.status)
        return fit

    def _alike(self, rows: Ints, anchor: Mask) -> Ints:
        """Datasets are fitted together if their arrays have one shape, whatever the batch."""
        return self.fineness[rows] + 100 * _padded(anchor.sum(axis=1))

    def _nodes(self, rows: Ints) -> Floats:
        return standard_nodes(self.n_items, self.fineness[rows[0]])

    def _status(self, rows: Ints) -> Ints:
        return self.unanchored.status[rows]


def _padded(length: Ints) -> Ints:
    return np.where(length <= 4, 4, -(-length // 10) * 10)


def _equalities(items: Ints, n_items: int) -> Constraints:
    """Require each of the (datasets, m) items to have the d of the first."""
    picks = np.eye(n_items + 1)[items]
    matrix = SIGN * (picks[:, 1:] - picks[:, :1])[:, None]
    return Constraints(matrix, np.zeros((len(items), items.shape[1] - 1)))


def _from_item(values: Floats, item: Ints) -> Floats:
    return values - np.take_along_axis(values, item, axis=-1)


def _contrast_variances(covariance: Floats, items: Ints) -> Floats:
    """Var(β_j - β_a), as (datasets, groups, a, j), for the (datasets, 1, a) items."""
    variance = np.einsum("...jj->...j", covariance)[..., :-1]
    with_item = covariance[np.arange(len(items))[:, None, None], np.arange(2)[:, None], items, :-1]
    return variance[:, :, None] + np.take_along_axis(variance, items, -1)[..., None] - 2 * with_item


def _contrasts(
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
