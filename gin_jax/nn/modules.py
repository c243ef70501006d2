"""What the trainer and the predictor need from any module, ours or the user's."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from gin_jax.nn.batch import Batch, Edges, Hop
from gin_jax.nn.gnn import GNN

# A linen module, or an object with its `init` and `apply`.
Model = Any
Variables = dict[str, Any]
CODE_COUNT_FIELDS = ("num_codes", "num_edge_codes")


def adapt_module(module: Any) -> Model:
    """Return a linen module as it is, and wrap an NNX module."""
    if isinstance(module, nn.Module) or hasattr(module, "merge"):
        return module
    from flax import nnx  # It is slow to import.

    from gin_jax.nn.nnx import NNXAdapter

    if not isinstance(module, nnx.Module):
        raise TypeError(f"model must be a Flax linen or NNX module instance, not {module!r}")
    return NNXAdapter(module)


def fill_open_fields(model: Model, values: Mapping[str, Any]) -> Model:
    """Set each of these fields that the module has and leaves as None."""
    names = [field.name for field in dataclasses.fields(model)]
    updates = {name: value for name, value in values.items() if name in names and getattr(model, name) is None}
    return model.clone(**updates) if updates else model


def get_rounds(model: Model) -> int:
    """Return how many hops a batch that is not folded has for this module."""
    return getattr(model, "rounds", 1)


def uses_edge_features(model: Model) -> bool | None:
    """Return what the module or its layers declare as `edge_features`, if anything."""
    return getattr(model.make_layer(model.width) if isinstance(model, GNN) else model, "edge_features", None)


def create_example_batch(model: Model, inputs: Sequence[Mapping[str, np.ndarray]]) -> Batch:
    """Return a batch of one node with a self-loop. NumPy features let `init` read the codes under `jit`."""
    nodes, edge_features = inputs
    index, one = jnp.zeros(1, jnp.int32), jnp.ones(1, jnp.float32)
    hop, pool = Hop(Edges(index, index, one, 1), one, None, edge_features), Edges(None, index, one, 1)
    return Batch(nodes, (hop,), (pool, pool), one > 0).with_rounds(get_rounds(model))
