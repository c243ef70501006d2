import pytest
from helpers import format_csv, load_files, make_splits

from gin_jax import InputError

EDGES = [(f"g{graph}", node, node + 1) for graph in range(4) for node in range(graph + 2)]
SUBSETS = {"g0": "train", "g1": "test", "g2": "train", "g3": "valid"}


def get_subsets(graphs):
    return [[indices.tolist() for indices in split] for split in graphs.splits]


def load_molecules(directory, header, cells, **options):
    rows = [(smiles, index / 2, cell) for index, (smiles, cell) in enumerate(zip("CNOS", cells, strict=True))]
    return load_files(directory, {"m.csv": format_csv(f"smiles,y,{header}", rows)}, **options)


@pytest.mark.parametrize("has_graph_table", [False, True])
def test_split_in_edge_table_with_blank_cell(tmp_path, has_graph_table):
    rows = [(*edge, SUBSETS[edge[0]] if index != 2 else "", edge[0] > "g1") for index, edge in enumerate(EDGES)]
    files = {"edges.csv": format_csv("graph,source,target,split,y", rows)}
    files |= {"graphs.csv": "graph,class\ng0,a\ng1,a\ng2,b\ng3,b\n"} if has_graph_table else {}
    graphs = load_files(tmp_path, files)
    assert (get_subsets(graphs), graphs.edge_labels) == ([[[0, 2], [3], [1]]], None)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Set", ["Training", "TEST", "train", "dev"]),
        ("partition", ["train set", "hold-out", "train set", "val"]),
        ("is_test,val_mask", ["0,False", "1,False", "0,False", "0,True"]),
        ("split,old split", ["train,test", "test,train", "train,train", "valid,train"]),
    ],
)
def test_split_under_common_names(tmp_path, header, cells):
    assert get_subsets(load_molecules(tmp_path, header, cells)) == [[[0, 2], [3], [1]]]


@pytest.mark.parametrize(
    ("header", "cells"), [("test", [0, 1, 0, 0]), ("trainset", "ynyy"), ("Set", ["Training", "External", "Tr", "Tr"])]
)
@pytest.mark.parametrize("is_named", [False, True])
def test_split_into_two_subsets(tmp_path, header, cells, is_named):
    graphs = load_molecules(tmp_path, header, cells, split_column=header if is_named else None)
    assert get_subsets(graphs) == [[[0, 2, 3], [], [1]]]


def test_target_with_class_named_train_is_not_split(tmp_path):
    assert load_files(tmp_path, {"m.csv": "smiles,vehicle\nC,train\nN,bus\n"}).targets.tolist() == ["train", "bus"]


def test_fold_numbers_are_cross_validation_folds(tmp_path):
    assert get_subsets(load_molecules(tmp_path, "fold", [0, 1, 1, 0])) == [[[1, 2], [], [0, 3]], [[0, 3], [], [1, 2]]]


def test_row_without_subset_is_left_out_and_counted(tmp_path, caplog):
    caplog.set_level("INFO")
    (split,) = make_splits(load_molecules(tmp_path, "split", ["train", "", "test", "valid"]))
    assert [indices.tolist() for indices in split] == [[0], [3], [2]]
    assert "1 labelled graphs are in no subset" in caplog.text


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("set", ["train", "tset", "test", "train"], "line 3: set must be train, valid or test, not 'tset'"),
        ("split", [0, 1, 2, 0], "a column named fold holds fold numbers"),
        ("Set", ["Train", "Train", "Eval", "Eval"], "line 4: Set must be train, valid or test, not 'Eval'"),
        ("a,b", ["train,test", "test,train", "train,train", "train,train"], "'a', 'b' hold different splits"),
    ],
)
def test_ambiguous_split_raises(tmp_path, header, cells, message):
    with pytest.raises(InputError, match=message):
        load_molecules(tmp_path, header, cells)
