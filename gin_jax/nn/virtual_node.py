"""A virtual node (Gilmer et al. 2017): a state for each graph, which exchanges messages with all its nodes."""

import flax.linen as nn
from jaxtyping import Array, Float

from gin_jax.nn.aggregators import segment_sum
from gin_jax.nn.batch import Edges
from gin_jax.nn.dropout import Dropout
from gin_jax.nn.mlp import MLP


class VirtualNode(nn.Module):
    """z_G ← MLP(z_G + Σ_{v ∈ G} h_v), then h_v ← h_v + z_G. A row must be one node, so batches cannot be folded."""

    dropout: float = 0.0
    axis_name: str | None = None

    @nn.compact
    def __call__(
        self, h: Float[Array, "nodes width"], z: Float[Array, "graphs width"] | float, pool: Edges, train: bool
    ) -> tuple[Float[Array, "nodes width"], Float[Array, "graphs width"]]:
        if pool.senders is not None:
            raise ValueError("a virtual node needs a GraphsTuple, not a folded batch")
        has_nodes = (pool.sum_counts() > 0).astype(pool.counts.dtype)
        updated = MLP(h.shape[1], axis_name=self.axis_name, name="mlp")(z + segment_sum(h, pool), has_nodes, train)
        updated = Dropout(self.dropout)(updated, train)
        return h + updated[pool.receivers], updated
