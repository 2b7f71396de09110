"""Datasets of binary and ordered items, and short ways to test them."""

import numpy as np

from difsim.design import Analysis
from difsim.itemtests import observed
from difsim.responses import MISSING, Responses

EVERY_TEST = [
    "mantel-haenszel",
    "mantel",
    "gmh",
    "logistic uniform",
    "logistic non-uniform",
    "logistic total",
    "sibtest",
    "sibtest non-uniform",
]


def partial_credit(tops, n_datasets=1, n=500, *, impact=0, dif=0, slopes=1, missing=0, seed=1):
    """Item j is scored from 0 to ``tops[j]``. With tops and slopes of 1 this is the Rasch model."""
    rng = np.random.default_rng(seed)
    tops = np.array(tops)[:, None]
    steps = np.arange(1, tops.max() + 1)
    difficulty = rng.normal(0, 0.7, (n_datasets, len(tops), 1)) + 0.6 * (steps - (tops + 1) / 2)
    difficulty = np.where(steps <= tops, difficulty, np.inf).transpose(2, 0, 1)[:, :, None]
    groups = []
    for mean, shift in ((0, 0), (impact, dif)):
        ability = rng.normal(mean, 1, (n_datasets, n, 1))
        weights = [np.ones((n_datasets, n, len(tops)))]
        for step in difficulty:
            weights.append(weights[-1] * np.exp(slopes * (ability - shift - step)))
        left = sum(weights) * rng.random(weights[0].shape)
        scores = np.zeros(left.shape, np.int8)
        for weight in weights[:-1]:
            left -= weight
            scores += left > 0
        if missing:
            scores[rng.random(scores.shape) < missing] = MISSING
        groups.append(scores)
    return Responses(*groups)


def analysis(name):
    test, _, effect = name.partition(" ")
    return Analysis(test=test, effect=effect or "total")


def first(responses, length):
    """The first items of each dataset, as an anchor."""
    return np.tile(np.arange(responses.n_items) < length, (len(responses), 1))


def linked(name, responses, length):
    """Every item's test against the first testable items."""
    tester = observed.tester(responses, analysis(name))
    return tester.linked(np.arange(len(responses)), first(responses, length) & tester.testable)


def numbers(tests):
    return np.array([tests.statistic, tests.p_value, tests.estimate, tests.se])
