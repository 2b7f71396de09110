"""Concurrent calibration of two groups from their response patterns, for any item model."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from difsim.batch import Ints, Mask
from difsim.design import Analysis
from difsim.irt.calibration import Contrasts, Separate
from difsim.irt.constraints import FOCAL
from difsim.irt.differences import Pairs, contrast, pairs, through_anchor
from difsim.irt.fits import Fit, Fitter
from difsim.irt.items import item_model
from difsim.responses import Responses
from difsim.status import Status


class ConcurrentCalibration:
    """The ``Calibration`` of the 2PL and the 3PL, and of Rasch where its fast path does not apply.

    An item that is not testable is left out of the dataset's likelihood, so a ``Fit`` holds the
    testable items only.
    """

    def __init__(self, responses: Responses, analysis: Analysis) -> None:
        self._responses, self._information = responses, analysis.information
        self._model = item_model(analysis)
        self._latest_fits: dict[int, tuple[bytes, Fit]] = {}
        self._latest_fitter: tuple[int, bytes, Fitter] | None = None

    @cached_property
    def testable(self) -> Mask:
        return np.array([kept for kept, _ in self._screened])

    def separate_fit(self, row: int) -> Fit | None:
        """A dataset's groups on scales of their own, or None if they cannot be fitted."""
        outcome = self._screened[row][1]
        return outcome if isinstance(outcome, Fit) else None

    def anchored_fit(self, row: int, anchor: Mask) -> Fit:
        """The fit with an anchor, which is a mask of the testable items, given a separate fit."""
        key, separate = anchor.tobytes(), self.separate_fit(row)
        assert separate is not None
        if row not in self._latest_fits or self._latest_fits[row][0] != key:
            fit = self._fitter(row, self.testable[row]).anchored(anchor, separate)
            self._latest_fits[row] = key, fit
        return self._latest_fits[row][1]

    def separate(self, rows: Ints) -> Separate:
        # Under Rasch the parameter is the difficulty, which is minus the intercept.
        columns, sign = ([1], -1) if self._model.unit_slopes else ([0, 1], 1)
        place = np.arange(2 * self._responses.n_items * len(columns)).reshape(2, -1, len(columns))
        result = Separate(
            np.full((len(rows), *place.shape), np.nan),
            np.zeros((len(rows), place.size, place.size)),
            np.full(len(rows), Status.OK, np.int8),
        )
        for at, _, kept, fit in self._fitted(rows, result):
            source = np.arange(fit.items.size).reshape(fit.items.shape)[..., columns].ravel()
            target = place[:, kept].ravel()
            result.parameters[at][:, kept] = sign * fit.items[..., columns]
            result.covariance[at][np.ix_(target, target)] = fit.covariance[np.ix_(source, source)]
        return result

    def anchored(self, rows: Ints, anchor: Mask) -> Contrasts:
        result = self._blank(rows)
        for at, row, kept, separate in self._fitted(rows, result):
            held = anchor[at, kept]
            fit = separate if held.sum() == 1 else self.anchored_fit(row, held)
            result.status[at] = fit.status
            self._write(result, (at, kept[~held]), self._pairs(fit, held, np.flatnonzero(~held)))
        return result

    def anchors_in_turn(self, rows: Ints, anchor: Mask) -> Contrasts:
        result = self._blank(rows)
        for at, row, kept, separate in self._fitted(rows, result):
            held, parts = anchor[at, kept], []
            for item in np.flatnonzero(held):
                rest = held & (np.arange(len(held)) != item)
                fit = separate if rest.sum() == 1 else self._released(row, held, rest, separate)
                if fit.status != Status.OK:
                    result.status[at] = fit.status
                    break
                parts.append(self._pairs(fit, rest, item))
            else:
                stacked = Pairs(*(np.array(field) for field in zip(*parts, strict=True)))
                self._write(result, (at, kept[held]), stacked)
        return result

    def linked(self, rows: Ints, anchor: Mask) -> Contrasts:
        result = self._blank(rows)
        for at, row, kept, separate in self._fitted(rows, result):
            fit = self.anchored_fit(row, anchor[at, kept])
            if fit.status == Status.OK:
                fitter = self._fitter(row, self.testable[row])
                fit = fitter.fixed_focal(fit.moments[FOCAL], separate)
            result.status[at] = fit.status
            self._write(result, (at, kept), pairs(fit, np.arange(len(kept))))
        return result

    def single_anchors(self, rows: Ints) -> Contrasts:
        result = self._blank(rows, self._responses.n_items)
        for at, _, kept, separate in self._fitted(rows, result):
            anchors, items = np.nonzero(~np.eye(len(kept), dtype=bool))
            moved = through_anchor(separate, anchors, items, self._model.unit_slopes)
            self._write(result, (at, kept[anchors], kept[items]), moved)
        return result

    def forward_bounds(self, rows: Ints, order: Ints) -> Contrasts | None:
        return None

    @cached_property
    def _screened(self) -> list[tuple[Mask, Fit | Status]]:
        return [self._screen(row, varied) for row, varied in enumerate(self._responses.testable())]

    def _screen(self, row: int, varied: Mask) -> tuple[Mask, Fit | Status]:
        """Fit the groups separately, leaving out each item that runs away."""
        kept, failure = varied.copy(), Status.SINGULAR
        while kept.sum() >= (2 if self._model.unit_slopes else 3):  # or nothing is identified
            fit = self._fitter(row, kept).separate()
            if fit.status != Status.RUNAWAY:
                return kept, fit if fit.status == Status.OK else fit.status
            finite = ~self._model.runaway(fit.expansion.items).any(axis=0)
            kept[kept] = finite
            failure = Status.RUNAWAY
        return varied, failure

    def _fitter(self, row: int, kept: Mask) -> Fitter:
        """A dataset's fitter. Only the latest is kept, because its arrays are large."""
        if self._latest_fitter is None or self._latest_fitter[:2] != (row, kept.tobytes()):
            groups = [group[row].T[kept].T for group in self._responses.groups]
            self._latest_fitter = (
                row,
                kept.tobytes(),
                Fitter(self._model, groups, self._information),
            )
        return self._latest_fitter[2]

    def _released(self, row: int, anchor: Mask, rest: Mask, separate: Fit) -> Fit:
        tighter, fitter = self.anchored_fit(row, anchor), self._fitter(row, self.testable[row])
        if tighter.status == Status.OK:
            return fitter.released(rest, tighter)
        return fitter.anchored(rest, separate)

    def _pairs(self, fit: Fit, anchor: Mask, items: Ints) -> Pairs:
        """Items on the anchor's scale. With one anchor item, ``fit`` is the separate fit."""
        if anchor.sum() == 1 or self._model.unit_slopes:
            return through_anchor(fit, np.array(anchor.argmax()), items, self._model.unit_slopes)
        return pairs(fit, items)

    def _fitted(
        self, rows: Ints, result: Contrasts | Separate
    ) -> Iterator[tuple[int, int, Ints, Fit]]:
        """Each usable dataset's position, row, testable items and separate fit."""
        for at, row in enumerate(rows.tolist()):
            kept, outcome = self._screened[row]
            if isinstance(outcome, Fit):
                yield at, row, np.flatnonzero(kept), outcome
            else:
                result.status[at] = outcome

    def _blank(self, rows: Ints, *axes: int) -> Contrasts:
        shape, p = (len(rows), *axes, self._responses.n_items), 1 if self._model.unit_slopes else 2
        tails = [(p,), (p, p), (p, p), (), ()]
        difference, covariance, uncorrelated, estimate, se = (
            np.full(shape + tail, np.nan) for tail in tails
        )
        status = np.full(len(rows), Status.OK, np.int8)
        return Contrasts(difference, covariance, uncorrelated, estimate, se, status)

    def _write(self, result: Contrasts, where: tuple[int, *tuple[Ints, ...]], items: Pairs) -> None:
        if result.status[where[0]] == Status.OK:
            fields = contrast(items, self._model.unit_slopes)
            for target, values in zip(vars(result).values(), fields, strict=False):
                target[where] = values
