import numpy as np
import pytest
from helpers import (
    make_cycle,
    make_graphs,
    read_results,
    run_cli,
    run_experiment,
)

from gin_jax.experiments.settings import Settings


@pytest.mark.parametrize(("model", "protocol"), [("wl-kernel", "paper"), ("wl-oa-kernel", "holdout")])
def test_kernel_baselines(tmp_path, model, protocol):
    assert run_cli("eval", "--model", model, "--protocol", protocol, "--folds", 3, "--out", tmp_path) == 0
    (record,) = read_results(tmp_path)
    assert record["mean"] > 0.95
    assert record["chosen"][0].keys() == {"rounds", "C"}


def test_baseline_without_edges_captures_label_counts_and_nothing_else():
    def score(graphs):
        return run_experiment(graphs, Settings(model="no-edges", features="label", folds=2, split="stratified")).record[
            "mean"
        ]

    # A middling count against the extremes, which no linear model of the counts can learn.
    ones = np.arange(120) % 3 * 3
    labels = (np.arange(6) < ones[:, None]).ravel().astype(int)
    assert score(make_graphs(*[(6, make_cycle(6))] * 120, labels=labels, targets=(ones == 3).astype(int))) == 1
    shapes = [(6, make_cycle(6)), (6, [(0, leaf) for leaf in range(1, 6)])] * 20
    assert score(make_graphs(*shapes, labels=[0, 1] * 120, targets=np.arange(40) % 2)) == 0.5
