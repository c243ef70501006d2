import numpy as np
import pytest

from gin_jax.evaluation.statistics import compute_paired_interval


def test_paired_interval_is_widened_for_overlapping_folds():
    # Differences of 1 and 3, five times each: variance 10/9, times 1/10 + 1/9, and t = 2.262 at 9 degrees of freedom.
    differences, error = np.array([1, 3] * 5), (19 / 81) ** 0.5
    assert compute_paired_interval([differences]) == pytest.approx((2, 2.262 * error), rel=1e-3)
    # Two such data sets halve the variance, and t = 2.101 at 18.
    assert compute_paired_interval([differences, differences + 2]) == pytest.approx(
        (3, 2.101 * error / 2**0.5), rel=1e-3
    )
    assert compute_paired_interval([np.zeros(10)]) == (0, 0)
