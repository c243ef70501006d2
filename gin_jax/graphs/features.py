"""What a model is told about each node and edge."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.options import FeatureKind
from gin_jax.graphs.structure import compute_return_probabilities, count_cycles


class Features(NamedTuple):
    """Values as they stand in the data, a row for each node or edge. Either array can have no columns."""

    labels: Shaped[np.ndarray, "rows _"]
    attributes: Float[np.ndarray, "rows _"]

    def take(self, rows: Int[np.ndarray, " chosen"]) -> Features:
        return Features(self.labels[rows], self.attributes[rows])


def choose_features(graphs: Graphs, kind: FeatureKind = "auto") -> FeatureKind:
    """Settle `auto`: labels and attributes where there are any, else degree. One label for all counts as none."""
    if kind != "auto":
        return kind
    labelled = has_distinct_rows(graphs.node_labels)
    if graphs.node_attributes is not None:
        return "label+attributes" if labelled else "attributes"
    return "label" if labelled else "degree"


def has_distinct_rows(table: np.ndarray | None) -> bool:
    return table is not None and bool((table != table[:1]).any())


@dataclasses.dataclass(frozen=True)
class FeatureConfig:
    """Which features a model gets.

    Attributes:
        features: The node features: "auto", "label", "degree", "constant", "attributes" or "label+attributes".
        walks: Add random-walk return probabilities for up to this many steps.
        cycles: Add counts of the cycles through each node, up to this length.
        edge_features: Encode edge labels and attributes.
        edge_weights: Multiply messages by edge weights.
        degree_bins: Bin degrees from 8 up.
        scale_weights: Divide edge weights by their mean magnitude in training.
    """

    features: FeatureKind = "auto"
    walks: int = 0
    cycles: int = 0
    edge_features: bool = False
    edge_weights: bool = False
    degree_bins: bool = False
    scale_weights: bool = True

    def nodes(self, graphs: Graphs) -> Features:
        kind = choose_features(graphs, self.features)
        labels = np.zeros((graphs.num_nodes, int(kind == "constant")), np.int64)
        attributes = [np.zeros((graphs.num_nodes, 0))]
        if kind == "degree":
            labels = (_bin_degrees(graphs.degrees) if self.degree_bins else graphs.degrees)[:, None]
        if "label" in kind:
            labels = _get_required_field(graphs, "node_labels")
        if "attributes" in kind:
            attributes.append(_get_required_field(graphs, "node_attributes"))
        if self.walks:
            attributes.append(compute_return_probabilities(graphs, self.walks))
        if self.cycles:
            attributes.append(np.log1p(count_cycles(graphs, self.cycles)))
        return Features(labels, np.hstack(attributes, dtype=np.float32))

    def edges(self, graphs: Graphs) -> Features:
        labels, attributes = np.zeros((graphs.num_edges, 0), np.int64), np.zeros((graphs.num_edges, 0), np.float32)
        if not self.edge_features:
            return Features(labels, attributes)
        if graphs.edge_labels is not None:
            labels = graphs.edge_labels
        elif graphs.edge_attributes is None and graphs.num_edges:
            raise InputError(f"{graphs.name} has no edge labels or attributes, which the model needs")
        return Features(labels, attributes if graphs.edge_attributes is None else graphs.edge_attributes)

    def weights(self, graphs: Graphs) -> Float[np.ndarray, "edges 0_or_1"]:
        """An edge without a weight has weight 1."""
        if self.edge_weights and graphs.edge_weights is not None:
            return graphs.edge_weights
        return np.ones((graphs.num_edges, int(self.edge_weights)), np.float32)


def _bin_degrees(degrees: Int[np.ndarray, " nodes"]) -> Int[np.ndarray, " nodes"]:
    """A hub's exact degree is so rare that it names the graph, and a model memorises it."""
    _, bits = np.frexp(degrees**2)
    return np.where(degrees < 8, degrees, bits + 1)


def _get_required_field(graphs: Graphs, field: str) -> np.ndarray:
    if (values := getattr(graphs, field)) is None:
        raise InputError(f"{graphs.name} has no {field.replace('_', ' ')}, which the model needs")
    return values
