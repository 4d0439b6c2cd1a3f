import numpy as np
import pytest
from scipy import stats

from finpath.evaluation.intervals import compute_difference_interval, compute_mean_interval


def test_intervals_match_scipy_student_and_welch_intervals():
    rng = np.random.default_rng(1)
    first = rng.normal(0, 1, 7)
    second = rng.normal(1, 3, 12)
    mean = compute_mean_interval([*first, np.nan])
    assert (mean.lower, mean.upper) == pytest.approx(stats.ttest_1samp(first, 0).confidence_interval())
    difference = compute_difference_interval(first, second)
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert (difference.lower, difference.upper) == pytest.approx(expected)
