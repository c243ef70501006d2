"""A graph classifier: a backbone, a readout at every depth, and a linear head."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from gin_jax.nn.aggregators import Aggregator, aggregate, apply_readout
from gin_jax.nn.backbone import Backbone
from gin_jax.nn.batch import Batch
from gin_jax.nn.declarations import FoldingSpec
from gin_jax.nn.lazy_matrix import Matrix, to_dense, to_matrix
from gin_jax.nn.mlp import Linear, get_input_width

GraphMask = Bool[Array, " graphs"] | None
_BACKBONE_FIELDS = [
    field.name for field in dataclasses.fields(Backbone) if field.name not in ("layer", "parent", "name")
]


class GNN(nn.Module):
    """h_G = CONCAT(READOUT({h_v⁽ᵏ⁾ : v ∈ G}) for k = 0 … K), then a linear classifier (the paper's equation 4.2).

    The methods take a `GraphsTuple`, or a batch from a `GraphLoader`. On a `GraphsTuple`, training needs `graph_mask`.

    Attributes:
        num_outputs: Logits, or regression targets, for each graph.
        rounds: K, the number of layers. With the input that is the paper's "K + 1 layers".
        readout: "sum", "mean", "max", "sqrt", or a function like `segment_sum`.
        dropout: The dropout rate on each depth's logits. It draws from the "dropout" stream.
        num_codes: How many integer codes nodes can have. If None, `init` takes the largest, plus one.
        layer: As in `Backbone`, like the remaining fields.
    """

    num_outputs: int
    rounds: int = 4
    width: int = 64
    readout: str | Aggregator = "sum"
    dropout: float = 0.0
    num_codes: int | None = None
    layer: Callable[[int], nn.Module] | None = None
    residual: bool = False
    virtual_node: bool = False
    node_dropout: float = 0.0
    axis_name: str | None = None
    renormalize: bool = dataclasses.field(default=False, kw_only=True)
    dtype: Any = dataclasses.field(default=None, kw_only=True)

    @nn.nowrap
    def make_layer(self, width: int) -> nn.Module:
        if self.layer is None:
            raise ValueError("GNN needs `layer`, a function from the width to a module")
        return self.layer(width)

    @nn.nowrap
    def make_backbone(self) -> Backbone:
        """Return the backbone as a module of its own. It can be applied with this model's variables."""
        return Backbone(self.make_layer, **{name: getattr(self, name) for name in _BACKBONE_FIELDS})

    @nn.nowrap
    def get_folding_spec(self, train: bool) -> FoldingSpec | None:
        """Return the layers' specification. A readout function of the user's declares nothing."""
        return self.make_backbone().get_folding_spec(train) if isinstance(self.readout, str) else None

    def setup(self) -> None:
        self.backbone = self.make_backbone()
        nn.share_scope(self, self.backbone)  # Stored models have the layers' parameters at the top level.
        # One classifier on the concatenation is the sum of a classifier for each depth.
        self.heads = [Linear(self.num_outputs) for _ in range(self.rounds + 1)]
        self.drop_logits = nn.Dropout(self.dropout)

    def __call__(self, graph: Any, train: bool = False, graph_mask: GraphMask = None) -> Float[Array, "graphs outputs"]:
        """Return a row of logits for each graph, padding graphs too."""
        batch, states = self._compute_states(graph, train, graph_mask)
        by_depth = zip(self.heads, states, batch.pools, strict=True)
        logits = jnp.stack([head(apply_readout(self.readout, h, pool)) for head, h, pool in by_depth], axis=1)
        if batch.dropout_scale is not None:
            return (logits * batch.dropout_scale).sum(axis=1)
        return self.drop_logits(logits, deterministic=not train).sum(axis=1)

    def embed_graphs(
        self, graph: Any, train: bool = False, graph_mask: GraphMask = None
    ) -> Float[Array, "graphs rounds*width"]:
        """Return the readouts of depths 1 to K, concatenated. Depth 0 is left out: it is as wide as the vocabulary."""
        batch, states = self._compute_states(graph, train, graph_mask)
        by_depth = zip(states[1:], batch.pools[1:], strict=True)
        return jnp.concatenate([to_dense(aggregate(self.readout, h, pool)) for h, pool in by_depth], axis=1)

    def embed_nodes(self, graph: Any, train: bool = False, graph_mask: GraphMask = None) -> Float[Array, "nodes width"]:
        """Return the node states after the last round."""
        _, states = self._compute_states(graph, train, graph_mask)
        return to_dense(states[-1])

    def node_shares(self, graph: Any) -> Float[Array, "nodes outputs"]:
        """Return each node's contribution to its graph's logits, which are their sum. Biases are divided equally."""
        exponents: dict[str | Aggregator, float] = {"sum": 0, "sqrt": 0.5, "mean": 1}
        if self.readout not in exponents:
            raise ValueError("only a sum, sqrt or mean readout splits into a share for each node")
        batch, states = self._compute_states(graph, False, None)
        sizes = batch.pools[0].sum_counts()[batch.pools[0].receivers, None]
        logits = sum(head(h) for head, h in zip(self.heads, states, strict=True))
        biases = sum(head.get_variable("params", "bias") for head in self.heads)
        return (logits - biases) / sizes ** exponents[self.readout] + biases / sizes

    def _compute_states(self, graph: Any, train: bool, graph_mask: GraphMask) -> tuple[Batch, list[Matrix]]:
        batch = Batch.of(graph, self.rounds, graph_mask)
        inputs = to_matrix(batch.nodes, self.num_codes, get_input_width(self, "heads_0"))
        return batch, self.backbone.compute_states(inputs, batch, train)
