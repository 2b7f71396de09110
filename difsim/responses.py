"""Two groups' answers to a test."""

from dataclasses import dataclass

import numpy as np

from difsim.batch import Batched, Ints, Mask

MISSING = -1


@dataclass(frozen=True)
class Responses(Batched):
    """Scores of 0, 1 or ``MISSING``, as int8 arrays of shape (datasets, people, items)."""

    reference: Ints
    focal: Ints

    @property
    def groups(self) -> tuple[Ints, Ints]:
        return self.reference, self.focal

    @property
    def n_items(self) -> int:
        return self.reference.shape[2]

    @property
    def item_totals(self) -> Ints:
        """The sums of the codes, as (datasets, groups, items)."""
        # A narrow sum is several times faster, where it cannot overflow.
        sums = [g.sum(axis=1, dtype="i2" if g.shape[1] < 2**15 else "i4") for g in self.groups]
        return np.stack(sums, axis=1, dtype="<i4")

    def testable(self) -> Mask:
        """The (datasets, items) that each group answered both ways.

        Any other item has no finite difficulty in one of the groups.
        """
        reference, focal = (
            (group.max(axis=1) == 1) & (group == 0).any(axis=1) for group in self.groups
        )
        return reference & focal
