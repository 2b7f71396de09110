"""How large the DIF is: on the model's common scale, and by the observed-score conventions."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from difsim.batch import Floats, Mask
from difsim.design import Analysis
from difsim.detection.pairs import Pair
from difsim.detection.result import Impact, Linked
from difsim.irt.concurrent import ConcurrentCalibration
from difsim.irt.constraints import FOCAL, MEAN, REFERENCE, SD
from difsim.irt.effect_sizes import dfit_of_gaps
from difsim.irt.fits import Fit
from difsim.irt.items import item_model
from difsim.itemtests import Tests
from difsim.itemtests.observed import ets_classes, pseudo_r_squared
from difsim.itemtests.observed.mantel import mantel
from difsim.itemtests.observed.tables import Tally
from difsim.status import Status

N_ABILITIES, REACH = 161, 4.5  # the grid, and the standard deviations that it covers on each side
LEAST_SD = 0.05  # with less, a group's answers measure no ability
CELLS = 2_000_000  # people times items, tabulated at a time


def link(pair: Pair, analysis: Analysis, anchor: Mask) -> Linked | None:
    """Fit both groups by MML with the anchor equal. CML and observed scores know no abilities."""
    analysis = analysis.using(estimator="mml")
    engine = pair.bench.engine(analysis)
    if not isinstance(engine, ConcurrentCalibration):
        engine = ConcurrentCalibration(pair.responses, analysis)
    dataset = engine.datasets[0]
    fit = dataset.anchored(anchor) if anchor.any() else None
    dataset.rest()
    if not isinstance(fit, Fit):
        return None
    mean, sd = fit.moments[:, MEAN], np.abs(fit.moments[:, SD])
    if sd.min() < LEAST_SD:
        return None
    se = np.sqrt(fit.covariance.diagonal()[-fit.moments.size :].reshape(2, 2)[FOCAL, MEAN])
    ability = np.linspace((mean - REACH * sd).min(), (mean + REACH * sd).max(), N_ABILITIES)
    probability = np.exp(item_model(analysis).curves(fit.items, ability).log_probability)
    expected = np.full((2, len(pair.items), N_ABILITIES), np.nan)
    expected[:, fit.kept] = np.arange(probability.shape[2]) @ probability
    impact = Impact(*map(float, (mean[FOCAL], se, sd[FOCAL], sd[REFERENCE])))
    return Linked(impact, _parameters(pair, analysis, fit), ability, expected)


def score_gaps(linked: Linked | None, n_items: int) -> dict[str, Floats]:
    """The points that the focal group loses on each item, against equally able reference people."""
    gap, weights = np.full((n_items, 1), np.nan), np.ones(1)
    if linked:
        gap = linked.expected[REFERENCE] - linked.expected[FOCAL]
        weights = softmax(-(((linked.ability - linked.impact.mean) / linked.impact.sd) ** 2) / 2)
    return {
        "score_gap": gap @ weights,
        "unsigned_score_gap": np.abs(gap) @ weights,
        "ncdif": dfit_of_gaps(gap, weights).ncdif,
    }


def observed_sizes(pair: Pair, analysis: Analysis, anchor: Mask) -> dict[str, Any]:
    """ETS's delta and class, matching on the anchor and the item; a logistic test's R² gain."""
    tally, row = Tally(pair.responses, inclusive=True), np.array([0])
    anchor = anchor & tally.testable
    studied = np.flatnonzero(tally.studiable(row, anchor, 1))
    tests = Tests.none(anchor.shape[1:], Status.OK)
    step = max(CELLS // tally.scores.shape[2], 1)
    for start in range(0, len(studied), step):
        some = np.isin(np.arange(anchor.size), studied[start : start + step])
        found = mantel(tally.against(row, anchor, some[None]).part(slice(None)), corrected=True)
        for name in ("p_value", "estimate", "se"):
            getattr(tests, name)[some] = getattr(found, name)
    sizes: dict[str, Any] = dict(zip(("ets_delta", "ets_class"), ets_classes(tests), strict=True))
    if analysis.test == "logistic":
        sizes["r_squared"] = pseudo_r_squared(pair.responses, analysis, anchor)["nagelkerke"][0]
    return sizes


def _parameters(pair: Pair, analysis: Analysis, fit: Fit) -> pd.DataFrame:
    model, items = item_model(analysis), fit.items.reshape(-1, fit.items.shape[2])
    thresholds = -items[:, model.intercepts] / items[:, :1]
    names = [f"b{step}" for step in range(1, thresholds.shape[1] + 1)]
    columns = {"a": items[:, 0]} | dict(zip(names if names[1:] else "b", thresholds.T, strict=True))
    if analysis.model == "3pl":
        estimated = analysis.guessing == "estimate"
        columns["c"] = expit(items[:, -1]) if estimated else np.full(len(items), analysis.guessing)
    labels = [pair.groups, [pair.items[item] for item in fit.kept]]
    return pd.DataFrame(columns, pd.MultiIndex.from_product(labels, names=["group", "item"]))
