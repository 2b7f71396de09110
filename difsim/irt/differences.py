"""From a two-group fit to each item's contrast, by the delta method.

Items are given by their positions among those that the fit kept.
"""

from typing import NamedTuple

import numpy as np

from difsim.batch import Floats, Ints, Mask
from difsim.irt.fits import Fit


class Pairs(NamedTuple):
    """Items' reference slope and intercept, and then their focal slope and intercept."""

    values: Floats  # (..., 4)
    covariance: Floats  # (..., 4, 4)


def pairs(fit: Fit, items: Ints) -> Pairs:
    """The items as they were fitted."""
    return _gather(fit, _positions(fit, items))


def anchored_pairs(fit: Fit, anchor: Mask, items: Ints, unit_slopes: bool) -> Pairs:
    """The items on an anchor's scale. For an anchor of one item, the separate fit will do."""
    held = np.flatnonzero(anchor[fit.kept])
    if unit_slopes or len(held) == 1:
        return through_anchor(fit, held[:1], items, centre=unit_slopes)
    return pairs(fit, items)


@np.errstate(all="ignore")  # at a slope of 0, which `contrast` finds
def through_anchor(fit: Fit, anchor: Ints, items: Ints, centre: bool) -> Pairs:
    """The items, once the focal scale is moved so that one ``anchor`` item is equal in both groups.

    ``anchor`` and ``items`` broadcast. With ``centre``, the anchor's intercept becomes the origin.
    """
    both = np.broadcast_arrays(_positions(fit, items), _positions(fit, anchor))
    values, covariance = _gather(fit, np.concatenate(both, axis=-1))
    a_r, d_r, a_f, d_f, anchor_a_r, anchor_d_r, anchor_a_f, anchor_d_f = np.moveaxis(values, -1, 0)
    ratio, gap = a_f / anchor_a_f, anchor_d_f - anchor_d_r
    moved = np.stack([a_r, d_r, ratio * anchor_a_r, d_f - ratio * gap], axis=-1)
    jacobian = np.zeros((*ratio.shape, 4, 8))
    jacobian[..., [0, 1, 3], [0, 1, 3]] = 1
    for row, factor in ((2, anchor_a_r), (3, -gap)):  # through the ratio
        jacobian[..., row, 2] = factor / anchor_a_f
        jacobian[..., row, 6] = -factor * ratio / anchor_a_f
    jacobian[..., 2, 4] = jacobian[..., 3, 5] = ratio
    jacobian[..., 3, 7] = -ratio
    if centre:
        moved[..., 1::2] -= anchor_d_r[..., None]
        jacobian[..., 1::2, 5] -= 1
    return Pairs(moved, jacobian @ covariance @ jacobian.swapaxes(-1, -2))


@np.errstate(all="ignore")
def contrast(pairs: Pairs, unit_slopes: bool) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """The fields of ``Contrasts``, but for the status. NaN where the covariance is singular."""
    values, joint = pairs
    a_r, d_r, a_f, d_f = np.moveaxis(values, -1, 0)
    difference = values[..., 2:] - values[..., :2]
    uncorrelated = joint[..., :2, :2] + joint[..., 2:, 2:]
    covariance = uncorrelated - joint[..., :2, 2:] - joint[..., 2:, :2]
    estimate = d_r / a_r - d_f / a_f  # difficulty = -intercept / slope
    gradient = np.stack([-d_r / a_r**2, 1 / a_r, d_f / a_f**2, -1 / a_f], axis=-1)
    se = np.sqrt(np.einsum("...i,...ij,...j->...", gradient, joint, gradient))
    if unit_slopes:
        difference = -difference[..., 1:]
        covariance, uncorrelated = covariance[..., 1:, 1:], uncorrelated[..., 1:, 1:]
    else:  # an anchor without a slope sets no scale
        variances = covariance[..., 0, 0] * covariance[..., 1, 1]
        singular = ~(covariance[..., 0, 1] ** 2 < (1 - 1e-10) * variances) | ~np.isfinite(se)
        for field in (difference, covariance, uncorrelated, estimate, se):
            field[singular] = np.nan
    return difference, covariance, uncorrelated, estimate, se


def _positions(fit: Fit, items: Ints) -> Ints:
    _, n_items, p = fit.items.shape
    return items[..., None] * p + np.array([0, 1, n_items * p, n_items * p + 1])


def _gather(fit: Fit, positions: Ints) -> Pairs:
    return Pairs(
        fit.vector[positions], fit.covariance[positions[..., :, None], positions[..., None, :]]
    )
