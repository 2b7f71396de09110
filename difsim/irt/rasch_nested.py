"""Likelihood-ratio and score statistics for the batched Rasch fits, marginal or conditional."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from difsim.batch import Batched, Floats, Ints, Mask, Record, by_group
from difsim.design import Effect
from difsim.irt.calibration import ChiSquares, copy_items
from difsim.irt.rasch_contrasts import DifficultyCalibration
from difsim.irt.rasch_fit import Curvature
from difsim.status import Status

# A climb ends when the next step would add less than this to a chi-square. That gain is counted.
LAST_GAIN = 1e-4
MAX_CHORD_STEPS = 8
CHUNK = 200_000  # fits at a time, times the square of the number of items


@dataclass(frozen=True)
class _Peaks(Batched):
    log_likelihood: Floats
    status: Ints


class RaschNestedFits:
    """See `difsim.irt.calibration.NestedFits`. All DIF is uniform."""

    def __init__(self, calibration: DifficultyCalibration) -> None:
        self.calibration = calibration

    def likelihood_ratios(
        self, rows: Ints, anchor: Mask, studied: Mask, effect: Effect
    ) -> ChiSquares:
        result, own = ChiSquares.blank(anchor.shape), self._in_chunks(self._peaks, rows, anchor)
        result.status[:] = own.status
        at, items = np.nonzero(studied)
        if at.size:
            other = self._in_chunks(self._peaks, rows[at], _toggled(anchor, at, items))
            rise = np.where(anchor[at, items], 1, -1) * (
                other.log_likelihood - own.log_likelihood[at]
            )
            result.statistic[at, items], result.df[at, items] = np.maximum(2 * rise, 0), 1
            np.maximum.at(result.status, at, other.status)
        return result

    def scores(self, rows: Ints, anchor: Mask, studied: Mask, effect: Effect) -> ChiSquares:
        result = ChiSquares.blank(anchor.shape)
        if (held := np.flatnonzero((studied & anchor).any(axis=1))).size:
            result[held] = self._in_chunks(self._multipliers, rows[held], anchor[held])
        at, items = np.nonzero(studied & ~anchor)
        if at.size:
            joined = self._in_chunks(self._multipliers, rows[at], _toggled(anchor, at, items))
            copy_items(result, at, items, joined, np.arange(len(at)))
        result.statistic[~studied] = result.df[~studied] = np.nan
        return result

    def _in_chunks(self, fit: Callable[[Ints, Mask], Record], rows: Ints, anchor: Mask) -> Record:
        chunk = np.arange(len(rows)) // max(1, CHUNK // anchor.shape[1] ** 2)
        alike = self.calibration.alike(rows, anchor)
        return by_group(alike * len(rows) + chunk, lambda at: fit(rows[at], anchor[at]))

    def _peaks(self, rows: Ints, anchor: Mask) -> _Peaks:
        """The highest log-likelihood, which needs no curvature but that of the separate fits."""
        calibration, constraints = self.calibration, self.calibration.equal(anchor)
        separate = calibration.unanchored[rows]
        curvature = Curvature.under(constraints, separate.curvature.free)
        peaks = _Peaks(np.full(len(rows), np.nan), separate.status)
        parameters, gradient = separate.parameters, np.zeros_like(separate.parameters)
        step = curvature.step(constraints, parameters, gradient)
        for _ in range(MAX_CHORD_STEPS):
            going = np.flatnonzero(np.isnan(peaks.log_likelihood))
            if not going.size:
                break
            parameters[going] += step[going]
            height, gradient[going] = calibration.climb(rows[going], parameters[going])
            step = curvature.step(constraints, parameters, gradient)
            gain = (step * gradient).reshape(len(rows), -1).sum(axis=1)[going]
            arrived = (np.abs(gain) < LAST_GAIN) & (np.abs(step[going]).max(axis=(1, 2)) < 0.01)
            peaks.log_likelihood[going[arrived]] = (height + gain / 2)[arrived]
        if (slow := np.flatnonzero(np.isnan(peaks.log_likelihood))).size:
            fit = calibration.refit(rows[slow], constraints[slow])
            peaks[slow] = _Peaks(calibration.climb(rows[slow], fit.parameters)[0], fit.status)
        return peaks

    def _multipliers(self, rows: Ints, anchor: Mask) -> ChiSquares:
        """Score each anchor item. The constraints' multipliers have covariance (CVC')⁻¹."""
        constraints = self.calibration.equal(anchor)
        fit = self.calibration.refit(rows, constraints)
        focal = constraints.matrix[:, 1, :, : anchor.shape[1]]
        score = self.calibration.climb(rows, fit.parameters)[1][:, 1, : anchor.shape[1]]
        variance = (focal * (fit.curvature.precision @ focal)).sum(axis=1)
        known = np.where((variance > 0) & (fit.status == Status.OK)[:, None], 1, np.nan)
        variance = variance * known
        return ChiSquares(score**2 / variance, known, score / variance, variance**-0.5, fit.status)


def _toggled(anchor: Mask, at: Ints, items: Ints) -> Mask:
    """The anchors of datasets ``at``, each with one item added or taken out."""
    return anchor[at] ^ (items[:, None] == np.arange(anchor.shape[1]))
