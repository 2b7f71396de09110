"""Running a procedure on a batch of datasets, simulated or real."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from difsim import itemtests
from difsim.batch import Floats, Ints, Mask
from difsim.design import Analysis, Procedure
from difsim.errors import StudyError
from difsim.itemtests import Bench, Tests
from difsim.itemtests.custom import CustomTester
from difsim.methods.notation import Named, parse
from difsim.methods.sample import Decision, Method, Sample, Setting, Stage
from difsim.status import Status


@dataclass(frozen=True)
class Verdict:
    """A method's decision with its final flags. Only datasets whose status is OK have one."""

    decision: Decision
    p_adjusted: Floats
    flagged: Floats  # 1 or 0, with 0 for an untested anchor and NaN for an untestable item
    status: Ints

    @classmethod
    def failed(cls, n_items: int) -> Self:
        """The verdict on one dataset whose method raised an exception."""
        tests = Tests.none((1, n_items), Status.ERROR)
        decision = Decision.of(np.zeros((1, n_items), bool), tests)
        return cls(decision, tests.p_value, tests.p_value, tests.status)


def check(procedure: Procedure, n_items: int, n_clean: int | None = None) -> None:
    """Raise a StudyError if the procedure, whose model is set, cannot run on such a test."""
    method, analysis = _resolve(procedure)
    if reason := itemtests.obstacle(analysis):
        raise StudyError(f"analysis.{reason} (for {procedure.label})")
    if analysis.test == "omnibus" and procedure.method != "AO":
        raise StudyError(f"methods: omnibus needs no anchor, so use AO and not {procedure.label}")
    if reason := method.obstacle(Setting(n_items, n_clean, analysis)):
        raise StudyError(f"methods: {procedure.label} cannot run: {reason}")


def apply(
    procedure: Procedure,
    bench: Bench,
    lots: Floats,
    has_dif: Mask | None = None,
    path: list[Stage] | None = None,
) -> Verdict:
    """Run a procedure, whose model is set. For a batch of one, ``path`` collects its stages."""
    (method, analysis), rows = _resolve(procedure), np.arange(len(lots))
    own_tests = {
        function.name: CustomTester(function, bench.responses)
        for function in procedure.functions
        if function.kind == "test"
    }
    status = np.full(len(rows), Status.OK, np.int8)
    sample = Sample(bench, analysis, rows, lots, has_dif, status, path, own_tests)
    decision = method(sample, sample.testable)
    p_adjusted = bench.p_adjusted(analysis, decision.anchor, decision.tests)
    tested, owed = ~np.isnan(p_adjusted), sample.testable & ~decision.trusted
    sample.fail((owed.sum(axis=1) > 0) & (tested.sum(axis=1) == 0), Status.NO_ANCHOR)
    flagged = np.where(tested | decision.trusted, p_adjusted < analysis.alpha, np.nan)
    return Verdict(decision, p_adjusted, flagged, status)


def _resolve(procedure: Procedure) -> tuple[Method, Analysis]:
    method, analysis = parse(procedure.method, procedure.functions), procedure.analysis
    return method, method.adapt(analysis) if isinstance(method, Named) else analysis
