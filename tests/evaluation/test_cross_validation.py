import numpy as np
import pytest
from helpers import make_random_graphs, make_splits, on_cpu
from sklearn.model_selection import KFold

from gin_jax import GIN, GNN, EarlyStopping, InputError, compare, cross_validate
from gin_jax.nn import MLP, GINConv
from gin_jax.training.step import StepFunctions

GRAPHS = make_random_graphs(0, 60, sizes=(1, 8))
MODEL = GIN(2, rounds=1, width=4, dropout=0.2)


@pytest.fixture(scope="module")
def result():
    return cross_validate(MODEL, GRAPHS, cv=3, epochs=2, seed=4)


def test_folds_are_those_of_eval(result):
    assert str(result.splits) == str(make_splits(GRAPHS, folds=3, seed=4))


def test_predictions_are_out_of_fold_in_input_order(result):
    for score, split, model in zip(result.scores, result.splits, result.models, strict=True):
        assert score == np.mean(result.predictions[split.test] == GRAPHS.targets[split.test])
        np.testing.assert_allclose(result.outputs[split.test], model.scores(GRAPHS[split.test]), atol=1e-5)


def test_splitter_and_index_lists_give_same_result():
    splitter = KFold(2, shuffle=True, random_state=0)
    first, second = (
        cross_validate(MODEL, GRAPHS, cv=cv, epochs=1) for cv in (splitter, list(splitter.split(range(60)))[:1])
    )
    assert first.splits[0].test.tolist() == np.flatnonzero(~second.predictions.mask).tolist()
    assert first.scores[0] == second.scores[0]
    with pytest.raises(InputError, match="lists a graph twice"):
        cross_validate(MODEL, GRAPHS, cv=[(range(40), range(30, 60))])


def test_folds_share_one_compilation_and_stop_separately(monkeypatch):
    traces, run_scan = [], StepFunctions.run_scan
    monkeypatch.setattr(StepFunctions, "run_scan", lambda *args: traces.append(1) or run_scan(*args))
    callbacks = [lambda metrics: metrics["epoch"] > metrics["fold"], EarlyStopping(50)]
    history = cross_validate(MODEL, GRAPHS, cv=3, callbacks=callbacks).history
    assert [(row["fold"], row["epoch"]) for row in history] == [(0, 1), (1, 1), (1, 2), (2, 1), (2, 2), (2, 3)]
    assert len(traces) == 1


@pytest.mark.parametrize(
    "layout", [{"together": True}, pytest.param({"devices": 2, "together": False}, marks=on_cpu)], ids=str
)
def test_own_layer_gives_same_result_in_any_layout(layout):
    model = GNN(2, rounds=1, width=4, dropout=0.2, layer=lambda width: GINConv(MLP(width), aggregator="sqrt"))
    expected, actual = (
        cross_validate(model, GRAPHS, cv=2, epochs=2, **options) for options in ({"together": False}, layout)
    )
    np.testing.assert_allclose(actual.outputs, expected.outputs, atol=1e-3)


def test_comparison_needs_same_folds(result):
    assert compare(result, result) == (0, 0)
    with pytest.raises(InputError, match="same data, metric and folds"):
        compare(result, cross_validate(MODEL, GRAPHS, cv=3, epochs=1, seed=5))
