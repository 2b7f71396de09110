"""Computing cells: each (condition, replication, method) is a pure function of the study."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from difsim.batch import Mask
from difsim.design import Analysis, Condition, ItemSource, Procedure
from difsim.errors import StudyError
from difsim.itemtests import Bench, Tests, obstacle
from difsim.memory import reuse_freed_memory
from difsim.methods import Decision, Sample, Setting, Stage, parse
from difsim.simulate import Datasets, simulate
from difsim.status import Status
from difsim.streams import lots

# Raise this with any change that alters a dataset or a decision, so that old stores are not
# extended with cells of another kind.
REVISION = 1

# Batches this large spread numpy's cost per call, and their arrays still fit a processor's cache.
BATCH_BYTES = 40_000_000

Values = dict[str, NDArray[Any]]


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

    ``has_dif`` and ``true_dif`` are (replications, items); ``status``, ``stages`` and ``rival`` are

    (replications, methods); ``flagged``, ``in_anchor``, ``statistic``, ``p_value``, ``estimate``
    and ``se`` are (replications, methods, items). ``status`` is int8 and the rest are float32.
    """

    values: Values
    errors: dict[str, str] = field(default_factory=dict)  # the first exception, by method label


@dataclass(frozen=True)
class Replay:
    """One cell with its dataset, and the stages that led to its results."""

    dataset: Datasets
    results: Results
    path: list[Stage]


def compute(block: Block) -> Results:
    """Simulate the block's datasets and run its procedures on them."""
    reuse_freed_memory()
    condition, replications = block.condition, block.replications
    people = condition.n_reference + condition.n_focal
    dataset_bytes = condition.n_items * (people + 200 * condition.n_items + 1000)
    n_batches = min(-(-len(replications) * dataset_bytes // BATCH_BYTES), len(replications))
    edges = np.linspace(0, len(replications), n_batches + 1).astype(int)
    batches = [
        _analyse(block, simulate(block.seed, block.items, condition, replications[start:stop]))
        for start, stop in pairwise(edges)
    ]
    return _join(batches)


def replay(block: Block) -> Replay:
    """Compute a block of one cell, and keep what `compute` throws away."""
    dataset = simulate(block.seed, block.items, block.condition, block.replications)
    path: list[Stage] = []
    return Replay(dataset, _analyse(block, dataset, path), path)


def check_feasible(procedure: Procedure, condition: Condition) -> None:
    """Raise a StudyError if the procedure cannot run on the condition's datasets."""
    n_dif = len(condition.dif_items) if condition.dif_size or condition.dif_slope else 0
    analysis = _for_data(procedure.analysis, condition)
    if reason := obstacle(analysis):
        raise StudyError(f"analysis.{reason} (for {procedure.label})")
    setting = Setting(condition.n_items, condition.n_items - n_dif, analysis)
    if reason := parse(procedure.method, procedure.functions).obstacle(setting):
        raise StudyError(f"methods: {procedure.label} cannot run: {reason}")


def _for_data(analysis: Analysis, condition: Condition) -> Analysis:
    return replace(analysis, model=analysis.model or condition.model)


def _analyse(block: Block, datasets: Datasets, path: list[Stage] | None = None) -> Results:
    bench = Bench(datasets.responses, complete=not block.condition.missing)
    tie_breaks = lots(datasets.responses)
    cells, errors = [], {}
    for procedure in block.procedures:
        analysis = _for_data(procedure.analysis, block.condition)
        status = np.full(len(datasets), Status.OK, np.int8)
        try:
            sample = Sample(
                bench,
                analysis,
                rows=np.arange(len(datasets)),
                all_lots=tie_breaks,
                all_has_dif=datasets.has_dif,
                status=status,
                path=path,
            )
            decision = parse(procedure.method, procedure.functions)(sample, sample.testable)
            flagged = bench.p_adjusted(analysis, decision.anchor, decision.tests) < analysis.alpha
        except MemoryError:
            raise  # the machine's fault, not the cell's: leave it to be run again
        except Exception as error:
            if len(datasets) > 1:  # one dataset's exception must not fail its neighbours
                halves = np.array_split(np.arange(len(datasets)), 2)
                return _join([_analyse(block, datasets[half]) for half in halves])
            errors[procedure.label] = f"{type(error).__name__}: {error}"
            status[:] = Status.ERROR
            flagged = nothing = np.zeros_like(datasets.has_dif)
            decision = Decision.of(nothing, Tests.none(nothing.shape, Status.ERROR))
        cells.append(_cell_values(decision, status, flagged))
    values = {name: np.stack([cell[name] for cell in cells], axis=1) for name in cells[0]}
    truth = {"has_dif": datasets.has_dif, "true_dif": datasets.true_dif}
    return Results(values | {name: v.astype(np.float32) for name, v in truth.items()}, errors)


def _cell_values(decision: Decision, status: NDArray[np.int8], flagged: Mask) -> Values:
    tests = decision.tests
    tested = ~np.isnan(tests.p_value)
    values = {
        "flagged": np.where(tested | decision.anchor, flagged, np.nan),
        "in_anchor": decision.anchor,
        "statistic": tests.statistic,
        "p_value": tests.p_value,
        "estimate": tests.estimate,
        "se": tests.se,
        "stages": decision.stages,
        "rival": decision.rival,
    }
    values = {name: array.astype(np.float32) for name, array in values.items()}
    for array in values.values():
        array[status != Status.OK] = np.nan
    return values | {"status": status}


def _join(parts: list[Results]) -> Results:
    values = {name: np.concatenate([p.values[name] for p in parts]) for name in parts[0].values}
    return Results(values, {k: v for part in reversed(parts) for k, v in part.errors.items()})
