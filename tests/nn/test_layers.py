import jax
import numpy as np
import optax
import pytest
from helpers import make_graphs

from gin_jax import GINConv, to_graphs_tuple
from gin_jax.nn import MLP, GCNConv, Hop, SAGEConv
from gin_jax.nn.dropout import Dropout

KEY = jax.random.key(0)
PATH = to_graphs_tuple(make_graphs((3, [(0, 1), (1, 2)])), np.float32([[1], [2], [5]]))


def test_one_layer_is_papers_equation():
    hop = Hop.of(PATH, np.ones(1, bool))
    assert GINConv(lambda x: x, eps=0.5).apply({}, PATH.nodes, hop).ravel().tolist() == [3.5, 9, 9.5]
    layer = GINConv(MLP(4), eps=0.5)
    variables = layer.init(KEY, PATH.nodes, hop)
    expected = np.array([[3.5], [9], [9.5]])
    for number in range(2):
        linear = variables["params"]["mlp"][f"linear_{number}"]
        expected = expected @ np.asarray(linear["kernel"]) + np.asarray(linear["bias"])
        expected = np.maximum((expected - expected.mean(axis=0)) / np.sqrt(expected.var(axis=0) + 1e-5), 0)
    actual, _ = layer.apply(variables, PATH.nodes, hop, True, mutable=["batch_stats"])
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_gcn_and_graphsage_by_hand():
    def kernel(value):
        return {"kernel": np.float32([[value]])}

    gcn = GCNConv(1).apply({"params": {"linear": kernel(2)}}, PATH.nodes, Hop.of(PATH))
    np.testing.assert_allclose(gcn.ravel(), [3, 16 / 3, 7], rtol=1e-6)
    params = {"message": kernel(1), "centre": kernel(10), "neighbours": kernel(-1)}
    assert SAGEConv(1).apply({"params": params}, PATH.nodes, Hop.of(PATH)).ravel().tolist() == [8, 15, 48]


@pytest.mark.parametrize("train_eps", [False, True])
def test_only_trained_eps_moves_even_under_weight_decay(train_eps):
    layer, hop = GINConv(lambda x: x, eps=0.25, train_eps=train_eps), Hop.of(PATH)
    variables = layer.init(KEY, PATH.nodes, hop)
    optimiser = optax.adamw(0.1, weight_decay=0.5)
    gradients = jax.grad(lambda v: layer.apply(v, PATH.nodes, hop).sum())(variables)
    variables = optax.apply_updates(variables, optimiser.update(gradients, optimiser.init(variables), variables)[0])
    assert (layer.apply(variables, PATH.nodes, hop)[0, 0] == 1.25 * 1 + 2) != train_eps


def test_dropout_keeps_mean_and_its_masks_are_independent():
    ones = np.ones((2000, 64), np.float32)
    first, second = (
        np.asarray(Dropout(0.3).apply({}, ones, True, rngs={"dropout": jax.random.key(k)})) for k in (0, 1)
    )
    assert np.unique(first) == pytest.approx([0, 1 / 0.7])
    assert first.mean() == pytest.approx(1, abs=0.008)
    assert first.mean(axis=0) == pytest.approx(1, abs=0.06)
    for other in (second, np.roll(first, 1, axis=0), np.roll(first, 1, axis=1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.012  # Four standard errors.
