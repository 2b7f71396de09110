"""Rasch calibration of complete data by MML, at a cost that does not grow with the sample.

Each group's difficulties are measured from its own mean ability.
"""

import numpy as np

from difsim.batch import Floats, Ints, Mask, by_group
from difsim.irt.calibration import Contrasts
from difsim.irt.quadrature import fineness, standard_nodes
from difsim.irt.rasch_contrasts import (
    DifficultyCalibration,
    contrast_variances,
    contrasts,
    equalities,
    from_item,
)
from difsim.irt.rasch_fit import Constraints, Fit, fit_separately, refit
from difsim.irt.rasch_likelihood import Counts, Likelihood
from difsim.responses import Responses
from difsim.status import Status

# The quadratic approximation errs in a contrast by a multiple of the squared move from the separate
# fits, and in its standard error by a multiple of the move. The first tends to at most 1/2, since a
# logistic's third derivative is bounded by its second. Over 250,000 tests in designs of 4 to 40
# items and 15 to 25,000 people, the largest multiples were 0.63 and 0.14.
CONTRAST_ERROR = 0.75
SE_ERROR = 0.25
LONGEST_MOVE = 1.0


class RaschCalibration(DifficultyCalibration):
    """See `difsim.irt.calibration.Calibration`."""

    def __init__(self, responses: Responses) -> None:
        self.counts = counts = Counts.of(responses)
        start = counts.starting_values()
        kinds = fineness(start[..., -1].max(axis=1))
        unanchored = by_group(
            kinds,
            lambda rows: fit_separately(
                counts[rows], start[rows], standard_nodes(responses.n_items, kinds[rows[0]])
            ),
        )
        super().__init__(counts.testable, unanchored, kinds)

    def linked(self, rows: Ints, anchor: Mask) -> Contrasts:
        def contrast(group: Ints) -> Contrasts:
            anchored = self.refit(rows[group], self.equal(anchor[group]))
            matrix = np.zeros((len(group), 2, 1, self.n_items + 1))
            matrix[:, 1, 0, -1] = 1
            focal_sd = np.copysign(anchored.parameters, self.unanchored.parameters[rows[group]])
            fit = self.refit(rows[group], Constraints(matrix, focal_sd[:, 1, -1:]))
            first = anchor[group].argmax(axis=1)[:, None, None]
            difficulty = fit.parameters[..., :-1] - np.take_along_axis(
                anchored.parameters, first, 2
            )
            free, leverage, precision = vars(fit.curvature).values()
            within = np.einsum("...jj->...j", free) - leverage[:, :, 0] ** 2 * precision
            status = np.maximum(anchored.status, fit.status)
            return contrasts(difficulty, within[..., :-1], 0.0, self.testable[rows[group]], status)

        return by_group(self.alike(rows, anchor), contrast)

    def forward_bounds(self, rows: Ints, order: Ints) -> Contrasts | None:
        """Condition the separate fits' normal approximation on one anchor item after another."""
        separate, free = self.unanchored.parameters[rows], self.unanchored.curvature.free[rows]
        constraints = equalities(order, self.n_items + 1)
        leverage = constraints.matrix @ free
        # The leading rows of a Cholesky factor serve every shorter anchor.
        spread = (leverage @ constraints.matrix.mT).sum(axis=1)
        # No quadratic describes a likelihood that is flat in a group's standard deviation.
        flat = (np.abs(free[..., -1, -1]) > 1).any(axis=1)
        failed = flat | (self.unanchored.status[rows] != Status.OK)
        spread[failed] = np.eye(spread.shape[-1])
        whiten = np.linalg.inv(np.linalg.cholesky(spread))
        leverage = whiten[:, None] @ leverage[..., :-1]  # (datasets, groups, constraints, items)
        so_far = np.tri(order.shape[1], order.shape[1] - 1, -1)  # (steps, constraints)
        move = (so_far * -(whiten @ constraints.violation(separate)).mT)[:, None] @ leverage

        first = np.minimum.accumulate(order, axis=1)[:, None]
        at_first = so_far * np.take_along_axis(leverage, first[:, :, None], -1).mT
        difficulty = from_item(separate[:, :, None, :-1] + move, first[..., None])

        def explained(g: int, h: int) -> Floats:
            """The sum of (L_gj - L_ga)(L_hj - L_ha) over the constraints so far."""
            products = so_far @ (leverage[:, g] * leverage[:, h])
            products -= at_first[:, g] @ leverage[:, h] + at_first[:, h] @ leverage[:, g]
            return products + np.einsum("dsc,dsc->ds", at_first[:, g], at_first[:, h])[..., None]

        within = contrast_variances(free[..., :-1, :-1], first) - np.stack(
            [explained(0, 0), explained(1, 1)], 1
        )
        longest = np.abs(move).max(axis=1).max(axis=-1, keepdims=True)
        trusted = (longest < LONGEST_MOVE) & ~failed[:, None, None] & self.testable[rows, None]
        bounds = contrasts(
            difficulty, within, -explained(0, 1), trusted, self.unanchored.status[rows]
        )
        size = (np.abs(bounds.estimate) + CONTRAST_ERROR * longest**2) * (1 + SE_ERROR * longest)
        bounds.difference[..., 0] = size
        return bounds

    def refit(self, rows: Ints, constraints: Constraints) -> Fit:
        fit = refit(self.counts[rows], constraints, self.unanchored[rows], self._nodes(rows))
        np.maximum(fit.status, self.unanchored.status[rows], out=fit.status)
        return fit

    def climb(self, rows: Ints, parameters: Floats) -> tuple[Floats, Floats]:
        likelihood = Likelihood(self.counts[rows], parameters, self._nodes(rows))
        return likelihood.value().sum(axis=1), likelihood.gradient()

    def _nodes(self, rows: Ints) -> Floats:
        return standard_nodes(self.n_items, self.kinds[rows[0]])
