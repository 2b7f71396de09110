"""The prior on which items have DIF: fewer than half of them, and probably not far fewer."""

import numpy as np
from scipy.special import gammaln

from difsim.batch import Floats

# The largest minority is this many times as probable as no DIF at all. Expecting the worst is what
# holds the error rate when the worst comes; it costs little when the data rule it out.
PESSIMISM = 40.0
# Each DIF item past the largest minority multiplies a set's probability by this. It is not 0, so
# that the largest group of items that agree is still found where no group is a majority.
EXCESS = 0.03


def set_prior(n_items: int) -> Floats:
    """The relative probability of any one set of n DIF items, from none to the largest minority."""
    n = np.arange((n_items + 1) // 2)
    # P(n) / (k choose n)
    log_prior = np.log(PESSIMISM) * n / max(n[-1], 1) + gammaln(n + 1) + gammaln(n_items - n + 1)
    return np.exp(log_prior - log_prior[-1])


def others_evidence(clean: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """Sum over the sets of DIF items that leave out each item in turn, and over all sets.

    A set contributes its ``prior``, times 1 - ``clean`` for each item in it and ``clean`` for each
    other item but the one left out. ``clean`` is (items, ...) and ``prior`` is (counts, ...).
    One pass counts the DIF items before each item and one weighs those after it, so the work is
    quadratic in the items, and not exponential.
    """
    top, dif, excess = len(prior) - 1, 1 - clean, _excess(2 * len(prior))
    # At [j][n], the weight of n DIF items among the first j. The top count stands for all higher.
    before = [np.ones_like(clean[:1])]
    for j in range(len(clean) - 1):
        counts = np.zeros((min(j + 1, top) + 1, *clean.shape[1:]))
        np.multiply(before[j], clean[j], out=counts[: j + 1])
        counts[1:] += before[j][:top] * dif[j]
        if j >= top:
            counts[top] += excess * dif[j] * before[j][top]
        before.append(counts)

    others = np.empty_like(clean)
    after = prior * before[0]  # at [n], the weight of the later items, given n DIF items so far
    for j in reversed(range(len(clean))):
        np.einsum("n...,n...->...", before[j], after[: j + 1], out=others[j])
        one_more = after[1 : j + 2] * dif[j]
        after = after[: j + 1]
        after[:top] *= clean[j]
        after[top:] *= clean[j] + excess * dif[j]
        after[:top] += one_more
    return others, after[0]


def _excess(n_items: int) -> float:
    """Past 260 items, the penalty on a whole half of the test would underflow."""
    return max(EXCESS, 1e-200 ** (2 / n_items))
