"""One dataset's two-group fits: separate, anchored, and with the focal group's moments fixed."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from difsim.batch import Floats, Ints, Mask
from difsim.design import Information
from difsim.irt.constraints import FOCAL, MEAN, REFERENCE, SD, Constraints, pull_back, unpack
from difsim.irt.items import ItemModel
from difsim.irt.marginal import Expansion, Likelihood
from difsim.irt.newton import foresee, maximise
from difsim.status import Status

# A variance this many times what it would be with the other parameters known is rounding error.
MAX_INFLATION = 1e5


@dataclass(frozen=True)
class Fit:
    """Estimates on the common scale, with the reference group first.

    ``vector`` holds ``items`` and then ``moments``. Its ``covariance`` is 0 for a fixed parameter,
    and NaN unless the status is OK.
    """

    status: Status
    log_likelihood: float  # without the prior
    vector: Floats
    covariance: Floats
    expansion: Expansion  # for starting other fits

    @property
    def items(self) -> Floats:
        """(groups, items, p): slope, intercept and, where it is estimated, logit(c)."""
        return unpack(self.vector, self.expansion.items.shape[2])[0]

    @property
    def moments(self) -> Floats:
        """(groups, 2): the mean and standard deviation of ability. The latter's sign is void."""
        return unpack(self.vector, self.expansion.items.shape[2])[1]


class Fitter:
    """Fits of one item model to each group's (people, items) scores."""

    def __init__(self, model: ItemModel, groups: list[Ints], information: Information) -> None:
        self.model, self._groups, self._information = model, groups, information
        self._likelihood = Likelihood(model, groups)
        self._no_anchor = np.zeros(groups[0].shape[1], bool)

    def separate(self) -> Fit:
        """Fit each group on a scale of its own."""
        start = np.array([self.model.start(scores) for scores in self._groups])
        vector = np.append(start, [0.0, 1.0, 0.0, 1.0])
        items, moments = unpack(vector, start.shape[2])
        if self.model.unit_slopes:
            moments[:, SD], items[..., 0] = start[:, 0, 0], 1
        return self._fit(Constraints(self.model, self._no_anchor), vector, None)

    def anchored(self, anchor: Mask, separate: Fit) -> Fit:
        """Fit with the anchor equal across groups, and the focal mean and SD free."""
        constraints = Constraints(self.model, anchor)
        vector = separate.vector.copy()
        items, _ = unpack(vector, constraints.p)
        items[:, anchor] = items[:, anchor].mean(axis=0)
        vector = foresee(separate.expansion, constraints, vector, steps=3)
        return self._fit(constraints, vector, separate.expansion.missing)

    def released(self, anchor: Mask, tighter: Fit) -> Fit:
        """The same as ``anchored``, from a fit whose anchor has an item or two more."""
        constraints = Constraints(self.model, anchor)
        vector = foresee(tighter.expansion, constraints, tighter.vector, steps=1)
        return self._fit(constraints, vector, tighter.expansion.missing)

    def fixed_focal(self, moments: Floats, separate: Fit) -> Fit:
        """Fit with no anchor, and the focal group's mean and SD fixed at ``moments``."""
        vector = separate.vector.copy()
        items, all_moments = unpack(vector, len(self.model.shared))
        all_moments[FOCAL] = moments
        if self.model.unit_slopes:  # then the SD is a real constraint
            items[FOCAL] -= moments[MEAN] * self.model.intercepts
            constraints = Constraints(self.model, self._no_anchor, fixed_focal=True)
            return self._fit(constraints, vector, separate.expansion.missing)
        # Otherwise only the unit changes: a linear map of the separate fit.
        change = np.eye(len(self.model.shared))
        change[0, 0] = 1 / moments[SD]
        change[self.model.intercepts, 0] = -moments[MEAN] / moments[SD]
        items[FOCAL] = items[FOCAL] @ change.T
        covariance, size = separate.covariance.copy(), items[REFERENCE].size
        for matrix in (covariance, covariance.T):
            rows = matrix[size : 2 * size]
            rows[:] = (change @ rows.reshape(-1, len(change), len(vector))).reshape(size, -1)
        return Fit(separate.status, separate.log_likelihood, vector, covariance, separate.expansion)

    def _fit(self, constraints: Constraints, vector: Floats, missing: Floats | None) -> Fit:
        solution = maximise(self._likelihood, constraints, vector, missing)
        status, information, point = solution.status, solution.information, solution.point
        covariance = np.full((constraints.size,) * 2, np.nan)
        if status == Status.OK:
            if self._information == "cross-product":
                jacobian = constraints.jacobian(solution.vector)
                information = pull_back(point.cross_product(), jacobian)
            inverse = _inverse(information)
            if inverse is None:
                status = Status.SINGULAR
            else:
                covariance = inverse[constraints.place][:, constraints.place]
        return Fit(status, point.log_likelihood, solution.vector, covariance, solution.expansion)


def _inverse(information: Floats) -> Floats | None:
    """The inverse, with a last row and column of zeros for the fixed parameters."""
    factor, failed = dpotrf(information, lower=True)
    if failed:
        return None
    lower = dpotri(factor, lower=True)[0]
    if not (lower.diagonal() * information.diagonal() < MAX_INFLATION).all():
        return None
    inverse = np.zeros((len(lower) + 1,) * 2)
    inverse[:-1, :-1] = lower + lower.T - np.diag(lower.diagonal())
    return inverse
