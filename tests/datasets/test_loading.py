"""Files as other tools write them, and layouts that are not supported."""

import tracemalloc
import zipfile

import numpy as np
import pytest
from helpers import format_csv, get_roles, load_files, write_files

import gin_jax
from gin_jax import InputError

MOLECULES = "name\tsmiles\ty\ncafé\tCCO\t1\nµ\tCCN\t0\n"
NAMESPACE = ' xmlns="http://graphml.graphdrawing.org/xmlns"'


def make_graphml(keys, node_data, namespace=NAMESPACE):
    nodes = "".join(f'<node id="{index}">{data}</node>' for index, data in enumerate(node_data))
    graph = f'<graph edgedefault="undirected">{nodes}<edge source="0" target="1"/></graph>'
    return f"<graphml{namespace}>{keys}{graph}</graphml>"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["m.csv", "m.txt"])
def test_encoding_is_named_and_read(tmp_path, name, encoding):
    files = {name: MOLECULES.encode(encoding)}
    with pytest.raises(InputError, match="--encoding"):
        load_files(tmp_path, files)
    assert load_files(tmp_path, files, encoding=encoding).targets.tolist() == [1, 0]


def test_unknown_encoding_raises(tmp_path):
    with pytest.raises(InputError, match="encoding cannot be 'ansi-x'"):
        load_files(tmp_path, {"m.csv": MOLECULES}, encoding="ansi-x")


def test_empty_cells_of_single_column_are_rows(tmp_path):
    graphs = load_files(tmp_path, {"m.csv": 'smiles\r\nCCO\r\n""\r\nCCN\r\n\r\nCCC\r\n\r\n'})
    assert graphs.rejected.tolist() == [False, True, False, True, False]


def test_smiles_column_option(tmp_path):
    graphs = load_files(tmp_path, {"m.csv": "structure,y\nCCO,1\nC,0\n"}, smiles_column="Structure")
    assert graphs.n_node.tolist() == [3, 1]


def test_edge_table_with_smiles_column(tmp_path):
    graphs = load_files(tmp_path, {"e.csv": "graph,smiles,source,target,class\na,CCO,0,1,x\na,CCO,1,2,x\nb,CN,0,1,y\n"})
    assert (graphs.n_node.tolist(), graphs.molecules, get_roles(graphs)["smiles"]) == ([3, 2], False, "ignored")
    assert load_files(tmp_path, {"m.csv": "smiles,source,target\nCCO,chembl,1\nC,own,0\n"}).targets.tolist() == [1, 0]


def test_graph_ids_ignore_unicode_form(tmp_path):
    assert load_files(tmp_path, {"e.csv": "graph,source,target\n1,a,b\n１,b,c\n1.0,c,d\n"}).n_node.tolist() == [4]


def test_id_with_thousands_mark_is_not_one(tmp_path):
    assert len(load_files(tmp_path, {"e.csv": 'graph,source,target\n1,a,b\n"1,000",b,c\n'})) == 2


def test_renamed_graph_column_raises(tmp_path):
    files = {"e.csv": "network,source,target\n1,a,b\n1,b,c\n2,a,b\n"}
    for options in ({}, {"columns": ()}):
        with pytest.raises(InputError, match="no column 'graph'; if 'network' identifies"):
            load_files(tmp_path, files, **options)
    assert len(load_files(tmp_path, files, ignore_column="network")) == 1


@pytest.mark.parametrize("scope", ["node", "all"])
def test_graphml_default_applies(tmp_path, scope):
    key = f'<key id="k" for="{scope}" attr.name="label" attr.type="string"><default>C</default></key>'
    graphs = load_files(tmp_path, {"g.graphml": make_graphml(key, ["", '<data key="k">O</data>'])})
    assert graphs.node_labels.ravel().tolist() == ["C", "O"]


@pytest.mark.parametrize("namespace", [NAMESPACE, ""])
def test_graphml_key_without_name(tmp_path, namespace):
    text = make_graphml('<key id="colour" for="node"/>', ['<data key="colour">Red</data>', ""], namespace)
    assert load_files(tmp_path, {"g.graphml": text}).node_labels.ravel().tolist() == ["red", ""]


def test_graphml_from_yed(tmp_path):
    shape = (
        '<data key="d"><y:ShapeNode><y:Geometry x="{0}.5" y="2"/><y:NodeLabel>n{0}</y:NodeLabel></y:ShapeNode></data>'
    )
    namespace = f'{NAMESPACE} xmlns:y="http://www.yworks.com/xml/graphml"'
    text = make_graphml('<key id="d" for="node" yfiles.type="nodegraphics"/>', map(shape.format, (0, 1)), namespace)
    assert load_files(tmp_path, {"g.graphml": text}).node_attributes.tolist() == [[0.5, 2], [1.5, 2]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"raw/data.npz": "", "RELEASE_v1.txt": "First release"}, "OGB's binary layout"),
        ({"dataset_info.json": "{}", "toy-train.tfrecord-00000-of-00001": ""}, "in the TFRecord format"),
        (
            {"T_A.txt": "1, 2\n", "T_graph_indicator.txt": "1\n1\n", "T_node_labels.txt": "0, 0, 7, 1\n0, 0\n"},
            "temporal",
        ),
    ],
)
def test_unsupported_layout_is_named(tmp_path, files, message):
    write_files(tmp_path, files)
    with pytest.raises(InputError, match=message):
        gin_jax.load(tmp_path)


def test_data_dir_has_files_under_source_names(tmp_path):
    with zipfile.ZipFile(tmp_path / "dataset.zip", "w") as archive:
        archive.writestr("dataset/MUTAG/MUTAG.txt", "1\n1 0\n0 0\n")
        archive.writestr("dataset/PTC/PTC.txt", "2\n0 0\n0 1\n")
    for name in ("hiv", "pcba"):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            for file, text in {"num-node-list": "2\n1\n1\n", "num-edge-list": "1\n0\n0\n", "edge": "0,1\n"}.items():
                archive.writestr(f"{name}/raw/{file}.csv", text)
    write_files(tmp_path, {"delaney-processed.csv": "smiles,y\n" + "C,1\n" * 4})
    loaded = [
        gin_jax.load(name, data_dir=[tmp_path]) for name in ("MUTAG", "PTC", "ogbg-molhiv", "ESOL", "ogbg-molpcba")
    ]
    assert list(map(len, loaded)) == [1, 2, 3, 4, 3]
    assert [graphs.default_metric for graphs in loaded[2::2]] == [None, "average-precision"]


def test_edge_table_memory_is_within_ten_times_file_size(tmp_path):
    weights = np.random.default_rng(0).random(200_000).round(6)
    rows = [
        (f"g{row // 50}", row % 50, row % 50 + 1, weight, "ab"[row // 50 % 2]) for row, weight in enumerate(weights)
    ]
    path = write_files(tmp_path, {"e.csv": format_csv("graph,source,target,weight,class", rows)})
    load_files(tmp_path, {"small.csv": format_csv("graph,source,target,weight,class", rows[:200])})  # Loads Numba.
    tracemalloc.start()
    try:
        assert gin_jax.load(path).num_edges == 400_000
        assert tracemalloc.get_traced_memory()[1] < 10 * path.stat().st_size
    finally:
        tracemalloc.stop()
