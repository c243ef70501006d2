import itertools
import tracemalloc
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from helpers import (
    make_random_graphs,
    make_splits,
    seeds,
)
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import gin_jax
from gin_jax import InputError, wl
from gin_jax.evaluation import expressivity
from gin_jax.wl import multisets
from gin_jax.wl.classes import colourings
from gin_jax.wl.drawing import rooted_subtree

HEXAGON, TRIANGLES = nx.cycle_graph(6), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))
ROOK = nx.cartesian_product(nx.complete_graph(4), nx.complete_graph(4))
SHRIKHANDE = nx.Graph(
    ((x, y), ((x + a) % 4, (y + b) % 4)) for x in range(4) for y in range(4) for a, b in ((0, 1), (1, 0), (1, 1))
)


def labelled(graph, *labels):
    nx.set_node_attributes(graph, dict(zip(graph, labels, strict=True)), "label")
    return graph


def small_graphs(seed, kind, count=25):
    rng = np.random.default_rng(seed)
    graphs = []
    for _ in range(count):
        graph = labelled(nx.empty_graph(4, kind), *(rng.random(4) < 0.1).astype(int))
        graph.add_edges_from(
            (u, v, {"label": int(rng.random() < 0.2)}) for u, v in rng.integers(4, size=(3, 2)).tolist()
        )
        graphs.append(graph)
    return graphs


def naive_histograms(graph, rounds, edge_labels):
    """The definition, with nested tuples as colours."""
    arcs = [(u, v, data["label"] if edge_labels else 0) for u, v, data in graph.edges(data=True)]
    arcs += [] if graph.is_directed() else [(v, u, label) for u, v, label in arcs if u != v]
    colours = {node: (label,) for node, label in graph.nodes("label")}
    histograms = [Counter(colours.values())]
    for _ in range(rounds):
        colours = {
            node: (
                colours[node],
                tuple(sorted((colours[u], label) for u, v, label in arcs if v == node)),
                tuple(sorted((colours[v], label) for u, v, label in arcs if u == node)),
            )
            for node in graph
        }
        histograms.append(Counter(colours.values()))
    return histograms


KINDS = st.sampled_from([nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])


@given(seeds, KINDS, st.integers(0, 3), st.booleans())
def test_classes_and_kernels_follow_their_definitions(seed, kind, rounds, edge_labels):
    graphs = small_graphs(seed, kind)
    histograms = [naive_histograms(graph, rounds, edge_labels) for graph in graphs]

    def matrix(of_counts):
        return [
            [sum(of_counts(x[c], y[c]) for x, y in zip(a, b, strict=True) for c in x) for b in histograms]
            for a in histograms
        ]

    classes = wl.graph_classes(graphs, rounds, edge_labels=edge_labels)
    assert np.equal.outer(classes, classes).tolist() == [[a == b for b in histograms] for a in histograms]
    assert wl.subtree_kernel(graphs, rounds, edge_labels=edge_labels).tolist() == matrix(lambda x, y: x * y)
    assert wl.subtree_kernel(graphs, rounds, edge_labels=edge_labels, assignment=True).tolist() == matrix(min)


@given(seeds, KINDS, st.sampled_from([1, 3]))
def test_verdicts_agree_with_trying_every_renumbering(seed, kind, k):
    def forms(graph):
        for order in itertools.permutations(range(4)):
            arcs = [([order[u], order[v]], label) for u, v, label in graph.edges(data="label")]
            arcs = arcs if graph.is_directed() else [(sorted(ends), label) for ends, label in arcs]
            yield sorted((order[node], label) for node, label in graph.nodes("label")), sorted(arcs)

    first, *others = small_graphs(seed, kind, 5)
    renumbered = nx.empty_graph(4, kind)
    renumbered.update(nx.relabel_nodes(first, dict(enumerate([2, 0, 3, 1]))))
    for other in (renumbered, *others):
        same = min(forms(first)) == min(forms(other))
        assert wl.compare(first, other, k, rounds=1, edge_labels=True).verdict == (
            "isomorphic" if same else "not isomorphic"
        )


def test_equal_hashes_do_not_merge_rows(monkeypatch):
    monkeypatch.setattr(multisets, "_mix", lambda high, low: np.uint64(0))
    monkeypatch.setattr(multisets, "_number", multisets._number.py_func)
    counts = multisets.count_items(np.array([0, 2, 4, 6, 7, 7, 9]), np.array([0, 1, 1, 0, 0, 0, 0, 0, 2]), 3)
    assert multisets.factorize_multisets(counts)[0].tolist() == [0, 0, 1, 2, 3, 4]


def test_wl_alone_never_says_isomorphic():
    assert not wl.distinguishes(HEXAGON, TRIANGLES)
    assert (
        str(wl.compare(HEXAGON, TRIANGLES))
        == "not isomorphic: 1-WL cannot tell them apart; the exact test (VF2) settled it"
    )
    assert wl.compare(HEXAGON, HEXAGON, seconds=-1).verdict == "cannot tell apart"
    assert "limited to 1000 nodes" in wl.compare(nx.cycle_graph(1001), nx.cycle_graph(1001)).reason


def test_three_wl():
    assert wl.distinguishes(HEXAGON, TRIANGLES, k=3)
    assert not wl.distinguishes(HEXAGON, TRIANGLES, k=3, rounds=0)
    assert not wl.distinguishes(ROOK, SHRIKHANDE, k=3)
    assert wl.compare(ROOK, SHRIKHANDE, k=3).verdict == "not isomorphic"
    with pytest.raises(InputError, match="3-WL is limited"):
        wl.distinguishes(nx.cycle_graph(401), nx.cycle_graph(401), k=3)
    with pytest.raises(InputError, match="k must be 1 or 3"):
        wl.distinguishes(HEXAGON, TRIANGLES, k=2)


@pytest.mark.parametrize("k", [1, 3])
def test_empty_graphs_and_unequal_sizes(k):
    assert not wl.distinguishes(nx.Graph(), nx.Graph(), k)
    assert wl.distinguishes(nx.Graph(), nx.empty_graph(1), k)
    assert wl.subtree_kernel([nx.Graph(), HEXAGON], normalize=True).tolist() == [[0, 0], [0, 1]]


def test_rounds_run_until_nothing_changes():
    graphs = [nx.disjoint_union(nx.path_graph(a), nx.path_graph(40 - a)) for a in (19, 20, 21)] + [
        nx.complete_graph(200)
    ]
    assert wl.graph_classes(graphs, 4).tolist() == [0, 0, 0, 1]
    assert wl.graph_classes(graphs).tolist() == [0, 1, 0, 2]


def test_colours_that_fit_did_not_see_count_in_norm():
    graphs = [labelled(nx.path_graph(2), "a", "b"), labelled(nx.path_graph(2), "a", "c")]
    assert wl.WLKernel(rounds=1).fit(graphs[:1]).transform(graphs).tolist() == [[4], [1]]
    assert wl.WLKernel(rounds=1, normalize=True).fit(graphs[:1]).transform(graphs).tolist() == [[1], [0.25]]
    assert wl.subtree_kernel(graphs, 1, normalize=True)[:, :1].tolist() == [[1], [0.25]]


def test_transformer_works_in_pipeline():
    graphs = gin_jax.load("generated")[:90]
    pipeline = make_pipeline(wl.WLKernel(rounds=1, normalize=True), SVC(kernel="precomputed", C=100))
    assert cross_val_score(pipeline, graphs, graphs.targets, cv=3).mean() > 0.9


def test_edge_labels_count_only_when_requested_and_real_ones_are_rejected():
    graphs = [nx.Graph([(0, 1, {"label": label})]) for label in (1, 2)]
    assert wl.subtree_kernel(graphs, 1, edge_labels=True).tolist() == [[8, 4], [4, 8]]
    assert wl.subtree_kernel(graphs, 1).tolist() == [[8, 8], [8, 8]]
    measured = nx.Graph([(0, 1, {"label": 0.5})])
    assert not wl.distinguishes(measured, graphs[0])
    with pytest.raises(InputError, match="bin them"):
        wl.distinguishes(measured, graphs[0], edge_labels=True)


def test_labels_are_compressed_and_never_joined_as_text():
    def peak(rounds):
        tracemalloc.start()
        wl.subtree_features([nx.path_graph(200)], rounds)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)
    assert peak(50) < 10 * peak(5)
    stars = gin_jax.as_graphs([labelled(nx.star_graph(2), "c", *leaves) for leaves in (("1", "12"), ("11", "2"))])
    colours = list(itertools.islice(colourings(stars), 2))[1].colours
    assert colours[0] != colours[3]


def test_rooted_subtree():
    path = gin_jax.as_graphs(labelled(nx.path_graph(3), 0, 1, 2))
    tree = rooted_subtree(path, list(itertools.islice(colourings(path), 3)), 0)
    assert [(data["depth"], data["label"]) for data in tree.nodes.values()] == [(0, 0), (1, 1), (2, 0), (2, 2)]


def test_folds_can_keep_twins_together():
    graphs = make_random_graphs(0, 120, sizes=(1, 5), num_labels=1)
    classes = wl.graph_classes(graphs)
    for split in make_splits(graphs, split="twins", folds=3):
        assert sum(len(set(classes[part])) for part in split) == len(set(classes)) < 100


def test_published_counts(data):
    benchmarks = expressivity.load_benchmarks(data / "expressivity")
    ties = {name: benchmark.tied_pairs(wl.graph_classes(benchmark.graphs)) for name, benchmark in benchmarks.items()}
    assert ties == {"graph8c": 312, "sr25": 105, "EXP": 600, "CEXP": 300, "BREC": 400, "CSL": 45}
    graph8c, sr25 = benchmarks["graph8c"], benchmarks["sr25"]
    assert len(set(wl.graph_classes(graph8c.graphs))) == 10_897
    by_round = [graph8c.tied_pairs(wl.graph_classes(graph8c.graphs, rounds)) for rounds in range(1, 6)]
    assert by_round == [293_364, 3752, 478, 320, 312]
    assert sr25.tied_pairs(expressivity.three_wl_classes(sr25.graphs)) == 105
    assert len(set(wl.graph_classes(gin_jax.load(data / "paper" / "IMDBBINARY.zip")))) == 537
    assert wl.subtree_kernel(gin_jax.load(data / "paper" / "NCI1.zip"), 4).sum() == 10_507_232_903


def test_three_wl_on_brec(data):
    graphs = gin_jax.load(data / "expressivity" / "brec_pairs.g6")
    apart = [wl.distinguishes(graphs[first], graphs[first + 1], k=3) for first in range(0, 800, 2)]
    assert np.add.reduceat(np.array(apart, int), [0, 60, 110, 160, 260, 360, 380]).tolist() == [
        60,
        50,
        0,
        100,
        60,
        0,
        0,
    ]
