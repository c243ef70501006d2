"""The Graph Isomorphism Network (Xu, Hu, Leskovec and Jegelka 2019, https://arxiv.org/abs/1810.00826)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from gin_jax.nn.aggregators import Aggregator, aggregate
from gin_jax.nn.batch import Hop
from gin_jax.nn.declarations import FoldingSpec, get_declaration
from gin_jax.nn.gnn import GNN
from gin_jax.nn.lazy_matrix import Matrix, get_width, to_matrix
from gin_jax.nn.mlp import MLP, Linear, get_input_width
from gin_jax.nn.row_modules import apply_to_rows


class GINConv(nn.Module):
    """h_v ← MLP((1 + ε) · h_v + Σ_{u ∈ N(v)} h_u), the paper's equation 4.1.

    Attributes:
        mlp: An `MLP`, or any function or Flax module from rows to rows. It gets `train` and `weights` or `mask` if its
            signature names them.
        eps: ε, or its initial value if it is trained.
        train_eps: Whether ε is a parameter. A frozen ε is not one, so no optimizer can change it.
        aggregator: What replaces Σ: "sum", "mean", "max", or a function like `segment_sum`.
    """

    mlp: Callable[..., Array]
    eps: float = 0.0
    train_eps: bool = False
    aggregator: str | Aggregator = "sum"
    accepts_lazy_matrix: ClassVar[bool] = True
    edge_features: ClassVar[bool] = False

    @nn.compact
    def __call__(self, h: Matrix, hop: Hop, train: bool = False) -> Float[Array, "rows width"]:
        eps = self.param("eps", lambda _: jnp.float32(self.eps)) if self.train_eps else self.eps
        return apply_to_rows(self.mlp, self.combine(h, hop, eps), hop, train)

    def combine(self, h: Matrix, hop: Hop, eps: float | Array) -> Matrix:
        if self.includes_self:
            return aggregate(self.aggregator, h, hop.add_self_loops())
        return (1 + eps) * hop.centres(h) + aggregate(self.aggregator, h, hop.edges)

    @property
    def includes_self(self) -> bool:
        """With ε fixed at 0, the paper's mean and max run over N(v) ∪ {v}. For a sum, that is equation 4.1."""
        return self.eps == 0 and not self.train_eps

    @nn.nowrap
    def get_folding_spec(self, train: bool) -> FoldingSpec | None:
        aggregation: Any = self.aggregator
        is_exact = aggregation in ("sum", "mean", "max") and get_declaration(self.mlp, "supports_folding")
        return FoldingSpec(1, aggregation, self.includes_self and aggregation != "sum") if is_exact else None


class GINEConv(GINConv):
    """h_v ← MLP((1 + ε) · h_v + Σ_{u ∈ N(v)} ReLU(h_u + W e_uv)), with edge features e (Hu et al. 2020).

    Attributes:
        num_edge_codes: How many integer codes edges can have. If None, `init` takes the largest, plus one.
    """

    num_edge_codes: int | None = None
    edge_features: ClassVar[bool] = True
    get_folding_spec = GINConv.get_folding_spec

    def combine(self, h: Matrix, hop: Hop, eps: float | Array) -> Matrix:
        if hop.edge_features is None:
            raise ValueError("GINEConv needs edge features in `GraphsTuple.edges`")
        e = to_matrix(hop.edge_features, self.num_edge_codes, get_input_width(self, "edge"))
        messages = nn.relu(hop.edges.sent(h) + Linear(get_width(h), name="edge")(e))
        return (1 + eps) * hop.centres(h) + aggregate(self.aggregator, messages, replace(hop.edges, senders=None))


class GIN(GNN):
    """A `GNN` of `GINConv` layers. The defaults are GIN-0; the fields make its ablations, or GINE.

    >>> model = GIN(num_outputs=2)
    >>> variables = model.init(key, graph)
    >>> logits = model.apply(variables, graph, train=False)

    Attributes:
        eps: As in `GINConv`, like `train_eps` and `aggregator`.
        mlp_layers: The depth of each layer's `MLP`.
        edge_features: Use `GINEConv`, with `num_edge_codes`.
    """

    eps: float = 0.0
    train_eps: bool = False
    aggregator: str | Aggregator = "sum"
    mlp_layers: int = 2
    edge_features: bool = False
    num_edge_codes: int | None = None

    def __post_init__(self) -> None:
        if self.layer is not None:
            raise TypeError("GIN builds its own layers; for others, use GNN(layer=...)")
        super().__post_init__()

    @nn.nowrap
    def make_layer(self, width: int) -> nn.Module:
        fields = (MLP(width, self.mlp_layers), self.eps, self.train_eps, self.aggregator)
        return GINEConv(*fields, self.num_edge_codes) if self.edge_features else GINConv(*fields)
