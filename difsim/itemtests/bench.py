"""The fits and tests of one batch of datasets, shared by all methods that ask for them."""

from dataclasses import replace

from difsim.batch import Floats, Mask, Memo
from difsim.design import Analysis
from difsim.irt.calibration import Calibration
from difsim.irt.centred import CentredCalibration
from difsim.irt.cml import ConditionalCalibration
from difsim.irt.concurrent import ConcurrentCalibration
from difsim.irt.rasch import RaschCalibration
from difsim.itemtests.multiplicity import adjusted
from difsim.itemtests.tester import Tester, Tests
from difsim.itemtests.wald import WaldTester
from difsim.responses import Responses

TESTS = {
    "wald": "Wald test of the groups' item parameters, with their full covariance",
    "wald-uncorrelated": "the same without the covariance between groups, as both papers have it",
}


class Bench:
    """Hands out testers. ``complete`` promises that no response is missing."""

    def __init__(self, responses: Responses, *, complete: bool) -> None:
        self.responses, self.complete = responses, complete
        self.calibrations: dict[Analysis, Calibration] = {}
        self.testers: dict[Analysis, Tester] = {}

    def tester(self, analysis: Analysis) -> Tester:
        key = replace(analysis, alpha=0.05, screening_alpha=None, adjust="none")
        if key not in self.testers:
            self.testers[key] = WaldTester(self.calibration(analysis), key)
        return self.testers[key]

    def p_adjusted(self, analysis: Analysis, anchor: Mask, tests: Tests) -> Floats:
        """The whole batch's final p-values, under the analysis's multiplicity adjustment."""
        return adjusted(tests.p_value, analysis.adjust)

    def calibration(self, analysis: Analysis) -> Calibration:
        key = _fitting_part(analysis)
        if key not in self.calibrations:
            self.calibrations[key] = self._calibrate(key)
        return self.calibrations[key]

    def _calibrate(self, analysis: Analysis) -> Calibration:
        if analysis.anchoring == "mean":
            return CentredCalibration(self.calibration(replace(analysis, anchoring="equal")))
        if analysis.estimator == "cml":
            return ConditionalCalibration(self.responses, complete=self.complete)  # type: ignore
        if self.complete and analysis.model == "rasch" and analysis.information == "observed":
            return _Remembering(RaschCalibration(self.responses))
        return _Remembering(ConcurrentCalibration(self.responses, analysis))


def obstacle(analysis: Analysis) -> str | None:
    """Why the analysis makes no sense, led by the key at fault, if it does not."""
    if analysis.model == "rasch" and analysis.effect == "non-uniform":
        return 'effect: a Rasch fit has no slope to test; set model = "2pl"'
    return None


def _fitting_part(analysis: Analysis) -> Analysis:
    return Analysis(
        model=analysis.model,
        guessing=analysis.guessing,
        guessing_prior=analysis.guessing_prior,
        estimator=analysis.estimator,
        information=analysis.information,
        anchoring=analysis.anchoring,
    )


class _Remembering:
    """A calibration that fits each dataset and anchor once: methods and stages revisit them."""

    def __init__(self, calibration: Calibration) -> None:
        self.testable = calibration.testable
        self.separate = calibration.separate
        self.anchored = Memo(calibration.anchored)
        self.anchors_in_turn = Memo(calibration.anchors_in_turn)
        self.linked = Memo(calibration.linked)
        self.single_anchors = calibration.single_anchors
        self.forward_bounds = calibration.forward_bounds
