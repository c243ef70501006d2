"""Batch normalization of weighted rows, as pure functions."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gin_jax.ops.primitives import with_cpu_kernel

_LAYOUT = "float32 rows width, float32 width, float32 width, float32 rows, float32 one"


def sum_across_devices(value: Array, axis_name: str | None) -> Array:
    """Sum over the devices that share a batch, if any do."""
    return value if axis_name is None else jax.lax.psum(value, axis_name)


def standardize(x: Array, scale: Array, bias: Array, mean: Array, variance: Array, epsilon: Array | float) -> Array:
    return (x - mean) * (scale * jax.lax.rsqrt(variance + epsilon)) + bias


def normalize(
    x: Float[Array, "rows width"],
    scale: Float[Array, " width"],
    bias: Float[Array, " width"],
    normalized_weights: Float[Array, " rows"],
    epsilon: Float[Array, " 1"],
    axis_name: str | None = None,
) -> list[Array]:
    """Return the normalized rows, and the batch's mean and variance, which have no gradient."""
    # On a CPU these reductions are faster as products. Accelerators must not round them to 16 bits.
    mean = sum_across_devices(jnp.dot(normalized_weights, x, precision="highest"), axis_name)
    variance = sum_across_devices(jnp.dot(normalized_weights, jnp.square(x - mean), precision="highest"), axis_name)
    return [standardize(x, scale, bias, mean, variance, epsilon), *jax.lax.stop_gradient([mean, variance])]


@with_cpu_kernel("norm_relu", _LAYOUT, differentiable=3)
def normalize_then_relu(*arrays: Array) -> list[Array]:
    """`normalize` on one device, followed by a ReLU."""
    y, mean, variance = normalize(*arrays)  # type: ignore[arg-type]
    return [jax.nn.relu(y), mean, variance]
