"""Weights from the paper's PyTorch code."""

import itertools
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from gin_jax.nn.gin import GIN


def from_reference(
    state: Mapping[str, ArrayLike], aggregator: str = "sum", learn_eps: bool = False, readout: str = "sum"
) -> tuple[GIN, dict[str, Any]]:
    """Convert a `state_dict` of the paper's `GraphCNN`. It does not record the three options below.

    Args:
        state: The `state_dict`, as arrays.
        aggregator: Its `neighbor_pooling_type`: "sum", "mean" or "max".
        learn_eps: Its `learn_eps`.
        readout: Its `graph_pooling_type`: "sum" or "mean".

    Returns:
        The model, with dropout 0, and its variables.

    Raises:
        ValueError: The state lacks an entry.
    """

    def array(key: str) -> Array:
        if key not in state:
            raise ValueError(f"the state has no {key!r}: expected the state_dict of the paper's GraphCNN")
        return jnp.asarray(np.asarray(state[key]), jnp.float32)

    def linear(prefix: str) -> dict[str, Array]:
        return {"kernel": array(f"{prefix}.weight").T, "bias": array(f"{prefix}.bias")}

    def count(pattern: str) -> int:
        return next(number for number in itertools.count() if pattern.format(number) not in state)

    rounds, mlp_layers = count("batch_norms.{}.weight"), max(count("mlps.0.linears.{}.weight"), 1)
    params: dict[str, Any] = {f"heads_{depth}": linear(f"linears_prediction.{depth}") for depth in range(rounds + 1)}
    batch_stats: dict[str, Any] = {}
    for k in range(rounds):
        mlp, stats = {}, {}
        for j in range(mlp_layers):
            # That code keeps an MLP's last norm outside the MLP.
            norm = f"mlps.{k}.batch_norms.{j}" if j < mlp_layers - 1 else f"batch_norms.{k}"
            mlp[f"linear_{j}"] = linear(f"mlps.{k}.linears.{j}" if mlp_layers > 1 else f"mlps.{k}.linear")
            mlp[f"norm_{j}"] = {"scale": array(f"{norm}.weight"), "bias": array(f"{norm}.bias")}
            stats[f"norm_{j}"] = {"mean": array(f"{norm}.running_mean"), "var": array(f"{norm}.running_var")}
        params[f"layers_{k}"] = {"mlp": mlp} | ({"eps": array("eps")[k]} if learn_eps else {})
        batch_stats[f"layers_{k}"] = {"mlp": stats}

    width, num_outputs = params[f"heads_{rounds}"]["kernel"].shape
    model = GIN(num_outputs, rounds, width, readout, train_eps=learn_eps, aggregator=aggregator, mlp_layers=mlp_layers)
    return model, {"params": params, "batch_stats": batch_stats}
