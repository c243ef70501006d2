"""The two older layers that the GIN paper analyses, as it writes them (its equations 2.2 and 2.3)."""

from typing import ClassVar

import flax.linen as nn
from jaxtyping import Array, Float

from gin_jax.nn.aggregators import aggregate
from gin_jax.nn.batch import Hop
from gin_jax.nn.declarations import FoldingSpec
from gin_jax.nn.lazy_matrix import Matrix
from gin_jax.nn.mlp import Linear


class GCNConv(nn.Module):
    """h_v ← ReLU(W · mean of h_u over N(v) ∪ {v})."""

    width: int
    accepts_lazy_matrix: ClassVar[bool] = True
    edge_features: ClassVar[bool] = False

    @nn.compact
    def __call__(self, h: Matrix, hop: Hop, train: bool = False) -> Float[Array, "rows width"]:
        mean = aggregate("mean", h, hop.add_self_loops())
        return nn.relu(Linear(self.width, use_bias=False, name="linear")(mean))

    def get_folding_spec(self, train: bool) -> FoldingSpec:
        return FoldingSpec(aggregation="mean", include_self=True)


class SAGEConv(nn.Module):
    """h_v ← W′ · [h_v ‖ max of ReLU(W h_u) over N(v)]. W′ is kept as its two blocks."""

    width: int
    accepts_lazy_matrix: ClassVar[bool] = True
    edge_features: ClassVar[bool] = False

    @nn.compact
    def __call__(self, h: Matrix, hop: Hop, train: bool = False) -> Float[Array, "rows width"]:
        def linear(name: str) -> Linear:
            return Linear(self.width, use_bias=False, name=name)

        pooled = aggregate("max", nn.relu(linear("message")(h)), hop.edges)
        return linear("centre")(hop.centres(h)) + linear("neighbours")(pooled)

    def get_folding_spec(self, train: bool) -> FoldingSpec:
        return FoldingSpec(aggregation="max")
