import jax
import numpy as np
import pytest

from gin_jax.nn import BatchNorm

KEY = jax.random.key(0)


@pytest.mark.parametrize("padding", [2, 60])
def test_batch_norm_ignores_padding(padding):
    x, weights = np.float32([1, 3] + [0] * padding)[:, None], np.float32([1, 1] + [0] * padding)
    norm = BatchNorm(rate=1)
    y, state = norm.apply(norm.init(KEY, x, weights, True), x, weights, True, mutable=["batch_stats"])
    np.testing.assert_allclose(y[:2, 0], [-1, 1], atol=1e-5)
    assert jax.tree.map(lambda value: value.item(), state["batch_stats"]) == {"mean": 2, "var": 2}


def test_running_statistics_move_at_pytorchs_rate_and_only_in_training():
    x, weights, norm = np.float32([[9], [11]]), np.ones(2, np.float32), BatchNorm()
    variables = norm.init(KEY, x, weights, True)
    for train in [True] * 20 + [False] * 5:
        variables |= norm.apply(variables, x, weights, train, mutable=["batch_stats"])[1]
    assert variables["batch_stats"]["mean"][0] == pytest.approx(8.78, abs=0.005)
