"""A model's inputs as the colours that refinement starts from."""

from collections.abc import Iterator

import numpy as np

from gin_jax.graphs.collection import Graphs, Indices
from gin_jax.graphs.encoding import ColumnEncoder, Encoder, Inputs, fit_weight_scale
from gin_jax.graphs.features import FeatureConfig, Features
from gin_jax.wl.multisets import Aggregation, factorize_rows
from gin_jax.wl.refinement import Colouring, Neighbours, refine


class UniqueFeatures:
    """Nodes with equal features share a colour, and edges with equal features and weights share a kind."""

    def __init__(self, graphs: Graphs, config: FeatureConfig) -> None:
        self.graphs, self.config = graphs, config
        nodes, edges, weights = config.nodes(graphs), config.edges(graphs), config.weights(graphs)
        self.colouring = Colouring(*factorize_rows(*nodes))
        self.distinct_nodes = nodes.take(self.colouring.representatives)
        self.edge_type_ids, firsts = None, np.arange(0)
        if config.edge_features or config.edge_weights:
            self.edge_type_ids, firsts = factorize_rows(*edges, weights)
        self.distinct_edges, self._distinct_weights = edges.take(firsts), weights[firsts]

    def refine(
        self, aggregation: Aggregation = "sum", include_self: bool = False
    ) -> Iterator[tuple[Colouring, Neighbours]]:
        return refine(self.graphs, self.colouring, self.edge_type_ids, aggregation, include_self)

    def fit_encoder(self, chosen: Indices) -> Encoder:
        """`Encoder.fit` on some of the graphs, without computing their features again."""
        graphs, picked = self.graphs, np.zeros(len(self.graphs), bool)
        picked[chosen] = True
        colours, kinds = self.colouring.colours[np.repeat(picked, graphs.n_node)], np.arange(0)
        if self.edge_type_ids is not None:
            kinds = self.edge_type_ids[np.repeat(picked, graphs.n_edge)]
        coders = _fit(self.distinct_nodes, colours), _fit(self.distinct_edges, kinds)
        return Encoder(self.config, *coders, fit_weight_scale(self.config, self._distinct_weights[kinds]))

    def encode(self, encoder: Encoder) -> tuple[Inputs, Inputs]:
        """The inputs for each colour, and for each kind of edge."""
        return encoder.encode_nodes(self.distinct_nodes), encoder.encode_edges(
            self.distinct_edges, self._distinct_weights
        )


def _fit(distinct: Features, occurring: Indices) -> ColumnEncoder:
    """A vocabulary needs each label once, but a scale needs each attribute as often as it occurs."""
    labels = distinct.labels[np.flatnonzero(np.bincount(occurring))]
    return ColumnEncoder.fit(Features(labels, distinct.attributes[occurring]))
