"""Drawing datasets from a condition."""

from dataclasses import dataclass

import numpy as np

from difsim.batch import Batched, Floats, Ints, Mask
from difsim.design import Condition, Distribution, ItemParameter, ItemSource
from difsim.responses import MISSING, Responses
from difsim.streams import dataset_streams


@dataclass(frozen=True)
class Datasets(Batched):
    """Simulated responses, and the truth about each (dataset, item)."""

    responses: Responses
    has_dif: Mask
    true_dif: Floats  # focal minus reference difficulty


def simulate(seed: int, source: ItemSource, condition: Condition, replications: range) -> Datasets:
    """Draw one dataset for each replication."""
    n_datasets, n_items = len(replications), condition.n_items
    direction = dif_direction(condition)
    shift, tilt = direction * condition.dif_size, direction * condition.dif_slope
    # People are the fast axis in memory: the long one suits every sum that follows.
    reference = np.empty((n_datasets, n_items, condition.n_reference), np.int8)
    focal = np.empty((n_datasets, n_items, condition.n_focal), np.int8)
    for row, rng in enumerate(dataset_streams(seed, condition, replications)):
        a, b, c = draw_items(source, condition, rng)
        ability = rng.normal(0.0, 1.0, condition.n_reference)
        reference[row] = _answer(ability, a, b, c, condition, rng)
        ability = rng.normal(condition.impact, condition.focal_sd, condition.n_focal)
        focal[row] = _answer(ability, a + tilt, b + shift, c, condition, rng)
    return Datasets(
        Responses(reference.transpose(0, 2, 1), focal.transpose(0, 2, 1)),
        has_dif=np.tile((shift != 0) | (tilt != 0), (n_datasets, 1)),
        true_dif=np.tile(shift, (n_datasets, 1)),
    )


def dif_direction(condition: Condition) -> Floats:
    """For each item: +1 if the DIF is added for the focal group, -1 if subtracted, else 0."""
    direction = np.zeros(condition.n_items)
    positions = np.array(condition.dif_items, int) - 1
    direction[positions] = 1
    if condition.balance == "balanced":
        direction[positions[::2]] = -1
    return direction


def draw_items(
    source: ItemSource, condition: Condition, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """The reference group's discriminations, difficulties and lower asymptotes."""
    n_items, n_rows = condition.n_items, source.n_rows
    rows = rng.permutation(n_rows)[:n_items] if source.sample and n_rows else np.arange(n_items)

    def draw(parameter: ItemParameter) -> Floats:
        if isinstance(parameter, Distribution):
            return getattr(rng, parameter.family)(parameter.first, parameter.second, n_items)
        if isinstance(parameter, tuple):
            return np.array(parameter)[rows]
        return np.full(n_items, parameter)

    return (
        draw(1.0 if condition.model == "rasch" else source.a),
        draw(source.b),
        draw(source.c if condition.model == "3pl" else 0.0),
    )


def _answer(
    ability: Floats, a: Floats, b: Floats, c: Floats, condition: Condition, rng: np.random.Generator
) -> Ints:
    """Scores of shape (items, people), right with probability c + (1 - c) / (1 + e^-Da(θ - b))."""
    slope = (condition.scaling * a).astype(np.float32)[:, None]
    odds_against = b.astype(np.float32)[:, None] - ability.astype(np.float32)
    odds_against *= slope
    with np.errstate(over="ignore", invalid="ignore"):  # infinite odds compare as a wrong answer
        np.exp(odds_against, out=odds_against)
        odds_against += 1
        chance = rng.random(odds_against.shape, np.float32)
        if c.any():
            chance = ((chance - c[:, None]) / (1 - c[:, None])).astype(np.float32)
        chance *= odds_against
    scores = (chance < 1).view(np.int8)
    if condition.missing:
        scores[rng.random(scores.shape, np.float32) < condition.missing] = MISSING
    return scores
