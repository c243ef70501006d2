"""A folded batch is the plain batch: the same loss, gradients, running statistics and predictions."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import MODELS, assert_trees_close, create_variables, make_random_graphs, seeds
from hypothesis import given, settings
from hypothesis import strategies as st

from gin_jax import to_graphs_tuple
from gin_jax.batching.collator import pack_batch
from gin_jax.batching.source import BatchSource
from gin_jax.experiments.defaults import resolve
from gin_jax.experiments.settings import Settings
from gin_jax.inference import predictor
from gin_jax.inference.predictor import Predictor
from gin_jax.nn.modules import fill_open_fields
from gin_jax.nn.variants import build_from_settings
from gin_jax.wl.inputs import UniqueFeatures

CASES = [
    *({"model": name} for name in MODELS),
    {"model": "mean-mlp", "eps": 0.3, "readout": "mean"},
    {"model": "gin-0", "readout": "sqrt"},
    {"model": "max-mlp", "eps": 0.3, "readout": "max"},
    {"model": "gin-eps", "edge_features": True, "edge_weights": True, "residual": True},
    {"model": "mean-mlp", "edge_weights": True, "walks": 3},
    {"model": "max-mlp", "edge_features": True},
]
SLOT_COUNT = 8


def prepare(graphs, **choices):
    chosen = resolve(Settings(rounds=3, width=5, dropout=0, **choices), graphs)
    inputs = UniqueFeatures(graphs, chosen.feature_config)
    encoder = inputs.fit_encoder(np.arange(len(graphs)))
    code_counts = {"num_codes": encoder.num_codes, "num_edge_codes": encoder.edge_encoder.num_codes}
    model = fill_open_fields(build_from_settings(chosen.model_dump(), 2), code_counts)
    source = BatchSource(inputs, model, train=False, fold=chosen.batching != "plain")
    return source, jax.device_put(source.create_input_table(encoder)), encoder, model


@pytest.mark.parametrize("case", CASES, ids=str)
def test_folded_and_plain_batches_train_alike(case):
    graphs = make_random_graphs(0, 200, num_labels=2)
    kinds = np.random.default_rng(0).integers(2, size=(2, graphs.num_edges, 1))
    graphs = dataclasses.replace(graphs, edge_labels=kinds[0], edge_weights=np.float32(kinds[1] + 0.5))

    def compile_step(batching):
        source, table, encoder, model = prepare(graphs, batching=batching, **case)
        capacity = (256,) * source.collator.measure(np.zeros((1, 1), np.int32)).shape[1]

        @jax.jit
        @functools.partial(jax.value_and_grad, has_aux=True)
        def step(params, stats, packed, real):
            batch = dataclasses.replace(packed, table=jax.tree.map(to_float64, table))
            variables = {"params": params, "batch_stats": stats}
            logits, state = model.apply(variables, batch, train=True, mutable=["batch_stats"])
            return jnp.where(real[:, None], jnp.sin(logits[:SLOT_COUNT]), 0).sum(), state

        def take(members, seed):
            packed = pack_batch(source.collator, members, capacity, None)
            variables = create_variables(
                model, to_graphs_tuple(graphs, encoder(graphs), encoder.edges(graphs)), seed, np.float64
            )
            return step(variables["params"], variables.get("batch_stats", {}), packed, members >= 0)

        return take

    def to_float64(array):
        return array.astype(np.float64) if array.dtype == np.float32 else array

    with jax.enable_x64():
        folded, plain = compile_step("auto"), compile_step("plain")

        @settings(max_examples=8)
        @given(seeds, st.integers(5, SLOT_COUNT))
        def check(seed, size):
            members = np.full(SLOT_COUNT, -1, np.int32)
            members[:size] = np.random.default_rng(seed).choice(np.flatnonzero(graphs.n_node != 1), size)
            assert_trees_close(folded(members, seed), plain(members, seed), rtol=1e-6, atol=1e-7)

        check()


@pytest.mark.parametrize("batching", ["auto", "plain"])
def test_evaluation_in_chunks_equals_model_on_graphs_tuple(monkeypatch, batching):
    monkeypatch.setattr(predictor, "_CHUNK_COST", 2e-6)
    graphs = make_random_graphs(3, 40)
    source, table, encoder, model = prepare(graphs, batching=batching)
    graph = to_graphs_tuple(graphs, encoder(graphs))
    variables = create_variables(model, graph)
    expected = np.asarray(jax.jit(model.apply)(variables, graph))
    sets = [np.arange(40), np.array([7, 3, 30])]
    infer = Predictor(model, source, sets)
    assert len(infer._chunks[0]) > 3 or jax.default_backend() != "cpu"
    for which, chosen in enumerate(sets):
        assert_trees_close(infer(variables, table, which), expected[chosen], rtol=1e-4, atol=1e-4)


def test_folding_saves_rows_and_coarser_colours_save_more():
    graphs, members = make_random_graphs(0, 100, num_labels=2), np.arange(100, dtype=np.int32)[None]
    rows = [prepare(graphs, model=name)[0].collator.measure(members)[0, 3] for name in ("gin-0", "mean-mlp", "max-mlp")]
    assert graphs.num_nodes / 5 > rows[0] > rows[1] > rows[2] == 4
