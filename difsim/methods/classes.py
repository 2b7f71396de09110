"""Anchor classes: how many of the best candidates form the anchor."""

from dataclasses import dataclass

import numpy as np

from difsim.batch import Mask
from difsim.methods.sample import Decision, Sample
from difsim.methods.strategies import Strategy
from difsim.status import Status


@dataclass(frozen=True)
class Constant:
    """the n best candidates"""

    length: int
    strategy: Strategy

    def __str__(self) -> str:
        return f"C{self.length}-{self.strategy.name}"

    def __call__(self, sample: Sample, candidates: Mask) -> Decision:
        ranking = self.strategy.rank(sample, candidates)
        sample.fail(ranking.eligible.sum(axis=1) < self.length, Status.NO_ANCHOR)
        decision = sample.test(ranking.best(self.length))
        return sample.record(str(self), decision, ranking.first_dataset())

    def obstacle(self, n_items: int, n_clean: int) -> str | None:
        if self.length >= n_items:
            return f"an anchor of {self.length} leaves none of the {n_items} items to test"
        if self.strategy.knows_truth and self.length > n_clean:
            return f"it needs {self.length} DIF-free items, and there are {n_clean}"
        return None


@dataclass(frozen=True)
class Forward:
    """add the next best until the unflagged candidates left do not outnumber the anchor"""

    strategy: Strategy

    def __str__(self) -> str:
        return f"IF-{self.strategy.name}"

    def __call__(self, sample: Sample, candidates: Mask) -> Decision:
        ranking = self.strategy.rank(sample, candidates)
        if self.strategy.knows_truth:  # where the rule stops if no test errs
            decision = sample.test(ranking.best(-(-ranking.eligible.sum(axis=1) // 2)))
            return sample.record(str(self), decision, ranking.first_dataset())

        # Half the test always stops. A length at which enough items are sure to pass needs no fit.
        lengths = np.arange(1, -(-candidates.shape[1] // 2) + 1)
        left = ranking.eligible[:, None] & (ranking.position[:, None] >= lengths[:, None])
        sure = sample.surely_unflagged(ranking.order[:, : len(lengths)])
        may_stop = (sure & left).sum(axis=2) <= lengths

        step = may_stop.argmax(axis=1)
        decision = sample.test(ranking.best(lengths[step]))
        while True:
            passed = sample.unflagged(decision) & ranking.eligible & ~decision.anchor
            going = passed.sum(axis=1) > lengths[step]
            if not going.any():
                return sample.record(str(self), decision, ranking.first_dataset())
            may_stop[going, step[going]] = False
            step = may_stop.argmax(axis=1)
            decision[going] = sample[going].test(ranking.best(lengths[step])[going])

    def obstacle(self, n_items: int, n_clean: int) -> str | None:
        return "it needs a DIF-free item" if self.strategy.knows_truth and not n_clean else None


@dataclass(frozen=True)
class Wald2:
    """link the scales through all items, then free and test them all"""

    def __str__(self) -> str:
        return "Wald2"

    def __call__(self, sample: Sample, candidates: Mask) -> Decision:
        return sample.record(str(self), sample.test_linked(candidates))

    def obstacle(self, n_items: int, n_clean: int) -> str | None:
        return None
