"""What `difsim.detect` returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from difsim.batch import Floats
from difsim.design import Analysis

GIVEN = "given anchor"  # the method's label, when the user names the anchor


class Step(NamedTuple):
    """One stage on a method's path to its anchor, with the items by name."""

    name: str
    ranking: tuple[str, ...]  # the candidates, best first; empty if the stage ranks none
    anchor: tuple[str, ...]
    flagged: tuple[str, ...]  # unadjusted, at the screening level


class Impact(NamedTuple):
    """The focal group's ability, where the reference group's is N(0, ``reference_sd``²).

    ``reference_sd`` is 1 unless the model fixes the slopes. ``se`` is the mean's, given the anchor.
    """

    mean: float
    se: float
    sd: float
    reference_sd: float


@dataclass(frozen=True, eq=False)
class Linked:
    """Both groups on one scale, from a fit in which the unflagged anchor items are equal."""

    impact: Impact
    parameters: pd.DataFrame  # by (group, item): a, then b or b1, b2, ..., and under the 3PL c
    ability: Floats  # an even grid that covers both groups
    expected: Floats  # (2, items, abilities) scores, the reference first; NaN if not fitted


@dataclass(frozen=True, eq=False)
class Comparison:
    """One method's comparison of one focal group with the reference."""

    method: str
    reference: str
    focal: str
    items: pd.DataFrame  # indexed by item, in the file's order; docs/detect.md has the columns
    stages: list[Step]
    linked: Linked | None  # None if that fit failed
    rival: float  # the support for a clearly different anchor, from 0 to 1, or NaN
    rival_anchor: tuple[str, ...]
    notes: list[str]

    @property
    def anchor(self) -> list[str]:
        return list(self.items.index[self.items["in_anchor"]])

    @property
    def flagged(self) -> list[str]:
        return list(self.items.index[self.items["flagged"].fillna(False)])

    @property
    def impact(self) -> Impact | None:
        return self.linked.impact if self.linked else None


@dataclass(frozen=True, repr=False, eq=False)
class Detection:
    """A test's DIF analysis. It prints as text, and displays as HTML in a notebook."""

    source: str  # the file's name, or "" for a data frame
    group: str  # the column
    sizes: dict[str, int]  # the people in each group, the reference first
    missing: float  # the share of their responses
    analysis: Analysis
    model_reason: str
    comparisons: list[Comparison]  # by method, and then by focal group
    omnibus: pd.DataFrame | None  # by (method, item), with more than two groups
    left_out: dict[str, str]  # the columns that are not items, and why
    notes: list[str]  # on the data; each comparison has its own too

    @property
    def reference(self) -> str:
        return next(iter(self.sizes))

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(comparison.method for comparison in self.comparisons))

    @property
    def flagged(self) -> list[str]:
        """The items that the first method flags: with more than two groups, by its omnibus test."""
        if self.omnibus is None:
            return self.comparisons[0].flagged
        flagged = self.omnibus.loc[self.methods[0], "flagged"]
        return list(flagged.index[flagged.fillna(False)])

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row for each item of each comparison, at full precision."""
        frame = pd.concat(
            [
                c.items.reset_index().assign(method=c.method, reference=c.reference, focal=c.focal)
                for c in self.comparisons
            ],
            ignore_index=True,
        )
        if self.omnibus is not None:
            frame = frame.join(self.omnibus.add_prefix("omnibus_"), on=["method", "item"])
        if len(self.methods) > 1:
            votes = frame.groupby(["focal", "item"])["flagged"].transform("sum", min_count=1)
            frame["methods_flagging"] = votes.astype("Int64")
        return frame

    def render(self, format: str = "text") -> str:
        """As text, markdown, latex or html; or the numbers, as csv or json."""
        from difsim.detection.display import report

        return report(self).render(format)

    def study(self) -> str:
        """The text of a study file that simulates this test, for power and false alarms."""
        from difsim.detection.planning import study_text

        return study_text(self)

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return self.render("html")
