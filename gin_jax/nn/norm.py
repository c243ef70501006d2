"""Batch normalization over rows that stand for unequal numbers of nodes."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from gin_jax.nn.context import get_layer_options
from gin_jax.ops.normalization import normalize, normalize_then_relu, standardize, sum_across_devices


class BatchNorm(nn.Module):
    """PyTorch's `BatchNorm1d`, as if row r were in the batch `weights[r]` times.

    Flax's own layer takes no weights, keeps a biased running variance and updates it ten times more slowly.

    Attributes:
        rate: The update rate of the running statistics.
        epsilon: Added to the variance.
        axis_name: The device axis over whose rows the statistics are taken. By default, the enclosing model's.
    """

    rate: float = 0.1
    epsilon: float = 1e-5
    axis_name: str | None = None

    @nn.compact
    def __call__(
        self, x: Float[Array, "rows width"], weights: Float[Array, " rows"], train: bool, relu: bool = False
    ) -> Float[Array, "rows width"]:
        """With `relu`, the result passes through a ReLU in the same kernel. Statistics are in at least float32."""
        options, shape = get_layer_options(), x.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, shape, jnp.float32)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape, jnp.float32)
        running_variance = self.variable("batch_stats", "var", jnp.ones, shape, jnp.float32)
        x = x.astype(jnp.promote_types(x.dtype, jnp.float32))

        def finish(y: Array, *, needs_relu: bool) -> Array:
            return (nn.relu(y) if needs_relu else y).astype(options.dtype or y.dtype)

        if not train:
            y = standardize(x, scale, bias, running_mean.value, running_variance.value, self.epsilon)
            return finish(y, needs_relu=relu)

        axis_name = self.axis_name or options.axis_name
        count = sum_across_devices(weights.astype(x.dtype).sum(), axis_name)
        normalized_weights, epsilon = weights / jnp.maximum(count, 1), jnp.full(1, self.epsilon, x.dtype)
        is_fused = relu and not axis_name and not options.renormalize
        if is_fused:
            y, mean, variance = normalize_then_relu(x, scale, bias, normalized_weights, epsilon)
        elif not options.renormalize:
            y, mean, variance = normalize(x, scale, bias, normalized_weights, epsilon, axis_name)
        else:
            # Batch renormalization (Ioffe 2017): the values of evaluation mode, with the gradient of batch norm.
            y, mean, variance = normalize(x, jnp.ones(shape), jnp.zeros(shape), normalized_weights, epsilon, axis_name)
            restored = y * jnp.sqrt(variance + epsilon) + mean
            y = standardize(restored, scale, bias, running_mean.value, running_variance.value, epsilon)
            # One graph's variance leaves out the variance between graphs.
            variance += jnp.square(mean - running_mean.value) * (count - 1) / jnp.maximum(count, 1)
        if not self.is_initializing():
            rate = self.rate * (count > 1).astype(x.dtype)  # One node has no variance.
            unbiased_variance = variance * count / jnp.maximum(count - 1, 1)
            running_mean.value += rate * (mean - running_mean.value)
            running_variance.value += rate * (unbiased_variance - running_variance.value)
        return finish(y, needs_relu=relu and not is_fused)
