"""Each column gets one role, and no identifier or copy of a target is a feature by default."""

import json

import jraph
import networkx as nx
import numpy as np
import pytest
from helpers import format_csv, get_roles, load_files, run_cli, write_files

from gin_jax import InputError, as_graphs
from gin_jax.graphs.named_features import format_roles

GRAPH_COUNT, EDGES_PER_GRAPH = 12, 4
ROWS = [(graph, node) for graph in range(GRAPH_COUNT) for node in range(EDGES_PER_GRAPH)]
CLASSES = ["sick" if graph < 6 else "well" for graph, _ in ROWS]


def make_edge_table(**columns):
    rows = [
        (f"g{graph}", node, node + 1, *cells) for (graph, node), *cells in zip(ROWS, *columns.values(), strict=True)
    ]
    return format_csv(",".join(["graph,source,target", *columns]), rows)


def replace_cell(cells, index, value):
    return [*cells[:index], value, *cells[index + 1 :]]


@pytest.mark.parametrize(
    "cells",
    [
        CLASSES,
        replace_cell(CLASSES, 0, ""),
        replace_cell(CLASSES, 5, "NA"),
        replace_cell(CLASSES, 5, "sikc"),
        replace_cell(CLASSES, 5, " SICK"),
        [label if node == 0 else "" for label, (_, node) in zip(CLASSES, ROWS, strict=True)],
        replace_cell([int(label == "sick") for label in CLASSES], 3, ""),
        ["x" * (label == "sick") for label in CLASSES],
    ],
)
def test_copy_of_target_is_not_feature(tmp_path, cells):
    graphs = load_files(tmp_path, {"e.csv": make_edge_table(y=CLASSES, echo=cells)})
    assert get_roles(graphs)["echo"] == "ignored"
    assert graphs.checksum() == load_files(tmp_path, {"clean.csv": make_edge_table(y=CLASSES)}).checksum()


def test_weight_that_encodes_target_is_not_feature(tmp_path):
    graphs = load_files(
        tmp_path, {"e.csv": make_edge_table(y=CLASSES, weight=[2 + (label == "sick") for label in CLASSES])}
    )
    assert graphs.edge_weights is None
    assert "ignored: weight (it repeats the target; --feature-column keeps it)" in format_roles(graphs.columns)


@pytest.mark.parametrize(
    "cells",
    [
        range(len(ROWS)),
        range(5000, 5000 + 100 * len(ROWS), 100),
        np.random.default_rng(0).permutation(2 * len(ROWS))[: len(ROWS)],
        [node + 1 for _, node in ROWS],
        [row // 2 for row in range(len(ROWS))],
        [f"member {graph}-{node // 2}" for graph, node in ROWS],
        [f"edge {row}" for row in range(len(ROWS))],
    ],
)
def test_counter_or_unique_text_is_id(tmp_path, cells):
    graphs = load_files(tmp_path, {"e.csv": make_edge_table(y=CLASSES, other=cells)})
    assert get_roles(graphs)["other"] == "id"
    assert graphs.edge_labels is graphs.edge_attributes is None


@pytest.mark.parametrize(
    "cells",
    [
        np.random.default_rng(0).normal(size=len(ROWS)),
        np.random.default_rng(0).integers(10**6, size=len(ROWS)),
        np.random.default_rng(0).integers(4, size=len(ROWS)),
        replace_cell([0] * len(ROWS), 7, 1),
        replace_cell([""] * len(ROWS), 7, "bridge"),
    ],
)
def test_measurement_or_rare_flag_is_feature(tmp_path, cells):
    assert get_roles(load_files(tmp_path, {"e.csv": make_edge_table(y=CLASSES, other=cells)}))["other"] == "feature"


def test_rounded_regression_target_is_not_weight(tmp_path):
    targets = np.random.default_rng(0).uniform(4, 9, GRAPH_COUNT).repeat(EDGES_PER_GRAPH)
    assert load_files(tmp_path, {"e.csv": make_edge_table(y=targets, weight=targets.round(1))}).edge_weights is None


def test_target_inside_vector_raises(tmp_path):
    vectors = [f"[{node} {int(label == 'sick')}]" for label, (_, node) in zip(CLASSES, ROWS, strict=True)]
    with pytest.raises(InputError, match="column 1 of the edges' 'x' repeats the target"):
        load_files(tmp_path, {"e.csv": make_edge_table(y=CLASSES, x=vectors)})


def test_target_with_many_typos_is_reported(tmp_path):
    cells = [f"{label}." if row % 16 == 1 else label for row, label in enumerate(CLASSES)]
    with pytest.raises(InputError, match="line 3: 'y' differs within a graph"):
        load_files(tmp_path, {"e.csv": make_edge_table(y=cells, site=[graph for graph, _ in ROWS])})


def test_lone_id_column_is_not_target(tmp_path):
    assert (
        load_files(tmp_path, {"m.csv": format_csv("smiles,CID", [("C", 7 * row) for row in range(20)])}).targets is None
    )


def test_flags_override_inferred_roles(tmp_path):
    table = {"e.csv": make_edge_table(y=CLASSES, heat=[300 + graph for graph, _ in ROWS], bond=["a", "b"] * 24)}
    graphs = load_files(tmp_path, table, feature_column="Heat", ignore_column="edges.bond")
    assert (graphs.edge_attributes[[0, -1], 0].tolist(), graphs.edge_labels) == ([300, 311], None)
    with pytest.raises(InputError, match="no column 'haet' among"):
        load_files(tmp_path, table, feature_column="haet")
    with pytest.raises(InputError, match="'y' is named for two roles"):
        load_files(tmp_path, table, target="y", feature_column="y")


def test_graph_level_feature_applies_to_all_nodes(tmp_path):
    table = {"m.csv": "smiles,heat,y\nCO,273,0.5\nC,298,1.5\nN,310,2.5\n"}
    assert "ignored: heat (it describes whole graphs; --feature-column keeps it)" in format_roles(
        load_files(tmp_path, table).columns
    )
    assert load_files(tmp_path, table, feature_column="heat").node_attributes.ravel().tolist() == [273, 273, 298, 310]


def test_inspect_lists_every_column(tmp_path, capsys):
    columns = {"y": CLASSES, "index": range(48), "weight": [1, 2] * 24, "bond": ["a", "b"] * 24, "site": [3] * 48}
    path = write_files(tmp_path, {"e.csv": make_edge_table(**columns, subset=["train"] * 40 + ["test"] * 8)})
    assert run_cli("inspect", path, "--json") == 0
    printed = capsys.readouterr()
    assert {column["name"]: column["role"] for column in json.loads(printed.out)["columns"]} == {
        **{"graph": "id", "source": "structure", "target": "structure", "y": "target", "index": "id"},
        **{"weight": "weight", "bond": "feature", "site": "ignored", "subset": "split"},
    }
    assert "ignored: site (it is constant; --feature-column keeps it)" in printed.err


def test_networkx_attributes_are_features(caplog):
    graphs = [nx.path_graph(5) for _ in range(2)]
    for index, graph in enumerate(graphs):
        for node, data in graph.nodes.items():
            data |= {"x": [node, 0.5], "element": "CN"[node % 2], "label": f"member {index}-{node}"}
        graph.nodes[0]["partial"], graph.nodes[1]["partial"] = 1.5, 2.5
    converted = as_graphs(graphs)
    assert get_roles(converted) == {"x": "feature", "element": "feature", "label": "id", "partial": "ignored"}
    assert (converted.node_attributes[3].tolist(), converted.node_labels[:2, 0].tolist()) == ([3, 0.5], ["C", "N"])
    assert "ignored: partial (data, graph 0: 'partial' must be a number" in caplog.text


def test_every_graphs_tuple_entry_is_used_or_reported(caplog):
    def convert(nodes, **options):
        ends, counts = np.array([0, 2]), np.array([2, 2])
        return as_graphs(
            jraph.GraphsTuple(nodes, None, ends, ends + 1, np.float32([[7], [8]]), counts, counts // 2), **options
        )

    x, pe = np.float32([[1], [2], [3], [4]]), np.float32([[5, 6]] * 4)
    assert convert({"x": x, "pe": pe}).node_attributes.tolist() == np.hstack([pe, x]).tolist()
    assert convert({"pe": pe, "x": x}).checksum() == convert({"x": x, "pe": pe}).checksum()
    assert "ignored: globals" in caplog.text
    assert convert(x, feature_column="globals").node_attributes[:, 1].tolist() == [7, 7, 8, 8]
