"""Calls, waits and warp instructions under the real CuPy stay within the limits of each case."""

import pytest

from tests.ptx import counts


@pytest.mark.ptx
@pytest.mark.parametrize("case", counts.CASES.values(), ids=counts.CASES.keys())
def test_within_limits(case):
    cost = counts.measure(case)
    assert not counts.excesses(case, cost), cost.log
