"""Unreduced losses, and their mean over the real graphs and the known targets."""

from collections.abc import Callable

import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Shaped

from gin_jax.errors import InputError
from gin_jax.graphs.task import Task
from gin_jax.ops.normalization import sum_across_devices

# From outputs and targets to a loss for each graph, or for each graph and target.
LossFunction = Callable[[Array, Array], Array]


def absolute_error(outputs: Array, targets: Array) -> Array:
    return jnp.abs(outputs - targets)


def get_default_loss(task: Task) -> LossFunction:
    if task.is_single_label:
        return optax.softmax_cross_entropy_with_integer_labels
    return optax.squared_error if task.kind == "regression" else optax.sigmoid_binary_cross_entropy


def compute_mean_loss(
    loss_function: LossFunction,
    outputs: Float[Array, "graphs outputs"],
    targets: Shaped[Array, "graphs ..."],
    graph_mask: Bool[Array, " graphs"],
    axis_name: str | None = None,
) -> Float[Array, ""]:
    """Return the mean over the known targets of the real graphs, on all the devices that share them."""
    # Masking a NaN afterwards would not keep it out of the gradient.
    losses = loss_function(jnp.where(graph_mask[:, None], outputs, 1), jnp.nan_to_num(targets))
    if losses.shape not in (graph_mask.shape, (len(outputs), 1), outputs.shape):
        raise InputError(
            f"loss_function must return unreduced losses, one per graph or per output, not shape {losses.shape}: "
            f"its outputs have shape {outputs.shape} and its targets {targets.shape}"
        )
    losses = losses.reshape(len(graph_mask), -1)
    is_known = ~jnp.isnan(targets).reshape(len(graph_mask), -1)
    if is_known.shape != losses.shape:  # A loss for a whole graph needs all of its targets.
        is_known = jnp.broadcast_to(is_known.all(axis=1, keepdims=True), losses.shape)
    is_counted = graph_mask[:, None] & is_known
    total = sum_across_devices(jnp.where(is_counted, losses, 0).sum(), axis_name)
    return total / jnp.maximum(sum_across_devices(is_counted.sum(), axis_name), 1)
