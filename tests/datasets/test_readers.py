import gzip
import json
import zipfile

import numpy as np
import pytest
from helpers import make_random_graphs, run_cli, seeds, write_paper_format
from hypothesis import given
from hypothesis import strategies as st

import gin_jax
from gin_jax.datasets import files
from gin_jax.datasets.numbers import read_numbers

PATH = "1\n3 1\n5 1 1\n7 2 0 2\n5 1 1\n"
TRIANGLE_AND_PATH = {
    "A": "1, 2\n2, 1\n2, 3\n3, 2\n1, 3\n3, 1\n4, 5\n5, 4\n5, 6\n6, 5\n",
    "graph_indicator": "1\n1\n1\n2\n2\n2\n",
    "graph_labels": "-1\n1\n",
}


def paper(tmp_path, text, **options):
    (tmp_path / "toy.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return gin_jax.load(tmp_path / "toy.txt", **options)


def tu_directory(tmp_path, **parts):
    for part, text in (TRIANGLE_AND_PATH | parts).items():
        if text is not None:
            (tmp_path / f"T_{part}.txt").write_text(text)
    return tmp_path


def test_paper_format(tmp_path):
    graphs = paper(tmp_path, PATH)
    assert (len(graphs), graphs.targets.tolist(), graphs.node_labels.ravel().tolist()) == (1, [1], [5, 7, 5])
    assert list(zip(graphs.senders, graphs.receivers, strict=True)) == [(1, 0), (0, 1), (2, 1), (1, 2)]


def test_paper_format_with_attributes_self_loop_and_empty_graph(tmp_path):
    graphs = paper(tmp_path, "2\n0 3\n2 4\n0 1 0 0.5 -1e2\n1 0 .25 3\n")
    assert graphs.n_node.tolist() == [0, 2]
    assert graphs.degrees.tolist() == [1, 0]
    assert graphs.node_attributes.tolist() == [[0.5, -100], [0.25, 3]]


def test_edge_at_one_end_only_is_completed(tmp_path):
    graphs = paper(tmp_path, "1\n2 0\n0 1 1\n0 0\n")
    assert graphs.degrees.tolist() == [1, 1]
    assert "1 edges stood at one end only" in graphs.notes[0]


@pytest.mark.parametrize(
    "saved",
    [
        PATH.replace("\n", "\r\n"),
        PATH.replace("\n", "\r"),
        "\ufeff" + PATH,
        PATH.replace("\n", " \n\n"),
        PATH.replace(" ", "\t"),
        PATH.rstrip(),
        PATH.replace("5", "5.0"),
    ],
)
def test_ways_of_saving_give_same_graphs(tmp_path, saved):
    assert paper(tmp_path, saved).checksum() == paper(tmp_path, PATH).checksum()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PATH[:-2] + "9\n", "line 5: neighbour 9 is not a node"),
        (PATH.replace("\n", "\n\n")[:-3] + "-1\n", "line 9: neighbour -1"),
        (PATH.replace("7 2 0 2", "7 3 0 2"), "line 4: degree 3 does not match"),
        (PATH.replace("7 2 0 2", "7 1 0 2"), "line 4: after degree 1"),
        (PATH.replace("7 2 0 2", "7"), "line 4: expected `tag degree"),
        (PATH.replace("7", "C"), "line 4: expected a number, found 'C'"),
        (PATH.replace("7", "7,5"), "line 4: expected a number, found '7,5'"),
        (PATH.replace("7", "7.5"), "line 4: tag 7.5 is not a whole number"),
        (PATH.replace("7", "12345678901234567890"), "line 4: tag .* is too large"),
        ("2" + PATH[1:], "line 1: 2 graphs are promised"),
        (PATH.replace("3 1", "3000000000000 1"), "line 2: 3000000000000 nodes are promised"),
        (PATH + "1 0\n", "line 6: the file goes on"),
        (PATH[2:], "line 1: expected the number of graphs"),
        (PATH.encode("utf-16"), "line 1: .* --encoding"),
        ("", "the file is empty"),
        ("0\n", "holds no graphs"),
    ],
)
def test_broken_paper_file_names_line_and_cause(tmp_path, text, message):
    with pytest.raises(gin_jax.InputError, match=f"toy.txt[,:] {message}"):
        paper(tmp_path, text)


@given(seeds)
def test_paper_format_round_trip(tmp_path, seed):
    graphs = make_random_graphs(seed, 12)
    assert gin_jax.load(write_paper_format(tmp_path / "toy.txt", graphs)).checksum() == graphs.checksum()


@given(st.lists(st.floats(-1e30, 1e30), min_size=1), st.sampled_from(["{!r}", "{:e}", "{:+.6f}", "{:E}"]))
def test_numbers_are_read_as_python_reads_them(tmp_path, values, style):
    words = [style.format(value) for value in values]
    (tmp_path / "n.txt").write_text(", ".join(words))
    numbers = read_numbers(files.list_files(tmp_path / "n.txt")[0], delimited=True)
    np.testing.assert_allclose(numbers.values, [float(word) for word in words], rtol=1e-14, atol=1e-290)


def test_tu_as_directory_file_zip_and_gzip(tmp_path):
    (directory := tmp_path / "T").mkdir()
    graphs = gin_jax.load(tu_directory(directory))
    assert graphs.degrees.tolist() == [2, 2, 2, 1, 2, 1]
    assert graphs.targets.tolist() == [-1, 1]
    with zipfile.ZipFile(tmp_path / "T.zip", "w") as archive:
        for file in directory.iterdir():
            archive.writestr(f"T//{file.name}.gz", gzip.compress(file.read_bytes()))
            archive.writestr(f"__MACOSX/T/._{file.name}", "junk")
        archive.writestr("T/README.txt", "words")
    for path in (directory / "T_A.txt", directory / "T_graph_labels.txt", tmp_path / "T.zip"):
        assert gin_jax.load(path).checksum() == graphs.checksum()


def test_tu_with_every_part_interleaved_nodes_and_empty_graphs(tmp_path):
    directory = tu_directory(
        tmp_path,
        A="3,1\n1,3\n2,2\n",
        graph_indicator="1\n3\n1\n3\n",
        graph_labels="0\n1\n0\n1\n",
        node_labels="1, 10\n2, 20\n3, 30\n4, 40\n",
        node_attributes="0.1\n0.2\n0.3\n0.4\n",
        edge_labels="7\n8\n9\n",
    )
    graphs = gin_jax.load(directory)
    assert graphs.n_node.tolist() == [2, 0, 2, 0]
    assert graphs.node_labels.tolist() == [[1, 10], [3, 30], [2, 20], [4, 40]]
    np.testing.assert_allclose(graphs.node_attributes.ravel(), [0.1, 0.3, 0.2, 0.4])
    edges = zip(graphs.senders, graphs.receivers, graphs.edge_labels.ravel(), strict=True)
    assert list(edges) == [(1, 0, 7), (0, 1, 8), (2, 2, 9)]


def test_repeated_edges_are_dropped_and_counted_unless_it_is_multigraph(tmp_path, capsys):
    directory = tu_directory(tmp_path, A="1, 2\n2, 1\n1, 2\n2, 1\n", graph_indicator="1\n1\n", graph_labels="1\n")
    assert gin_jax.load(directory).degrees.tolist() == [1, 1]
    assert gin_jax.load(directory, multigraph=True).degrees.tolist() == [2, 2]
    assert run_cli("inspect", directory, "--json") == 0
    printed = capsys.readouterr()
    assert {"graphs": 1, "nodes": 2, "edges": 2, "classes": 1}.items() <= json.loads(printed.out).items()
    assert "2 repeated edges were dropped" in printed.err


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"A": "1, 2\n2, 7\n"}, "T_A.txt, line 2: node 7 is not among"),
        ({"A": "0, 1\n"}, "T_A.txt, line 1: node 0 is not among"),
        ({"A": "1, 2\n3, 4\n"}, "T_A.txt, line 2: the edge joins nodes of two different graphs"),
        ({"A": "1, 2\n1, 2, 3\n"}, "T_A.txt, line 2: expected 2 numbers, found 3"),
        ({"A": "1, 2\n1, 2\n", "edge_labels": "1\n2\n"}, "T_A.txt, line 2: .* --multigraph"),
        ({"graph_labels": "1\n"}, "T_graph_indicator.txt, line 4: graph 2 has no line in T_graph_labels.txt"),
        ({"node_labels": "1\n2\n"}, "T_node_labels.txt, line 2: there are 2 lines for 6 nodes"),
        ({"node_attributes": "1,2,3\n1,,3\n"}, "T_node_attributes.txt, line 2: expected a number"),
        ({"node_attributes": "1\nnan\n"}, "T_node_attributes.txt, line 2: expected a number, found 'nan'"),
        ({"node_attributes": "1\n1e99\n1\n1\n1\n1\n"}, "T_node_attributes.txt, line 2: attribute .* too large"),
        ({"graph_indicator": None}, "T_graph_indicator.txt is missing"),
        ({"A": None}, "NAME_A.txt, is missing"),
    ],
)
def test_broken_tu_set_names_file_line_and_cause(tmp_path, parts, message):
    with pytest.raises(gin_jax.InputError, match=message):
        gin_jax.load(tu_directory(tmp_path, **parts))


def test_directory_of_two_data_sets_is_not_guessed_at(tmp_path):
    for name in ("one.txt", "two.txt"):
        (tmp_path / name).write_text(PATH)
    with pytest.raises(gin_jax.InputError, match=r"2 data sets \(one.txt, two.txt\)"):
        gin_jax.load(tmp_path)


@pytest.mark.parametrize("method", ["STORED", "DEFLATED", "BZIP2", "LZMA", "ZSTANDARD"])
def test_zip_with_any_byte_damaged_gives_its_content_or_error_that_names_it(tmp_path, method):
    path, expected = tmp_path / "toy.zip", {"tóy.txt": PATH * 5, "labels.txt": "1\n", "more.txt": "2\n"}
    with zipfile.ZipFile(path, "w", getattr(zipfile, f"ZIP_{method}")) as archive:
        for name, text in expected.items():
            archive.writestr(zipfile.ZipInfo(name), text, archive.compression)
    whole, rejected_count = path.read_bytes(), 0
    assert {file.name: file.read_text() for file in files.list_files(path)} == expected
    for index, byte in enumerate(whole):
        path.write_bytes(whole[:index] + bytes([byte ^ 0xFF]) + whole[index + 1 :])
        try:
            assert {file.name: file.read_text() for file in files.list_files(path)} == expected
        except gin_jax.InputError as error:
            rejected_count += 1
            assert str(path) in str(error)
    assert rejected_count > 50


def test_member_that_cannot_be_unpacked_matters_only_if_it_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "toy.zip", "w") as archive:
        for name in ("toy.txt", "locked.pdf", "deflate64.pdf"):
            archive.writestr(name, PATH)
        archive.getinfo("locked.pdf").flag_bits |= 1
        archive.getinfo("deflate64.pdf").compress_type = 9
    assert gin_jax.load(tmp_path / "toy.zip").n_node.tolist() == [3]


@pytest.mark.parametrize("name", ["big.zip", "big.txt.gz", "big.txt"])
def test_input_past_size_limit_is_rejected(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    content = (PATH + "\n" * 2000).encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    if name.endswith("zip"):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("big.txt", content)
    with pytest.raises(gin_jax.InputError, match="larger than the limit"):
        gin_jax.load(tmp_path / name)


@pytest.mark.parametrize(
    ("paper_name", "tu_name"), [("MUTAG", "MUTAG"), ("IMDBBINARY", "IMDB-BINARY"), ("NCI1", "NCI1")]
)
def test_both_formats_of_real_set_agree(data, paper_name, tu_name):
    first, second = gin_jax.load(data / "paper" / f"{paper_name}.zip"), gin_jax.load(data / "tu" / f"{tu_name}.zip")
    assert sorted(zip(first.n_node, first.n_edge, strict=True)) == sorted(
        zip(second.n_node, second.n_edge, strict=True)
    )
    assert np.array_equal(np.bincount(first.degrees), np.bincount(second.degrees))


def test_papers_format_is_held_to_limit_on_nodes(tmp_path, monkeypatch):
    monkeypatch.setattr("gin_jax.graphs.collection.MAX_NODES", 2)
    (path := tmp_path / "toy.txt").write_text("1\n3 1\n5 1 1\n7 2 0 2\n5 1 1\n")
    with pytest.raises(gin_jax.InputError, match="limited to 2 nodes"):
        gin_jax.load(path)
