import dataclasses

import numpy as np
import pytest
from helpers import (
    QUICK,
    make_random_graphs,
    make_splits,
    run_experiment,
)

import gin_jax
from gin_jax.evaluation.cross_validation import summarize_folds
from gin_jax.experiments import experiment
from gin_jax.experiments.settings import Settings
from gin_jax.graphs.collection import Split
from gin_jax.graphs.task import Task
from gin_jax.training.metrics import Metric
from gin_jax.training.selection import Scorer

TASK = Task("binary", ("target",), (0, 1))


def summarize_table(splits, protocol, table, predict_test=None):
    """Every true class is 1."""
    scorer = Scorer(splits, np.ones(20, int), Metric(TASK), protocol)
    return summarize_folds(make_random_graphs(0, 20), TASK, scorer, table, predict_test)


def test_paper_protocol_averages_folds_before_selecting_epoch():
    halves, empty = np.arange(20).reshape(2, 10), np.arange(0)
    splits = [Split(halves[0], empty, halves[1]), Split(halves[1], empty, halves[0])]
    curves = [[{"held_out_accuracy": accuracy} for accuracy in curve] for curve in ([0.9, 0.6, 0.7], [0.5, 0.8, 0.8])]
    result = summarize_table(splits, "paper", [curves])
    assert (result.scores.tolist(), result.choices) == ([0.7, 0.8], [(0, 2)] * 2)


def test_holdout_selects_on_validation_and_scores_test_fold_once():
    split, requests = Split(np.arange(0), np.arange(10), np.arange(10, 20)), []
    table = [
        [[{"validation_accuracy": accuracy, "validation_loss": 1} for accuracy in curve]]
        for curve in ([0.5, 0.6, 0.7], [0.5, 0.8, 0.6])
    ]

    def predict_test(fold, choice):
        requests.append(choice)
        return np.eye(2)[(np.arange(10) < 3).astype(int)]

    result = summarize_table([split], "holdout", table, predict_test)
    assert (result.scores.tolist(), result.choices, requests) == ([0.3], [(1, 1)], [(1, 1)])


@pytest.mark.parametrize("pick_by", ["metric", "loss"])
def test_epoch_is_picked_by_what_was_requested(pick_by):
    run = run_experiment(
        make_random_graphs(0, 120), Settings(folds=3, split="stratified", pick_by=pick_by, **QUICK | {"epochs": 8})
    )
    accuracy, loss = (
        np.reshape([row[f"validation_{name}"] for row in run.history], (3, 8)) for name in ("accuracy", "loss")
    )
    best = {"metric": (accuracy - 1e-6 * loss).argmax(axis=1), "loss": loss.argmin(axis=1)}
    assert (best["metric"] != best["loss"]).any()
    assert [chosen["epoch"] - 1 for chosen in run.record["chosen"]] == best[pick_by].tolist()


def test_test_folds_labels_affect_nothing_but_its_score(monkeypatch):
    graphs, settings = make_random_graphs(0, 60), Settings(folds=3, **QUICK)
    split = make_splits(graphs, folds=3)[0]
    monkeypatch.setattr(experiment, "make_splits", lambda *_, **__: [split])
    flipped = graphs.targets.copy()
    flipped[split.test] ^= 1
    first, second = (
        run_experiment(dataclasses.replace(graphs, targets=targets), settings) for targets in (graphs.targets, flipped)
    )
    assert first.history == second.history
    assert first.record["chosen"] == second.record["chosen"]
    assert first.record["mean"] + second.record["mean"] == pytest.approx(1)


def test_shuffled_labels_score_chance_though_they_are_memorised():
    graphs = make_random_graphs(0, 400, sizes=(6, 12), num_labels=40)
    run = run_experiment(graphs, Settings(folds=4, rounds=1, width=32, epochs=8, dropout=0, halve_every=8))
    assert run.history[-1]["train_accuracy"] > 0.9
    assert run.record["mean"] == pytest.approx(0.5, abs=0.075)  # Three standard errors.


def test_only_sum_aggregation_solves_generated_task():
    graphs = gin_jax.load("generated")
    scores = {
        model: run_experiment(graphs, Settings(model=model, rounds=1, width=16, epochs=4, folds=2)).record["mean"]
        for model in ("gin-0", "mean-mlp")
    }
    assert scores["gin-0"] > 0.95
    assert scores["mean-mlp"] < 0.4
