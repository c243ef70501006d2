"""Copies stay on one side of every split."""

import dataclasses
import json

import numpy as np
import pytest
from helpers import (
    QUICK_FLAGS,
    format_csv,
    load_files,
    make_cycle,
    make_graphs,
    make_random_graphs,
    make_splits,
    read_results,
    run_cli,
    seeds,
    write_files,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedGroupKFold

import gin_jax
from gin_jax import InputError
from gin_jax.experiments.config import read_config
from gin_jax.experiments.preparation import ExperimentBuilder
from gin_jax.experiments.table_config import read_table
from gin_jax.experiments.tables.directory import read_entries
from gin_jax.splits.folds import assign_twin_folds
from gin_jax.splits.splitter import count_test_copies
from gin_jax.wl.copies import group_copies

RINGS = ("c1ccccc1", "C1CC1", "C1CCC1", "C1CCCC1", "c1ccco1", "c1cccs1", "C1CCNC1", "C1CCOC1")


def to_lists(splits):
    return [[indices.tolist() for indices in split] for split in splits]


def load_molecules(directory, smiles):
    return load_files(
        directory, {"m.csv": format_csv("smiles,y", [(text, index / 2) for index, text in enumerate(smiles)])}
    )


@given(seeds, st.booleans())
def test_default_splits_keep_copies_together(seed, one_model):
    originals = np.random.default_rng(seed).integers(40, size=100)
    graphs = dataclasses.replace(make_random_graphs(seed, 40, sizes=(4, 9))[originals], targets=np.arange(100) % 3)
    splits = make_splits(graphs, folds=5, seed=seed, one_model=one_model)
    for split in splits:
        assert sorted(np.concatenate(split)) == list(range(100))
        assert sum(len(set(originals[indices])) for indices in split) == len(set(originals))
        assert set(graphs.targets[split.validation]) == set(graphs.targets[split.train]) == {0, 1, 2}
    assert one_model or sorted(np.concatenate([split.test for split in splits])) == list(range(100))


def test_copies_depend_on_all_features_and_direction():
    path = (3, [(0, 1), (1, 2)])
    assert group_copies(
        make_graphs(path, path, path, node_attributes=np.float32([1, 2, 3, 3, 2, 1, 1, 3, 2])[:, None])
    ).tolist() == [0, 0, 1]
    assert group_copies(make_graphs(path, path, edge_weights=np.float32([1, 2, 1, 3])[:, None])).tolist() == [0, 1]
    assert group_copies(make_graphs(path, (3, [(0, 1), (2, 1)]), undirected=False)).tolist() == [0, 1]


@given(seeds, st.booleans())
def test_copies_equal_exact_wl_classes(seed, undirected):
    graphs = make_random_graphs(seed, 300, sizes=(0, 7), num_labels=2, undirected=undirected)
    assert group_copies(graphs).tolist() == gin_jax.wl.graph_classes(graphs).tolist()


def test_ionized_form_is_copy_of_parent():
    assert group_copies(gin_jax.as_graphs(["CCC(=O)[O-]", "CCN", "OC(=O)CC", "CC[NH3+]"])).tolist() == [0, 1, 0, 1]


def test_folds_do_not_depend_on_model():
    graphs = make_random_graphs(0, 60, sizes=(1, 5))
    assert to_lists(make_splits(graphs)) == to_lists(make_splits(graphs, model="max-mlp", features="degree", rounds=1))


def test_default_folds_are_stratified_without_copies():
    graphs = make_graphs(*((size, make_cycle(size)) for size in range(3, 43)), targets=np.arange(40) % 2)
    assert to_lists(make_splits(graphs, folds=2)) == to_lists(make_splits(graphs, folds=2, split="stratified"))


def test_too_few_distinct_graphs_names_stratified_split():
    graphs = make_graphs(*[(3, make_cycle(3)), (4, make_cycle(4))] * 10, targets=np.arange(20) % 2)
    with pytest.raises(InputError, match=r"only 2 distinct graphs.*--split stratified"):
        make_splits(graphs)
    (split,) = make_splits(graphs, one_model=True)
    assert set(graphs.targets[split.train]) == set(graphs.targets[split.validation]) == {0, 1}
    csl = gin_jax.load("CSL")
    assert to_lists(make_splits(csl)) == to_lists(make_splits(csl, split="stratified"))


def test_paper_protocol_keeps_stratified_folds_and_reports_copies(tmp_path, capsys):
    flags = ["--model", "no-edges", "--folds", 3]
    assert run_cli("eval", *flags, "--protocol", "paper", "--out", tmp_path / "paper") == 0
    (record,), graphs = read_results(tmp_path / "paper"), gin_jax.load("generated")
    stratified = make_splits(graphs, split="stratified", folds=3, protocol="paper")
    assert [split["test"] for split in record["splits"]] == [split.test.tolist() for split in stratified]
    assert record["test_copies_in_training"] == count_test_copies(graphs, stratified) > 0
    assert f"{record['test_copies_in_training']} of 300 test graphs have a copy in training" in capsys.readouterr().err
    assert count_test_copies(graphs, make_splits(graphs)) == 0


@given(seeds, st.sampled_from(["grouped", "stratified"]))
def test_validation_has_rare_classes(seed, split):
    targets = np.random.default_rng(seed).permutation([0] * 90 + [1] * 8 + [2] * 2)
    graphs = make_graphs(*((size, []) for size in range(1, 101)), targets=targets)
    ((train, validation, _),) = make_splits(graphs, seed=seed, split=split, one_model=True)
    assert set(targets[validation]) == set(targets[train]) == {0, 1, 2}


def test_metric_change_is_logged(tmp_path, capsys):
    path = write_files(
        tmp_path, {"m.csv": format_csv("smiles,y", [("C" * size, int(size == 1)) for size in range(1, 21)])}
    )
    assert run_cli("train", "--data", path, *QUICK_FLAGS, "--ensemble", 1, "--out", tmp_path / "out") == 0
    assert "the metric is accuracy, not roc-auc" in capsys.readouterr().err


@given(seeds, st.sampled_from([1, 2, 3, 12]), st.sampled_from([2, 5, 10, 17]))
def test_twin_folds_equal_scikit_learn(seed, class_count, fold_count):
    rng = np.random.default_rng(seed)
    strata, groups = rng.permutation(240) % class_count, rng.integers(rng.integers(1, 150, 240))
    expected = StratifiedGroupKFold(fold_count, shuffle=True, random_state=seed).split(strata, strata, groups)
    folds = assign_twin_folds(strata, groups, fold_count, seed)
    assert [np.flatnonzero(folds == fold).tolist() for fold in range(fold_count)] == [
        test.tolist() for _, test in expected
    ]


def test_scaffold_folds_depend_on_seed_and_keep_scaffolds_together(tmp_path):
    graphs = load_molecules(tmp_path, ["C" * length + ring for ring in RINGS for length in range(1, 4)])
    first, second = (make_splits(graphs, split="scaffold", folds=4, seed=seed) for seed in (0, 7))
    assert to_lists(first) != to_lists(second)
    assert sorted(np.concatenate([split.test for split in second])) == list(range(24))
    assert all(sum(len(set(indices // 3)) for indices in split) == len(RINGS) for split in second)


@pytest.mark.parametrize("folds", [None, 3])
def test_scaffold_split_of_mostly_acyclic_molecules_raises(tmp_path, folds):
    graphs = load_molecules(tmp_path, ["C" * length for length in range(1, 35)] + list(RINGS[:6]))
    with pytest.raises(InputError, match="34 of 40 molecules have no ring"):
        make_splits(graphs, split="scaffold", folds=folds)


def test_split_file_keys(tmp_path):
    graphs, path = make_random_graphs(0, 6), tmp_path / "splits.json"
    path.write_text(json.dumps([{"train": [0, 1], "val": [2, 3], "test": [4, 5]}]))
    assert to_lists(make_splits(graphs, split=str(path))) == [[[0, 1], [2, 3], [4, 5]]]
    path.write_text(json.dumps([{"train": [0, 1], "vall": [2, 3], "test": [4, 5]}]))
    with pytest.raises(InputError, match="the key 'vall' is unknown"):
        make_splits(graphs, split=str(path))


@given(seeds)
@settings(max_examples=3)
def test_random_labels_score_chance_despite_copies_counters_and_echoes(tmp_path_factory, seed):
    directory, rng = tmp_path_factory.mktemp("noise"), np.random.default_rng(seed)
    colours, rows = rng.integers(30, size=(150, 5)), []
    for graph in range(450):  # Three copies of each graph, sorted by class.
        label = "ab"[graph >= 225]
        for node, colour in enumerate(colours[graph // 3]):
            rows.append((len(rows), graph, node, node + 1, f"c{colour}", "" if len(rows) == 7 else label, label))
    path = write_files(directory, {"e.csv": format_csv("n,graph,source,target,bond,note,class", rows)})
    assert (
        run_cli(
            "eval",
            "--data",
            path,
            "--folds",
            3,
            "--rounds",
            1,
            "--epochs",
            5,
            "--ensemble",
            1,
            "--out",
            directory / "out",
        )
        == 0
    )
    assert read_results(directory / "out")[0]["mean"] == pytest.approx(0.5, abs=0.13)  # Three standard errors.


def test_shipped_configs_give_published_folds(data):
    builder = ExperimentBuilder(one_model=False)
    flags = {"data_dir": [str(data / name) for name in ("paper", "tu", "ogb", "molecules", "splits")]}
    for name, rows, columns in [
        ("epsilon", "eps 0", ()),
        ("generalisation", "gin-0 x1,gin-0 x1 twins", ()),
        ("recipe", "gin-0", ()),
        ("molecules", "default, seed 0", ["ogbg-molbbbp", "ogbg-molesol"]),
        ("fair", "gin-0", ["PROTEINS"]),
    ]:
        table = read_table(read_config(name), flags, [rows], columns)
        entries = read_entries(table.timings)
        for key, request in table.picked.items():
            identity = builder.build(request).identity
            assert [identity[part] for part in ("data", "split")] == [
                entries[key]["identity"][part] for part in ("data", "split")
            ], key
