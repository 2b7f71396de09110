"""Maximising the two groups' Rasch likelihoods under linear constraints."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from difsim.batch import Batched, Floats, Ints
from difsim.irt.rasch_likelihood import Counts, Likelihood
from difsim.status import Status

# The last Newton step is below this, so estimates are exact to its square, and standard errors,
# taken before that step, to about this share.
TOLERANCE = 1e-5
MAX_STEPS = 100
MAX_SD = 12.0


@dataclass(frozen=True)
class Constraints(Batched):
    """``matrix @ parameters``, summed over the groups, equals ``target``. Zero rows are padding."""

    matrix: Floats  # (datasets, groups, constraints, parameters)
    target: Floats  # (datasets, constraints)

    @classmethod
    def none(cls, parameters: Floats) -> Self:
        n_datasets, n_groups, n_parameters = parameters.shape
        return cls(np.zeros((n_datasets, n_groups, 0, n_parameters)), np.zeros((n_datasets, 0)))

    def violation(self, parameters: Floats) -> Floats:
        return (self.matrix @ parameters[..., None]).sum(axis=1) - self.target[..., None]


@dataclass(frozen=True)
class Curvature(Batched):
    """The constrained covariance V - VC'(CVC')⁻¹CV, kept in its small factors."""

    free: Floats  # V, (datasets, groups, parameters, parameters)
    leverage: Floats  # CV, (datasets, groups, constraints, parameters)
    precision: Floats  # (CVC')⁻¹, (datasets, constraints, constraints)

    @classmethod
    def under(cls, constraints: Constraints, free: Floats) -> Self:
        leverage = constraints.matrix @ free
        spread = (leverage @ constraints.matrix.mT).sum(axis=1)
        diagonal = np.einsum("...ii->...i", spread)
        diagonal += diagonal == 0
        return cls(free, leverage, np.linalg.inv(spread))

    def step(self, constraints: Constraints, parameters: Floats, gradient: Floats) -> Floats:
        """The Newton step onto the constraints, shortened to move nothing by more than a logit."""
        step = (self.free @ gradient[..., None])[..., 0]
        multipliers = self.precision @ constraints.violation(parameters + step)
        step -= (multipliers.mT[:, None] @ self.leverage)[..., 0, :]
        return step / np.maximum(_longest(step), 1)[:, None, None]


@dataclass(frozen=True)
class Fit(Batched):
    parameters: Floats  # (datasets, groups, parameters)
    curvature: Curvature
    status: Ints


def fit_separately(counts: Counts, start: Floats, nodes: Floats) -> Fit:
    """Fit each group by itself."""
    none = Constraints.none(start)
    covariance = _uphill(np.linalg.inv(_information(Likelihood(counts, start, nodes))))
    return _maximise(counts, none, start, Curvature.under(none, covariance), nodes, 6)


def refit(counts: Counts, constraints: Constraints, separate: Fit, nodes: Floats) -> Fit:
    """Fit under constraints, from the separate fits."""
    curvature = Curvature.under(constraints, separate.curvature.free)
    start = separate.parameters
    start = start + curvature.step(constraints, start, np.zeros_like(start))
    return _maximise(counts, constraints, start, curvature, nodes, 3)


def _maximise(
    counts: Counts,
    constraints: Constraints,
    parameters: Floats,
    nearby: Curvature,
    nodes: Floats,
    n_chord_steps: int,
) -> Fit:
    """Take cheap steps with a nearby curvature, so that one Newton step usually ends the fit."""
    for _ in range(n_chord_steps):
        gradient = Likelihood(counts, parameters, nodes).gradient()
        parameters = parameters + nearby.step(constraints, parameters, gradient)
    fit = _newton_step(counts, constraints, parameters, nodes)
    for _ in range(MAX_STEPS):
        rows = np.flatnonzero(fit.status == Status.NOT_CONVERGED)
        if not rows.size:
            break
        fit[rows] = _newton_step(counts[rows], constraints[rows], fit.parameters[rows], nodes)
    return fit


def _newton_step(
    counts: Counts, constraints: Constraints, parameters: Floats, nodes: Floats
) -> Fit:
    likelihood = Likelihood(counts, parameters, nodes)
    covariance = np.linalg.inv(_information(likelihood))
    curvature = Curvature.under(constraints, covariance)
    uphill = _uphill(covariance)
    climb = curvature if uphill is covariance else Curvature.under(constraints, uphill)
    step = climb.step(constraints, parameters, likelihood.gradient())
    status = np.where(_longest(step) < TOLERANCE, Status.OK, Status.NOT_CONVERGED)
    status[np.abs(parameters[..., -1]).max(axis=1) > MAX_SD] = Status.RUNAWAY
    return Fit(parameters + step, curvature, status.astype(np.int8))


def _information(likelihood: Likelihood) -> Floats:
    information = likelihood.information()
    information[..., -1, -1] += 1e-9  # one singular matrix would fail the whole batch's inverse
    return information


def _uphill(covariance: Floats) -> Floats:
    """Make the covariance positive definite, so that its steps climb.

    The likelihood is concave in the difficulties, so only the direction of the standard deviation
    can curve the wrong way. It is reflected.
    """
    variance = covariance[..., -1:, -1:]
    if (variance > 0).all():
        return covariance
    direction = covariance[..., -1:] * covariance[..., -1:, :] / variance
    return covariance - 2 * (variance < 0) * direction


def _longest(step: Floats) -> Floats:
    return np.abs(step).reshape(len(step), -1).max(axis=1)
