"""Maximising the marginal likelihood under constraints.

Newton's method, in which the missing information (the dear part of the Hessian) is kept from an
earlier point for as long as the steps shrink quickly. It is always exact at the solution.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from difsim.batch import Floats
from difsim.irt.constraints import Constraints, pull_back
from difsim.irt.marginal import Expansion, Likelihood, Point
from difsim.status import Status

MAX_ITERATIONS = 100
# The squared length of the last step, in standard errors. That step is still taken, so the
# estimates are far closer than this; it bounds where the information was evaluated.
TOLERANCE = 1e-6
MAX_LAST_STEP = 1e-2  # a runaway parameter takes long steps that gain nothing
MAX_STEP = 1.5
SLOW = 0.05  # a squared step that is this share of the one before calls for a new Hessian


@dataclass(frozen=True)
class Solution:
    """Where the search ended. ``information`` is observed, and for the free parameters."""

    status: Status
    vector: Floats
    point: Point
    expansion: Expansion
    information: Floats


def maximise(
    likelihood: Likelihood, constraints: Constraints, vector: Floats, missing: Floats | None = None
) -> Solution:
    """Climb from ``vector``, at first with the ``missing`` information of a fit nearby."""
    point = Point(likelihood, constraints.standardise(vector))
    exact, previous, status = missing is None, np.inf, Status.NOT_CONVERGED
    missing = point.missing() if missing is None else missing
    for _ in range(MAX_ITERATIONS):
        expansion = Expansion(point.items, point.gradient, point.complete, missing)
        gradient, information = _derivatives(expansion, constraints, vector)
        step, damped = _ascent(information, gradient)
        length = gradient @ step
        arrived = length < TOLERANCE and (damped or np.abs(step).max() < MAX_LAST_STEP)
        if not exact and (arrived or damped or length > SLOW * previous):
            missing, exact = point.missing(), True
            continue
        if arrived:
            status = Status.SINGULAR if damped else Status.OK
            vector = vector + constraints.spread(step)
            break
        moved = _line_search(likelihood, constraints, vector, point, step)
        if moved is None and exact:
            break
        if moved is None:
            previous = 0.0
            continue
        (vector, point), exact, previous = moved, False, length
        if likelihood.model.runaway(point.items).any():
            expansion = Expansion(point.items, point.gradient, point.complete, missing)
            status = Status.RUNAWAY
            break
    return Solution(status, vector, point, expansion, information)


def foresee(expansion: Expansion, constraints: Constraints, vector: Floats, steps: int) -> Floats:
    """Move ``vector`` towards the constrained maximum of a quadratic, without touching the data."""
    curvature = observed_information(expansion)
    for _ in range(steps):
        offset = (constraints.standardise(vector) - expansion.items).reshape(2, -1, 1)
        gradient = expansion.gradient.ravel() - (curvature @ offset).ravel()
        jacobian = constraints.jacobian(vector)
        information = pull_back(curvature, jacobian)
        step, _ = _ascent(information, gradient @ jacobian.reshape(len(gradient), -1))
        vector = vector + constraints.spread(_shortened(step))
    return vector


def observed_information(expansion: Expansion) -> Floats:
    """The (groups, items * p, items * p) information of the standardised parameters."""
    n_groups, n_items, p = expansion.gradient.shape
    information = -expansion.missing
    blocks = information.reshape(n_groups, n_items, p, n_items, p)
    np.einsum("gipir->gipr", blocks)[:] += expansion.complete
    return information


def _derivatives(
    expansion: Expansion, constraints: Constraints, vector: Floats
) -> tuple[Floats, Floats]:
    """The free parameters' gradient and observed information."""
    jacobian = constraints.jacobian(vector)
    gradient = expansion.gradient.ravel() @ jacobian.reshape(expansion.gradient.size, -1)
    information = pull_back(observed_information(expansion), jacobian)
    return gradient, information - constraints.bend(expansion.gradient)


def _ascent(information: Floats, gradient: Floats) -> tuple[Floats, bool]:
    """Newton's step, and whether the information needed a ridge to be positive definite."""
    factor, failed = dpotrf(information, lower=True, clean=False)
    ridge = 0.0
    while failed and ridge < 1e12:
        ridge = max(4 * ridge, 0.004)
        scale = np.abs(information.diagonal()) + 1e-3
        factor, failed = dpotrf(information + np.diag(ridge * scale), lower=True, clean=False)
    return dpotrs(factor, gradient, lower=True)[0], ridge > 0


def _shortened(step: Floats) -> Floats:
    return step / max(1.0, np.abs(step).max() / MAX_STEP)


def _line_search(
    likelihood: Likelihood, constraints: Constraints, vector: Floats, point: Point, step: Floats
) -> tuple[Floats, Point] | None:
    """Halve the step until it climbs, to within the error of the quadrature."""
    change = constraints.spread(_shortened(step))
    floor = point.log_posterior - 1e-8 * abs(point.log_posterior)
    for _ in range(12):
        trial = Point(likelihood, constraints.standardise(vector + change))
        if trial.log_posterior >= floor:
            return vector + change, trial
        change = change / 2
    return None
