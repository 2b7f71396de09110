"""Computing cells: each (condition, replication, method) is a pure function of the study."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from difsim.design import Condition, ItemSource, Procedure

# Raise this with any change that alters a dataset or a decision, so that old stores are not
# extended with cells of another kind.
REVISION = 1


@dataclass(frozen=True)
class Block:
    """Cells that share their datasets and fits."""

    seed: int
    items: ItemSource
    condition: Condition
    replications: range
    procedures: tuple[Procedure, ...]


@dataclass(frozen=True)
class Results:
    """A block's values, by the name of the store's variable. What is unknown is NaN.

    ``has_dif`` and ``true_dif`` are (replications, items); ``status`` and ``stages`` are
    (replications, methods); ``flagged``, ``in_anchor``, ``statistic``, ``p_value``, ``estimate``
    and ``se`` are (replications, methods, items). ``status`` is int8 and the rest are float32.
    """

    values: dict[str, NDArray[Any]]
    errors: dict[str, str] = field(default_factory=dict)  # the first exception, by method label


def compute(block: Block) -> Results:
    """Simulate the block's datasets and run its procedures on them."""
    raise NotImplementedError


def check_feasible(procedure: Procedure, condition: Condition) -> None:
    """Raise a StudyError if the procedure cannot run on the condition's datasets."""
