"""Likelihood-ratio and score tests: is the fit worse with the item equal across groups?

The items outside the anchor stay free throughout, so their DIF cannot disturb another's test.
"""

from functools import cached_property

import numpy as np

from difsim.batch import Ints, Mask, Memo
from difsim.design import Analysis
from difsim.irt.calibration import Calibration, ChiSquares, Contrasts, NestedFits
from difsim.itemtests.tester import Tests
from difsim.itemtests.wald import chi_square_tail


class NestedTester:
    """See `difsim.itemtests.tester.Tester`. Estimates are those of the fit with the item free."""

    def __init__(self, calibration: Calibration, fits: NestedFits, analysis: Analysis) -> None:
        self.calibration, self.testable, self.effect = (
            calibration,
            calibration.testable,
            analysis.effect,
        )
        self.has_slopes = analysis.has_slopes
        self.compare = fits.scores if analysis.test == "score" else fits.likelihood_ratios
        # Scoring a whole anchor takes one fit, so long as the estimates come from it too.
        self.one_step = analysis.test == "score" and analysis.effect != "non-uniform"
        self.anchored, self.anchors_in_turn = Memo(self._anchored), Memo(self._anchors_in_turn)

    def linked(self, rows: Ints, anchor: Mask) -> Tests:
        tests, several = self.anchored(rows, anchor), anchor.sum(axis=1) > 1
        if several.any():
            in_turn = self.anchors_in_turn(rows[several], anchor[several])
            tests[several] = in_turn.where(anchor[several], tests[several])
        return tests

    def single_anchors(self, rows: Ints) -> Tests:
        return self._single_anchors[rows]

    def surely_unflagged(self, rows: Ints, order: Ints, alpha: float) -> Mask:
        return np.zeros((*order.shape, self.testable.shape[1]), bool)

    def _anchored(self, rows: Ints, anchor: Mask) -> Tests:
        estimates = self.calibration.anchored(rows, anchor)
        studied = self.testable[rows] & ~anchor
        return _tests(self.compare(rows, anchor, studied, self.effect), estimates)

    def _anchors_in_turn(self, rows: Ints, anchor: Mask) -> Tests:
        found = self.compare(rows, anchor, anchor, self.effect)
        return _tests(
            found, found if self.one_step else self.calibration.anchors_in_turn(rows, anchor)
        )

    @cached_property
    def _single_anchors(self) -> Tests:
        """If both have one threshold, j against l and l against j compare the same two models."""
        n_datasets, n_items = self.testable.shape
        parameters = self.calibration.separate(np.arange(n_datasets)).parameters[:, 0]
        binary = np.isfinite(parameters).sum(axis=-1) <= 1 + self.has_slopes
        mirrored = binary[:, None] & binary[..., None]
        later = self.testable[:, None] & self.testable[..., None] & ~np.eye(n_items, dtype=bool)
        later &= ~np.tril(mirrored)
        found = ChiSquares.blank((n_datasets, n_items, n_items))
        rows, anchors = np.nonzero(later.any(axis=2))
        lone = anchors[:, None] == np.arange(n_items)
        half = ChiSquares.blank(lone.shape)
        if rows.size:
            half = self.compare(rows, lone, later[rows, anchors], self.effect)
        np.maximum.at(found.status, rows, half.status)
        for whole, values in (found.statistic, half.statistic), (found.df, half.df):
            whole[rows, anchors] = values
            np.fmax(whole, whole.mT, out=whole, where=mirrored)
        return _tests(found, self.calibration.single_anchors(np.arange(n_datasets)))


def _tests(found: ChiSquares, estimates: Contrasts | ChiSquares) -> Tests:
    p_value = chi_square_tail(found.statistic, found.df)
    status = np.maximum(found.status, estimates.status)
    return Tests(found.statistic, p_value, estimates.estimate, estimates.se, status)
