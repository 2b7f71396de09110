"""A user's own test, which sees one item of one dataset at a time."""

from collections.abc import Mapping

import numpy as np
from scipy.special import chdtri

from difsim.batch import Ints, Mask, Memo
from difsim.design import Function
from difsim.itemtests.tester import Tests
from difsim.responses import Responses
from difsim.status import Status

FIELDS = ("statistic", "p_value", "estimate", "se")


class CustomTester:
    """A `Tester` from ``function(reference, focal, anchor, item)``.

    It returns a p-value, or a dictionary with ``p_value`` and any other of `FIELDS`.
    """

    def __init__(self, function: Function, responses: Responses) -> None:
        self.function, self.responses = function, responses
        self.testable = responses.testable()
        self.anchored = Memo(lambda rows, anchor: self._test(rows, anchor, ~anchor))
        self.anchors_in_turn = Memo(lambda rows, anchor: self._test(rows, anchor, anchor))

    def linked(self, rows: Ints, anchor: Mask) -> Tests:
        return self._test(rows, anchor, np.ones_like(anchor))

    def single_anchors(self, rows: Ints) -> Tests:
        usable = self.testable[rows]
        result = Tests.none((*usable.shape, usable.shape[1]), Status.OK)
        for item, alone in enumerate(np.eye(usable.shape[1], dtype=bool)):
            tests = self.anchored(rows, alone & usable)
            for name in FIELDS:
                getattr(result, name)[:, item] = getattr(tests, name)
        return result

    def surely_unflagged(self, rows: Ints, order: Ints, alpha: float) -> Mask:
        return np.zeros((*order.shape, self.testable.shape[1]), bool)

    def _test(self, rows: Ints, anchor: Mask, items: Mask) -> Tests:
        tests, positions = Tests.none(anchor.shape, Status.OK), np.arange(anchor.shape[1])
        for at, row in enumerate(rows):
            groups = [group[row].astype(int) for group in self.responses.groups]
            for item in positions[items[at] & self.testable[row]].tolist():
                if (others := anchor[at] & (positions != item)).any():
                    for name, value in self._call(*groups, others, item).items():
                        getattr(tests, name)[at, item] = value
        return tests

    def _call(self, *arguments: object) -> dict[str, float]:
        answer = self.function.call(*arguments)
        values = dict(answer) if isinstance(answer, Mapping) else {"p_value": answer}
        if "p_value" not in values or not values.keys() <= set(FIELDS):
            raise ValueError(f"{self.function.name} must return p_value, and only keys of {FIELDS}")
        p_value = values["p_value"]
        if isinstance(p_value, bool | np.bool_ | None) or p_value < 0 or p_value > 1:
            raise ValueError(f"{self.function.name} returned {p_value}, which is no p-value")
        return {"statistic": chdtri(1, p_value)} | values
