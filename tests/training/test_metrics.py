import jax
import numpy as np
import pytest

from gin_jax.graphs.task import Task
from gin_jax.training.losses import compute_mean_loss, get_default_loss
from gin_jax.training.metrics import Metric


def test_metrics_skip_what_is_undefined_and_missing_labels_have_no_gradient():
    task = Task("multi-task", ("A", "B"), (0, 1))
    targets = np.array([[1, 0], [0, 0], [np.nan, 0], [1, 0]])
    scores = np.array([[0.9, 0.8, 0.7, 0.1], [0.5] * 4]).T
    assert Metric(task, "average-precision")(targets, scores) == pytest.approx(5 / 6)
    assert Metric(task)(targets, scores) == 0.5
    assert Metric(task).skipped(targets) == ["B"]
    gradient = jax.grad(lambda outputs: compute_mean_loss(get_default_loss(task), outputs, targets, np.ones(4, bool)))(
        scores
    )
    assert np.array_equal(np.abs(gradient) > 0, ~np.isnan(targets))

    regression, values = Task("regression", ("y",)), np.array([[0.0], [0.0], [np.nan]])
    errors = [Metric(regression, name)(values, np.array([[1.0], [7.0], [9.0]])) for name in ("rmse", "mae")]
    assert errors == [5, 4]
