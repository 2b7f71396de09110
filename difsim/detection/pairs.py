"""A focal group and the reference, as the engine takes them: a batch of one dataset."""

from functools import cached_property

import numpy as np

from difsim.batch import Floats
from difsim.detection.columns import listed
from difsim.detection.data import Scored
from difsim.detection.screening import category_counts, collapse
from difsim.itemtests import Bench
from difsim.responses import MISSING, Responses
from difsim.streams import lots


class Pair:
    """Two groups' scores from 0 up, and the fits that all methods share."""

    def __init__(self, data: Scored, focal: str) -> None:
        self.data, self.items = data, data.items
        self.groups = (next(iter(data.groups)), focal)
        scores, merged = collapse([data.groups[name] for name in self.groups])
        self.counts = np.array([category_counts(each) for each in scores])  # (2, items, scores)
        self.responses = Responses(*(each.T[None] for each in scores))
        self.bench = Bench(self.responses, complete=all(s.min() > MISSING for s in scores))
        self.notes = []
        if merged:
            changes = (
                f"{self.items[item]} ({', '.join('+'.join(map(str, c)) for c in parts if c[1:])})"
                for item, parts in merged.items()
            )
            self.notes.append(
                f"Categories that a group never uses are collapsed in both: {listed(changes, 50)}."
            )

    @property
    def ordered(self) -> bool:
        return bool(self.counts[..., 2:].any())

    @cached_property
    def lots(self) -> Floats:
        """The tie-breaks of a simulation, which keeps anyone whom chance left with no answer."""
        silent = [0 if self.bench.complete else self.data.silent[name] for name in self.groups]
        padded = (
            np.pad(scores, [(0, 0), (0, n), (0, 0)], constant_values=MISSING)
            for scores, n in zip(self.responses.groups, silent, strict=True)
        )
        return lots(Responses(*padded))

    def information(self) -> Floats:
        """Roughly what each (group, item) tells of the item: its sum of squares."""
        scores, n = np.arange(self.counts.shape[2]), self.counts.sum(axis=2)
        return self.counts @ scores**2 - (self.counts @ scores) ** 2 / n.clip(1)

    def obstacle(self, item: int) -> str | None:
        """What in its answers keeps an item from being tested, if anything."""
        used = self.counts[:, item] > 0
        if used.any(axis=0).sum() < 2:
            return "everyone gave the same answer" if used.any() else "nobody answered it"
        for name, n_used in zip(self.groups, used.sum(axis=1), strict=True):
            if n_used < 2:
                return (
                    f"all of {name} gave the same answer"
                    if n_used
                    else f"none of {name} answered it"
                )
        return None
