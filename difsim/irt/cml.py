"""Two-group Rasch calibration by conditional maximum likelihood."""

import numpy as np

from difsim.batch import Floats, Ints, Mask
from difsim.irt.calibration import Separate
from difsim.irt.conditional import CompleteScores, Derivatives, IncompleteScores
from difsim.responses import Responses
from difsim.status import Status

TOLERANCE = 1e-4


class ConditionalCalibration:
    def __init__(self, responses: Responses, *, complete: bool) -> None:
        self.scores = (CompleteScores if complete else IncompleteScores)(responses)
        self.testable: Mask = self.scores.testable
        rows, difficulty = np.arange(len(responses)), self.scores.start()
        for _ in range(2):
            point = self.scores.derivatives(rows, difficulty)
            difficulty = point.difficulty + _rough_step(point)
        self.difficulty, k = difficulty, responses.n_items
        self.covariance = np.empty((len(rows), 2, k, k))
        self.status = np.full(len(rows), Status.NOT_CONVERGED, np.int8)
        for _ in range(50):
            point = self.scores.derivatives(rows, difficulty[rows])
            kept = self.testable[rows, None]
            information = point.information + kept[..., None] * kept[..., None, :]
            np.einsum("...ii->...i", information)[:] += ~kept
            self.covariance[rows] = covariance = np.linalg.inv(information)
            step = (covariance @ point.gradient[..., None])[..., 0]
            longest = np.abs(step).max(axis=(1, 2))
            difficulty[rows] = point.difficulty + step / np.maximum(longest, 1)[:, None, None]
            self.status[rows[longest < TOLERANCE]] = Status.OK
            if not (rows := rows[longest >= TOLERANCE]).size:
                break

    def separate(self, rows: Ints) -> Separate:
        testable, k = self.testable[rows, None], self.testable.shape[1]
        covariance = np.zeros((len(rows), 2 * k, 2 * k))
        covariance[:, :k, :k], covariance[:, k:, k:] = (
            self.covariance[rows] * (testable[..., None] & testable[:, None])
        ).swapaxes(0, 1)
        difficulty = np.where(testable, self.difficulty[rows], np.nan)
        return Separate(difficulty[..., None], covariance, self.status[rows])


def _rough_step(point: Derivatives) -> Floats:
    """Newton's step by a few Jacobi sweeps, which cost a fraction of a factorisation."""
    diagonal = np.einsum("...ii->...i", point.information)[..., None] + 1e-9
    scale = 1 / diagonal - 1 / diagonal.sum(axis=-2, keepdims=True)
    gradient = point.gradient[..., None]
    step = scale * gradient
    for _ in range(3):
        step += scale * (gradient - point.information @ step)
    return np.clip(step[..., 0], -1, 1)
