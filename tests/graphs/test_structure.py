import networkx as nx
import numpy as np
import pytest
from helpers import (
    assert_trees_close,
    make_cycle,
    make_graphs,
    seeds,
)
from hypothesis import given

from gin_jax import InputError, as_graphs
from gin_jax.graphs.structure import compute_return_probabilities, count_cycles


@given(seeds)
def test_structural_features_are_right_and_ignore_node_numbering(seed):
    graph = nx.gnp_random_graph(8, 0.45, seed=seed)
    adjacency = nx.to_numpy_array(graph)
    step = adjacency / np.maximum(adjacency.sum(axis=0), 1)
    expected = np.stack([np.linalg.matrix_power(step, power).diagonal() for power in range(1, 8)], axis=1)
    assert_trees_close(compute_return_probabilities(as_graphs(graph), 7), expected, atol=1e-12)
    cycles = np.zeros((8, 4))
    for found in nx.simple_cycles(graph, 6):
        cycles[found, len(found) - 3] += 1
    assert np.array_equal(count_cycles(as_graphs(graph), 6), cycles)

    large = nx.to_numpy_array(nx.gnp_random_graph(70, 0.08, seed=seed))
    order = np.random.default_rng(seed).permutation(70)
    first, second = np.split(compute_return_probabilities(as_graphs([large, large[np.ix_(order, order)]]), 12), 2)
    assert np.array_equal(first[order], second)


def test_too_much_counting_is_rejected_at_once():
    with pytest.raises(InputError, match="ask for shorter cycles"):
        count_cycles(as_graphs(nx.complete_graph(100)), 8)
    with pytest.raises(InputError, match="walk steps from every node"):
        compute_return_probabilities(make_graphs((200_000, make_cycle(200_000))), 16)
