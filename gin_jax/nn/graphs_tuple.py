"""Layers as functions from a `GraphsTuple` to a `GraphsTuple`, as jraph composes them."""

import flax.linen as nn
import jraph
from jaxtyping import Array, Bool

from gin_jax.nn.batch import Hop


class GraphsTupleLayer(nn.Module):
    """Replaces a graph's nodes by the output of a layer.

    Attributes:
        layer: A module that is called as `layer(h, hop, train)`, such as `GINConv`.
    """

    layer: nn.Module

    def __call__(
        self, graph: jraph.GraphsTuple, train: bool = False, graph_mask: Bool[Array, " graphs"] | None = None
    ) -> jraph.GraphsTuple:
        """`graph.nodes` must be a float matrix. Training needs `graph_mask`, which is False for padding graphs."""
        return graph._replace(nodes=self.layer(graph.nodes, Hop.of(graph, graph_mask), train))
