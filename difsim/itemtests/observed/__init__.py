"""Tests that match people on an observed score, and fit no item response model."""

from functools import partial

from difsim.design import Analysis
from difsim.itemtests.observed.mantel import ets_classes, generalised, mantel
from difsim.itemtests.observed.matching import MatchingTester
from difsim.itemtests.observed.tables import Tally
from difsim.itemtests.tester import Tester
from difsim.responses import Responses

__all__ = ["TESTS", "ets_classes", "obstacle", "shortest_anchor", "tester"]

TESTS = {
    "mantel-haenszel": "Mantel-Haenszel with the continuity correction; Mantel's for ordered items",
    "mantel-haenszel-uncorrected": "the same without the continuity correction",
    "mantel": "Mantel's test of ordered items' mean scores",
    "gmh": "generalised Mantel-Haenszel test of ordered items' whole distributions",
}


def tester(responses: Responses, analysis: Analysis) -> Tester:
    """The analysis's test, which is one of `TESTS`, of a batch of datasets."""
    corrected = analysis.test == "mantel-haenszel"
    test = generalised if analysis.test == "gmh" else partial(mantel, corrected=corrected)
    return MatchingTester(Tally(responses, inclusive=True), test, shortest_anchor(analysis))


def shortest_anchor(analysis: Analysis) -> int:
    """The fewest anchor items that the test can match on."""
    return 1


def obstacle(analysis: Analysis) -> str | None:
    """Why the analysis makes no sense, led by the key at fault, if it does not."""
    if analysis.effect == "non-uniform":
        return f'effect: {analysis.test} has no test of non-uniform DIF; set test = "logistic"'
    return None
