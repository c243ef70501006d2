"""Our layers with users' modules, and in the forms of other libraries."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import optax
import pytest
from flax import nnx
from helpers import assert_trees_close, create_variables, make_random_graphs

import gin_jax
from gin_jax import GIN, GNN, GINConv, pad, to_graphs_tuple
from gin_jax.nn import MLP, BatchNorm, GraphsTupleLayer, Hop

GRAPHS = make_random_graphs(0, 5, sizes=(3, 9))
CODED = to_graphs_tuple(GRAPHS, GRAPHS.node_labels[:, 0])
DENSE = CODED._replace(nodes=np.random.default_rng(0).normal(size=(GRAPHS.num_nodes, 3)).astype(np.float32))
MASK, KEY = np.ones(5, bool), jax.random.key(0)


class UnmaskedNorm(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        return nn.BatchNorm(use_running_average=not train)(nn.Dense(4)(x))


class MaskedNorm(nn.Module):
    @nn.compact
    def __call__(self, x, *, deterministic, mask):
        return nn.BatchNorm()(nn.Dense(4)(x), use_running_average=deterministic, mask=mask)


class WeightedNorm(nn.Module):
    @nn.compact
    def __call__(self, x, weights, train):
        return BatchNorm()(nn.Dense(4)(x), weights, train)


def apply_in_training(model, variables, graph, mask, **options):
    return model.apply(variables, graph, True, mask, mutable="batch_stats", rngs={"dropout": KEY}, **options)


@pytest.mark.parametrize("module", [UnmaskedNorm, MaskedNorm, WeightedNorm])
def test_user_mlp_gets_mode_and_ignores_padding(module):
    model = GNN(2, rounds=1, width=4, layer=lambda width: GINConv(module()))
    variables = create_variables(model, DENSE)
    logits, state = apply_in_training(model, variables, DENSE, MASK)
    padded_logits, padded_state = apply_in_training(model, variables, *pad(DENSE, 200, 150, 7))
    assert_trees_close((padded_logits[:5], padded_state), (logits, state), rtol=1e-4, atol=1e-4)
    assert not np.allclose(logits, model.apply(variables, DENSE), atol=0.01)


def test_layer_argument_of_gin_raises():
    with pytest.raises(TypeError, match="GIN builds its own layers"):
        GIN(2, layer=nn.Dense)
    for name in ("gin-0", "gcn"):
        with pytest.raises(TypeError, match="layer"):
            gin_jax.build_model(name, 2, layer=nn.Dense)


def test_training_layer_without_mask_raises():
    layer, hop = GINConv(MLP(4)), Hop.of(pad(DENSE, 60, 150, 6)[0])
    h = np.ones((60, 3), np.float32)
    with pytest.raises(ValueError, match="training needs graph_mask"):
        layer.apply(layer.init(KEY, h, hop, True), h, hop, True, mutable="batch_stats")


@pytest.mark.parametrize("method", ["embed_nodes", "embed_graphs"])
def test_embedding_in_training_updates_statistics(method):
    model = GIN(2, rounds=1, width=4)
    variables = create_variables(model, DENSE)
    _, state = apply_in_training(model, variables, *pad(DENSE, 60, 150, 6), method=method)
    assert_trees_close(state, apply_in_training(model, variables, DENSE, MASK)[1], rtol=1e-4)
    assert not np.allclose(jax.tree.leaves(state), jax.tree.leaves(variables["batch_stats"]))


def test_rematerialized_layer_on_codes_equals_layer():
    plain, rematerialized = (
        GNN(2, 2, 4, num_codes=3, layer=lambda width, cls=cls: cls(MLP(width))) for cls in (GINConv, nn.remat(GINConv))
    )
    variables = create_variables(plain, CODED)
    assert_trees_close(
        *(apply_in_training(model, variables, CODED, MASK) for model in (plain, rematerialized)), rtol=1e-4, atol=1e-5
    )


def test_edge_weights_can_be_column():
    model, weights = GIN(2, rounds=1, width=4, num_codes=3), np.linspace(1, 2, GRAPHS.num_edges, dtype=np.float32)
    variables = create_variables(model, CODED)
    assert_trees_close(
        *(model.apply(variables, CODED._replace(edges={"weights": each})) for each in (weights, weights[:, None]))
    )


def test_backbone_takes_variables_of_model():
    model = GIN(2, rounds=2, width=4, num_codes=3, residual=True)
    variables = create_variables(model, CODED)
    assert_trees_close(
        model.make_backbone().apply(variables, CODED), model.apply(variables, CODED, method="embed_nodes")
    )


def test_graphs_tuple_layer_composes_with_jraph():
    layer = GraphsTupleLayer(GINConv(lambda x: x))
    doubled = jraph.GraphMapFeatures(embed_node_fn=lambda nodes: 2 * nodes)(layer.apply({}, DENSE))
    expected = DENSE.nodes + jraph.segment_sum(DENSE.nodes[DENSE.senders], DENSE.receivers, GRAPHS.num_nodes)
    np.testing.assert_allclose(doubled.nodes, 2 * expected, atol=1e-5)


def test_bfloat16_states_stay_close_to_float32():
    model = GIN(2, rounds=2, width=16, readout="mean")
    variables, half = jax.jit(model.init)(KEY, DENSE), model.clone(dtype=jnp.bfloat16)
    assert half.apply(variables, DENSE, method="embed_nodes").dtype == jnp.bfloat16
    (logits, state), (expected, _) = (apply_in_training(each, variables, DENSE, MASK) for each in (half, model))
    assert {leaf.dtype for leaf in jax.tree.leaves((logits, state))} == {np.dtype(np.float32)}
    assert 0 < np.abs(logits - expected).max() < 0.05


def test_nnx_module_has_modes_and_trains():
    module = gin_jax.to_nnx(GIN(2, rounds=1, width=4, dropout=0.5), DENSE, rngs=nnx.Rngs(0))
    module.eval()
    before = module(DENSE)
    assert_trees_close(module(DENSE), before)
    module.train()
    assert not np.allclose(module(DENSE, graph_mask=MASK), module(DENSE, graph_mask=MASK))
    optimizer = nnx.Optimizer(module, optax.sgd(0.01), wrt=nnx.Param)

    @nnx.jit
    def train_step(module, optimizer):
        optimizer.update(module, nnx.grad(lambda module: module(DENSE, graph_mask=MASK).sum())(module))

    train_step(module, optimizer)
    module.eval()
    assert module(DENSE).sum() < before.sum()
    assert np.abs(module.batch_stats["layers_0"]["mlp"]["norm_0"]["mean"][...]).max() > 0


def test_nnx_module_inside_linen_layer_raises():
    with pytest.raises(TypeError, match="ToLinen"):
        GINConv(nnx.Linear(3, 3, rngs=nnx.Rngs(0))).apply({}, DENSE.nodes, Hop.of(DENSE))
