"""Likelihood-ratio and score statistics for any item model.

Each fit differs from the anchored fit in one item, so it starts there and borrows its curvature.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dposv

from difsim.batch import Floats, Ints, Mask
from difsim.design import Analysis, Effect
from difsim.irt.calibration import ChiSquares
from difsim.irt.concurrent import ConcurrentCalibration
from difsim.irt.constraints import FOCAL, REFERENCE, SD, Constraints, pull_back, unpack
from difsim.irt.fits import Fit
from difsim.irt.items import ItemModel, item_model
from difsim.irt.marginal import Expansion, Likelihood, Point
from difsim.irt.newton import Solution, foresee, maximise, observed_information
from difsim.irt.scores import Scores
from difsim.status import Status

# A climb ends when the next step would add less than this to a chi-square. That gain is counted.
LAST_GAIN = 1e-3
MAX_CHORD_STEPS = 8
# A short anchor's slopes may be equal only in the limit where the groups' SDs are this far apart.
SD_RATIO = 8


class _Failed(Exception):
    """A fit ended with this status."""


class ConcurrentNestedFits:
    """See `difsim.irt.calibration.NestedFits`."""

    def __init__(self, calibration: ConcurrentCalibration, analysis: Analysis) -> None:
        self.calibration, self.analysis = calibration, analysis

    def likelihood_ratios(
        self, rows: Ints, anchor: Mask, studied: Mask, effect: Effect
    ) -> ChiSquares:
        return self._each(_Neighbours.likelihood_ratio, rows, anchor, studied, effect)

    def scores(self, rows: Ints, anchor: Mask, studied: Mask, effect: Effect) -> ChiSquares:
        return self._each(_Neighbours.score, rows, anchor, studied, effect)

    def _each(
        self,
        test: Callable[["_Neighbours", int, Effect], tuple[float, ...]],
        rows: Ints,
        anchor: Mask,
        studied: Mask,
        effect: Effect,
    ) -> ChiSquares:
        result, model = ChiSquares.blank(anchor.shape), item_model(self.analysis)
        for at, row in enumerate(rows.tolist()):
            dataset = self.calibration.datasets[row]
            fit = dataset.anchored(anchor[at])
            dataset.rest()
            if isinstance(fit, Status):
                result.status[at] = fit
                continue
            groups = [group.T[fit.kept].T for group in dataset.groups]
            neighbours = _Neighbours(model, groups, anchor[at, fit.kept], fit, self.analysis)
            for item in np.flatnonzero(studied[at, fit.kept]).tolist():
                try:
                    values = test(neighbours, item, effect)
                except _Failed as failure:
                    if failure.args[0] != Status.RUNAWAY:  # which leaves just this item untested
                        result.status[at] = failure.args[0]
                        break
                else:
                    for field, value in zip(vars(result).values(), values, strict=False):
                        field[at, fit.kept[item]] = value
        return result


class _Neighbours:
    """One dataset's fits that differ from an anchored fit in which of one item's parameters tie."""

    def __init__(
        self, model: ItemModel, groups: list[Ints], anchor: Mask, fit: Fit, analysis: Analysis
    ) -> None:
        self.model, self.anchor, self.fit = model, anchor, fit
        self.likelihood, self.information = Likelihood(model, groups), analysis.information
        separate = Constraints(self.likelihood, np.zeros_like(anchor))
        place, _ = unpack(separate.place, separate.p)
        self.own = place[FOCAL] != place[REFERENCE]  # the (items, p) that can differ by group

    def likelihood_ratio(self, item: int, effect: Effect) -> tuple[float, ...]:
        tight, loose = self._ties(item, effect)
        rise = self._peak(item, loose) - self._peak(item, tight)
        return max(2 * rise, 0), int((tight & ~loose).sum())

    def score(self, item: int, effect: Effect) -> tuple[float, ...]:
        tight, loose = self._ties(item, effect)
        if self._is_anchored(item, tight):
            return self._anchored_scores.release(item, tight & ~loose)
        constraints, start = self._start(item, tight)
        found = self._maximise(constraints, start)
        scores = Scores(
            self.likelihood, constraints, found.vector, found.expansion, self.information
        )
        return scores.release(item, tight & ~loose)

    def _ties(self, item: int, effect: Effect) -> tuple[Mask, Mask]:
        """The item's parameters that are equal across groups without the effect, and with it."""
        own = self.own[item]
        slope = own & (np.arange(len(own)) == 0)
        return slope if effect == "non-uniform" else own, slope & (effect == "uniform")

    def _is_anchored(self, item: int, ties: Mask) -> bool:
        return bool((ties == self.own[item] & self.anchor[item]).all())

    @cached_property
    def _anchored_scores(self) -> Scores:
        constraints = Constraints(self.likelihood, self.anchor)
        return Scores(
            self.likelihood, constraints, self.fit.vector, self.fit.expansion, self.information
        )

    def _start(self, item: int, ties: Mask) -> tuple[Constraints, Floats]:
        equal = self.own & self.anchor[:, None]
        equal[item] = ties
        constraints = Constraints(self.likelihood, equal)
        start = constraints.impose(self.fit.vector)
        return constraints, foresee(self.fit.expansion, constraints, start, steps=1)[0]

    def _peak(self, item: int, ties: Mask) -> float:
        """The highest log posterior. It needs no exact Hessian, unless the climb falters."""
        if self._is_anchored(item, ties):
            return log_posterior(self.model, self.fit)
        (constraints, start), missing = self._start(item, ties), self.fit.expansion.missing
        vector, last_gain = start, np.inf
        for _ in range(MAX_CHORD_STEPS):
            point = Point(self.likelihood, constraints.standardise(vector))
            jacobian = constraints.jacobian(vector)
            curvature = observed_information(
                Expansion(point.items, point.gradient, point.complete, missing)
            )
            information = pull_back(curvature, jacobian) - constraints.bend(point.gradient)
            gradient = point.gradient.ravel() @ jacobian.reshape(point.gradient.size, -1)
            _, step, failed = dposv(information, gradient, lower=True)
            gain = gradient @ step
            if failed or gain > last_gain / 3 or np.abs(step).max() > 1:
                break
            if gain < LAST_GAIN:
                return point.log_posterior + gain / 2
            vector, last_gain = (
                vector + constraints.admissible(vector, step),
                gain,
            )
        return self._maximise(constraints, start).log_posterior

    def _maximise(self, constraints: Constraints, start: Floats) -> Solution:
        solution = maximise(self.likelihood, constraints, start, self.fit.expansion.missing)
        if solution.status != Status.OK:
            focal_sd = abs(unpack(solution.vector, constraints.p)[1][FOCAL, SD])
            drifting = not 1 / SD_RATIO < focal_sd < SD_RATIO
            raise _Failed(Status.RUNAWAY if drifting else solution.status)
        return solution


def log_posterior(model: ItemModel, fit: Fit) -> float:
    """What the fit maximised. Without the prior, a tighter model could seem to fit better."""
    return fit.log_likelihood + model.log_prior(fit.items[REFERENCE])[0]
