"""Checks of a user's module before training."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from gin_jax.batching.buckets import round_up
from gin_jax.batching.collator import NO_GRAPH, PackedBatch, pack_batch
from gin_jax.batching.loader import GraphLoader
from gin_jax.errors import InputError
from gin_jax.graphs.task import Task
from gin_jax.nn.batch import Batch
from gin_jax.nn.modules import Model, Variables
from gin_jax.training.step import apply_in_training

_SAMPLE_GRAPHS = 4


def check_module(model: Model, variables: Variables, loader: GraphLoader, task: Task) -> None:
    """Raise if the outputs have the wrong shape, or if in training they depend on the padding."""

    @jax.jit
    def apply_model(packed: PackedBatch, is_perturbed: jax.Array, seed: jax.Array) -> jax.Array:
        batch = packed.unpack()
        batch = batch if loader.source.folding_spec else _perturb_padding(batch, is_perturbed)
        return apply_in_training(model, variables, batch, jax.random.key(seed))[0]

    def compute_outputs(packed: PackedBatch, is_perturbed: bool = False, seed: int = 0) -> np.ndarray:
        return np.asarray(apply_model(packed, is_perturbed, seed), float)[packed.graph_mask]

    packed = _pack_sample(loader, padding_factor=2, padding_graph_count=1)
    expected_shape = (len(packed.graph_mask), task.num_outputs)
    if (shape := getattr(jax.eval_shape(apply_model, packed, False, 0), "shape", None)) != expected_shape:
        raise InputError(f"the model returns shape {shape}, but a row for each graph is {expected_shape} for {task}")
    if loader.source.evaluation_source.folding_spec is not None:
        return
    outputs = compute_outputs(packed)
    _check_equal(outputs, compute_outputs(packed, is_perturbed=True), tolerance=1e-4)
    # Other shapes draw other dropout masks, and round differently in half precision.
    if np.array_equal(outputs, compute_outputs(packed, seed=1)):
        larger = _pack_sample(loader, padding_factor=8, padding_graph_count=2)
        _check_equal(outputs, compute_outputs(larger), tolerance=0.05)


def _pack_sample(loader: GraphLoader, padding_factor: int, padding_graph_count: int) -> PackedBatch:
    collator = loader.source.collator
    indices = np.append(loader.indices[:_SAMPLE_GRAPHS], [NO_GRAPH] * padding_graph_count).astype(np.int32)
    capacity = round_up(padding_factor * collator.measure(indices[None])[0])
    capacity[1:] += capacity[0] * (capacity[1:] == capacity[0])  # Nodes and edges are told apart by their counts.
    return pack_batch(collator, indices, tuple(capacity.tolist()), loader.input_table)


def _check_equal(first: np.ndarray, second: np.ndarray, tolerance: float) -> None:
    if not np.allclose(first, second, rtol=1e-3, atol=tolerance * np.abs(first).max(), equal_nan=True):
        raise InputError(
            "the model's outputs depend on the padding: weight statistics over nodes by hop.weights, as "
            "gin_jax.nn.BatchNorm does, or pass mask=hop.weights[:, None] > 0; "
            "mask statistics over graphs by batch.graph_mask"
        )


def _perturb_padding(batch: Batch, is_perturbed: jax.Array) -> Batch:
    is_changed = is_perturbed & (batch.hops[0].weights == 0)[:, None]
    codes, attributes = batch.nodes["codes"], batch.nodes["attributes"]
    other_codes = jnp.where(codes == codes.max(axis=0), codes.min(axis=0), codes.max(axis=0))
    nodes = {"codes": jnp.where(is_changed, other_codes, codes), "attributes": attributes + is_changed}
    return dataclasses.replace(batch, nodes=nodes)
