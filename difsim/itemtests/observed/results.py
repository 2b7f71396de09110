"""From chi-squares to the record of tests."""

import numpy as np

from difsim.batch import Floats, Ints
from difsim.itemtests.tester import Tests
from difsim.itemtests.wald import chi_square_tail
from difsim.status import Status


def chi_square_tests(statistic: Floats, df: Ints, estimate: Floats, se: Floats) -> Tests:
    """One test a table. With no degree of freedom there is no test."""
    statistic = np.where(df > 0, np.maximum(statistic, 0), np.nan)
    p_value = np.full_like(statistic, np.nan)
    for each in range(1, df.max() + 1):
        p_value[df == each] = chi_square_tail(statistic[df == each], each)
    estimate, se = (np.where(np.isnan(statistic), np.nan, each) for each in (estimate, se))
    return Tests(statistic, p_value, estimate, se, np.full(len(df), Status.OK, np.int8))
