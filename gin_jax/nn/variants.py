"""The models that have names: the seven of the paper's Table 1, GCN and GraphSAGE."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp

from gin_jax.nn.baselines import GCNConv, SAGEConv
from gin_jax.nn.gin import GIN
from gin_jax.nn.gnn import GNN

GIN_VARIANTS: dict[str, dict[str, Any]] = {
    "gin-0": {},
    "gin-eps": {"train_eps": True},
    "sum-1-layer": {"mlp_layers": 1},
    "mean-mlp": {"aggregator": "mean"},
    "mean-1-layer": {"aggregator": "mean", "mlp_layers": 1},
    "max-mlp": {"aggregator": "max"},
    "max-1-layer": {"aggregator": "max", "mlp_layers": 1},
}
BASELINES = {"gcn": GCNConv, "graphsage": SAGEConv}


def build_model(name: str, num_outputs: int, **fields: Any) -> GNN:
    """Build a named model.

    Args:
        name: One of the paper's seven variants, such as "gin-0" or "mean-mlp", or "gcn" or "graphsage".
        num_outputs: Logits, or regression targets, for each graph.
        **fields: Fields of `GIN`; for "gcn" and "graphsage", of `GNN`.

    Returns:
        The Flax module.

    Raises:
        ValueError: The name is unknown.
        TypeError: A field is unknown, or is `layer`.
    """
    if name in BASELINES:
        return GNN(num_outputs, layer=BASELINES[name], **fields)
    if name in GIN_VARIANTS:
        return GIN(num_outputs, **GIN_VARIANTS[name] | fields)
    raise ValueError(f"unknown model {name!r}: use one of {', '.join([*GIN_VARIANTS, *BASELINES])}")


def build_from_settings(settings: Mapping[str, Any], num_outputs: int) -> GNN:
    """Build the model that resolved settings, as `model.json` stores them, describe."""
    names = ["rounds", "width", "readout", "dropout", "node_dropout", "residual", "virtual_node"]
    names += [name for name in ("eps", "edge_features", "renormalize") if settings.get(name)]
    fields = {name: settings[name] for name in names}
    dtype = None if settings.get("dtype", "float32") == "float32" else jnp.dtype(settings["dtype"])
    return build_model(settings["model"], num_outputs, dtype=dtype, **fields)
