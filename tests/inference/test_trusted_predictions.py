"""Predictions say when they cannot be trusted."""

import json
import shutil

import networkx as nx
import numpy as np
import pytest
from conftest import ROOT
from helpers import QUICK, QUICK_FLAGS, format_csv, read_printed_rows, read_results, run_cli, write_files
from sklearn.model_selection import cross_val_predict, cross_val_score

import gin_jax
from gin_jax import GINClassifier, GINRegressor, InputError
from gin_jax.graphs.task import Task
from gin_jax.training.metrics import Metric

HEADER = "graph,source,target,bond,length,width,class"
SMILES = [f"{'C' * length}{end}" for length in range(1, 9) for end in ("O", "N", "F")]


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("model"), np.random.default_rng(0)
    rows = [
        (graph, node, node + 1, "xy"[node % 2], *rng.normal(0, 1e-3, 2), "ab"[graph % 2])
        for graph in range(12)
        for node in range(3)
    ]
    path = write_files(directory, {"e.csv": format_csv(HEADER, rows)})
    assert run_cli("train", "--data", path, *QUICK_FLAGS, "--ensemble", 1, "--out", directory) == 0
    return directory


def write_edges(directory, *rows, header=HEADER):
    return write_files(directory, {"new.csv": format_csv(header, rows)})


def test_non_finite_output_gives_empty_row_and_line(model_directory, tmp_path, capsys):
    path = write_edges(tmp_path, ("g", 0, 1, "x", 0, 0, ""), ("h", 0, 1, "x", 9.97e36, 0, ""))
    assert run_cli("predict", model_directory, "--data", path) == 0
    printed = capsys.readouterr()
    _, finite, empty = printed.out.splitlines()
    assert (finite[0] in "ab", "nan" in finite, empty) == (True, False, ",,,h")
    assert "line 3: no prediction for graph 'h'" in printed.err
    trained = gin_jax.load_model(model_directory)
    with pytest.raises(InputError, match="first graph 1, are not finite"):
        trained.predict(gin_jax.load(path, **trained.read_options))


def test_unseen_labels_are_counted_and_all_unseen_raises(model_directory, tmp_path, capsys):
    known, unknown = ("g", 0, 1, "x", 0, 0, ""), ("h", 0, 1, "Triple", 0, 0, "")
    assert run_cli("predict", model_directory, "--data", write_edges(tmp_path, known, unknown)) == 0
    assert (
        "2 of 4 edge labels, in 1 graphs, are unseen in training and add nothing: 'triple'" in capsys.readouterr().err
    )
    assert run_cli("predict", model_directory, "--data", write_edges(tmp_path, unknown)) == 2
    assert "no edge label was seen in training" in capsys.readouterr().err


def test_loaded_graphs_are_matched_by_column_name(model_directory, tmp_path):
    trained = gin_jax.load_model(model_directory)
    rows = [("g", 0, 1, "x", 0.001, 0.002), ("g", 1, 2, "y", 0.003, 0.004)]
    expected = trained.scores(gin_jax.load(write_edges(tmp_path, *rows, header="graph,from,to,bond,length,width")))
    swapped = [(*row[:4], row[5], row[4]) for row in rows]
    path = write_edges(tmp_path, *swapped, header="graph,from,to,bond,width,length")
    np.testing.assert_array_equal(trained.scores(gin_jax.load(path)), expected)
    with pytest.raises(InputError, match="needs the column 'length'"):
        trained.scores(gin_jax.load(write_edges(tmp_path, *rows, header="graph,from,to,bond,height,width")))


@pytest.mark.parametrize("release", ["current", "format-1"])
@pytest.mark.parametrize("damage", ["zeros", "rounds"])
def test_damaged_model_raises(model_directory, tmp_path, release, damage):
    source = model_directory if release == "current" else ROOT / "tests" / "saved" / "format-1"
    directory = shutil.copytree(source, tmp_path / "model")
    if damage == "zeros":
        content = (directory / "model.safetensors").read_bytes()
        data_size = len(content) - 8 - int.from_bytes(content[:8], "little")
        (directory / "model.safetensors").write_bytes(content[: -data_size // 2].ljust(len(content), b"\0"))
    else:
        description = json.loads((directory / "model.json").read_text())
        description["settings"]["rounds"] = 3 - description["settings"]["rounds"]
        (directory / "model.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match="checksum differs" if release == "current" else "is damaged|has shape"):
        gin_jax.load_model(directory)


@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 10.0), (0, 1e-8)])
def test_printed_numbers_keep_their_digits(tmp_path, capsys, offset, unit):
    rows = [(smiles, offset + unit * (index + 0.25)) for index, smiles in enumerate(SMILES)]
    path = write_files(tmp_path, {"m.csv": format_csv("smiles,y", rows)})
    assert run_cli("train", "--data", path, *QUICK_FLAGS, "--ensemble", 1, "--out", tmp_path / "model") == 0
    assert float(capsys.readouterr().out.split()[3]) == pytest.approx(
        read_results(tmp_path / "model")[0]["mean"], rel=1e-3, abs=0
    )
    assert run_cli("predict", tmp_path / "model", "--data", path) == 0
    printed = [float(row["prediction"]) for row in read_printed_rows(capsys)]
    np.testing.assert_allclose(
        printed, gin_jax.load_model(tmp_path / "model").predict(SMILES), rtol=0, atol=1e-4 * unit
    )


def test_ranking_metric_scores_positive_class():
    task = Task("binary", ("y",), ("active", "inactive"), positive_index=0)
    scores = np.array([[0.9, 0.1], [0.8, 0.2], [0.7, 0.3], [0.1, 0.9]])
    assert Metric(task, "average-precision")(np.array([1, 0, 1, 1]), scores) == 0.5


def test_loss_follows_metric(tmp_path, capsys):
    # The graphs are identical, so the best constant is the median, 0, for absolute error, and the mean for squared.
    graphs, targets = [nx.path_graph(2)] * 40, np.tile([0, 0, 0, 8.0], 10)
    for metric, loss, expected in (("mae", "absolute", 0), ("rmse", "squared", 2)):
        regressor = GINRegressor(model="gcn", rounds=1, width=2, epochs=20, metric=metric).fit(graphs, targets)
        assert regressor.trained_.settings["loss"] == loss
        assert regressor.history_[-1]["train_loss"] == pytest.approx(1 if expected else 2 / 12**0.5, abs=0.06)


def make_weighted_rings(unit):
    rng, graphs = np.random.default_rng(0), [nx.cycle_graph(6) for _ in range(40)]
    for index, graph in enumerate(graphs):
        nx.set_edge_attributes(
            graph, {edge: unit * rng.uniform(1, 2) * 10 ** (index % 2) for edge in graph.edges}, "weight"
        )
    return graphs


@pytest.mark.parametrize(("unit", "batch_size"), [(1e-7, 32), (1e5, 32), (1, 1)])
def test_evaluation_matches_training_for_any_weight_unit_and_batch_size(unit, batch_size):
    classifier = GINClassifier(rounds=2, width=16, epochs=8, ensemble=1, batch_size=batch_size)
    history = classifier.fit(make_weighted_rings(unit), np.arange(40) % 2).history_
    assert np.mean([row["validation_accuracy"] for row in history[2:]]) > 0.9


def test_multilabel_classifier_follows_scikit_learn():
    labels = np.array([["O" in smiles, "N" in smiles, len(smiles) % 2] for smiles in SMILES], int)
    classifier = GINClassifier(**QUICK, ensemble=1)
    assert np.isfinite(cross_val_score(classifier, SMILES, labels, cv=2, scoring="roc_auc")).all()
    assert cross_val_predict(classifier, SMILES, labels, cv=2, method="predict_proba").shape == (24, 3)
    assert classifier.fit(SMILES, labels).classes_.tolist() == [0, 1, 2]
    expected = classifier.predict(SMILES).astype(float)
    expected[0], expected[1, 0], expected[2, 1] = np.nan, np.nan, 1 - expected[2, 1]
    assert classifier.score(SMILES, expected) == pytest.approx(22 / 23)


def test_estimator_drops_label_that_repeats_y(caplog):
    graphs, labels = [nx.path_graph(3 + index // 2) for index in range(20)], ["sick", "well"] * 10
    for graph, label in zip(graphs, labels, strict=True):
        nx.set_node_attributes(graph, label, "label")
    trained = GINClassifier(**QUICK, ensemble=1).fit(graphs, labels).trained_
    assert trained.settings["features"] == "degree"
    assert "ignored: label (it repeats the target; feature_column keeps it)" in caplog.text
