"""The array operations that take most of the time. On x86 CPUs, `with_cpu_kernel` substitutes compiled kernels."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from gin_jax.ops.primitives import with_cpu_kernel

Ends = Int[Array, " edges"]
_OVER_EDGES = "float32 rows width, int32 edges, int32 edges, float32 edges"


@with_cpu_kernel("affine", "float32 rows width, float32 width out, float32 out", differentiable=3)
def affine(
    x: Float[Array, "rows width"], weights: Float[Array, "width out"], bias: Float[Array, " out"]
) -> list[Float[Array, "rows out"]]:
    """In full float32, unless JAX's `jax_default_matmul_precision` is set.

    Accelerators would otherwise round the factors to 10 or 7 bits, and a sum over 2,049 nodes would lose one.
    """
    return [jnp.matmul(x, weights, precision=jax.default_matmul_precision.value or "highest") + bias]


@with_cpu_kernel("edge_sum", _OVER_EDGES, differentiable=1)
def edge_sum(
    h: Float[Array, "rows width"], senders: Ends, receivers: Ends, counts: Float[Array, " edges"], size: int
) -> list[Float[Array, "size width"]]:
    """An edge adds nothing if its count is 0, even from a non-finite row, or if either end is out of range."""
    messages, is_valid = h[senders], _is_in_range(senders, h)
    is_skipped = ~is_valid | ((counts[:, None] == 0) & ~jnp.isfinite(messages))
    # The counts are float32, so half-precision rows are summed in float32.
    return [
        jax.ops.segment_sum(
            jnp.where(is_skipped, 0, messages) * jnp.where(is_valid, counts[:, None], 0), receivers, size
        )
    ]


@with_cpu_kernel("edge_max", _OVER_EDGES, differentiable=1)
def edge_max(
    h: Float[Array, "rows width"], senders: Ends, receivers: Ends, counts: Float[Array, " edges"], size: int
) -> list[Float[Array, "size width"]]:
    is_active = (counts[:, None] > 0) & _is_in_range(senders, h)
    return [jax.ops.segment_max(jnp.where(is_active, h[senders], -jnp.inf), receivers, size)]


def _is_in_range(senders: Ends, h: Float[Array, "rows width"]) -> Bool[Array, "edges 1"]:
    return ((senders >= 0) & (senders < h.shape[0]))[:, None]
