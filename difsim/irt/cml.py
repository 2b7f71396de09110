"""Rasch calibration by conditional maximum likelihood. Each group's difficulties sum to 0."""

import numpy as np

from difsim.batch import Floats, Ints, Mask
from difsim.irt.calibration import Contrasts, copy_items
from difsim.irt.conditional import CompleteScores, Derivatives, IncompleteScores
from difsim.irt.rasch_contrasts import DifficultyCalibration
from difsim.irt.rasch_fit import MAX_STEPS, Constraints, Curvature, Fit
from difsim.responses import Responses
from difsim.status import Status

# The last Newton step is below this, so estimates are exact to its square, and standard errors,
# taken before that step, to less than this share.
TOLERANCE = 1e-4


class ConditionalCalibration(DifficultyCalibration):
    """See `difsim.irt.calibration.Calibration`. ``complete`` promises that nothing is missing."""

    def __init__(self, responses: Responses, *, complete: bool) -> None:
        self.scores = CompleteScores(responses) if complete else IncompleteScores(responses)
        super().__init__(
            self.scores.testable, self._fit_separately(), np.zeros(len(responses), int)
        )

    def linked(self, rows: Ints, anchor: Mask) -> Contrasts:
        """There is no distribution of ability to fix, so each anchor item is freed in its turn."""
        result, several = self.anchored(rows, anchor), np.flatnonzero(anchor.sum(axis=1) > 1)
        if several.size:
            at, items = np.nonzero(anchor[several])
            in_turn = self.anchors_in_turn(rows[several], anchor[several])
            copy_items(result, several[at], items, in_turn, at)
        return result

    def refit(self, rows: Ints, constraints: Constraints) -> Fit:
        separate = self.unanchored[rows]
        start, curvature = (
            separate.parameters,
            Curvature.under(constraints, separate.curvature.free),
        )
        start = start + curvature.step(constraints, start, np.zeros_like(start))
        for _ in range(2):
            start = start + curvature.step(constraints, start, self.climb(rows, start)[1])
        fit = self._newton(rows, constraints, start)
        np.maximum(fit.status, separate.status, out=fit.status)
        return fit

    def climb(self, rows: Ints, parameters: Floats) -> tuple[Floats, Floats]:
        point = self.scores.derivatives(rows, parameters, curved=False)
        return point.log_likelihood.sum(axis=1), point.gradient

    def _fit_separately(self) -> Fit:
        rows, start = np.arange(len(self.scores.testable)), self.scores.start()
        for _ in range(2):
            point = self.scores.derivatives(rows, start, curved=True)
            start = point.difficulty + _rough_step(point)
        kept = self.scores.testable[:, None]
        mean = (start * kept).sum(-1, keepdims=True) / np.maximum(kept.sum(-1, keepdims=True), 1)
        return self._newton(rows, Constraints.none(start), start - mean)

    def _newton(self, rows: Ints, constraints: Constraints, start: Floats) -> Fit:
        fit = self._newton_step(rows, constraints, start)
        for _ in range(MAX_STEPS):
            if not (going := np.flatnonzero(fit.status == Status.NOT_CONVERGED)).size:
                break
            fit[going] = self._newton_step(rows[going], constraints[going], fit.parameters[going])
        return fit

    def _newton_step(self, rows: Ints, constraints: Constraints, difficulty: Floats) -> Fit:
        point, kept = (
            self.scores.derivatives(rows, difficulty, curved=True),
            self.scores.testable[rows, None],
        )
        # The information's rows sum to 0. With P the projection on the mean, I⁺ = (I + P)⁻¹ - P.
        mean = kept[..., None] * (kept / np.maximum(kept.sum(-1, keepdims=True), 1))[..., None, :]
        information = point.information + mean
        np.einsum("...ii->...i", information)[:] += ~kept
        curvature = Curvature.under(constraints, np.linalg.inv(information) - mean)
        step = curvature.step(constraints, point.difficulty, point.gradient)
        arrived = np.abs(step).reshape(len(rows), -1).max(axis=1) < TOLERANCE
        status = np.where(arrived, Status.OK, Status.NOT_CONVERGED).astype(np.int8)
        return Fit(point.difficulty + step, curvature, status)


def _rough_step(point: Derivatives) -> Floats:
    """Newton's step by a few Jacobi sweeps, which cost a fraction of a factorisation."""
    diagonal = np.einsum("...ii->...i", point.information)[..., None] + 1e-9
    scale = 1 / diagonal - 1 / diagonal.sum(axis=-2, keepdims=True)
    gradient = point.gradient[..., None]
    step = scale * gradient
    for _ in range(3):
        step += scale * (gradient - point.information @ step)
    return np.clip(step[..., 0], -1, 1)
