"""Drawing datasets from a condition."""

from dataclasses import dataclass

import numpy as np

from difsim.batch import Batched, Floats, Ints, Mask
from difsim.design import Condition, Distribution, Function, ItemParameter, ItemSource, Shape
from difsim.errors import DifsimError
from difsim.responses import MISSING, Responses
from difsim.streams import dataset_streams


@dataclass(frozen=True)
class Datasets(Batched):
    """Simulated responses, and the truth about each (dataset, item)."""

    responses: Responses
    has_dif: Mask
    true_dif: Floats  # focal minus reference difficulty
    true_area: Floats  # Raju's signed area between the groups' curves


def simulate(seed: int, source: ItemSource, condition: Condition, replications: range) -> Datasets:
    """Draw one dataset for each replication."""
    shape = (len(replications), condition.n_items)
    # People are the fast axis in memory: the long one suits every sum that follows.
    reference = np.empty((*shape, condition.n_reference), np.int8)
    focal = np.empty((*shape, condition.n_focal), np.int8)
    has_dif, (true_dif, true_area) = np.empty(shape, bool), np.empty((2, *shape))
    generator = next((f for f in source.generators if f.name == condition.generator), None)
    for row, rng in enumerate(dataset_streams(seed, condition, replications)):
        reference[row], focal[row], has_dif[row], true_dif[row], true_area[row] = (
            _generate(generator, condition, rng) if generator else _draw(source, condition, rng)
        )
    return Datasets(Responses(reference.mT, focal.mT), has_dif, true_dif, true_area)


Drawn = tuple[Ints, Ints, Mask, Floats, Floats]  # a row of `Datasets`, with (items, people) scores


def _draw(source: ItemSource, condition: Condition, rng: np.random.Generator) -> Drawn:
    a, b, c = draw_items(source, condition, rng)
    shift, tilt = draw_dif(condition, rng)
    ability = draw_abilities(condition.reference_shape, condition.n_reference, rng)
    reference = _answer(ability, a, b, c, condition, rng)
    ability = draw_abilities(condition.focal_shape, condition.n_focal, rng)
    ability = condition.impact + condition.focal_sd * ability
    focal = _answer(ability, a + tilt, b + shift, c, condition, rng)
    return reference, focal, (shift != 0) | (tilt != 0), shift, (1 - c) * shift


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


def draw_dif(condition: Condition, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """What is added to each item's difficulty, and to its discrimination, for the focal group."""
    n_dif = len(condition.dif_items)
    direction = np.ones(n_dif)
    match condition.balance:
        case "balanced":
            direction[::2] = -1
        case "dominant":
            direction[3::4] = -1
        case "random":
            direction[rng.random(n_dif) < 0.5] = -1
    size = condition.dif_size + (condition.dif_sd and rng.normal(0, condition.dif_sd, n_dif))
    shift, tilt = np.zeros((2, condition.n_items))
    positions = np.array(condition.dif_items, int) - 1
    shift[positions], tilt[positions] = direction * size, direction * condition.dif_slope
    return shift, tilt


def draw_abilities(shape: Shape, size: int, rng: np.random.Generator) -> Floats:
    """Abilities with mean 0 and variance 1."""
    match shape:
        case "normal":
            return rng.standard_normal(size)
        case "right-skewed" | "left-skewed":  # a gamma with a skewness of 1
            return (rng.standard_gamma(4, size) - 4) / (2 if shape == "right-skewed" else -2)
        case "heavy-tailed":
            return rng.standard_t(5, size) * np.sqrt(3 / 5)
        case "bimodal":
            return rng.choice([-0.8, 0.8], size) + rng.normal(0, 0.6, size)
        case "uniform":
            return rng.uniform(-np.sqrt(3), np.sqrt(3), size)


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
    return _withhold((chance < 1).view(np.int8), condition, rng)


def _withhold(scores: Ints, condition: Condition, rng: np.random.Generator) -> Ints:
    """Leave out (items, people) scores at random, and those outside a person's booklet."""
    if condition.missing:
        scores[rng.random(scores.shape, np.float32) < condition.missing] = MISSING
    if (n_blocks := condition.booklets) > 1:
        # Items are dealt into blocks, and booklet i holds blocks i and i + 1, around a ring.
        item, person = np.arange(len(scores))[:, None], np.arange(scores.shape[1])
        scores[(item - person) % n_blocks > 1] = MISSING
    return scores


def _generate(generator: Function, condition: Condition, rng: np.random.Generator) -> Drawn:
    """Call the user's generator, and check what it returns."""
    name, n_items = generator.name, condition.n_items
    try:
        reference, focal, dif = (np.asarray(part) for part in generator.call(rng, condition))
    except DifsimError:
        raise
    except Exception as error:
        raise DifsimError(
            f"The generator {name} should return (reference, focal, dif), but: {error!r}"
        ) from error
    shapes = [(condition.n_reference, n_items), (condition.n_focal, n_items), (n_items,)]
    if (given := [reference.shape, focal.shape, dif.shape]) != shapes:
        raise DifsimError(f"The generator {name} returned shapes {given}, not {shapes}.")
    if not all(np.isin(group, (0, 1)).all() for group in (reference, focal)):
        raise DifsimError(
            f"The generator {name} must score 0 or 1. For gaps, set data.missing or data.booklets."
        )
    true_dif = np.where(dif, np.nan, 0.0) if dif.dtype == bool else dif
    scores = [_withhold(group.T.astype(np.int8), condition, rng) for group in (reference, focal)]
    return scores[0], scores[1], dif != 0, true_dif, np.full(n_items, np.nan)
