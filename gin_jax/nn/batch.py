"""A batch as the layers see it: rows of node states, each standing for some number of nodes.

In a `GraphsTuple` a row is one node (weight 1) or padding (weight 0). In a folded batch a row is a WL colour, and its
weight is the number of nodes that have it. The layers are written once and serve both.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import jraph
from flax import struct
from jaxtyping import Array, Bool, Float, Int


@struct.dataclass
class Edges:
    """Row `receivers[e]` receives row `senders[e]`, `counts[e]` times.

    Attributes:
        senders: The source row of each edge, or None if there is a source row for each edge.
        receivers: The destination row of each edge.
        counts: Each edge's multiplicity, times its weight. Padding has count 0.
        num_receivers: The number of destination rows.
    """

    senders: Int[Array, " edges"] | None
    receivers: Int[Array, " edges"]
    counts: Float[Array, " edges"]
    num_receivers: int = struct.field(pytree_node=False)

    def sent(self, h: Any) -> Any:
        """Return the row of `h` that each edge carries."""
        return h if self.senders is None else h[self.senders]

    def sum_counts(self) -> Float[Array, " receivers"]:
        """Return each receiver's in-degree; for a pool, each graph's node count."""
        return jax.ops.segment_sum(self.counts, self.receivers, self.num_receivers)


@struct.dataclass
class Hop:
    """The adjacency of one round of message passing.

    Attributes:
        edges: The edges from input rows to output rows.
        weights: How many real nodes each output row stands for.
        self_indices: In a folded batch, the input row of the same nodes as each output row.
        edge_features: The features of each edge, in any form that `to_matrix` takes.
        has_mask: Whether `weights` is known to exclude padding.
    """

    edges: Edges
    weights: Float[Array, " rows"]
    self_indices: Int[Array, " rows"] | None = None
    edge_features: Any = None
    has_mask: bool = struct.field(pytree_node=False, default=True)

    @classmethod
    def of(cls, graph: jraph.GraphsTuple, graph_mask: Bool[Array, " graphs"] | None = None) -> Self:
        """Return the adjacency of a `GraphsTuple`. Training needs `graph_mask`, which is False for padding graphs."""
        weights = _build_pool(graph, graph_mask).counts
        senders, receivers = (
            jnp.asarray(() if indices is None else indices, jnp.int32) for indices in (graph.senders, graph.receivers)
        )
        counts = jnp.ones_like(senders, weights.dtype) if graph_mask is None else weights[receivers]
        features = graph.edges if graph_mask is None else _clear_padding(graph.edges, counts)
        hop = cls(Edges(senders, receivers, counts, weights.shape[0]), weights, has_mask=graph_mask is not None)
        return hop.with_edge_features(features)

    def with_edge_features(self, features: Any) -> Self:
        """Attach edge features. In a dictionary, the entry "weights" multiplies each edge's count."""
        edges = self.edges
        if isinstance(features, Mapping) and "weights" in features:
            edges = dataclasses.replace(
                edges, counts=edges.counts * jnp.reshape(features["weights"], edges.counts.shape)
            )
        return dataclasses.replace(self, edges=edges, edge_features=features)

    @property
    def is_folded(self) -> bool:
        return self.self_indices is not None

    def centres(self, h: Any) -> Any:
        """Return h_v, the node's own state, for each output row v."""
        return h if self.self_indices is None else h[self.self_indices]

    def add_self_loops(self) -> Edges:
        """Return the edges from N(v) ∪ {v} to v."""
        rows = jnp.arange(self.edges.num_receivers, dtype=jnp.int32)
        return Edges(
            jnp.concatenate([jnp.asarray(self.edges.senders), self.centres(rows)]),
            jnp.concatenate([self.edges.receivers, rows]),
            jnp.concatenate([self.edges.counts, (self.weights != 0).astype(self.weights.dtype)]),
            self.edges.num_receivers,
        )

    def check_mask(self) -> None:
        """Raise unless padding is masked, as batch statistics need."""
        if not self.has_mask:
            raise ValueError(
                "training needs graph_mask, or padding would enter the batch statistics: pass "
                "jraph.get_graph_padding_mask(graph) for a padded batch, or all True for one without padding"
            )


@struct.dataclass
class Batch:
    """The input of a model.

    Attributes:
        nodes: The input features, with a row for each node or, if the batch is folded, for each input colour.
        hops: The adjacency of each round. In a batch that is not folded, they are all the same.
        pools: For the input and after each round, the edges from rows to their graphs, for a readout.
        graph_mask: True for the rows of the output that are real graphs.
        dropout_scale: Dropout factors for each depth's logits, if the trainer has drawn them.
    """

    nodes: Any
    hops: tuple[Hop, ...]
    pools: tuple[Edges, ...]
    graph_mask: Bool[Array, " graphs"]
    dropout_scale: Float[Array, "graphs depths outputs"] | None = None

    @classmethod
    def of(cls, graph: Any, rounds: int, graph_mask: Bool[Array, " graphs"] | None = None) -> Batch:
        """Convert a `GraphsTuple`, or a batch from a `GraphLoader`, for a model with that many rounds.

        Raises:
            ValueError: The batch was folded for another number of rounds, or `graph_mask` has the wrong shape.
        """
        if hasattr(graph, "unpack"):
            return graph.unpack().with_rounds(rounds)
        hop, pool = Hop.of(graph, graph_mask), _build_pool(graph, graph_mask)
        nodes = graph.nodes if graph_mask is None else _clear_padding(graph.nodes, hop.weights)
        mask = jnp.ones(pool.num_receivers, bool) if graph_mask is None else jnp.asarray(graph_mask)
        return cls(nodes, (hop,) * rounds, (pool,) * (rounds + 1), mask)

    def unpack(self) -> Self:
        return self

    def with_rounds(self, rounds: int) -> Self:
        if rounds == len(self.hops):
            return self
        if self.hops[0].is_folded:
            raise ValueError(f"the batch is folded for {len(self.hops)} rounds, but the model has {rounds}")
        return dataclasses.replace(self, hops=self.hops[:1] * rounds, pools=self.pools[:1] * (rounds + 1))

    def to_graphs_tuple(self) -> jraph.GraphsTuple:
        """Return the batch as a padded `GraphsTuple`, for jraph's layers. It must not be folded."""
        hop, pool = self.hops[0], self.pools[0]
        if hop.is_folded:
            raise ValueError("a folded batch has no GraphsTuple; remove the model's get_folding_spec")
        n_node = jnp.bincount(pool.receivers, length=pool.num_receivers)
        n_edge = jnp.bincount(pool.receivers[hop.edges.receivers], length=pool.num_receivers)
        edges = hop.edge_features if jax.tree.leaves(hop.edge_features) else None
        return jraph.GraphsTuple(self.nodes, edges, hop.edges.receivers, hop.edges.senders, None, n_node, n_edge)


def _clear_padding(features: Any, counts: Float[Array, " rows"]) -> Any:
    return jax.tree.map(lambda rows: jnp.where(jnp.expand_dims(counts > 0, range(1, rows.ndim)), rows, 0), features)


def _build_pool(graph: jraph.GraphsTuple, graph_mask: Bool[Array, " graphs"] | None) -> Edges:
    if graph.nodes is None:
        raise ValueError("the graph has no node features: for constant ones, use np.ones((num_nodes, 1))")
    node_count, graph_count = jax.tree.leaves(graph.nodes)[0].shape[0], jnp.shape(graph.n_node)[0]
    if graph_mask is not None and jnp.shape(graph_mask) != (graph_count,):
        raise ValueError(f"graph_mask has shape {jnp.shape(graph_mask)}, but the batch has {graph_count} graphs")
    # This is jnp.repeat, which cannot be exported for symbolic sizes.
    graph_ends = jnp.asarray(graph.n_node).cumsum()
    segment_ids = jnp.zeros(node_count, jnp.int32).at[graph_ends].add(1, mode="drop").cumsum()
    counts = (
        jnp.ones(node_count, jnp.float32) if graph_mask is None else jnp.asarray(graph_mask, jnp.float32)[segment_ids]
    )
    return Edges(None, segment_ids, counts, graph_count)
