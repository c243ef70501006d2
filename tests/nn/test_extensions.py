import networkx as nx
import numpy as np
from helpers import (
    assert_trees_close,
    create_variables,
)

from gin_jax import GIN, as_graphs, pad, to_graphs_tuple
from gin_jax.nn import GINConv, GINEConv, Hop


def test_edge_features_and_weights_by_hand():
    path = to_graphs_tuple(as_graphs(nx.path_graph(3)), np.float32([[1], [2], [5]]))
    weighted = Hop.of(path._replace(edges={"weights": np.float32([10, 10, 0.5, 0.5])}))
    assert GINConv(lambda x: x).apply({}, path.nodes, weighted).ravel().tolist() == [21, 14.5, 6]
    params = {"edge": {"kernel": np.float32([[-3], [1]]), "bias": np.float32([0])}}
    labelled = Hop.of(path._replace(edges=np.array([0, 0, 1, 1])))
    assert GINEConv(lambda x: x).apply({"params": params}, path.nodes, labelled).ravel().tolist() == [1, 8, 8]


def test_virtual_node_joins_graphs_components_and_ignores_padding():
    def nodes_of(last, virtual_node, padding=None):
        graph = to_graphs_tuple(
            as_graphs([nx.empty_graph(2), nx.path_graph(3)]), np.float32([[1], [last], [1], [2], [3]])
        )
        model = GIN(2, rounds=2, width=8, virtual_node=virtual_node, residual=True)
        variables = create_variables(model, graph)
        if padding:
            padded, mask = pad(graph, 5 + padding, 9, 2 + padding)
            return model.apply(variables, padded, True, mask, mutable=["batch_stats"])[1]
        return model.apply(variables, graph, method="embed_nodes")[np.array([0, 2])]

    assert np.array_equal(nodes_of(1, False), nodes_of(9, False))
    assert (nodes_of(1, True) != nodes_of(9, True)).any(axis=1).tolist() == [True, False]
    assert_trees_close(nodes_of(1, True, 1), nodes_of(1, True, 7), atol=1e-5)
