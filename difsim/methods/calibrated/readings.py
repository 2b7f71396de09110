"""From each group's item parameters to each item's own reading of the link between the scales.

The link is a shift and, if the model has slopes, a stretch: the log of the ratio of the units.
Near a rough link, item j's p differences are y_j = X_j (shift, stretch) + DIF + error. Generalised
least squares splits them into a reading of each constant and a remainder, all uncorrelated.
"""

from dataclasses import dataclass

import numpy as np

from difsim.batch import Batched, Floats, Ints, Mask
from difsim.irt.calibration import Separate
from difsim.methods.calibrated.posterior import Readings, median

SWEEPS = 2  # of `_own_precision`; each cuts its error by a factor of about the number of items


@dataclass(frozen=True)
class Parts(Batched):
    """Each (dataset, item)'s differences, beyond the rough link. Only ``unit`` is (datasets, 1)."""

    shift: Readings  # were the rough stretch right; positive if harder for the focal group
    stretch: Readings
    drift: Floats  # the move in the reading of the shift, per unit of stretch
    remainder: Floats  # a chi-square: the differences that no link could cause
    n_parameters: Ints
    slope_error: Floats  # the relative variance of the slope that turns logits into a shift
    unit: Floats  # of the shift, on the reference group's scale


def split(fits: Separate, testable: Mask, voters: Mask, *, slopes: bool) -> Parts:
    """Split each testable item's differences. The other items get finite, meaningless values."""
    n_datasets, n_items = testable.shape
    present = ~np.isnan(fits.parameters).any(axis=1) & testable[..., None]
    if slopes:
        difference, covariance, design, slope_error, unit = _roughly_linked(fits, present, voters)
    else:
        difference, covariance = fits.differences()
        difference, design = difference.reshape(present.shape), np.ones((*present.shape, 1))
        slope_error, unit = np.zeros(voters.shape), np.ones((n_datasets, 1))
    columns = np.where(present[..., None], np.concatenate([design, difference[..., None]], -1), 0)
    precision = _own_precision(covariance, columns[..., :-1], present, voters)

    # Sweep the shift, and then the stretch, out of each item's weighted sums of products.
    products = columns.mT @ precision @ columns
    readings, drift = [], np.zeros((n_datasets, n_items))
    for _ in range(design.shape[-1]):
        information = np.where(testable, products[..., 0, 0], 1)
        regression = products[..., 1:, 0] / information[..., None]
        products = products[..., 1:, 1:] - regression[..., None] * products[..., :1, 1:]
        readings.append(Readings(regression[..., -1], 1 / information))
        if regression.shape[-1] > 1:
            drift = regression[..., 0]
    remainder = np.maximum(products[..., 0, 0], 0)
    return Parts(readings[0], readings[-1], drift, remainder, present.sum(-1), slope_error, unit)


def _roughly_linked(
    fits: Separate, present: Mask, voters: Mask
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Move both groups half way to the median item's link, so that neither is favoured.

    Returns the (datasets, items, p) differences, their covariance, the (datasets, items, p, 2)
    design X, and the last two fields of `Parts`.
    """
    n_datasets, n_items, p = present.shape
    parameters = np.where(present[:, None], fits.parameters, 1.0)
    slope = parameters[..., 0]
    unit = np.exp(median(np.log(np.abs(slope[:, 1] / slope[:, 0])), voters) / 2)
    factor = np.stack([unit, 1 / unit], axis=1)
    variance = np.einsum("dii->di", fits.covariance).reshape(parameters.shape)[..., 0]
    weight = 1 / (np.where(present[:, None, :, 0], variance, 1) * factor**2)
    pooled = (weight * factor * slope).sum(axis=1) / weight.sum(axis=1)

    fall = (parameters[:, 0] - parameters[:, 1])[..., 1:].sum(axis=-1)
    shift = median(fall / np.maximum(present.sum(axis=-1) - 1, 1) / pooled, voters)
    # Focal minus reference: slope -> factor * slope, intercept -> intercept ± new slope * shift / 2
    sign = np.array([-1.0, 1.0])[:, None, None]
    contrast = np.tile(sign * np.eye(p), (n_datasets, 1, 1, 1))
    contrast[..., 0, 0] *= factor[..., 0]
    contrast[..., 1:, 0] = factor * shift[:, None] / 2

    def contrasted(rows: Floats) -> Floats:
        by_item = rows.reshape(n_datasets, 2, n_items, p, -1)
        return (contrast[:, :, None] @ by_item).sum(axis=1).reshape(n_datasets, n_items * p, -1)

    design = np.zeros((*present.shape, 2))
    design[..., 1:, 0], design[..., 0, 1] = -pooled[..., None], pooled
    return (
        contrasted(parameters).reshape(present.shape),
        contrasted(contrasted(fits.covariance).mT),
        design,
        1 / (weight.sum(axis=1) * pooled**2),
        unit,
    )


def _own_precision(covariance: Floats, design: Floats, present: Mask, voters: Mask) -> Floats:
    """The (datasets, items, p, p) inverse of V_j, the part of an item's error that is its own.

    The rest moves all items as a change of link would, and the unknown link absorbs it. V_j is set
    so that independent errors would give each item's residual from the voters' link its true
    covariance: V_j = Cov(y_j - X_j link) + X_j Cov(link) X_j'.
    """
    n_datasets, n_items, p, q = design.shape
    blocks = np.einsum("djajb->djab", covariance.reshape(n_datasets, n_items, p, n_items, p))
    known = present[..., None] & present[..., None, :]
    role = np.where(voters, 1, -1)[..., None, None]  # a voter draws the link toward itself
    precision = np.linalg.inv(np.where(known, blocks, np.eye(p)))
    for _ in range(SWEEPS):
        weighted = (precision @ design * voters[..., None, None]).reshape(n_datasets, -1, q)
        link_variance = np.linalg.inv(weighted.mT @ design.reshape(n_datasets, -1, q))
        estimator = weighted @ link_variance
        with_link = covariance @ estimator
        shared = with_link.reshape(design.shape) @ design.mT
        through_link = (estimator.mT @ with_link)[:, None] + role * link_variance[:, None]
        own = blocks - shared - shared.mT + design @ through_link @ design.mT
        precision = np.linalg.inv(np.where(known, own, np.eye(p)))
    return precision
