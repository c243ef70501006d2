import dataclasses
import re

import jax
import numpy as np
import pytest
from helpers import (
    QUICK,
    make_random_graphs,
    on_cpu,
    run_experiment,
)

from gin_jax.experiments.settings import Settings
from gin_jax.inference import predictor
from gin_jax.training.parallelism import Parallelism


def add_bond_labels(graphs):
    return dataclasses.replace(graphs, edge_labels=np.random.default_rng(0).integers(3, size=(graphs.num_edges, 1)))


def record_calls(monkeypatch, graphs, settings):
    """The compiled functions of a run, with their arguments, before any of them runs."""
    calls, compile_step, apply = {}, Parallelism.compile, predictor._apply

    def record_step(self, *given, **named):
        def step(state, *rest):
            calls["train"] = (compile_step(self, *given, **named), (state, *rest))
            return dataclasses.replace(state, metrics=jax.tree.map(np.ones_like, state.metrics)), np.ones_like(
                state.step, bool
            )

        return step

    def record_evaluation(*given):
        calls["evaluate"] = (apply, given)
        return np.zeros((len(given[-1].graph_mask), 2))

    monkeypatch.setattr(Parallelism, "compile", record_step)
    monkeypatch.setattr(predictor, "_apply", record_evaluation)
    monkeypatch.setenv("GIN_JAX_CPU_KERNELS", "0")  # As on an accelerator.
    run_experiment(graphs, Settings(folds=2, **QUICK | settings))
    return calls


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "gin-0", "together": False},
        {"model": "max-mlp", "together": True},
        {"model": "graphsage", "readout": "mean"},
        {"node_dropout": 0.5, "virtual_node": True, "rounds": 2, "edge_features": True},
        pytest.param({"devices": 2}, marks=on_cpu),
    ],
    ids=str,
)
def test_steps_lower_for_tpu_and_cuda_with_products_in_full_float32(monkeypatch, settings):
    calls = record_calls(monkeypatch, add_bond_labels(make_random_graphs(0, 30)), settings)
    assert calls.keys() == {"train", "evaluate"}
    for function, arguments in calls.values():
        jitted = function if "devices" not in settings or function is not calls["train"][0] else jax.jit(function)
        module = jax.export.export(jitted, platforms=("tpu", "cuda"))(*arguments).mlir_module()
        products = re.findall(r"stablehlo\.dot_general.*", module)
        assert products
        assert all("HIGHEST" in product for product in products)
        assert "callback" not in module
