"""The two groups' marginal likelihood, with each group's ability standardised to N(0, 1).

On that scale the groups' likelihoods are separate, and the nodes need no knowledge of the means
and variances. Every model of the two groups is a set of constraints on these item parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from difsim.batch import Floats, Ints
from difsim.irt.items import ItemModel
from difsim.irt.patterns import Patterns

REACH = 5.5  # the nodes cover this many standard deviations on each side


class Likelihood:
    """A dataset's (people, items) scores in each group, under an item model.

    Each group must use every category of an item, up to its highest.
    """

    def __init__(self, model: ItemModel, groups: Sequence[Ints]) -> None:
        tops = groups[0].max(axis=0)
        self.model, self.present = model, model.parameters(tops)
        self.groups = [Patterns(scores, int(tops.max()) + 1) for scores in groups]


@dataclass(frozen=True)
class Expansion:
    """The log posterior to second order, around (groups, items, p) standardised parameters.

    The observed information is ``complete - missing`` (Louis's identity).
    """

    items: Floats
    gradient: Floats  # (groups, items, p)
    complete: Floats  # (groups, items, p, p), the information if abilities were known
    missing: Floats  # (groups, items * p, items * p), what is lost because they are not


class Point:
    """The likelihood at (groups, items, p) standardised parameters."""

    def __init__(self, likelihood: Likelihood, items: Floats) -> None:
        model = likelihood.model
        self.items, self._groups = items, likelihood.groups
        nodes, log_weights = grid(model.peak_information(items))
        self._curves = curves = model.curves(items, nodes)
        log_likelihoods, self._posteriors, by_group = zip(
            *(
                patterns.expect(log_probability, log_weights)
                for patterns, log_probability in zip(
                    self._groups, curves.log_probability, strict=True
                )
            ),
            strict=True,
        )
        counts = np.array(by_group)
        # The prior is on shared parameters, so one group carries it.
        log_prior, prior_gradient, self._prior_curvature = model.log_prior(items[0])
        self.log_posterior = float(sum(log_likelihoods) + log_prior)
        self.gradient = np.einsum("gipcq,gicq->gip", curves.score, counts)
        self.gradient[0] += prior_gradient
        self.complete = curves.information(counts)
        np.einsum("ipp->ip", self.complete[0])[:] += self._prior_curvature

    def missing(self) -> Floats:
        """The sum over people of the posterior covariance of their scores: the dear part."""
        parts = zip(self._groups, self._curves.score, self._posteriors, strict=True)
        moments = [patterns.second_moment(score, posterior) for patterns, score, posterior in parts]
        return np.array(moments) - self._cross_product

    def cross_product(self) -> Floats:
        """The cross-product estimate of the information, with the prior's curvature."""
        information = self._cross_product.copy()
        np.einsum("ii->i", information[0])[:] += self._prior_curvature.ravel()
        return information

    @cached_property
    def _cross_product(self) -> Floats:
        parts = zip(self._groups, self._curves.score, self._posteriors, strict=True)
        return np.array([patterns.cross_product(*rest) for patterns, *rest in parts])


def grid(peak_information: Floats) -> tuple[Floats, Floats]:
    """Equally spaced nodes and their log weights, for (groups, items) this informative.

    With spacing h, the trapezoid rule's relative error is 2 exp(-2 π² s² / h²) on a posterior of
    standard deviation s, and of order exp(-2 π² / (a h)) on a logistic curve of slope a. The
    spacing is continuous in the parameters, so the likelihood is too.
    """
    narrowest = 1 / np.sqrt(1 + peak_information.sum(axis=1).max())
    steepest = 2 * np.sqrt(peak_information.max(initial=1e-6))
    spacing = min(0.55, 1.35 * narrowest, 1.15 / steepest)
    half = round(REACH / spacing)
    nodes = spacing * np.arange(-half, half + 1)
    return nodes, np.log(spacing / np.sqrt(2 * np.pi)) - nodes**2 / 2
