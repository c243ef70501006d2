"""Sum, mean and max of a multiset of rows. They serve neighbourhoods and readout alike. An empty multiset gives 0."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gin_jax.nn.batch import Edges
from gin_jax.nn.lazy_matrix import DeferredMatrix, LazyMatrix, Matrix, OneHot, apply_linear, get_width, to_dense
from gin_jax.ops.operations import edge_max, edge_sum
from gin_jax.ops.primitives import are_kernels_enabled

Aggregator = Callable[[Float[Array, "senders width"], Edges], Float[Array, "receivers width"]]


def segment_sum(h: Float[Array, "senders width"], edges: Edges) -> Float[Array, "receivers width"]:
    """Aggregate rows along edges.

    Args:
        h: The source rows.
        edges: A hop's edges, or a pool.

    Returns:
        For each receiver, the sum of the rows that it receives; 0 if there are none.
    """
    return edge_sum(jnp.asarray(h), *_arrays(edges), size=edges.num_receivers)[0]


def segment_mean(h: Float[Array, "senders width"], edges: Edges) -> Float[Array, "receivers width"]:
    """Aggregate rows along edges.

    Args:
        h: The source rows.
        edges: A hop's edges, or a pool.

    Returns:
        For each receiver, the mean of the rows that it receives; 0 if there are none.
    """
    return _divided_sum(h, edges, lambda size: size)


def segment_sqrt(h: Float[Array, "senders width"], edges: Edges) -> Float[Array, "receivers width"]:
    """Aggregate rows along edges. Unlike a mean it distinguishes sizes, and unlike a sum it grows slowly.

    Args:
        h: The source rows.
        edges: A hop's edges, or a pool.

    Returns:
        For each receiver, the sum of its n rows over √n; 0 if there are none.
    """
    return _divided_sum(h, edges, lambda size: jnp.sqrt(jnp.abs(size)))


def segment_max(h: Float[Array, "senders width"], edges: Edges) -> Float[Array, "receivers width"]:
    """Aggregate rows along edges.

    Args:
        h: The source rows.
        edges: A hop's edges, or a pool.

    Returns:
        For each receiver, the elementwise maximum of the rows that it receives; 0 if there are none.
    """
    (largest,) = edge_max(jnp.asarray(h), *_arrays(edges), size=edges.num_receivers)
    return jnp.where(largest == -jnp.inf, 0, largest)


def _divided_sum(h: Array, edges: Edges, divisor: Callable[[Array], Array]) -> Array:
    counts = edges.counts.astype(jnp.result_type(h, edges.counts))
    sizes = dataclasses.replace(edges, counts=counts).sum_counts()
    # Dividing first makes the mean of n copies of one folded row exactly that row, for any n.
    normalized_counts = counts / divisor(jnp.where(sizes == 0, 1, sizes))[edges.receivers]
    return segment_sum(h, dataclasses.replace(edges, counts=normalized_counts))


def _arrays(edges: Edges) -> list[Array]:
    senders = jnp.arange(edges.counts.shape[0], dtype=jnp.int32) if edges.senders is None else edges.senders
    return [jnp.asarray(array) for array in (senders, edges.receivers, edges.counts)]


AGGREGATORS: dict[str, Aggregator] = {
    "sum": segment_sum,
    "mean": segment_mean,
    "max": segment_max,
    "sqrt": segment_sqrt,
}


def get_aggregator(choice: str | Aggregator) -> Aggregator:
    if isinstance(choice, str) and choice not in AGGREGATORS:
        raise ValueError(f"unknown aggregator {choice!r}: use {', '.join(AGGREGATORS)} or a function")
    return AGGREGATORS[choice] if isinstance(choice, str) else choice


def aggregate(choice: str | Aggregator, h: Matrix, edges: Edges) -> Matrix:
    """Apply an aggregator to a dense or lazy matrix.

    All but max commute with the next linear map. For a lazy matrix, they wait for that map.

    Args:
        choice: "sum", "mean", "max", "sqrt", or a function like `segment_sum`.
        h: The source rows.
        edges: A hop's edges, or a pool.

    Returns:
        A row for each receiver. It is dense if `h` is.

    Raises:
        ValueError: `choice` is an unknown name.
    """
    aggregator = get_aggregator(choice)
    if aggregator in (segment_sum, segment_mean, segment_sqrt) and isinstance(h, LazyMatrix):
        return LazyMatrix(get_width(h), lambda weights: aggregator(apply_linear(h, weights), edges))
    if aggregator is segment_max and isinstance(h, OneHot):
        return _max_of_one_hot(h, edges)
    return aggregator(to_dense(h), edges)


def apply_readout(choice: str | Aggregator, h: Matrix, pool: Edges) -> Matrix:
    """`aggregate` for a linear head. Under XLA it is faster to pool the head's few columns than the states."""
    is_deferred = not isinstance(h, LazyMatrix) and not are_kernels_enabled()
    return aggregate(choice, DeferredMatrix(h) if is_deferred else h, pool)  # type: ignore[arg-type]


def _max_of_one_hot(h: OneHot, edges: Edges) -> LazyMatrix:
    """The max of one-hot rows has a 1 at each code that occurs: it is the sum of the distinct ones."""
    codes = jnp.where(edges.counts[:, None] > 0, edges.sent(h.codes), -1).ravel()
    receivers, codes = jax.lax.sort((jnp.repeat(edges.receivers, h.codes.shape[1]), codes), num_keys=2)
    repeated = (receivers == jnp.roll(receivers, 1)) & (codes == jnp.roll(codes, 1)) & (jnp.arange(codes.size) > 0)
    distinct = OneHot(jnp.where(repeated, -1, codes)[:, None], jnp.zeros((codes.size, 0), jnp.float32), h.num_codes)
    attributes = segment_max(h.attributes, edges)

    def product(weights: Float[Array, "width out"]) -> Float[Array, "receivers out"]:
        looked_up = jax.ops.segment_sum(distinct @ weights[: h.num_codes], receivers, edges.num_receivers)
        return looked_up + apply_linear(attributes, weights[h.num_codes :])

    return LazyMatrix(h.width, product)
