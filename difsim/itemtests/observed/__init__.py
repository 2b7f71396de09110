"""Tests that match people on an observed score, and fit no item response model."""

from collections.abc import Callable
from functools import partial

import numpy as np

from difsim.batch import Floats, Mask
from difsim.design import Analysis
from difsim.itemtests.observed.logistic import logistic, r_squared_gains
from difsim.itemtests.observed.mantel import ets_classes, generalised, mantel
from difsim.itemtests.observed.matching import MatchingTester
from difsim.itemtests.observed.sibtest import sibtest
from difsim.itemtests.observed.tables import Tables, Tally
from difsim.itemtests.tester import Tester, Tests
from difsim.responses import Responses

__all__ = ["TESTS", "ets_classes", "obstacle", "pseudo_r_squared", "shortest_anchor", "tester"]

TESTS = {
    "mantel-haenszel": "Mantel-Haenszel with the continuity correction; Mantel's for ordered items",
    "mantel-haenszel-uncorrected": "Mantel-Haenszel without the continuity correction",
    "mantel": "Mantel's test of ordered items' mean scores",
    "gmh": "generalised Mantel-Haenszel test of ordered items' whole distributions",
    "logistic": "likelihood ratio in a logistic or proportional-odds regression on the score",
    "sibtest": 'SIBTEST with the regression correction; crossing with effect = "non-uniform"',
}


def tester(responses: Responses, analysis: Analysis) -> Tester:
    """The analysis's test, which is one of `TESTS`, of a batch of datasets."""
    tests: dict[str, Callable[[Tables], Tests]] = {
        "mantel-haenszel": partial(mantel, corrected=True),
        "mantel-haenszel-uncorrected": partial(mantel, corrected=False),
        "mantel": partial(mantel, corrected=False),
        "gmh": generalised,
        "logistic": partial(logistic, effect=analysis.effect),
        "sibtest": partial(sibtest, crossing=analysis.effect == "non-uniform"),
    }
    tally = Tally(responses, inclusive=analysis.test != "sibtest")
    return MatchingTester(tally, tests[analysis.test], shortest_anchor(analysis))


def obstacle(analysis: Analysis, anchor_length: int | None = None) -> str | None:
    """Why the analysis makes no sense, led by the key at fault, if it does not.

    ``anchor_length`` is the shortest anchor that the method tests against: 1 if it ranks by
    single anchors or grows its anchor from one item.
    """
    test = analysis.test
    if analysis.effect == "non-uniform" and test not in ("logistic", "sibtest"):
        return f'effect: {test} has no test of non-uniform DIF; set test = "logistic" or "sibtest"'
    if analysis.adjust == "max-t":
        return f'adjust: {test} gives no joint covariance for max-t; set adjust = "holm"'
    if anchor_length is not None and anchor_length < shortest_anchor(analysis):
        mend = "choose a method whose anchors all have two items or more"
        if test == "sibtest":
            return f"test: sibtest needs the anchor's reliability, and one item has none; {mend}"
        return f"effect: one anchor item gives too few scores to compare slopes; {mend}"
    return None


def shortest_anchor(analysis: Analysis) -> int:
    """The fewest anchor items that the test can match on."""
    return 2 if analysis.test == "sibtest" or analysis.effect == "non-uniform" else 1


def pseudo_r_squared(responses: Responses, analysis: Analysis, anchor: Mask) -> dict[str, Floats]:
    """What ``analysis.effect`` adds to each pseudo-R² of the logistic test, as (datasets, items).

    An anchor item is matched on the rest of the anchor. An item with no test is NaN.
    """
    tally = Tally(responses, inclusive=True)
    anchor = anchor & tally.testable
    studied = tally.studiable(np.arange(len(anchor)), anchor, shortest_anchor(analysis))
    gains = np.full((3, *anchor.shape), np.nan)
    for row in np.flatnonzero(studied.any(axis=1))[:, None]:
        tables = tally.against(row, anchor[row], studied[row]).part(slice(None))
        gains[:, row[0], studied[row[0]]] = r_squared_gains(tables, analysis.effect)
    return dict(zip(("nagelkerke", "cox_snell", "mcfadden"), gains, strict=True))
