import jraph
import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from helpers import make_random_graphs

from gin_jax import InputError, as_graphs, to_graphs_tuple
from gin_jax.graphs.task import Task


@pytest.mark.parametrize(
    ("targets", "requested", "kind"),
    [
        ([0.0, 1.0, np.nan], "auto", "binary"),
        (["a", "b", "c"], "auto", "multi-class"),
        ([0.5, 1.0, 2.0], "auto", "regression"),
        ([0.0, 1.0, 2.0], "regression", "regression"),
        (np.arange(12.0), "auto", "regression"),
        (np.arange(12.0), "classification", "multi-class"),
        ([[0.5, 1.5], [1, 2], [0, 0]], "auto", "regression"),
    ],
)
def test_task_is_told_from_labels(targets, requested, kind):
    assert Task.infer(make_random_graphs(0, len(targets), targets=np.array(targets)), requested).kind == kind


@pytest.mark.parametrize("gap", [" ", "\t", "\n", "\0", "\xa0"])
def test_molecule_is_never_cut_short_at_gap(gap):
    with pytest.raises(InputError, match="RDKit rejects"):
        as_graphs([f"CC{gap}O"])


def test_rare_chirality_and_lone_atoms():
    graphs = as_graphs(["S[As@TB1](F)(Cl)(Br)N", "C", "[Na+].[Cl-]"])
    assert graphs.node_labels[1, 1] == 4
    assert [(one.node_labels.shape, one.edge_labels.shape) for one in graphs[1:]] == [
        ((1, 9), (0, 3)),
        ((2, 9), (0, 3)),
    ]


def test_every_form_in_memory_gives_same_graphs():
    originals = [nx.path_graph(3), nx.empty_graph(2), nx.Graph([(0, 1), (1, 1)])]
    expected = as_graphs(originals)
    matrices = [nx.to_numpy_array(graph) for graph in originals]
    tuples = [to_graphs_tuple(graph, None) for graph in expected]
    edge_lists = [(len(graph), list(graph.edges)) for graph in originals]
    for form in (
        matrices,
        map(scipy.sparse.csr_array, matrices),
        tuples,
        jraph.batch_np(tuples),
        edge_lists,
        list(expected),
    ):
        assert as_graphs(form).checksum() == expected.checksum()
    assert expected.degrees.tolist() == [1, 2, 1, 0, 0, 1, 2]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([np.ones((2, 3))], r"item 0 is not a graph but a ndarray \(2, 3\)"),
        ([(2, [(0, 1)]), (2, [(0, 2)])], "item 1: an edge names a node"),
        (["C", "C("], "RDKit rejects item 1"),
        ([np.array([[0, np.nan], [1, 0]])], "NaN"),
        ([], "expected a graph"),
    ],
)
def test_what_is_not_graph_is_rejected(items, message):
    with pytest.raises(InputError, match=message):
        as_graphs(items)
