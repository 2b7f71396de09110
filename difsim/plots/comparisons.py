"""Choosing what to draw from a real test's analysis."""

from collections.abc import Iterable, Sequence

import numpy as np

from difsim.detection.result import Comparison, Detection
from difsim.errors import DifsimError, suggest

Names = str | Sequence[str] | None


def chosen(detection: Detection, method: str | None, focal: Names) -> list[Comparison]:
    """A method's comparisons with these focal groups: by default the first method, and all."""
    if not isinstance(detection, Detection):
        raise DifsimError("This plot takes the result of difsim.detect.")
    [method] = known(method, detection.methods, "method", detection.methods[:1])
    groups = list(detection.sizes)[1:]
    own = {c.focal: c for c in detection.comparisons if c.method == method}
    return [own[group] for group in known(focal, groups, "focal group", groups)]


def known(names: Names, choices: Iterable[str], kind: str, default: list[str]) -> list[str]:
    """These names, each of which must be among the choices."""
    if names is None:
        return default
    choices = list(choices)
    wanted = list(map(str, np.atleast_1d(np.asarray(names, object))))
    for name in wanted or [""]:
        if name not in choices:
            raise DifsimError(f"There is no {kind} {name!r}. {suggest(name, choices)}")
    return wanted


def flagged_first(comparisons: list[Comparison]) -> list[str]:
    """The items that any comparison flags, largest DIF first, and then the rest in order."""
    sizes = [
        c.items["estimate"].abs().fillna(np.inf).where(c.items["flagged"].fillna(False), -1)
        for c in comparisons
    ]
    return list(comparisons[0].items.index[np.argsort(-np.max(sizes, axis=0), kind="stable")])


def model_name(detection: Detection) -> str:
    return str(detection.analysis.model).upper().replace("RASCH", "Rasch")
