"""Print the rates in docs/mimic.md: python mimic_sizes.py [DATASETS]."""

import sys

import numpy as np
from benches import run, simulated
from model_test_sizes import rate

MODELS = ("rasch", "2pl", "3pl", "grm", "pcm", "gpcm")
LAST_FOUR = {"dif_items": (9, 10, 11, 12), "balance": "one-sided"}
ROWS = {
    "No DIF": {},
    "Focal SD 1.5": {"focal_sd": 1.5},
    "Focal SD 0.67": {"focal_sd": 2 / 3},
    "Uniform DIF": {"dif_size": 0.4, **LAST_FOUR},
    "Non-uniform DIF": {"dif_slope": -0.5, **LAST_FOUR},
}


def rates(model, n_datasets, keys):
    """The share flagged of the studied items without DIF, and of any with it."""
    if "dif_slope" in keys and model in ("rasch", "pcm"):
        return ""
    bench = simulated(model, n_datasets, n=750, n_items=12, seed=3, **{"focal_sd": 1} | keys)
    p_value = run(bench, model=model, test="mimic").p_value[:, 4:]
    return " / ".join(map(rate, np.split(p_value, 2 if "dif_items" in keys else 1, axis=1)))


if __name__ == "__main__":
    n_datasets = int(sys.argv[1]) if sys.argv[1:] else 500
    print("| |", " | ".join(f"`{model}`" for model in MODELS), "|")
    for label, keys in ROWS.items():
        cells = [rates(model, n_datasets, keys) for model in MODELS]
        print(f"| {label} |", " | ".join(cells), "|", flush=True)
