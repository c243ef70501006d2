import numpy as np
import pytest
from helpers import format_csv, load_files, make_graphs

from gin_jax import InputError
from gin_jax.graphs import task as task_module
from gin_jax.graphs.task import Task


def infer_task(directory, header, cells, positive_class=None, **options):
    graphs = load_files(
        directory, {"m.csv": format_csv(f"smiles,{header}", (("C", cell) for cell in cells))}, **options
    )
    return Task.infer(graphs, options.get("task", "auto"), positive_class)


@pytest.mark.parametrize(
    ("header", "cells", "classes"),
    [
        ("y", [5, 7, 5], (5, 7)),
        ("y", list(range(1, 13)) * 3, tuple(range(1, 13))),
        ("label", [3, 40, 9] * 2, (3, 9, 40)),
        ("class", ["1.1", "1.10", "2.1"], ("1.1", "1.10", "2.1")),
        ("y", ["Yes", "no", "No", "no", " yes", "Yes"], ("Yes", "no")),
        ("y", ["Y", "n", "N", "N"], ("N", "Y")),
        ("y", ["caf\u00e9", "cafe\u0301", "caf\u00e9", "tea"], ("caf\u00e9", "tea")),
        ("y", [">10", "<10", ">10"], ("<10", ">10")),
        ("y", range(3, 300, 7), ()),
        ("label", [0.5, 1.25, 2], ()),
    ],
)
def test_unambiguous_targets(tmp_path, header, cells, classes):
    assert infer_task(tmp_path, header, cells).classes == classes


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([">10", ">10", 0.2, ">10", 4.5, ">10", 6], "line 2: 'y' holds numbers, but here it has '>10'.*--task"),
        (["0%", "5%", "10%"], "line 2: 'y' has '0%', which is not a plain number.*--task"),
        (["3 nM", "4.5 nM", "12 µM"], "line 2: .* not a plain number"),
        ([4, 5, 6, 7] * 3, r"'y' has 4 distinct values in 12 rows \(4, 5, 6, 7\).*--task regression"),
        (["active", "inactive", "-"], "3 distinct values.*unify or empty"),
        (["yes", "no", "Y", "N"], "4 distinct values"),
        ([0, 100, 200], "--task classification"),
        (["1.1", "1.10", "2.1"], "line 3: 'y' has '1.1' and '1.10'.*--task"),
    ],
)
def test_ambiguous_targets_raise_and_task_resolves_them(tmp_path, cells, message):
    with pytest.raises(InputError, match=message):
        infer_task(tmp_path, "y", cells)
    assert len(infer_task(tmp_path, "y", cells, task="classification").classes) == len(set(cells))


def test_targets_of_different_types_name_column(tmp_path):
    with pytest.raises(InputError, match=r"the target 'active' holds classes \(0, 1\)"):
        infer_task(tmp_path, "dG,active", ["-1.5,0", "2.5,1", "0.1,1"], target="dG,active")


@pytest.mark.parametrize(
    ("positive", "negative"),
    [
        *((1, 0), (1, -1), ("True", "False"), ("yes", "no"), ("active", "inactive"), ("toxic", "safe")),
        *(("mutagen", "non-mutagen"), ("soluble", "insoluble"), ("BBB+", "BBB-"), ("T", "F"), (2, 0)),
        *(
            ("Ames positive", "Ames negative"),
            ("Actives", "Decoys"),
            ("is_fraud", "not_fraud"),
            ("hit", "non\u2011hit"),
        ),
    ],
)
def test_positive_class_by_name_even_if_more_frequent(tmp_path, positive, negative):
    assert infer_task(tmp_path, "y", [positive, positive, negative]).positive_class == positive


def test_positive_class_is_rarer_unless_set(tmp_path):
    assert infer_task(tmp_path, "y", ["ant", "bee", "bee"]).positive_class == "ant"
    assert infer_task(tmp_path, "y", ["ant", "bee", "bee"], "BEE").positive_class == "bee"
    with pytest.raises(InputError, match="'cow' is not one of the classes 'ant', 'bee'"):
        infer_task(tmp_path, "y", ["ant", "bee"], "cow")


def test_multi_task_outputs_are_for_positive_class(tmp_path):
    task = infer_task(tmp_path, "a,b", ["active,inactive", "Inactive,inactive"], target="a,b")
    assert task.encode(np.array([["active", "inactive"]])).tolist() == [[1, 0]]
    assert task.decode_predictions(np.array([[0.9, 0.1]])).tolist() == [["active", "inactive"]]


def test_na_class_is_reported_and_can_be_kept(tmp_path):
    files = {"m.csv": "smiles,region\nC,NA\nN,EU\nO,AS\n"}
    assert "'NA' is read as missing; --keep-na" in load_files(tmp_path, files).notes[0]
    assert load_files(tmp_path, files, keep_na=True).targets.tolist() == ["NA", "EU", "AS"]


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("CMPD_CHEMBLID,exp,smiles", ("exp",)),
        ("expt,calc,smiles", ("expt",)),
        ("FDA_APPROVED,CT_TOX,smiles", ("FDA_APPROVED", "CT_TOX")),
        ("PUBCHEM_SID,PUBCHEM_ACTIVITY_OUTCOME,PUBCHEM_EXT_DATASOURCE_SMILES", ("PUBCHEM_ACTIVITY_OUTCOME",)),
    ],
)
def test_conventional_target_names(tmp_path, header, expected):
    assert load_files(tmp_path, {"m.csv": f"{header}\n1,0,CCO\n"}).target_names == expected


def test_class_count_up_to_limit_is_encoded(monkeypatch):
    graphs = make_graphs(*[(0, [])] * task_module.MAX_CLASSES, targets=np.arange(task_module.MAX_CLASSES)[::-1])
    assert np.array_equal(Task.infer(graphs).encode(graphs.targets), graphs.targets)
    monkeypatch.setattr(task_module, "MAX_CLASSES", 99_999)
    with pytest.raises(InputError, match="100,000 classes; the limit is 99,999"):
        Task.infer(graphs)
