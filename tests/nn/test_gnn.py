import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from helpers import MODELS, assert_trees_close, create_variables, make_cycle, make_graphs, make_random_graphs

import gin_jax
from gin_jax import GIN, GNN, build_model, pad, stack, to_graphs_tuple
from gin_jax.nn import aggregate, segment_sum

KEY = jax.random.key(0)
PATH = to_graphs_tuple(make_graphs((3, [(0, 1), (1, 2)])), np.float32([[1], [2], [5]]))


def to_coded_tuple(graphs):
    return to_graphs_tuple(graphs, graphs.node_labels[:, 0])


def train_pass(model, variables, graph, mask):
    """The loss, new statistics and gradients of one training step."""

    def loss(params):
        logits, state = model.apply(
            variables | {"params": params}, graph, train=True, graph_mask=mask, mutable=["batch_stats"]
        )
        return jnp.where(mask[:, None], jnp.sin(logits), 0).sum(), state

    return jax.jit(jax.value_and_grad(loss, has_aux=True))(variables["params"])


@pytest.mark.parametrize("name", MODELS)
def test_in_evaluation_padding_node_order_and_batch_mates_change_nothing(name):
    graphs = make_random_graphs(1, 6)
    model = build_model(name, 3, rounds=2, width=8, num_codes=3)
    graph = to_coded_tuple(graphs)
    variables = create_variables(model, graph)

    def logits(batch):
        return jax.jit(model.apply)(variables, batch)

    together = jax.jit(model.apply)(variables, graph)
    assert np.ptp(together, axis=0).min() > 0.01
    assert_trees_close(logits(pad(graph, 60, 200, 9)[0])[:6], together, rtol=1e-4, atol=1e-5)
    last = to_coded_tuple(graphs[int(graphs.n_node.argmax())])
    order = np.random.default_rng(0).permutation(len(last.nodes))
    renumbered = np.argsort(order)
    shuffled = last._replace(
        nodes=last.nodes[order], senders=renumbered[last.senders], receivers=renumbered[last.receivers]
    )
    assert_trees_close(logits(shuffled)[0], together[graphs.n_node.argmax()], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_in_training_padding_changes_nothing_and_codes_equal_their_one_hot_rows(name):
    graphs = make_random_graphs(2, 6)
    rng = np.random.default_rng(0)
    codes = np.stack([graphs.node_labels[:, 0], rng.integers(3, 5, graphs.num_nodes)], axis=1)
    codes[0, 0] = -1
    attributes = rng.normal(size=(graphs.num_nodes, 2))
    one_hot = np.hstack([(codes[:, :, None] == np.arange(5)).sum(axis=1), attributes])
    with jax.enable_x64():
        model = build_model(name, 2, rounds=2, width=6, readout="max" if "max" in name else "mean")
        plain = to_graphs_tuple(graphs, one_hot)
        variables = create_variables(model, plain, dtype=np.float64)
        expected = train_pass(model, variables, plain, np.ones(6, bool))
        padded = jraph.pad_with_graphs(plain._replace(nodes={"codes": codes, "attributes": attributes}), 70, 300, 9)
        padded.nodes["attributes"][graphs.num_nodes :] = np.nan
        actual = train_pass(model, variables, padded, jraph.get_graph_padding_mask(padded))
        assert_trees_close(actual, expected, rtol=1e-7, atol=1e-9)


def test_many_codes_are_never_one_hot():
    graph = to_graphs_tuple(make_graphs((2000, make_cycle(2000))), np.arange(2000) * 25)
    for name in MODELS:
        model = build_model(name, 2, rounds=1, width=4, num_codes=50_000)
        jaxpr = jax.make_jaxpr(model.apply)(create_variables(model, graph), graph)
        assert max(out.aval.size for equation in jaxpr.eqns for out in equation.outvars) <= 50_000 * 4


def test_number_of_codes_is_fixed_at_init_and_larger_code_gives_nan():
    model, graph = GIN(2, rounds=1, width=4), PATH._replace(nodes=np.array([0, 4, 1]))
    variables = model.init(KEY, graph)
    assert variables["params"]["heads_0"]["kernel"].shape == (5, 2)
    apply = jax.jit(model.apply)
    assert np.isfinite(apply(variables, graph._replace(nodes=np.array([0, 1, 1])))).all()
    assert np.isnan(apply(variables, graph._replace(nodes=np.array([0, 5, 1])))).all()


def test_training_without_mask_is_rejected():
    model = GIN(2, rounds=1)
    with pytest.raises(ValueError, match="training needs graph_mask"):
        model.apply(create_variables(model, PATH), PATH, train=True, mutable=["batch_stats"])


def test_dropout_drops_each_depths_logits_separately():
    model = GIN(200, rounds=1, width=2, dropout=0.5)
    variables = jax.tree.map(np.zeros_like, create_variables(model, PATH))
    variables["params"]["heads_0"]["bias"] += 1
    variables["params"]["heads_1"]["bias"] += 10
    logits, _ = model.apply(variables, PATH, True, np.ones(1, bool), mutable=["batch_stats"], rngs={"dropout": KEY})
    assert set(logits.ravel().tolist()) == {0, 2, 20, 22}
    assert set(model.apply(variables, PATH).ravel().tolist()) == {11}


def test_regular_graphs_get_equal_finite_embeddings():
    graph = to_graphs_tuple(
        make_graphs((6, make_cycle(6)), (6, make_cycle(3) + make_cycle(3, 3))), np.ones((12, 1), np.float32)
    )
    model = GIN(2, rounds=2, width=8)
    variables = create_variables(model, graph)
    nodes = model.apply(variables, graph, method="embed_nodes")
    assert_trees_close(nodes, np.tile(nodes[0], (12, 1)), rtol=1e-5)
    assert_trees_close(*model.apply(variables, graph, method="embed_graphs"), rtol=1e-5)
    logits, _ = model.apply(variables, graph, True, np.ones(2, bool), mutable=["batch_stats"])
    assert_trees_close(*logits, rtol=1e-5)


def test_lone_node_leaves_everything_finite():
    graph, model = to_graphs_tuple(make_graphs((1, [])), np.ones((1, 1), np.float32)), GIN(2, rounds=1, width=4)
    read_results = train_pass(model, create_variables(model, graph), graph, np.ones(1, bool))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(read_results))


def test_node_embeddings_of_padded_batch_come_in_input_order():
    graphs = make_graphs((3, make_cycle(3)), (4, [(0, 1), (1, 2)]), labels=[0, 1, 2, 2, 1, 0, 0])
    model = GIN(2, rounds=1, width=8, num_codes=3)
    variables = create_variables(model, to_coded_tuple(graphs))
    padded, _ = pad(to_coded_tuple(graphs), 12, 20, 4)
    embedded = padded._replace(nodes=model.apply(variables, padded, method="embed_nodes"))
    parts = [part.nodes for part in jraph.unbatch(jraph.unpad_with_graphs(embedded))]
    assert [part.shape for part in parts] == [(3, 8), (4, 8)]
    assert_trees_close(parts[1], model.apply(variables, to_coded_tuple(graphs[1]), method="embed_nodes"), atol=1e-5)


def test_vmap_over_stacked_batches():
    pairs = [make_graphs(*[(n, make_cycle(n)) for n in sizes], labels=np.arange(7) % 3) for sizes in ((3, 4), (2, 5))]
    batches = [pad(to_coded_tuple(pair), 8, 16, 3)[0] for pair in pairs]
    model = GIN(2, rounds=1, width=4, num_codes=3)
    variables = create_variables(model, batches[0])
    logits = jax.jit(jax.vmap(model.apply, (None, 0)))(variables, stack(batches))
    assert_trees_close(list(logits), [model.apply(variables, batch) for batch in batches], atol=1e-5)
    with pytest.raises(ValueError, match=r"shapes \(8,\) and \(9,\)"):
        stack([batches[0], pad(to_coded_tuple(pairs[1]), 9, 16, 3)[0]])


def test_padding_edges_are_spread_over_padding_nodes():
    padded, mask = pad(PATH, 13, 104, 3)
    assert np.bincount(padded.receivers[4:]).tolist() == [0] * 3 + [10] * 10
    assert np.array_equal(mask, jraph.get_graph_padding_mask(padded))


def test_users_plug_in_their_own_aggregate_combine_and_readout():
    class Difference(nn.Module):
        width: int

        @nn.compact
        def __call__(self, h, hop, train):
            return nn.Dense(self.width, use_bias=False)(hop.centres(h) - aggregate(squares, h, hop.edges))

    def squares(h, edges):
        return segment_sum(h**2, edges)

    model = GNN(1, rounds=1, width=1, layer=Difference, readout=squares)
    graph = PATH._replace(nodes=np.zeros(3, int))
    variables = jax.tree.map(jnp.ones_like, model.init(KEY, graph))
    assert model.apply(variables, graph).item() == (3 + 1) + ((0 + 1 + 0) + 1)


def test_unknown_names_are_rejected():
    with pytest.raises(ValueError, match="unknown model 'gin'"):
        gin_jax.build_model("gin", 2)
    with pytest.raises(ValueError, match="unknown aggregator 'average'"):
        GIN(2, readout="average").init(KEY, PATH)
