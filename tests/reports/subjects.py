"""Studies and tests to plot, with names that would be markup, formulas or TeX if they could."""

import numpy as np
import pandas as pd

HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(2)>',
    r"$\frac{$ & $x^2$",
    "_hidden ]]> {{ 7 * 7 }}",
    "=1+1",
    r"\input{none} 50% #1",
]
GROUPS = ["<b>$a$</b>", "</style>&amp;", r"@\bye"]


def responses(n_items, groups=("a", "b"), names=(), people=300, harder=(0, 1)):
    """Rasch data, in which the items at ``harder`` have a DIF of 1.5 in each focal group."""
    rng = np.random.default_rng(0)
    difficulty = np.linspace(-1, 1, n_items)
    dif = 1.5 * np.isin(np.arange(n_items), harder)
    columns = [*names, *(f"item{item}" for item in range(len(names), n_items))]
    frames = []
    for position, group in enumerate(groups):
        logits = rng.normal(size=(people, 1)) - difficulty - dif * (position > 0)
        scores = (rng.logistic(size=logits.shape) < logits).astype(int)
        frames.append(pd.DataFrame(scores, columns=columns).assign(group=group))
    return pd.concat(frames, ignore_index=True)
