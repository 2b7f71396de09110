"""The Rasch likelihood given each person's raw score, in which ability plays no part.

With easiness ε = exp(-difficulty), a pattern x of score r has probability Πε^x / G_r, where G_r is
the elementary symmetric function of the items answered. Only ratios of neighbouring G are formed,
so nothing overflows on a long test, and the information costs no more than k² for a set of items.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from difsim.batch import Batched, Floats, Ints, Mask
from difsim.irt.rasch_likelihood import Counts
from difsim.responses import MISSING, Responses

ABSENT = 1e-40  # an easiness at which an item drops out of the symmetric functions
GAP = 1e-7  # the least difference between two difficulties, which `_information` divides by
CHUNK = 250_000  # (score, item, form) probabilities at a time, to stay in the processor's cache


@dataclass(frozen=True)
class Derivatives(Batched):
    """The log-likelihood to second order. Arrays lead with (datasets, groups)."""

    difficulty: Floats  # (items,), where it was evaluated
    log_likelihood: Floats
    gradient: Floats  # (items,)
    information: Floats  # (items, items), whose rows sum to 0


class CompleteScores:
    """Datasets without missing responses, by their sufficient statistics."""

    def __init__(self, responses: Responses) -> None:
        self.counts = counts = Counts.of(responses)
        if (odd := np.flatnonzero(~_has_maximum(counts))).size:
            kept = np.array([estimable([g[row] for g in responses.groups]) for row in odd])
            counts[odd] = Counts.of(Responses(*(g[odd] * kept[:, None] for g in responses.groups)))
        self.testable = counts.testable

    def start(self) -> Floats:
        return self.counts.starting_values()[..., :-1] * self.testable[:, None]

    def derivatives(self, rows: Ints, difficulty: Floats) -> Derivatives:
        size = max(1, CHUNK // (2 * difficulty.shape[-1] ** 2))
        chunks = [slice(start, start + size) for start in range(0, len(rows), size)]
        return Derivatives.concatenate([self._evaluate(rows[c], difficulty[c]) for c in chunks])

    def _evaluate(self, rows: Ints, difficulty: Floats) -> Derivatives:
        counts, difficulty = self.counts[rows], _apart(difficulty)
        people, present = counts.score_counts, counts.testable[:, None]
        easiness = np.where(present, np.exp(-difficulty), ABSENT)
        log_gamma, right = _given_score(easiness.reshape(2 * len(rows), -1).T.copy())
        right = right.transpose(2, 0, 1).reshape(*people.shape, -1).copy()
        expected = (people[..., None, :] @ right)[..., 0, :]
        products = (right * people[..., None]).mT @ right
        log_likelihood = -(people * log_gamma.T.copy().reshape(people.shape)).sum(axis=-1)
        return Derivatives(
            difficulty,
            log_likelihood - (counts.item_totals * difficulty).sum(axis=-1),
            expected - counts.item_totals,
            _information(difficulty, expected[..., None, :] * present[..., None], products),
        )


class IncompleteScores:
    """Datasets with missing responses. People who answered the same items share a form."""

    def __init__(self, responses: Responses) -> None:
        datasets = list(zip(*responses.groups, strict=True))
        self.testable = np.array([estimable(list(groups)) for groups in datasets])
        self.forms = [
            [_Forms.of(scores, kept) for scores in groups]
            for groups, kept in zip(datasets, self.testable, strict=True)
        ]

    def start(self) -> Floats:
        return np.array([[forms.start() for forms in groups] for groups in self.forms])

    def derivatives(self, rows: Ints, difficulty: Floats) -> Derivatives:
        parts = [
            [forms.derivatives(b) for forms, b in zip(self.forms[row], both, strict=True)]
            for row, both in zip(rows, _apart(difficulty), strict=True)
        ]
        return Derivatives(*(np.array([[g[i] for g in part] for part in parts]) for i in range(4)))


@dataclass(frozen=True)
class _Forms:
    """One group's people, counted by form and raw score. Extreme scores say nothing."""

    item_totals: Floats
    present: Mask  # (forms, items)
    form: Ints  # this and the next two are (cells,), in the order of the forms
    score: Ints
    people: Ints

    @classmethod
    def of(cls, scores: Ints, kept: Mask) -> Self:
        answered, right = (scores != MISSING) & kept, (scores == 1) & kept
        raw = right.sum(axis=1)
        telling = (raw > 0) & (raw < answered.sum(axis=1))
        answered, n_scores = answered[telling], len(kept) + 1
        keys = np.ascontiguousarray(np.packbits(answered, axis=1))
        _, first, form = np.unique(
            keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        cells, people = np.unique(form * n_scores + raw[telling], return_counts=True)
        totals = right[telling].sum(axis=0, dtype=float)
        return cls(totals, answered[first], cells // n_scores, cells % n_scores, people)

    def start(self) -> Floats:
        wrong = self.people @ self.present[self.form] - self.item_totals
        return 1.15 * np.log((wrong + 0.5) / (self.item_totals + 0.5))

    def derivatives(self, difficulty: Floats) -> tuple[Floats, float, Floats, Floats]:
        right = np.zeros((len(self.form), len(difficulty)))
        log_likelihood = -float(self.item_totals @ difficulty)
        # Each form's own items come first, so that a booklet costs what its length does.
        length = self.present.sum(axis=1).max(initial=1)
        items = np.argsort(~self.present, axis=1, kind="stable")[:, :length]
        easiness = np.take_along_axis(np.where(self.present, np.exp(-difficulty), ABSENT), items, 1)
        size = max(1, 4 * CHUNK // length**2)
        for start in range(0, len(items), size):
            cells = np.arange(*np.searchsorted(self.form, [start, start + size]))
            form, score = self.form[cells], self.score[cells]
            log_gamma, chances = _given_score(easiness[start : start + size].T.copy())
            right[cells[:, None], items[form]] = chances[score, :, form - start]
            log_likelihood -= float(self.people[cells] @ log_gamma[score, form - start])
        expected = right * self.people[:, None]
        among = self.present[self.form].T.astype(float) @ expected
        information = _information(difficulty, among, expected.T @ right)
        return difficulty, log_likelihood, expected.sum(axis=0) - self.item_totals, information


def estimable(groups: list[Ints]) -> Mask:
    """The largest set of items with finite estimates in each group's (people, items) scores.

    Draw an arrow from i to j if someone has i right and j wrong. The estimates exist just when
    every item can be reached from every other (Fischer, 1981).
    """
    arrows = [(scores == 1).T.astype("f4") @ (scores == 0).astype("f4") > 0 for scores in groups]
    kept = np.ones(len(arrows[0]), bool)
    while True:
        n_kept = kept.sum()
        for graph in arrows:
            if not (among := graph[kept][:, kept] | np.eye(kept.sum(), dtype=bool)).all():
                component = connected_components(among, connection="strong")[1]
                kept[kept] = component == np.bincount(component).argmax()
        if kept.sum() == n_kept:
            return kept & (n_kept > 1)


def _has_maximum(counts: Counts) -> Mask:
    """Whether no m items have all the right answers that the raw scores allow them, Σ min(r, m)."""
    n_testable = counts.testable.sum(axis=1)
    easiest = np.cumsum(-np.sort(-counts.item_totals), axis=-1)
    allowed = np.cumsum(np.cumsum(counts.score_counts[..., :0:-1], axis=-1)[..., ::-1], axis=-1)
    proper = np.arange(1, easiest.shape[-1] + 1) < n_testable[:, None, None]
    return ~((easiest >= allowed) & proper).any(axis=(1, 2)) & (n_testable > 1)


def _given_score(easiness: Floats) -> tuple[Floats, Floats]:
    """From (items, forms): the (scores, forms) log G_r and the (scores, items, forms) P(right | r).

    P(r) = t_r (1 - P(r - 1)), where t_r = ε G_{r-1} / G_r grows with r. This damps rounding error
    while t < 1. Beyond that it is run backwards, from the perfect score, where it damps it again.
    """
    n_items = len(easiness)
    ratio = np.zeros_like(easiness)  # G_r / G_{r-1} for r from 1, among the items so far
    for n_before, item in enumerate(easiness):
        grown = ratio[: n_before + 1] + item
        ratio[1 : n_before + 1] = ratio[:n_before] * (grown[1:] / grown[:-1])
        ratio[0] = grown[0]
    log_gamma = np.zeros((n_items + 1, easiness.shape[1]))
    np.cumsum(np.log(ratio), axis=0, out=log_gamma[1:])

    right = np.empty((n_items + 1, *easiness.shape))
    right[0], right[-1] = 0, 1
    with np.errstate(over="ignore", invalid="ignore"):  # on the side that is not used
        for score in range(n_items - 1, 0, -1):
            np.subtract(1, right[score + 1] * ratio[score] / easiness, out=right[score])
        for score in range(1, n_items):
            factor = easiness / ratio[score - 1]
            np.putmask(right[score], factor < 1, factor * (1 - right[score - 1]))
    return log_gamma, right


def _information(difficulty: Floats, among: Floats, products: Floats) -> Floats:
    """The covariance of the item totals given the raw scores.

    ``among[i, j]`` is item j's expected total among those who answered i, and ``products`` sums
    P_i P_j over people. Both items are right with probability (ε_i P_j - ε_j P_i) / (ε_i - ε_j).
    """
    easiness = np.exp(-difficulty)[..., None]
    spread = easiness - easiness.mT
    np.einsum("...ii->...i", spread)[:] = np.inf
    half = easiness * among
    information = (half - half.mT) / spread - products
    diagonal = np.einsum("...ii->...i", information)
    diagonal -= information @ np.ones(difficulty.shape[-1])
    return information


def _apart(difficulty: Floats) -> Floats:
    """Nudge ties apart: items with equal totals have equal estimates."""
    order = np.argsort(difficulty, axis=-1)
    stairs = GAP * np.arange(difficulty.shape[-1])
    lowest = np.maximum.accumulate(np.take_along_axis(difficulty, order, -1) - stairs, axis=-1)
    nudged = np.empty_like(difficulty)
    np.put_along_axis(nudged, order, lowest + stairs, axis=-1)
    return nudged
