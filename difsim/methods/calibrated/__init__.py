"""The default method, which carries the uncertainty about the anchor into each test.

docs/default.md gives the mathematics.
"""

from dataclasses import dataclass

import numpy as np

from difsim.batch import Floats, Ints, Mask, by_group
from difsim.design import Effect
from difsim.irt.items import item_model
from difsim.itemtests import Tests
from difsim.itemtests.wald import chi_square_tail
from difsim.methods.calibrated.posterior import Linking, Readings, link
from difsim.methods.calibrated.readings import Parts, split
from difsim.methods.calibrated.rivals import AMBIGUOUS, Contest
from difsim.methods.sample import Decision, Sample, Setting
from difsim.status import Status

__all__ = ["AMBIGUOUS", "RIVAL", "Calibrated"]

RIVAL = "rival anchor"  # the stage that is recorded if its support reaches AMBIGUOUS

# Half of all DIF items are expected to differ in shape too, by this many times the error variance.
SHAPE_SHARE, SHAPE_VARIANCE = 0.5, 9.0
# Datasets are linked a few at a time, so that the sums over sets of items stay in the cache.
CHUNK_ITEMS_SQUARED = 12_000


@dataclass(frozen=True)
class Calibrated:
    """test every item, allowing for the uncertainty about the anchor"""

    def __str__(self) -> str:
        return "default"

    def __call__(self, sample: Sample, candidates: Mask) -> Decision:
        fits, voters = sample.separate(), candidates & sample.testable
        sample.fail(voters.sum(axis=1) < 2, Status.NO_ANCHOR)
        decision = Decision.of(np.zeros_like(voters), Tests.none(voters.shape, Status.OK))
        fitted = sample.status[sample.rows] == Status.OK
        if not fitted.any():
            return decision
        testable, voters = sample.testable[fitted], voters[fitted]
        slopes = not item_model(sample.analysis).unit_slopes
        parts = split(fits[fitted], testable, voters, slopes=slopes)
        tests, sides = judge(parts, voters, sample.analysis.effect, slopes=slopes)

        passed = sides.anchor & (tests.p_value >= sample.alpha)
        decision.anchor[fitted] = np.where(passed.any(axis=1, keepdims=True), passed, sides.anchor)
        decision.tests[fitted] = tests.where(testable, decision.tests[fitted])
        decision.rival[fitted] = sides.rival
        if sample.path is not None and sides.rival[0] >= AMBIGUOUS:
            untested = Tests.none(voters.shape, Status.OK)
            sample.record(RIVAL, Decision.of(sides.rival_anchor, untested))
        return sample.record(str(self), decision)

    def obstacle(self, setting: Setting) -> str | None:
        if not setting.analysis.test.startswith("wald"):
            return (
                f'it has a Wald test of its own, so test = "{setting.analysis.test}" does not '
                'apply; set test = "wald" for it, or name another method'
            )
        return None


def judge(parts: Parts, voters: Mask, effect: Effect, *, slopes: bool) -> tuple[Tests, Contest]:
    """Link the units, then the origins, and add up each item's departures from both."""
    n_shape = parts.n_parameters - 1
    shape, unit = parts.remainder, parts.unit
    reading, difficulty = parts.shift, parts.difficulty
    if slopes:
        stretch = _link(parts.stretch, voters, _suspicion(shape, n_shape - 1))
        shape, unit = shape + stretch.chi_square, unit * np.exp(stretch.mean[:, None] / 2)
        reading, difficulty = _given_stretch(parts, stretch, voters)
    shift = _link(reading, voters, _suspicion(shape, n_shape))

    if slopes and effect == "non-uniform":
        statistic, df = stretch.chi_square, np.ones_like(n_shape)
    elif slopes and effect == "uniform":
        statistic, df = shift.chi_square + parts.remainder, n_shape
    else:
        statistic, df = shift.chi_square + shape, parts.n_parameters
    estimate = difficulty.value - shift.by_others.value
    se = np.sqrt(difficulty.variance + shift.by_others.variance + estimate**2 * parts.slope_error)
    status = np.full(len(voters), Status.OK, np.int8)
    tests = Tests(statistic, _p_values(statistic, df), unit * estimate, unit * se, status)
    if slopes:  # report the closer of the two contests
        closer = stretch.contest.rival > shift.contest.rival
        shift.contest[closer] = stretch.contest[closer]
    return tests, shift.contest


def _link(readings: Readings, voters: Mask, suspicion: Floats) -> Linking:
    n_datasets, n_items = voters.shape
    chunk = np.arange(n_datasets) // max(CHUNK_ITEMS_SQUARED // n_items**2, 1)
    alike = chunk * (n_items + 1) + voters.sum(axis=1)
    return by_group(alike, lambda rows: link(readings[rows], voters[rows], suspicion[rows]))


def _given_stretch(parts: Parts, stretch: Linking, voters: Mask) -> tuple[Readings, Readings]:
    """The readings of the shift and the differences in difficulty, once the stretch is taken out.

    What the stretch's error adds to all items alike is absorbed by the shift.
    """
    weight = voters / parts.shift.variance
    common = np.average(parts.shift_drift, axis=1, weights=weight, keepdims=True)

    def corrected(readings: Readings, drift: Floats, mean: Floats, variance: Floats) -> Readings:
        value = readings.value - common * stretch.mean[:, None] - (drift - common) * mean
        return Readings(value, readings.variance + (drift - common) ** 2 * variance)

    # The shift's readings must share one stretch. An estimate is best kept out of its own link.
    others = stretch.by_others
    return (
        corrected(parts.shift, parts.shift_drift, stretch.mean[:, None], stretch.variance[:, None]),
        corrected(parts.difficulty, parts.difficulty_drift, others.value, others.variance),
    )


def _suspicion(chi_square: Floats, df: Ints) -> Floats:
    """The Bayes factor for DIF from an item's differences in shape. It is 1 if there are none."""
    inflation = 1 + SHAPE_VARIANCE
    log_factor = (chi_square * (1 - 1 / inflation) - df * np.log(inflation)) / 2
    return 1 - SHAPE_SHARE + SHAPE_SHARE * np.exp(np.minimum(log_factor, 20))


def _p_values(statistic: Floats, df: Ints) -> Floats:
    p_value = np.full(df.shape, np.nan)
    for n in range(1, df.max() + 1):
        p_value[df == n] = chi_square_tail(statistic[df == n], n)
    return p_value
