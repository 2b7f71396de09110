"""Strategies: how good an anchor each candidate looks.

A strategy gives each (dataset, item) a merit. More is better, and -inf rules an item out.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from difsim.batch import Floats, Ints, Mask
from difsim.methods.sample import Sample


@dataclass(frozen=True)
class Ranking:
    """The candidates in order of merit, followed by the other items."""

    order: Ints  # (datasets, items), the best item first
    position: Ints  # each item's place in that order
    eligible: Mask

    def best(self, length: Ints | int) -> Mask:
        return self.eligible & (self.position < np.reshape(length, (-1, 1)))

    def first_dataset(self) -> Ints:
        return self.order[0, : self.eligible[0].sum()]


@dataclass(frozen=True)
class Strategy:
    name: str
    merit: Callable[[Sample, Mask], Floats]
    knows_truth: bool = False

    def rank(self, sample: Sample, candidates: Mask) -> Ranking:
        merit = np.where(candidates, self.merit(sample, candidates), -np.inf)
        order = np.lexsort((sample.lots, -merit))
        return Ranking(order, np.argsort(order, axis=1), merit > -np.inf)


def mean_test_threshold(sample: Sample, candidates: Mask) -> Floats:
    """most single-anchor statistics below the median of the candidates' mean statistics"""
    statistic = np.sqrt(sample.single_anchors().statistic)
    return _count(statistic < _threshold(statistic, candidates), candidates)


def mean_p_threshold(sample: Sample, candidates: Mask) -> Floats:
    """most single-anchor p-values above the median of the candidates' mean p-values"""
    p_value = sample.single_anchors().p_value
    return _count(p_value > _threshold(p_value, candidates), candidates)


def dif_free(sample: Sample, candidates: Mask) -> Floats:
    """the truly DIF-free items, in random order: a benchmark for simulations"""
    return np.where(sample.has_dif, -np.inf, 0.0)


def _count(values: Floats | Mask, candidates: Mask) -> Floats:
    """Sum (datasets, anchors, items) over the candidate anchors."""
    return (candidates[:, None].astype(float) @ values)[:, 0]


def _threshold(values: Floats, candidates: Mask) -> Floats:
    """The ceil(m/2)-th smallest of the m candidates' means over their single-anchor tests."""
    tested = ~np.isnan(values)
    n_tests = _count(tested, candidates)
    has_mean = candidates & (n_tests > 0)
    means = _count(np.where(tested, values, 0), candidates) / np.maximum(n_tests, 1)
    ascending = np.sort(np.where(has_mean, means, np.inf), axis=1)
    middle = (has_mean.sum(axis=1, keepdims=True) - 1) // 2
    return np.take_along_axis(ascending, middle, axis=1)[..., None]


STRATEGIES = {
    strategy.name: strategy
    for strategy in (
        Strategy("SA(MPT)", mean_p_threshold),
        Strategy("SA(MTT)", mean_test_threshold),
        Strategy("DIF-free", dif_free, knows_truth=True),
    )
}
