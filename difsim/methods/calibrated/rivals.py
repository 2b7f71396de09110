"""Whether the items support a second, clearly different linking about as well as the chosen one.

Support is a count of items. The posterior would not do: between two equal camps, it backs
whichever happens to be the tighter, and often by a wide margin.
"""

from dataclasses import dataclass

import numpy as np

from difsim.batch import Batched, Floats, Mask

DISTINCT = 3.0  # in standard errors: values this far apart are clearly different
AMBIGUOUS = 0.75  # from this ratio on, two anchors are supported about equally


@dataclass(frozen=True)
class Contest(Batched):
    """The (datasets, items) behind each linking, and the rival's number over the chosen one's."""

    anchor: Mask
    rival_anchor: Mask
    rival: Floats  # at most 1, which is a tie


def contest(x: Floats, v: Floats, voters: Mask, chosen: Floats) -> tuple[Contest, Floats]:
    """Set each distant voter's reading against the chosen linking, and keep the best challenger.

    A voter backs the nearer of the two, unless it clearly differs from both. Also returns the
    (datasets, 1) point midway between them. The readings x are in median standard errors.
    """
    margin, distance = DISTINCT * np.sqrt(v), np.abs(x - chosen)
    challengers = voters & (distance >= DISTINCT)
    # At [dataset, l, j]: whether item j backs item l's reading.
    backs = np.abs(x[:, None] - x[..., None]) < np.minimum(distance, margin)[:, None]
    backs &= challengers[..., None] & voters[:, None]
    stays = (voters & (distance < margin))[:, None] & ~backs
    support = backs.sum(axis=2) / np.maximum(stays.sum(axis=2), 1)
    # Of equal challengers take the nearest, since the first would depend on the items' order.
    best = np.arange(len(x)), np.lexsort((distance, -support))[:, 0]
    sides = Contest(stays[best], backs[best], np.minimum(support[best], 1))
    return sides, (chosen + x[best][:, None]) / 2


def evened(probability: Floats, above: Mask) -> Floats:
    """Give the nodes on each side of a divide a total of 1, so that a tie is tested as one."""
    upper, lower = ((probability * side).sum(axis=-1, keepdims=True) for side in (above, ~above))
    return probability / np.maximum(np.where(above, upper, lower), np.finfo(float).tiny)
