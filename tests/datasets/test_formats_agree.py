"""The same graphs give the same predictions in every format."""

import gzip

import jraph
import networkx as nx
import numpy as np
import pytest
from helpers import QUICK, format_csv, make_random_graphs, seeds, write_files, write_paper_format
from hypothesis import given, settings

import gin_jax

COLOURS = ("Red", "Grün", "sky blue")


def make_networkx_graphs(graphs, format_label):
    converted = []
    for graph in graphs:
        converted.append(nx.Graph())
        converted[-1].add_nodes_from(
            (node, {"label": format_label(label)}) for node, (label,) in enumerate(graph.node_labels.tolist())
        )
        converted[-1].add_edges_from(zip(graph.senders.tolist(), graph.receivers.tolist(), strict=True))
    return converted


def write_tables(directory, networkx_graphs, delimiter=","):
    indexed = list(enumerate(networkx_graphs))
    tables = {
        "edges.csv": format_csv(
            "graph,source,target", [(index, *edge) for index, graph in indexed for edge in graph.edges]
        ),
        "nodes.csv": format_csv(
            "graph,node,label", [(index, *node) for index, graph in indexed for node in graph.nodes("label")]
        ),
        "graphs.csv": format_csv("graph", [(index,) for index, _ in indexed]),
    }
    return write_files(directory, {name: text.replace(",", delimiter) for name, text in tables.items()})


def write_graphml(directory, networkx_graphs):
    directory.mkdir()
    for index, graph in enumerate(networkx_graphs):
        nx.write_graphml(graph, directory / f"{index}.graphml")
    return directory


def write_arrays(directory, arrays):
    for name, rows in arrays.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        with (gzip.open if name.endswith(".gz") else open)(directory / name, "wt") as file:
            np.savetxt(file, rows, "%d", ",")
    return directory


@pytest.fixture(scope="module")
def models():
    graphs = make_random_graphs(0, 30, sizes=(3, 9))
    named = make_networkx_graphs(graphs, COLOURS.__getitem__)
    return [gin_jax.GINClassifier(**QUICK, ensemble=1).fit(items, graphs.targets).trained_ for items in (graphs, named)]


@given(seeds)
@settings(max_examples=10)
def test_integer_labels_in_every_format(models, tmp_path_factory, seed):
    directory, graphs, trained = (
        tmp_path_factory.mktemp("formats"),
        make_random_graphs(seed, 6, sizes=(2, 9)),
        models[0],
    )
    networkx_graphs, pairs = make_networkx_graphs(graphs, int), np.stack([graphs.senders, graphs.receivers], axis=1)
    tu = {
        "T_A.txt": pairs + 1,
        "T_graph_indicator.txt": np.repeat(range(1, 7), graphs.n_node),
        "T_node_labels.txt": graphs.node_labels,
    }
    ogb = {"num-node-list": graphs.n_node, "num-edge-list": graphs.n_edge, "node-feat": graphs.node_labels}
    ogb["edge"] = pairs - np.repeat(graphs.node_starts[:-1], graphs.n_edge)[:, None]
    paths = [
        write_paper_format(directory / "paper.txt", graphs),
        write_arrays(directory / "tu", tu),
        write_arrays(directory / "ogb", {f"raw/{name}.csv.gz": rows for name, rows in ogb.items()}),
        write_tables(directory / "tables", make_networkx_graphs(graphs, float), ";"),
        write_graphml(directory / "graphml", networkx_graphs),
    ]
    tuples = [gin_jax.to_graphs_tuple(graph, graph.node_labels) for graph in graphs]
    inputs = [networkx_graphs, tuples, jraph.batch_np(tuples), *map(gin_jax.load, paths)]
    for items in [*inputs, *(gin_jax.load(path, **trained.read_options) for path in paths)]:
        np.testing.assert_allclose(trained.scores(items), trained.scores(graphs), atol=1e-5)


@given(seeds)
@settings(max_examples=10)
def test_text_labels_in_any_case_spacing_and_unicode_form(models, tmp_path_factory, seed):
    directory, graphs, trained = (
        tmp_path_factory.mktemp("formats"),
        make_random_graphs(seed, 6, sizes=(2, 9)),
        models[1],
    )
    retyped = make_networkx_graphs(graphs, ("ＲＥＤ", "gru\u0308n ", "Sky\xa0 Blue").__getitem__)
    expected = gin_jax.as_graphs(make_networkx_graphs(graphs, COLOURS.__getitem__))
    paths = write_tables(directory / "tables", retyped, "\t"), write_graphml(directory / "graphml", retyped)
    for items in (gin_jax.as_graphs(retyped), *map(gin_jax.load, paths)):
        assert items.checksum() == expected.checksum()
        np.testing.assert_allclose(trained.scores(items), trained.scores(expected), atol=1e-5)
