"""The linear layer and the multi-layer perceptron of the paper."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gin_jax.nn.lazy_matrix import Matrix, apply_linear, get_width, to_matrix
from gin_jax.nn.norm import BatchNorm


class Linear(nn.Module):
    """x W + b for a dense or lazy matrix, initialized as in PyTorch: uniformly within ±1/√(input width).

    Attributes:
        width: The output width.
        use_bias: Whether there is a bias.
        train_bias: Whether the bias has a gradient.
    """

    width: int
    use_bias: bool = True
    train_bias: bool = True

    @nn.compact
    def __call__(self, x: Matrix) -> Float[Array, "rows width"]:
        bound = get_width(x) ** -0.5

        def uniform(key: Array, shape: tuple[int, ...]) -> Array:
            return jax.random.uniform(key, shape, jnp.float32, -bound, bound)

        kernel = self.param("kernel", uniform, (get_width(x), self.width))
        bias = self.param("bias", uniform, (self.width,)) if self.use_bias else None
        return apply_linear(x, kernel, bias if self.train_bias else jax.lax.stop_gradient(bias))


def get_input_width(parent: nn.Module, linear: str) -> int | None:
    """The input width of a module's `Linear` of that name, once it has been initialised."""
    return len(parent.get_variable("params", linear)["kernel"]) if parent.has_variable("params", linear) else None


class FeatureEmbedding(nn.Module):
    """A linear map of `batch.nodes` or `hop.edge_features`, which looks codes up instead of building one-hot rows.

    Attributes:
        width: The output width.
        num_codes: `encoder.num_codes`. `fit` and `cross_validate` do not need it.
    """

    width: int
    num_codes: int | None = None

    @nn.compact
    def __call__(self, features: Any) -> Float[Array, "rows width"]:
        return Linear(self.width, name="linear")(to_matrix(features, self.num_codes, get_input_width(self, "linear")))


class MLP(nn.Module):
    """Linear, BatchNorm, ReLU, `layers` times over: 2 is GIN's, and 1 is the paper's "1-layer" ablation.

    Attributes:
        width: The width of each block.
        layers: The number of blocks.
        axis_name: As in `BatchNorm`.
    """

    width: int
    layers: int = 2
    axis_name: str | None = None
    accepts_lazy_matrix: ClassVar[bool] = True
    supports_folding: ClassVar[bool] = True

    @nn.compact
    def __call__(self, x: Matrix, weights: Float[Array, " rows"], train: bool) -> Float[Array, "rows width"]:
        def block(x: Matrix, layer: int) -> Array:
            # The norm subtracts the bias again, so its true gradient is 0. Adam would blow up the rounding error.
            x = Linear(self.width, train_bias=not train, name=f"linear_{layer}")(x)
            return BatchNorm(axis_name=self.axis_name, name=f"norm_{layer}")(x, weights, train, relu=True)

        y = block(x, 0)
        for layer in range(1, self.layers):
            y = block(y, layer)
        return y
