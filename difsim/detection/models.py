"""The rule by which a model is chosen for the data."""

from typing import Any, get_args

import numpy as np
from scipy.special import chdtrc

from difsim.design import Analysis, Model
from difsim.detection.columns import listed
from difsim.detection.pairs import Pair
from difsim.errors import DifsimError
from difsim.status import Status

PEOPLE_FOR_SLOPES = 200  # in each group
SLOPES_ALPHA = 0.01
BINARY = ("rasch", "2pl", "3pl")


def choose_model(pairs: list[Pair], analysis: Analysis) -> tuple[Any, str]:
    """The model, and the reason for it."""
    ordered = any(pair.ordered for pair in pairs)
    if ordered and (analysis.model in BINARY or "grm" not in get_args(Model)):
        several = np.any([pair.counts[..., 2:].any(axis=(0, 2)) for pair in pairs], axis=0)
        raise DifsimError(
            f"The {analysis.model or 'rasch'} model is for right/wrong items, and these have more "
            f"than two scores: {listed(np.compress(several, pairs[0].items), 5)}. Choose --model "
            "grm, pcm or gpcm, declare a code as --missing, or score chosen options with --key."
        )
    if analysis.model:
        return analysis.model, "as asked"
    simple, sloped = ("pcm", "grm") if ordered else ("rasch", "2pl")
    if analysis.estimator == "cml" or analysis.anchoring == "mean":
        return simple, "the estimator or the anchoring needs equal slopes"
    if analysis.effect == "non-uniform":
        return sloped, "non-uniform DIF needs slopes"
    if analysis.guessing != "estimate" and not ordered:
        return "3pl", "guessing is given"
    if min(scores.shape[1] for scores in pairs[0].data.groups.values()) < PEOPLE_FOR_SLOPES:
        return simple, f"a group has under {PEOPLE_FOR_SLOPES} people, too few for slopes"
    p_value = _equal_slopes(pairs, analysis.using(model=sloped))
    if p_value is None:
        return simple, f"the {sloped} model could not be fitted"
    if ordered:
        return sloped, "the items have ordered categories"
    if p_value < SLOPES_ALPHA:
        return sloped, f"the items' slopes differ, p < {SLOPES_ALPHA:g}"
    return simple, f"the items' slopes do not clearly differ, p = {p_value:.2f}"


def _equal_slopes(pairs: list[Pair], analysis: Analysis) -> float | None:
    """The Wald test that, within each group, all items have one slope. None if a fit fails."""
    statistic, df = 0.0, 0
    for pair in pairs:
        fits = pair.bench.engine(analysis).separate(np.array([0]))
        if fits.status[0] != Status.OK:
            return None
        values = fits.parameters[0]
        place = np.arange(values.size).reshape(values.shape)[..., 0]
        for group in (0, 1) if pair is pairs[0] else (1,):
            at = place[group][~np.isnan(values[group, :, 0])]
            steps = np.diff(values.ravel()[at])
            covariance = np.diff(np.diff(fits.covariance[0][np.ix_(at, at)], axis=0), axis=1)
            statistic += steps @ np.linalg.solve(covariance, steps)
            df += len(steps)
    return float(chdtrc(df, statistic))
