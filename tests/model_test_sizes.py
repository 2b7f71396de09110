"""Print the false positive rates in docs/tests.md: python model_test_sizes.py [DATASETS]."""

import sys

import numpy as np
from benches import run, simulated, with_max_t

from difsim.design import ORDERED_MODELS

FITS = {
    "Rasch": {"model": "rasch"},
    "Rasch, CML": {"model": "rasch", "estimator": "cml"},
    "2PL": {"model": "2pl"},
    "3PL": {"model": "3pl"},
    "GRM": {"model": "grm"},
    "PCM": {"model": "pcm"},
    "GPCM": {"model": "gpcm"},
}
TESTS = [
    *({"test": test} for test in ("wald", "lr", "score")),
    *(
        {"test": test, "linking": linking}
        for test in ("lord", "lord-textbook")
        for linking in ("stocking-lord", "haebara", "mean-sigma")
    ),
    {"test": "omnibus"},
]


def rate(p_value):
    return f"{np.mean(p_value[~np.isnan(p_value)] < 0.05):.3f}".lstrip("0")


if __name__ == "__main__":
    n_datasets, columns = int(sys.argv[1]) if sys.argv[1:] else 1000, []
    for fit in FITS.values():
        keys = {"categories": (5, 3, 2, 4)} if fit["model"] in ORDERED_MODELS else {}
        bench = simulated(fit["model"], n_datasets, n=750, n_items=12, seed=3, **keys)
        smallest = np.fmin.reduce(with_max_t(bench, test="lr", **fit), axis=1)
        columns.append([*(rate(run(bench, **fit, **t).p_value) for t in TESTS), rate(smallest)])
    print("| Test |", " | ".join(FITS), "|")
    labels = [
        *(", ".join(f"`{name}`" for name in test.values()) for test in TESTS),
        "`lr`, `max-t`",
    ]
    for label, *cells in zip(labels, *columns, strict=True):
        print(f"| {label} |", " | ".join(cells), "|")
