"""A real test's expected scores, for each item and in total, by group."""

from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from difsim.batch import Floats
from difsim.detection.result import Comparison, Detection, Linked
from difsim.errors import DifsimError
from difsim.plots.comparisons import Names, chosen, flagged_first, known, model_name
from difsim.plots.figure import Plot
from difsim.plots.style import BLUE, DASHES, GREY, INK, PALE, RED, WIDTH, short, shortened, styled

ACROSS = 4
REACH = 3  # standard deviations shown on each side of either group
ABILITY = "Ability (θ)"
_GROUPS: list[dict[str, Any]] = [
    {"color": BLUE, "linewidth": 1.4},
    {"color": RED, "linewidth": 1.4, "linestyle": DASHES[1]},
]


@styled
def item_curves(
    detection: Detection,
    items: Names = None,
    *,
    method: str | None = None,
    focal: str | None = None,
) -> Plot:
    """Both groups' curves for the flagged items, or else for the four with the widest gaps."""
    comparison, linked, shown = _linked(detection, method, focal)
    table = comparison.items
    flagged = flagged_first([comparison])[: len(comparison.flagged)]
    widest = list(table["unsigned_score_gap"].nlargest(ACROSS).index)
    which = ""
    if items is None and not flagged:
        which = " No item is flagged" + "; these differ most" * _differ(comparison) + "."
    items = known(items, table.index, "item", flagged or widest)
    across = min(len(items), ACROSS)
    side = min(WIDTH / across, 2.8)
    figure = Plot(0.45 + 0.92 * side * ceil(len(items) / across), side * across)
    # An ordered item's top score is where its curve ends.
    tops = np.ceil(np.nan_to_num(linked.expected).max(axis=(0, 2)) - 1e-6).clip(1)
    binary = tops.max() == 1
    axes = figure.panels(len(items), across, sharex=True, sharey=True)
    labels = pd.Series(shortened(table.index, 22), table.index)
    for ax, item in zip(axes, items, strict=True):
        curves = linked.expected[:, table.index.get_loc(item), shown]
        _both(ax, linked.ability[shown], curves)
        ax.set_title(labels[item], weight="bold" if item in flagged else "normal")
        gap = table["score_gap"][item]
        text = "not fitted" if np.isnan(gap) else f"gap {gap:z.2f}".replace("-", "\N{MINUS SIGN}")
        ax.text(0.04, 0.97, text, transform=ax.transAxes, va="top", color=GREY, size=7.5)
    axes[0].set_ylim(0, tops[table.index.get_indexer(items)].max())
    figure.supxlabel(ABILITY)
    figure.supylabel("Probability of scoring 1" if binary else "Expected score, counted from 0")
    _key(figure, comparison)
    figure.caption = (
        f"{model_name(detection)} item curves, for {comparison.focal} against "
        f"{comparison.reference}.{which} The gap is the mean score that the focal group loses to "
        f"equally able people of the reference group. {_proviso(comparison)}"
    )
    return figure


@styled
def score_curves(
    detection: Detection, *, method: str | None = None, focal: str | None = None
) -> Plot:
    """Both groups' expected total scores, their difference, and the groups' abilities."""
    comparison, linked, shown = _linked(detection, method, focal)
    fitted = ~np.isnan(linked.expected).any(axis=(0, 2))
    ability, totals = linked.ability[shown], linked.expected[:, fitted].sum(axis=1)[:, shown]
    figure = Plot(2.35)
    scores, gap, people = figure.panels(3, 3, sharex=True)
    _both(scores, ability, totals)
    scores.set(title="Test curves", ylabel="Expected total score", ylim=(0, None))
    difference = totals[1] - totals[0]
    gap.fill_between(ability, difference, color=PALE, linewidth=0)
    gap.plot(ability, difference, color=INK)
    gap.axhline(0, color=GREY, linewidth=0.6)
    reach = max(1.15 * np.abs(difference).max(), 0.5)  # so that a trifle looks like one
    gap.set(title="Focal less reference", ylabel="Difference in score", ylim=(-reach, reach))
    for (mean, sd), look in zip(_moments(linked), _GROUPS, strict=True):
        density = np.exp(-(((ability - mean) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))
        people.plot(ability, density, **look)
    people.set(title="Ability distributions", ylabel="Density", ylim=(0, None))
    for ax in figure.axes:
        ax.set_xlabel(ABILITY)
    _key(figure, comparison)
    loss = comparison.items["score_gap"].sum()
    finding = (
        f"On average, the focal group scores {abs(loss):.2f} points "
        f"{'less' if loss > 0 else 'more'} than equally able people of the reference group. That "
        "sums the gaps of all items, flagged or not. "
    )
    figure.caption = (
        f"The total score on {fitted.sum()} items, each counted from 0, for {comparison.focal} "
        f"against {comparison.reference}. {finding * _differ(comparison)}{_proviso(comparison)}"
    )
    return figure


def _linked(
    detection: Detection, method: str | None, focal: str | None
) -> tuple[Comparison, Linked, slice]:
    """A comparison, its curves, and the part of their grid where the people are."""
    comparison = chosen(detection, method, focal)[0]
    if (linked := comparison.linked) is None:
        raise DifsimError(
            f"{comparison.focal} and {comparison.reference} could not be fitted on one scale, so "
            "they have no curves. Try a simpler model or another anchor."
        )
    ends = [mean + side * REACH * sd for mean, sd in _moments(linked) for side in (-1, 1)]
    return comparison, linked, slice(*np.searchsorted(linked.ability, [min(ends), max(ends)]))


def _differ(comparison: Comparison) -> bool:
    return bool(comparison.items["unsigned_score_gap"].max() > 1e-9)


def _proviso(comparison: Comparison) -> str:
    doubt = ", which is in doubt" * bool(comparison.rival_anchor)
    return f"Unflagged anchor items are taken to be free of DIF{doubt}, and share one curve."


def _moments(linked: Linked) -> list[tuple[float, float]]:
    return [(0, linked.impact.reference_sd), (linked.impact.mean, linked.impact.sd)]


def _both(ax: Axes, ability: Floats, curves: Floats) -> None:
    ax.fill_between(ability, *curves, color=PALE, linewidth=0)
    for curve, look in zip(curves, _GROUPS, strict=True):
        ax.plot(ability, curve, **look)
    ax.set_xlim(ability[0], ability[-1])


def _key(figure: Plot, comparison: Comparison) -> None:
    names = f"{short(comparison.reference)} (reference)", f"{short(comparison.focal)} (focal)"
    figure.key([Line2D([], [], **look) for look in _GROUPS], names)
