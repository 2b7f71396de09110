"""Random streams that depend on what is drawn, never on when or where."""

import hashlib
from dataclasses import fields

import numpy as np

from difsim.batch import Floats
from difsim.design import Condition
from difsim.responses import Responses


def dataset_streams(
    seed: int, condition: Condition, replications: range
) -> list[np.random.Generator]:
    """One stream for each replication's dataset."""
    values = sorted(
        (field.name, value)
        for field in fields(condition)
        if (value := getattr(condition, field.name)) != field.default
    )
    key = f"dataset {seed} {values}"
    return [_stream(f"{key} {replication}".encode()) for replication in replications]


def lots(responses: Responses) -> Floats:
    """One uniform number for each (dataset, item), to break ties.

    The stream is keyed by the items' total scores, so a dataset gets the same lots wherever it came
    from, however its people are ordered, and with or without those who answered nothing.
    """
    scores = Responses(*(np.maximum(group, 0) for group in responses.groups))
    keys = [b"lots" + totals.tobytes() for totals in scores.item_totals]
    return np.array([_stream(key).random(responses.n_items) for key in keys])


def _stream(key: bytes) -> np.random.Generator:
    entropy = np.frombuffer(hashlib.blake2b(key, digest_size=16).digest(), "<u4")
    return np.random.Generator(np.random.PCG64(entropy))
