import jax
import numpy as np
import pytest
from helpers import (
    assert_trees_close,
    iterate_epochs,
    make_random_graphs,
)

from gin_jax.training.step import StepFunctions


@pytest.mark.parametrize("batching", ["auto", "plain"])
def test_step_is_traced_once_for_each_padded_size_and_never_after_first_epoch(monkeypatch, batching):
    traced, loss = [], StepFunctions.compute_gradients

    def record_shapes(self, state, batch, *arguments):
        traced.append(str(jax.tree.map(np.shape, batch)))
        return loss(self, state, batch, *arguments)

    monkeypatch.setattr(StepFunctions, "compute_gradients", record_shapes)
    monkeypatch.setattr("gin_jax.batching.buckets._COMPILE_SECONDS", 1e-9)
    monkeypatch.setattr("gin_jax.batching.buckets.MAX_BUCKETS", 2)
    epochs = iterate_epochs(
        make_random_graphs(0, 50, sizes=(3, 41)), monkeypatch, epochs=3, batch_size=16, batching=batching
    )
    next(epochs)
    assert len(traced) == len(set(traced)) == 2
    assert len(list(epochs)) == 2
    assert len(traced) == 2


def test_batching_buckets_and_short_scans_do_not_change_training(monkeypatch):
    graphs, choices = make_random_graphs(0, 33), {"epochs": 1, "steps_per_epoch": 7, "batch_size": 16}
    expected = next(iterate_epochs(graphs, monkeypatch, **choices))
    monkeypatch.setattr("gin_jax.training.packing._SCAN_WORDS", 2000)
    monkeypatch.setattr("gin_jax.batching.buckets._COMPILE_SECONDS", 1e-9)
    monkeypatch.setattr("gin_jax.batching.buckets.MAX_BUCKETS", 2)
    actual = next(iterate_epochs(graphs, monkeypatch, batching="plain", **choices))
    assert_trees_close(actual.variables, expected.variables, atol=1e-3)
    assert actual.metrics == pytest.approx(expected.metrics, rel=1e-4)


def test_weights_move_at_batch_size_one(monkeypatch):
    first, second = iterate_epochs(make_random_graphs(0, 33), monkeypatch, epochs=2, batch_size=1)
    moved = jax.tree.map(lambda a, b: np.abs(a - b).max(), first.variables["params"], second.variables["params"])
    assert moved["layers_0"]["mlp"]["linear_0"]["kernel"] > 0
    assert np.isfinite(jax.tree.leaves(moved)).all()
