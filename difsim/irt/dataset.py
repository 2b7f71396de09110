"""One dataset's fits, each without the items that have no finite estimate in it.

Leaving an item out gives the exact likelihood of the others, so they can still be tested.
"""

from functools import cached_property

import numpy as np

from difsim.batch import Ints, Mask
from difsim.design import Information
from difsim.irt.constraints import FOCAL
from difsim.irt.fits import Fit, Fitter
from difsim.irt.items import ItemModel
from difsim.status import Status


class Dataset:
    """Each group's (people, items) scores, and the ``items`` that are worth trying.

    A fit that fails is returned as its status.
    """

    fitter = Fitter

    def __init__(
        self, model: ItemModel, information: Information, groups: list[Ints], items: Ints
    ) -> None:
        self._model, self._information, self.groups = model, information, groups
        self._items = items
        self._fewest = 2 if model.unit_slopes else 3  # that identify a group's parameters
        self._fitter: Fitter | None = None
        self._latest: tuple[bytes, Fit | Status] | None = None

    def rest(self) -> None:
        """Free the large arrays, until the next fit needs them."""
        self._fitter = None

    @cached_property
    def separate(self) -> Fit | Status:
        """The groups on scales of their own."""
        items, failure = self._items, Status.SINGULAR
        while len(items) >= self._fewest:
            fit = self._fitter_for(items).separate()
            if fit.status != Status.RUNAWAY:
                return _outcome(fit)
            items, failure = self._finite(fit), Status.RUNAWAY
        return failure

    def anchored(self, anchor: Mask) -> Fit | Status:
        """The fit with the anchor equal across groups. The latest is kept, to start others."""
        if self._latest is None or self._latest[0] != anchor.tobytes():
            self._latest = anchor.tobytes(), self._anchored(anchor)
        return self._latest[1]

    def released(self, anchor: Mask, item: int) -> Fit | Status:
        """The fit with all of the anchor but one item."""
        rest = anchor & (np.arange(len(anchor)) != item)
        tighter = self.anchored(anchor)
        if isinstance(tighter, Fit) and item in tighter.kept and rest[tighter.kept].any():
            fit = self._fitter_for(tighter.kept).released(rest, tighter)
            if fit.status == Status.OK:
                return fit
        return self._anchored(rest)

    def linked(self, anchor: Mask) -> Fit | Status:
        """The fit with every item free, and the focal mean and SD of the anchored fit."""
        separate, first = self.separate, self.anchored(anchor)
        if isinstance(first, Status) or isinstance(separate, Status):
            return first
        return _outcome(self._fitter_for(separate.kept).fixed_focal(first.moments[FOCAL], separate))

    def _anchored(self, anchor: Mask) -> Fit | Status:
        separate = self.separate
        if isinstance(separate, Status):
            return separate
        if not anchor[separate.kept].any():
            return Status.RUNAWAY
        fit = self._fitter_for(separate.kept).anchored(anchor, separate)
        if fit.status != Status.RUNAWAY:
            return _outcome(fit)
        finite = self._finite(fit)
        if len(finite) < self._fewest or not anchor[finite].any():
            return Status.RUNAWAY
        self.rest()
        return type(self)(self._model, self._information, self.groups, finite).anchored(anchor)

    def _finite(self, fit: Fit) -> Ints:
        return fit.kept[~self._model.runaway(fit.expansion.items).any(axis=0)]

    def _fitter_for(self, items: Ints) -> Fitter:
        if self._fitter is None or not np.array_equal(self._fitter.kept, items):
            self._fitter = self.fitter(self._model, self._information, self.groups, items)
        return self._fitter


def _outcome(fit: Fit) -> Fit | Status:
    return fit if fit.status == Status.OK else fit.status
