"""Matrices that are never built, because all that a layer needs is their product with its weights.

A one-hot row times W is a row of W. Sums and multiples of such rows are sums and multiples of those products, so a
layer can be written as if its input were dense.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from gin_jax.nn.context import get_layer_options
from gin_jax.ops.operations import affine, edge_sum


class LazyMatrix:
    """A matrix of `width` columns, known by its product with a weight matrix.

    It supports `@`, `+`, a scalar `*` and row indexing.
    """

    def __init__(self, width: int, multiply: Callable[[Float[Array, "width out"]], Float[Array, "rows out"]]) -> None:
        self.width = width
        self._multiply_by = multiply

    def __matmul__(self, weights: Float[Array, "width out"]) -> Float[Array, "rows out"]:
        return self._multiply_by(weights)

    def __add__(self, other: Matrix) -> LazyMatrix:
        return LazyMatrix(self.width, lambda weights: self @ weights + apply_linear(other, weights))

    def __rmul__(self, factor: float | Float[Array, ""]) -> LazyMatrix:
        return LazyMatrix(self.width, lambda weights: factor * (self @ weights))

    def __getitem__(self, rows: Int[Array, " chosen"]) -> LazyMatrix:
        return LazyMatrix(self.width, lambda weights: (self @ weights)[rows])


Matrix = Float[Array, "rows width"] | LazyMatrix


class OneHot(LazyMatrix):
    """Rows with a 1 at each of their codes, followed by their attributes.

    A negative code sets nothing. A code past `num_codes` gives NaN, as no error can be raised under `jit`.
    """

    def __init__(self, codes: Int[Array, "rows columns"], attributes: Float[Array, "rows _"], num_codes: int) -> None:
        super().__init__(num_codes + attributes.shape[1], self._look_up)
        self.codes, self.attributes, self.num_codes = codes, attributes, num_codes

    def _look_up(self, weights: Float[Array, "width out"]) -> Float[Array, "rows out"]:
        rows, columns = self.codes.shape
        codes, segment_ids = self.codes.ravel(), jnp.arange(rows * columns, dtype=jnp.int32) // columns
        ones = jnp.where(codes < self.num_codes, codes >= 0, jnp.float32(jnp.nan))
        (found,) = edge_sum(jnp.asarray(weights), codes.clip(0, self.width - 1), segment_ids, ones, size=rows)
        return found + apply_linear(self.attributes, weights[self.num_codes :]) if self.attributes.shape[1] else found


class DeferredMatrix(LazyMatrix):
    """A dense matrix whose aggregation waits for the next linear map, because it has fewer rows than the result."""

    def __init__(self, array: Float[Array, "rows width"]) -> None:
        super().__init__(array.shape[1], self._multiply)
        self.array = array
        self._last_product: tuple[Any, Any] = (None, None)

    def _multiply(self, weights: Float[Array, "width out"]) -> Float[Array, "rows out"]:
        if self._last_product[0] is not weights:  # The self term and the neighbour term share one product.
            self._last_product = (weights, apply_linear(self.array, weights))
        return self._last_product[1]


def apply_linear(
    rows: Matrix, weights: Float[Array, "width out"], bias: Float[Array, " out"] | None = None
) -> Float[Array, "rows out"]:
    """`rows @ weights + bias`."""
    bias = jnp.zeros(weights.shape[1], weights.dtype) if bias is None else bias
    if isinstance(rows, LazyMatrix):
        return rows @ weights + bias
    if dtype := get_layer_options().dtype:
        return jnp.matmul(rows.astype(dtype), weights.astype(dtype), preferred_element_type=jnp.float32) + bias
    return affine(jnp.atleast_2d(rows), weights, bias)[0].reshape(*rows.shape[:-1], weights.shape[1])


def get_width(rows: Matrix) -> int:
    return rows.width if isinstance(rows, LazyMatrix) else rows.shape[-1]


def to_dense(rows: Matrix) -> Float[Array, "rows width"]:
    if isinstance(rows, DeferredMatrix):
        return rows.array
    return rows @ jnp.eye(rows.width, dtype=jnp.float32) if isinstance(rows, LazyMatrix) else rows


def to_matrix(features: Any, num_codes: int | None = None, width: int | None = None) -> Matrix:
    """Read dense floats, integer codes or `{"codes": ..., "attributes": ...}`, which may also pick `"rows"`.

    The number of codes is `num_codes`, or else what the rows' `width` leaves, or else the largest code plus one.
    """
    if isinstance(features, Mapping) and "rows" in features:
        return to_matrix({name: features[name] for name in ("codes", "attributes")}, num_codes, width)[features["rows"]]
    if isinstance(features, Mapping):
        # NumPy codes stay concrete under `jit`, so `init` can count them.
        codes, attributes = features["codes"], jnp.asarray(features["attributes"])
    else:
        table = jnp.asarray(features)
        table = table[:, None] if table.ndim == 1 else table
        if not jnp.issubdtype(table.dtype, jnp.integer):
            return table.astype(jnp.promote_types(table.dtype, jnp.float32))
        codes, attributes = table, jnp.zeros((table.shape[0], 0), jnp.float32)
    if not codes.shape[1]:
        return attributes
    if num_codes is None and width is None and isinstance(codes, jax.core.Tracer):
        raise ValueError("to initialise on integer codes under jit or vmap, set num_codes (for edges, num_edge_codes)")
    if num_codes is None:
        num_codes = int(codes.max(initial=0)) + 1 if width is None else width - attributes.shape[1]
    return OneHot(jnp.asarray(codes, jnp.int32), attributes, num_codes)
