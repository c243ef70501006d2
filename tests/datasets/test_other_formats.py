import gzip
import json
import os
import subprocess
import sys

import networkx as nx
import pytest
from conftest import ROOT
from helpers import load_files, make_splits

import gin_jax
from gin_jax import InputError, extras


def list_splits(graphs, **choices):
    splits = make_splits(graphs, **choices)
    return [[part.tolist() for part in split] for split in splits]


def test_directory_of_graphml_files(tmp_path):
    for number in (10, 2):
        graph = nx.Graph([(0, 1, {"weight": 0.5, "label": "x"})], label=f"class {number}")
        nx.set_node_attributes(graph, {0: {"label": "C", "attributes": "1, 2"}, 1: {"label": "O", "attributes": "3 4"}})
        nx.write_graphml(graph, tmp_path / f"g{number}.graphml")
    graphs = gin_jax.load(tmp_path)
    assert (graphs.ids.tolist(), graphs.targets.tolist()) == (["g2", "g10"], ["class 2", "class 10"])
    assert graphs[0].node_attributes.tolist() == [[1, 2], [3, 4]]
    assert (graphs[0].node_labels.tolist(), graphs[0].edge_weights.tolist()) == ([["C"], ["O"]], [[0.5], [0.5]])


@pytest.mark.parametrize(
    ("name", "text", "message"), [("g.g6", "A_\nA_x\n", "line 2: not graph6"), ("g.graphml", "<a>", "not GraphML")]
)
def test_broken_graph_files(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        load_files(tmp_path, {name: text})


def test_ogbs_layout_with_its_split(tmp_path):
    raw = {
        "num-node-list": "2\n1\n2\n1\n",
        "num-edge-list": "1\n0\n1\n0\n",
        "edge": "0,1\n1,0\n",
        "graph-label": "1\n0\n\n1\n",
    }
    raw |= {"node-feat": "5,0\n5,1\n6,0\n7,0\n7,0\n5,0\n", "edge-feat": "0.5\n1.5\n"}
    split = {"train": "0\n2\n", "valid": "3\n", "test": "1\n"}
    files = {f"raw/{name}.csv.gz": text for name, text in raw.items()} | {
        f"split/s/{name}.csv.gz": text for name, text in split.items()
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(gzip.compress(text.encode()))
    graphs = gin_jax.load(tmp_path)
    assert (graphs.degrees.tolist(), graphs.node_labels.shape) == ([1, 1, 0, 1, 1, 0], (6, 2))
    assert graphs.edge_attributes.ravel().tolist() == [0.5, 0.5, 1.5, 1.5]
    assert list_splits(graphs) == [[[0], [3], [1]]]
    assert gin_jax.load(tmp_path).checksum() == graphs.checksum()
    assert sum(path.is_file() for path in tmp_path.rglob("*")) == len(files)


def test_tensorflow_datasets_through_real_library_without_tensorflow(tmp_path):
    command = [sys.executable, ROOT / "tests" / "tiny_tfds.py"]
    done = subprocess.run(command, env=os.environ | {"TFDS_DATA_DIR": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == [[2, 2, 3, 1], [2, 2, 4, 0], [[0, 1], [2], [3]], [3, 3]]


def test_missing_extra_is_named():
    with pytest.raises(InputError, match=r"under Python 3\.14, run pip install '\.\[tfds\]'"):
        extras.import_extra("not_installed_anywhere", "tfds")
