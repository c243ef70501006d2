"""The paper's theorems, and the features that go past them."""

import jax
import networkx as nx
import numpy as np
import pytest
from helpers import (
    MODELS,
    create_variables,
    make_graphs,
    make_random_graphs,
    renumber_nodes,
    run_cli,
    run_experiment,
    seeds,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import gin_jax
from gin_jax import GINConv, as_graphs, build_model, to_graphs_tuple, wl
from gin_jax.evaluation import expressivity
from gin_jax.experiments.settings import Settings
from gin_jax.graphs.features import FeatureConfig
from gin_jax.graphs.networkx_graphs import to_networkx
from gin_jax.nn import Edges, Hop, aggregate
from gin_jax.wl.bounds import compute_classes_by_depth
from gin_jax.wl.inputs import UniqueFeatures

WEIGHTS = arrays(float, 4, elements=st.floats(-100, 100))


def pooled(aggregator, values):
    values = np.array(values, np.float32).reshape(len(values), -1)
    edges = Edges(None, np.zeros(len(values), int), np.ones(len(values), np.float32), 1)
    return np.asarray(aggregate(aggregator, values, edges))[0]


@pytest.mark.parametrize("name", MODELS)
def test_no_weights_separate_graphs_that_wl_ties(name):
    regular = [nx.random_regular_graph(3, 10, seed=seed) for seed in range(4)]
    graphs = as_graphs([*regular, *map(to_networkx, make_random_graphs(0, 150, sizes=(3, 6)))])
    encoder = gin_jax.Encoder.fit(graphs, "degree")
    graph = to_graphs_tuple(graphs, np.eye(encoder.num_codes)[encoder(graphs)["codes"][:, 0]])
    model = build_model(name, 2, rounds=2, width=8)
    # Degrees are the colours of round 1. The model's own refinement may tie more graphs, never fewer.
    ties = wl.graph_classes(graphs, 3)
    own = compute_classes_by_depth(
        UniqueFeatures(graphs, FeatureConfig("degree")), *model.get_folding_spec(False), "sum"
    )[-1]
    assert len(set(zip(ties, own, strict=True))) == len(set(ties)) < len(graphs) - 10
    firsts = np.unique(own, return_index=True)[1][own]

    with jax.enable_x64():
        apply = jax.jit(model.apply)

        @settings(max_examples=10)
        @given(seeds)
        def check(seed):
            logits = np.asarray(apply(create_variables(model, graph, seed, np.float64), graph))
            np.testing.assert_allclose(logits, logits[firsts], rtol=1e-9, atol=1e-9)

        check()


def test_weights_exist_for_which_gin_separates_all_that_wl_does():
    graphs = as_graphs(nx.graph_atlas_g()[1:])
    classes = wl.graph_classes(graphs)
    found = expressivity.model_classes("gin-0", graphs, rounds=5, eps=np.sqrt(2) - 1)
    assert len(set(zip(classes, found, strict=True))) == len(set(found)) == len(set(classes)) < len(graphs)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=4), st.integers(2, 3))
def test_mean_captures_proportions_max_captures_sets_and_sum_captures_all(items, times):
    rows = np.eye(4)
    once, repeated, lopsided = rows[items], rows[items * times], rows[items + items[:1]]
    np.testing.assert_allclose(pooled("mean", once), pooled("mean", repeated), rtol=1e-6)
    assert np.allclose(pooled("mean", once), pooled("mean", lopsided)) == (len(set(items)) == 1)
    assert np.array_equal(pooled("max", once), pooled("max", lopsided))
    assert np.array_equal(pooled("sum", once), np.bincount(items, minlength=4))


@given(WEIGHTS)
def test_one_linear_layer_without_bias_confuses_two_multisets(weights):
    def through(values, bias):
        return pooled("sum", np.maximum(np.outer(values, weights) + bias, 0))

    np.testing.assert_allclose(through([1] * 5, 0), through([2, 3], 0), rtol=1e-5, atol=1e-6)
    assert (through([1] * 5, 400) != through([2, 3], 400)).all()


def test_with_eps_zero_one_round_confuses_centre_with_its_neighbour():
    edge = to_graphs_tuple(make_graphs((2, [(0, 1)])), np.eye(2, dtype=np.float32))
    for eps in (0, 0.5):
        first, second = GINConv(lambda x: x, eps=eps).apply({}, edge.nodes, Hop.of(edge))
        assert np.array_equal(first, second) == (eps == 0)


@pytest.mark.parametrize("name", ["mean-mlp", "mean-1-layer"])
def test_with_constant_input_mean_model_scores_exactly_chance(name):
    trees = [nx.barabasi_albert_graph(size, 1 + size % 2, seed=size) for size in range(20, 60)]
    graphs = as_graphs(trees)
    graphs = gin_jax.Graphs(graphs.node_starts, graphs.edge_starts, graphs.senders, targets=np.arange(40) % 2)
    chosen = Settings(model=name, features="constant", protocol="paper", rounds=3, width=8, folds=2, epochs=4)
    outcome = run_experiment(graphs, chosen)
    assert {row[part] for row in outcome.history for part in ("train_accuracy", "held_out_accuracy")} == {0.5}
    assert outcome.record["ceilings"] == [0.5]


def test_walks_solve_csl_and_are_stored_with_model(tmp_path):
    assert run_cli("train", "--data", "CSL", "--walks", 16, "--rounds", 1, "--epochs", 10, "--out", tmp_path / "m") == 0
    graphs = gin_jax.load("CSL")
    assert np.array_equal(gin_jax.load_model(tmp_path / "m").predict(renumber_nodes(graphs, 1)), graphs.targets)
