import dataclasses

import jax
import networkx as nx
import numpy as np
import pytest
from helpers import create_variables, make_random_graphs, on_cpu

from gin_jax import GIN, GNN, Encoder, GraphLoader, InputError, to_graphs_tuple
from gin_jax.nn import MLP, GINConv, segment_sum

GRAPHS = make_random_graphs(0, 50, sizes=(3, 40), targets=np.arange(50))
ENCODER = Encoder.fit(GRAPHS)
MODEL = GIN(2, rounds=2, width=8, num_codes=ENCODER.num_codes)


def list_epoch_targets(loader):
    return [target for batch, targets in loader for target in targets[batch.graph_mask].tolist()]


def test_epoch_has_each_graph_once_and_next_epoch_reshuffles():
    loader = GraphLoader(GRAPHS, ENCODER, model=MODEL, batch_size=16)
    first, second = list_epoch_targets(loader), list_epoch_targets(loader)
    assert sorted(first) == sorted(second) == list(range(50))
    assert first != second
    assert first == list_epoch_targets(GraphLoader(GRAPHS, ENCODER, batch_size=16))
    assert len(loader) == 4


def test_targets_label_a_list_of_graphs():
    graphs = [nx.path_graph(size) for size in (2, 3, 4)]
    loader = GraphLoader(graphs, Encoder.fit(graphs), targets=["b", "a", "b"], shuffle=False)
    assert [loader.task.classes[index] for index in list_epoch_targets(loader)] == ["b", "a", "b"]


@pytest.mark.parametrize("fold", [True, False])
def test_batches_give_outputs_of_graphs_tuple_in_input_order(fold):
    graph = to_graphs_tuple(GRAPHS, ENCODER(GRAPHS))
    variables, apply, outputs = create_variables(MODEL, graph), jax.jit(MODEL.apply), []
    for batch, targets in GraphLoader(GRAPHS, ENCODER, model=MODEL, batch_size=16, shuffle=False, fold=fold):
        assert (batch.hops[0].is_folded, targets.dtype, targets[~batch.graph_mask].any()) == (fold, np.int32, False)
        outputs.append(apply(variables, batch)[batch.graph_mask])
    np.testing.assert_allclose(np.concatenate(outputs), apply(variables, graph), rtol=1e-4, atol=1e-3)


def test_many_epochs_have_few_shapes():
    loader = GraphLoader(GRAPHS, ENCODER, model=MODEL, batch_size=8)
    assert len({(batch.capacity, batch.buffer.shape) for _ in range(400) for batch, _ in loader}) <= 2


class OverridingConv(GINConv):
    def combine(self, h, hop, eps):
        return h - h.mean(axis=0)


@pytest.mark.parametrize(
    ("model", "train", "is_folded"),
    [
        (GNN(2, layer=lambda width: GINConv(MLP(width))), True, True),
        (GNN(2, layer=lambda width: GINConv(lambda x: x)), True, False),
        (GNN(2, layer=lambda width: OverridingConv(MLP(width))), True, False),
        (GIN(2, readout=segment_sum), True, False),
        (GIN(2, node_dropout=0.1), True, False),
        (GIN(2, node_dropout=0.1), False, True),
        (None, False, False),
    ],
)
def test_batches_are_folded_only_where_declared(model, train, is_folded):
    batch, _ = next(iter(GraphLoader(GRAPHS, ENCODER, model=model, train=train)))
    assert batch.hops[0].is_folded == is_folded


def test_folded_batch_in_model_with_node_dropout_raises():
    model = MODEL.clone(node_dropout=0.5)
    batch, _ = next(iter(GraphLoader(GRAPHS, ENCODER, model=model, train=False)))
    with pytest.raises(ValueError, match="the batch is folded"):
        model.apply(create_variables(model, batch), batch, train=True)


def test_subset_keeps_class_indices_of_encoder():
    assert list_epoch_targets(GraphLoader(GRAPHS[[7, 9]], ENCODER, shuffle=False)) == [7, 9]


def test_unlabelled_graphs():
    assert next(iter(GraphLoader(dataclasses.replace(GRAPHS, targets=None), ENCODER)))[1] is None
    graphs = dataclasses.replace(GRAPHS[:3], targets=np.array([0.5, np.nan, 2.5]))
    assert list_epoch_targets(GraphLoader(graphs, ENCODER, shuffle=False, task="regression")) == [[0.5], [2.5]]
    with pytest.raises(InputError, match="batch_size cannot be 0"):
        GraphLoader(GRAPHS, ENCODER, batch_size=0)


@on_cpu
def test_sharded_batches_give_statistics_of_one_device():
    model = GNN(2, rounds=1, width=4, num_codes=ENCODER.num_codes, layer=lambda width: GINConv(MLP(width)))
    whole, sharded = (
        next(iter(GraphLoader(GRAPHS, ENCODER, model=model, batch_size=10, devices=count)))[0] for count in (None, 3)
    )
    variables = create_variables(model, whole)

    def compute_statistics(model, batch):
        return model.apply(variables, batch, train=True, mutable="batch_stats")[1]

    actual = jax.pmap(lambda batch: compute_statistics(model.clone(axis_name="d"), batch), "d")(sharded)
    jax.tree.map(
        lambda rows, row: np.testing.assert_allclose(rows[2], row, rtol=1e-4), actual, compute_statistics(model, whole)
    )
