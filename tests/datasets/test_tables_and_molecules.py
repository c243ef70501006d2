"""Users' own data: tables, SMILES, OGB, tensorflow-datasets and graphs in memory."""

import numpy as np
import pytest
from helpers import load_files

import gin_jax
from gin_jax import InputError
from gin_jax.graphs.task import Task

MOLECULES = "name,smiles,logS\nethanol,CCO,1.5\nbenzene,c1ccccc1,-2.25\nsalt,[Na+].[Cl-],\n"
EDGES = "graph,source,target,bond,weight\ng1,a,b,single,2\ng1,b,c,double,1\ng2,a,b,single,0.5\n"
NODES = "graph,node,age,team\ng2,b,1,red\ng1,a,2,red\ng1,b,3,blue\ng1,c,4,red\ng2,a,5,red\ng2,alone,6,red\n"
GRAPHS = "graph,kind\ng1,yes\ng3,no\ng2,no\n"


def test_table_of_molecules(tmp_path):
    graphs = load_files(tmp_path, {"m.csv.gz": MOLECULES})
    assert (graphs.n_node.tolist(), graphs.n_edge.tolist(), graphs.target_names) == ([3, 6, 2], [4, 12, 0], ("logS",))
    np.testing.assert_array_equal(graphs.targets, [1.5, -2.25, np.nan])
    assert graphs.node_labels[2].tolist() == [7, 0, 2, 5, 1, 0, 2, 0, 0]
    assert graphs.edge_labels[-1].tolist() == [3, 0, 1]


@pytest.mark.parametrize(
    "saved",
    [
        MOLECULES.replace(",", ";"),
        MOLECULES.replace(",", ";").replace("1.5", "1,5").replace("2.25", "2,25"),
        MOLECULES.replace(",", "\t"),
        "\ufeff" + MOLECULES.replace("\n", "\r\n"),
        MOLECULES.replace("\n", "\n\n,,\n"),
        MOLECULES.replace(",", " , "),
        MOLECULES.replace("smiles", "SMILES").replace("logS", "LOGS"),
        "My molecules, as SMILES, from 2024\n\n" + MOLECULES,
        "sep=;\n" + MOLECULES.replace(",", ";"),
        MOLECULES.replace("ethanol", '"ethyl,\n""alcohol"""').replace("-],", "-],NA"),
        MOLECULES.replace("\n", ",\n"),
    ],
)
def test_table_as_people_save_it_reads_like_clean_one(tmp_path, saved):
    expected = load_files(tmp_path, {"clean.csv": MOLECULES}).checksum()
    assert load_files(tmp_path, {"saved.csv": saved}, target="logs").checksum() == expected


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (
            MOLECULES.replace("-2.25", ">10").replace("-],", "-],3"),
            "line 3: 'logS' holds numbers, but here it has '>10'",
        ),
        (MOLECULES.replace("1.5", '"1,500"').replace("-2.25", "2"), "line 2: .* could mark decimals or thousands"),
        (MOLECULES.replace("1.5", '"1,5"'), "line 2: 'logS' mixes points with commas"),
        (MOLECULES.replace("1.5", "x" * 201), "line 2: 'logS' has over 200 characters"),
        (MOLECULES.replace("1.5", "1,5"), "line 2: 4 cells, but the header has 3"),
        (MOLECULES.replace("benzene", '"benzene'), "line 3: a quotation mark is never closed"),
        (MOLECULES.replace("salt", "sél").encode("cp1252"), "line 4: not UTF-8"),
        (MOLECULES.replace("smiles", "structure"), "expected a header with a column 'smiles'"),
        (MOLECULES.replace("logS", "other"), "no column 'logS' among"),
        (MOLECULES.replace("name", "logS"), "2 columns are named 'logS'"),
    ],
)
def test_ambiguous_table_gets_message(tmp_path, saved, message):
    with pytest.raises(InputError, match=f"m.csv[,:] {message}"):
        load_files(tmp_path, {"m.csv": saved}, target="logS")


def test_rejected_molecules_keep_their_rows_and_lose_their_labels(tmp_path):
    graphs = load_files(tmp_path, {"m.csv": "smiles,y\nCC,Active\n\nC(,active\n,Active\nCC O,no\nO,active\nN,Active\n"})
    assert graphs.rejected.tolist() == [False, True, True, True, False, False]
    assert graphs.targets.tolist() == ["Active", "", "", "", "Active", "Active"]
    assert graphs.notes[0].endswith("m.csv, line 4: RDKit rejects 'C('")


def test_labels_match_in_any_case_except_short_symbols(tmp_path):
    rows = [f"g,{node},{node + 1},{label}" for node, label in enumerate(["Red", "red", "CO", "Co", "Na", "1", "1.0"])]
    graphs = load_files(tmp_path, {"e.csv": "\n".join(["graph,source,target,label", *rows])}, directed=True)
    assert graphs.edge_labels.ravel().tolist() == ["red", "red", "CO", "Co", "Na", "1", "1"]
    assert load_files(tmp_path, {"m.csv": "smiles,y\nC,Na\nN,NA\nO,a\nS,A\n"}).targets.tolist() == ["Na", "", "a", "A"]


def test_target_is_not_guessed_among_several_columns(tmp_path):
    text = {"m.csv": "smiles,a,b\nC,0,1\nO,1,\n"}
    assert load_files(tmp_path, text).targets is None
    assert Task.infer(load_files(tmp_path, text, target="a,b")).kind == "multi-task"


def test_tables_of_edges_nodes_and_graphs(tmp_path):
    graphs = load_files(tmp_path, {"edges.csv": EDGES, "nodes.csv": NODES, "graphs.csv": GRAPHS})
    assert (graphs.ids.tolist(), graphs.targets.tolist()) == (["g1", "g3", "g2"], ["yes", "no", "no"])
    assert (graphs.n_node.tolist(), graphs.degrees.tolist()) == ([3, 0, 3], [1, 2, 1, 1, 1, 0])
    assert graphs.node_attributes.ravel().tolist() == [2, 3, 4, 1, 5, 6]
    assert graphs.node_labels.ravel().tolist() == ["red", "blue", "red", "red", "red", "red"]
    assert graphs.edge_weights.ravel().tolist() == [2, 2, 1, 1, 0.5, 0.5]
    assert graphs.edge_labels.ravel().tolist() == ["single", "single", "double", "double", "single", "single"]
    assert gin_jax.load(tmp_path).checksum() == graphs.checksum()
    assert gin_jax.load(tmp_path, directed=True).degrees.tolist() == [0, 1, 1, 1, 0, 0]


def test_column_that_describes_whole_graphs_is_target_and_never_feature(tmp_path):
    graphs = load_files(tmp_path, {"e.csv": "graph,from,to,label,copy\n1,0,1,a,a\n1,1,2,a,a\n2,0,1,b,b\n"})
    assert graphs.targets.tolist() == ["a", "b"]
    assert graphs.edge_labels is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edges.csv": EDGES + "g2,a,z,single,1\n"}, "edges.csv, line 5: node 'z' of this graph is not in"),
        ({"edges.csv": EDGES + "g2,b,a,double,1\n"}, "edges.csv, line .: an edge is repeated .* --directed"),
        ({"edges.csv": EDGES.replace("0.5", "")}, "edges.csv, line 4: 'weight' must be a number"),
        ({"nodes.csv": NODES + "g1,a,7,red\n"}, "nodes.csv, line 8: this node is already listed on line 3"),
        ({"graphs.csv": "graph,kind\ng1,yes\n"}, "nodes.csv, line 2: graph 'g2' is not in"),
    ],
)
def test_tables_that_disagree(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        load_files(tmp_path, {"edges.csv": EDGES, "nodes.csv": NODES, "graphs.csv": GRAPHS} | change)
