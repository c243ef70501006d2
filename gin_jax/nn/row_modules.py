"""Calling users' modules on rows so that padding stays out of their statistics."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from gin_jax.nn.batch import Hop
from gin_jax.nn.context import get_layer_options
from gin_jax.nn.declarations import get_declaration
from gin_jax.nn.lazy_matrix import Matrix, to_dense


def apply_to_rows(module: Callable[..., Array], x: Matrix, hop: Hop, train: bool) -> Float[Array, "rows width"]:
    """Call `module(x, ...)` with each of these arguments that its signature names.

    `weights` has each row's multiplicity, and `mask`, of shape (rows, 1), is False for padding. The mode is passed as
    `train`, `training`, `is_training`, `deterministic` or `use_running_average`.
    """
    if any(cls.__module__.startswith("flax.nnx") for cls in type(module).__mro__):
        raise TypeError("a linen layer cannot own the parameters of an NNX module: wrap it in flax.nnx.bridge.ToLinen")
    if train and isinstance(module, nn.Module) and not module.is_initializing():
        hop.check_mask()
    available = dict.fromkeys(("train", "training", "is_training"), train)
    available |= dict.fromkeys(("deterministic", "use_running_average"), not train)
    # Flax rejects a mode that is given both to the constructor and to the call.
    arguments: dict[str, Any] = {name: mode for name, mode in available.items() if getattr(module, name, None) is None}
    arguments |= {"weights": hop.weights, "mask": hop.weights[:, None] > 0}
    parameter_names = list(inspect.signature(module).parameters)[1:]
    x = x if get_declaration(module, "accepts_lazy_matrix") else to_dense(x)
    with mask_flax_batch_norm([hop.weights]):
        return module(x, **{name: arguments[name] for name in parameter_names if name in arguments})


def mask_flax_batch_norm(row_weights: Sequence[Array]) -> AbstractContextManager[None]:
    """Return a context in which `flax.linen.BatchNorm` is masked by the weights with as many rows as its input."""

    def intercept(call: Callable[..., Any], args: Any, kwargs: dict[str, Any], context: Any) -> Any:
        norm = context.module
        if not isinstance(norm, nn.BatchNorm) or context.method_name != "__call__" or norm.is_initializing():
            return call(*args, **kwargs)
        x, *mode = args or (kwargs["x"],)
        if norm.use_running_average or kwargs.get("use_running_average") or any(mode):
            return call(*args, **kwargs)
        if get_layer_options().axis_name:
            raise ValueError("flax.linen.BatchNorm cannot weight devices by their real rows: use gin_jax.nn.BatchNorm")
        matches = [weights for weights in row_weights if weights.shape == x.shape[:1]]
        if kwargs.get("mask") is None:
            if len(matches) != 1:
                raise ValueError(
                    f"padding would enter the statistics of {norm.name}: pass it a mask of shape {x.shape}"
                )
            kwargs = kwargs | {"mask": jnp.expand_dims(matches[0] != 0, range(1, x.ndim))}
        return call(*args, **kwargs)

    return nn.intercept_methods(intercept)
