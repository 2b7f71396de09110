"""Write responses.csv: a simulated reading test, taken in its original language and in translation.

The translation makes Q04, Q11 and Q17 harder, and its readers are less able on average.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from difsim.design import Condition, ItemSource
from difsim.responses import MISSING
from difsim.simulate import simulate

CONDITION = Condition(
    n_reference=600,
    n_focal=400,
    n_items=20,
    impact=-0.4,
    dif_items=(4, 11, 17),
    dif_size=0.7,
    balance="one-sided",
    missing=0.02,
)


def responses() -> pd.DataFrame:
    [original], [translated] = simulate(1, ItemSource(), CONDITION, range(1)).responses.groups
    names = [f"Q{item:02}" for item in range(1, CONDITION.n_items + 1)]
    scores = pd.DataFrame(np.concatenate([original, translated]), columns=names, dtype="Int8")
    people = {
        "id": 1001 + scores.index,
        "version": ["original"] * len(original) + ["translated"] * len(translated),
    }
    return pd.DataFrame(people).join(scores.mask(scores == MISSING))


if __name__ == "__main__":
    responses().to_csv(Path(__file__).with_name("responses.csv"), index=False, lineterminator="\n")
