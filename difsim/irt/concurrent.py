"""Concurrent calibration of two groups from their response patterns, for any item model."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from difsim.batch import Ints, Mask
from difsim.design import Analysis
from difsim.irt.calibration import Contrasts, Separate
from difsim.irt.dataset import Dataset
from difsim.irt.differences import Pairs, anchored_pairs, contrast, pairs, through_anchor
from difsim.irt.fits import Fit
from difsim.irt.items import item_model
from difsim.responses import Responses
from difsim.status import Status


class ConcurrentCalibration:
    """See `difsim.irt.calibration.Calibration`. The fits themselves are in ``datasets``."""

    def __init__(self, responses: Responses, analysis: Analysis) -> None:
        self._model = item_model(analysis)
        self._varied = responses.testable()
        self.datasets = [
            Dataset(self._model, analysis.information, groups, np.flatnonzero(varied))
            for varied, *groups in zip(self._varied, *responses.groups, strict=True)
        ]
        self._busy = self.datasets[0]

    @cached_property
    def testable(self) -> Mask:
        """Where the separate fits fail, so does every test, and that is left for it to report."""
        testable = self._varied.copy()
        for row, dataset in self._each(np.arange(len(testable))):
            if isinstance(dataset.separate, Fit):
                testable[row] = np.isin(np.arange(testable.shape[1]), dataset.separate.kept)
        return testable

    def separate(self, rows: Ints) -> Separate:
        # Under Rasch the parameter is the difficulty, which is minus the intercept.
        columns, sign = ([1], -1) if self._model.unit_slopes else ([0, 1], 1)
        place = np.arange(2 * self._varied.shape[1] * len(columns)).reshape(2, -1, len(columns))
        result = Separate(
            np.full((len(rows), *place.shape), np.nan),
            np.zeros((len(rows), place.size, place.size)),
            np.full(len(rows), Status.OK, np.int8),
        )
        for at, dataset in self._each(rows):
            if isinstance(fit := dataset.separate, Status):
                result.status[at] = fit
                continue
            source = np.arange(fit.items.size).reshape(fit.items.shape)[..., columns].ravel()
            target = place[:, fit.kept].ravel()
            result.parameters[at][:, fit.kept] = sign * fit.items[..., columns]
            result.covariance[at][np.ix_(target, target)] = fit.covariance[np.ix_(source, source)]
        return result

    def anchored(self, rows: Ints, anchor: Mask) -> Contrasts:
        result = self._blank(rows)
        for at, dataset in self._each(rows):
            fit = dataset.separate if anchor[at].sum() == 1 else dataset.anchored(anchor[at])
            if isinstance(fit, Status):
                result.status[at] = fit
                continue
            free = np.flatnonzero(~anchor[at, fit.kept])
            tested = anchored_pairs(fit, anchor[at], free, self._model.unit_slopes)
            self._write(result, (at, fit.kept[free]), tested)
        return result

    def anchors_in_turn(self, rows: Ints, anchor: Mask) -> Contrasts:
        result = self._blank(rows)
        for at, dataset in self._each(rows):
            items, parts = [], []
            for item in np.flatnonzero(anchor[at]).tolist():
                rest = anchor[at] & (np.arange(anchor.shape[1]) != item)
                fit = dataset.separate if rest.sum() == 1 else dataset.released(anchor[at], item)
                if isinstance(fit, Status):
                    result.status[at] = fit
                    break
                freed = np.flatnonzero(fit.kept == item)  # none, if it ran away
                items.append(fit.kept[freed])
                parts.append(anchored_pairs(fit, rest, freed, self._model.unit_slopes))
            else:
                joined = Pairs(*map(np.concatenate, zip(*parts, strict=True)))
                self._write(result, (at, np.concatenate(items)), joined)
        return result

    def linked(self, rows: Ints, anchor: Mask) -> Contrasts:
        result = self._blank(rows)
        for at, dataset in self._each(rows):
            if isinstance(fit := dataset.linked(anchor[at]), Status):
                result.status[at] = fit
            else:
                self._write(result, (at, fit.kept), pairs(fit, np.arange(len(fit.kept))))
        return result

    def single_anchors(self, rows: Ints) -> Contrasts:
        """One anchor item only sets the focal scale, so the separate fit holds every such fit."""
        result = self._blank(rows, self._varied.shape[1])
        for at, dataset in self._each(rows):
            if isinstance(fit := dataset.separate, Status):
                result.status[at] = fit
                continue
            anchors, items = np.nonzero(~np.eye(len(fit.kept), dtype=bool))
            moved = through_anchor(fit, anchors, items, self._model.unit_slopes)
            self._write(result, (at, fit.kept[anchors], fit.kept[items]), moved)
        return result

    def forward_bounds(self, rows: Ints, order: Ints) -> Contrasts | None:
        """A quadratic errs so much in the slopes that a safe margin would rule out few fits."""
        return None

    def _each(self, rows: Ints) -> Iterator[tuple[int, Dataset]]:
        """Each row's position and dataset. Only one dataset at a time holds its large arrays."""
        for at, row in enumerate(rows.tolist()):
            if self._busy is not self.datasets[row]:
                self._busy.rest()
                self._busy = self.datasets[row]
            yield at, self._busy

    def _blank(self, rows: Ints, *axes: int) -> Contrasts:
        shape, p = (len(rows), *axes, self._varied.shape[1]), 1 if self._model.unit_slopes else 2
        difference, covariance, uncorrelated, estimate, se = (
            np.full(shape + tail, np.nan) for tail in [(p,), (p, p), (p, p), (), ()]
        )
        status = np.full(len(rows), Status.OK, np.int8)
        return Contrasts(difference, covariance, uncorrelated, estimate, se, status)

    def _write(self, result: Contrasts, where: tuple[int | Ints, ...], items: Pairs) -> None:
        fields = contrast(items, self._model.unit_slopes)
        for target, values in zip(vars(result).values(), fields, strict=False):
            target[where] = values
        if len(items.values) and np.isnan(fields[-1]).all():
            result.status[where[0]] = Status.SINGULAR
