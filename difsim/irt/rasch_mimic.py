"""MIMIC for complete Rasch data. With unit loadings, it only adds that the groups share one SD."""

import numpy as np

from difsim.batch import Floats, Ints, Mask, by_group
from difsim.irt.calibration import Contrasts
from difsim.irt.rasch import RaschCalibration
from difsim.irt.rasch_contrasts import SIGN, contrasts
from difsim.irt.rasch_fit import Constraints, Fit


class RaschMimicCalibration(RaschCalibration):
    """See `difsim.irt.mimic`. Each group's difficulties are measured from its own mean ability."""

    def refit(self, rows: Ints, constraints: Constraints) -> Fit:
        one_sd = np.zeros((len(rows), 2, 1, self.n_items + 1))
        sd = self.unanchored.parameters[rows, :, None, -1:]  # whose sign is void
        one_sd[..., -1:] = SIGN * np.copysign(1, sd)
        matrix = np.concatenate([constraints.matrix, one_sd], axis=2)
        return super().refit(
            rows, Constraints(matrix, np.pad(constraints.target, [(0, 0), (0, 1)]))
        )

    def linked(self, rows: Ints, anchor: Mask) -> Contrasts:
        def contrast(group: Ints) -> Contrasts:
            anchored = self.refit(rows[group], self.equal(anchor[group]))
            first = anchor[group].argmax(axis=1)[:, None]
            origin = np.take_along_axis(_differences(anchored), first, axis=1)
            difference, covariance, status = self._unanchored(rows[group])
            variance = np.einsum("djj->dj", covariance)
            status = np.maximum(status, anchored.status)
            return _contrasts(difference - origin, variance, self.testable[rows[group]], status)

        return by_group(self.alike(rows, anchor), contrast)

    def single_anchors(self, rows: Ints) -> Contrasts:
        def contrast(group: Ints) -> Contrasts:
            difference, covariance, status = self._unanchored(rows[group])
            own, testable = np.einsum("djj->dj", covariance), self.testable[rows[group]]
            variance = (own[:, None] + own[..., None]) - (covariance + covariance.mT)
            tested = testable[:, None] & testable[..., None]
            return _contrasts(difference[:, None] - difference[..., None], variance, tested, status)

        return by_group(self.kinds[rows], contrast)

    def forward_bounds(self, rows: Ints, order: Ints) -> None:
        """There is none: the Rasch bounds are for two SDs."""

    def _unanchored(self, rows: Ints) -> tuple[Floats, Floats, Ints]:
        """With every item free: the differences in difficulty, their covariance, and the status."""
        fit = self.refit(rows, Constraints.none(self.unanchored.parameters[rows]))
        free, leverage, precision = vars(fit.curvature).values()
        pull = leverage[:, 1] - leverage[:, 0]
        covariance = free.sum(axis=1) - pull.mT @ precision @ pull
        return _differences(fit), covariance[:, :-1, :-1], fit.status


def _differences(fit: Fit) -> Floats:
    return fit.parameters[:, 1, :-1] - fit.parameters[:, 0, :-1]


def _contrasts(difference: Floats, variance: Floats, tested: Mask, status: Ints) -> Contrasts:
    """As if the reference group's difficulties were known to be 0."""
    difficulty, within = (np.stack([np.zeros_like(x), x], axis=1) for x in (difference, variance))
    return contrasts(difficulty, within, 0.0, tested, status)
