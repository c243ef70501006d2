"""Rounds of message passing, without a readout or a head."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array, Bool, Float

from gin_jax.nn.batch import Batch, Hop
from gin_jax.nn.context import use_layer_options
from gin_jax.nn.declarations import FoldingSpec, find_folding_spec, get_declaration
from gin_jax.nn.dropout import Dropout
from gin_jax.nn.lazy_matrix import DeferredMatrix, LazyMatrix, Matrix, to_dense, to_matrix
from gin_jax.nn.mlp import Linear
from gin_jax.nn.row_modules import mask_flax_batch_norm
from gin_jax.nn.virtual_node import VirtualNode


@jax.tree_util.register_static
class _StaticFlag(int):
    """A truth value that `nn.remat` does not turn into a tracer."""


class Backbone(nn.Module):
    """Maps graphs to node states. Its parameter paths are those of the same fields in a `GNN`.

    Attributes:
        layer: Builds a round's layer from the width. The layer is called as `layer(h, hop, train)`.
        rounds: The number of layers.
        width: The width of the node states.
        num_codes: How many integer codes nodes can have: `encoder.num_codes`.
        residual: Add each layer's input to its output.
        virtual_node: Between rounds, exchange messages with a state for the whole graph.
        node_dropout: The dropout rate on the node states after each round.
        axis_name: The `pmap` axis along which devices share a batch, for batch statistics over all of it.
        renormalize: Normalize with the running statistics in training too. With one graph in a batch, batch norm
            would remove that graph's mean in training but not in evaluation.
        dtype: The type of node states and of the factors in our layers' products, such as `jnp.bfloat16`.
            Parameters, sums and statistics stay in float32.
    """

    layer: Callable[[int], nn.Module]
    rounds: int = 4
    width: int = 64
    num_codes: int | None = None
    residual: bool = False
    virtual_node: bool = False
    node_dropout: float = 0.0
    axis_name: str | None = None
    renormalize: bool = False
    dtype: Any = None

    def setup(self) -> None:
        self.layers = [self.layer(self.width) for _ in range(self.rounds)]
        # These have parameters only if they are called.
        self.embed_input = Linear(self.width)
        self.virtual_nodes = [VirtualNode(self.node_dropout) for _ in range(self.rounds - 1)]
        self.drop_states = Dropout(self.node_dropout)

    def __call__(
        self, graph: Any, train: bool = False, graph_mask: Bool[Array, " graphs"] | None = None
    ) -> Float[Array, "nodes width"]:
        """Return the node states after the last round, for a `GraphsTuple` or a batch from a `GraphLoader`."""
        batch = Batch.of(graph, self.rounds, graph_mask)
        return to_dense(self.compute_states(to_matrix(batch.nodes, self.num_codes), batch, train)[-1])

    def compute_states(self, inputs: Matrix, batch: Batch, train: bool) -> list[Matrix]:
        """Return `inputs` and the states after each round."""
        if train and not self.is_initializing():
            batch.hops[0].check_mask()
        if batch.hops[0].is_folded and self._combine_folding_spec(self.layers[0], train) is None:
            raise ValueError(f"the batch is folded, but this model cannot be with train={train}; use fold=False")
        states = [inputs]
        z: Array | float = 0.0
        with use_layer_options(axis_name=self.axis_name, renormalize=self.renormalize, dtype=self.dtype):
            # A residual, or an edge embedding, is added to the first round's input, which must have the model's width.
            is_embedded = self.residual or getattr(self.layers[0], "edge_features", False)
            h = self.embed_input(inputs) if is_embedded else inputs
            for depth, (layer, hop) in enumerate(zip(self.layers, batch.hops, strict=True)):
                if self.virtual_node and depth:
                    h, z = self.virtual_nodes[depth - 1](to_dense(h), z, batch.pools[depth], train)
                updated = self.drop_states(_apply_layer(layer, h, hop, train), train)
                h = updated + hop.centres(h) if self.residual else updated
                states.append(h)
        return states

    @nn.nowrap
    def get_folding_spec(self, train: bool) -> FoldingSpec | None:
        return self._combine_folding_spec(self.layer(self.width), train)

    @nn.nowrap
    def _combine_folding_spec(self, layer: nn.Module, train: bool) -> FoldingSpec | None:
        """A virtual node, and dropout on node states, make nodes of one colour differ."""
        spec = find_folding_spec(layer, train=train)
        is_exact = not self.virtual_node and not (train and self.node_dropout)
        return spec._replace(rounds=self.rounds) if spec and is_exact else None


def _apply_layer(layer: nn.Module, h: Matrix, hop: Hop, train: Any) -> Float[Array, "rows width"]:
    if not get_declaration(layer, "accepts_lazy_matrix"):
        h = to_dense(h)
    elif hop.is_folded and not isinstance(h, LazyMatrix):
        h = DeferredMatrix(h)
    if type(layer).__name__.startswith("Checkpoint"):
        train = _StaticFlag(train)
    with mask_flax_batch_norm([hop.weights, hop.edges.counts]):
        return layer(h, hop, train)
