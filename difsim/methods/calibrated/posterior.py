"""One linking constant: its posterior, and each item's test against the other items' view of it.

Item j reads the constant c as x_j ~ N(c + δ_j, v_j), independently, where δ_j is its DIF.
Sizes are counted in the median item's standard error, so nothing here knows of logits.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from difsim.batch import Batched, Floats, Mask
from difsim.methods.calibrated.majority import others_evidence, set_prior
from difsim.methods.calibrated.rivals import Contest, contest, evened


class Pattern(NamedTuple):
    """A way for a test's DIF effects to lie: about one size, and so many of them positive."""

    size: float
    positive: float
    weight: float


class Scatter(NamedTuple):
    """Effects with a Cauchy distribution. However far out they lie, they hardly pull the link."""

    centre: float
    scale: float
    weight: float


PATTERNS = (
    Pattern(3.5, 1.0, 1.0),
    Pattern(3.5, 0.0, 1.0),
    Pattern(3.5, 0.5, 1.0),
    # Only a long test can show effects as small as these, and only there do they bias the link
    # by more than its posterior spread.
    Pattern(1.75, 1.0, 0.04),
    Pattern(1.75, 0.0, 0.04),
)
SPREAD = 0.15  # the standard deviation of a pattern's effects, as a share of their size
STRAYS = 0.03  # the share of a pattern's effects that follow the first scatter instead
SCATTERS = (
    Scatter(0.0, 5.0, 1.0),
    # Without these, large one-sided effects would be taken for 3.5 and drag the link toward them.
    Scatter(5.5, 1.5, 3.0),
    Scatter(-5.5, 1.5, 3.0),
)

# Nodes lie this many posterior standard deviations apart, were all items clean. The trapezoid rule
# then errs by 2 exp(-2π² / 1.6²), or 0.1%. This many nodes per root item span ±3 standard errors.
SPACING, NODES, SPARE_NODES = 1.6, 3.6, 4
MAX_STEPS = 5000  # from the median reading to the farthest node


@dataclass(frozen=True)
class Readings(Batched):
    """Each (dataset, item)'s estimate of a linking constant, were it the only anchor."""

    value: Floats
    variance: Floats


@dataclass(frozen=True)
class Linking(Batched):
    """What the items say of the constant. ``mean`` and ``variance`` are (datasets,)."""

    mean: Floats
    variance: Floats
    by_others: Readings  # for each item, the same two given the other items
    chi_square: Floats  # the one-degree-of-freedom statistic that has the item's p-value
    contest: Contest


def link(readings: Readings, voters: Mask, suspicion: Floats) -> Linking:
    """Link through the (datasets, items) ``voters``, as many in each dataset, and test every item.

    ``suspicion`` is the factor by which other evidence multiplies each item's odds of DIF.
    """
    origin, unit = median(readings.value, voters), np.sqrt(median(readings.variance, voters))
    x, v = (readings.value - origin) / unit, readings.variance / unit**2
    # The prior counts items, so a few precise ones must not outvote the rest: in linking, none is
    # taken to be more precise than the median item. Each is still tested by its own variance.
    voting = np.maximum(v, 1)
    nodes = _nodes(x, voting, voters)
    # From here the axes are (items, datasets, nodes).
    gap, noise = x.T[..., None] - nodes, v.T[..., None]
    given_others, given_all = _posteriors(gap, voting.T[..., None], voters, suspicion)
    mode = np.take_along_axis(nodes, given_all.argmax(axis=1)[:, None], axis=1)
    sides, divide = contest(x, v, voters, mode)
    if (tied := sides.rival == 1).any():
        above = (nodes > divide)[tied]
        given_others[:, tied] = _normalised(evened(given_others[:, tied], above))
        given_all[tied] = _normalised(evened(given_all[tied], above))

    departure, doubt = _moments(gap, given_others)
    # The null distribution of x_j is a mixture of normals, one at each node. Take its nearer tail.
    z = gap / np.sqrt(noise)
    far = ndtr(-np.abs(z))
    tails = [(given_others * np.where(side, far, 1 - far)).sum(axis=-1) for side in (z > 0, z <= 0)]
    tail = np.minimum(*tails)
    chi_square = np.where(tail > 0, ndtri(tail) ** 2, departure**2 / (v.T + doubt))
    # A skewed mixture can pass an item that its variance would fail: widen the 95% interval to 0.
    needed = departure**2 / np.maximum(chi_square, 1) - v.T
    doubt = np.where(tail > 0.025, np.maximum(doubt, needed), doubt)

    mean, variance = _moments(nodes, given_all)
    return Linking(
        origin[:, 0] + unit[:, 0] * mean,
        unit[:, 0] ** 2 * variance,
        Readings(origin + unit * (x - departure.T), unit**2 * doubt.T),
        chi_square.T,
        sides,
    )


def median(values: Floats, among: Mask) -> Floats:
    """The (datasets, 1) median of the values that are marked."""
    ascending, n = np.sort(np.where(among, values, np.inf)), among.sum(axis=1, keepdims=True)
    middle = np.take_along_axis(ascending, np.hstack([(n - 1) // 2, n // 2]), axis=1)
    return middle.mean(axis=1, keepdims=True)


def _nodes(x: Floats, v: Floats, voters: Mask) -> Floats:
    """The (datasets, nodes) points of a lattice that the most items are near."""
    n_voters = voters[0].sum()
    n_nodes = int(NODES * np.sqrt(n_voters)) + SPARE_NODES
    step = SPACING / np.sqrt((voters / v).sum(axis=1, keepdims=True))
    # Any fifth of the items that agree has a member within this distance of the median.
    reach = np.sort(np.where(voters, np.abs(x), np.inf))[:, [4 * n_voters // 5]] + 3
    n_steps = np.clip(reach // step, n_nodes, MAX_STEPS)
    steps = np.arange(-n_steps.max(), n_steps.max() + 1)
    lattice = step * steps
    nearness = voters[..., None] * _bell((x[..., None] - lattice[:, None]) ** 2 / v[..., None])
    crowd = np.where(np.abs(steps) <= n_steps, nearness.sum(axis=1), -1)
    return np.take_along_axis(lattice, np.argsort(-crowd, kind="stable")[:, :n_nodes], axis=1)


def _posteriors(gap: Floats, v: Floats, voters: Mask, suspicion: Floats) -> tuple[Floats, Floats]:
    """Each node's probability given the other items and that this one is clean, and given all."""
    # From here the axes are (items, patterns, datasets, nodes).
    clean = _normal(gap, v)[:, None]
    either = clean + suspicion.T[:, None, :, None] * _dif_densities(gap, v)
    silent = ~voters.T[:, None, :, None]
    share_clean = clean / either
    for array in (share_clean, either):
        np.copyto(array, 1.0, where=silent)

    weights = np.array([kind.weight for kind in (*PATTERNS, *SCATTERS)])
    log_scale = np.log(either).sum(axis=0)
    scale = weights[:, None, None] * np.exp(log_scale - log_scale.max(axis=(0, 2), keepdims=True))
    others, everything = others_evidence(share_clean, set_prior(int(voters[0].sum())))
    given_others = (others * scale / either).sum(axis=1)
    given_all = (everything * scale).sum(axis=0)
    return _normalised(given_others), _normalised(given_all)


def _dif_densities(gap: Floats, v: Floats) -> Floats:
    """The density of x_j - c for a DIF item, under each pattern and then each scatter."""
    scattered = [_cauchy(gap - centre, scale**2 + v) for centre, scale, _ in SCATTERS]
    clustered = {
        size: (1 - STRAYS) * _normal(gap - size, v + (SPREAD * size) ** 2) + STRAYS * scattered[0]
        for size in {sign * pattern.size for pattern in PATTERNS for sign in (1, -1)}
    }
    densities = [up * clustered[size] + (1 - up) * clustered[-size] for size, up, _ in PATTERNS]
    return np.stack(densities + scattered, axis=1)


def _moments(values: Floats, probability: Floats) -> tuple[Floats, Floats]:
    mean = (probability * values).sum(axis=-1)
    return mean, (probability * (values - mean[..., None]) ** 2).sum(axis=-1)


def _normalised(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)


def _normal(x: Floats, variance: Floats) -> Floats:
    return _bell(x**2 / variance) / np.sqrt(2 * np.pi * variance)


def _cauchy(x: Floats, scale_squared: Floats) -> Floats:
    return np.sqrt(scale_squared) / np.pi / (scale_squared + x**2)


def _bell(z_squared: Floats) -> Floats:
    return np.exp(-0.5 * np.minimum(z_squared, 200))  # numbers that underflow are slow
