"""From features to a model's inputs, by the vocabularies and scales of the training graphs."""

import contextlib
import dataclasses
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.conversion import as_graphs
from gin_jax.graphs.features import FeatureConfig, Features, choose_features
from gin_jax.graphs.options import FeatureKind
from gin_jax.graphs.task import Task

# `GraphsTuple.nodes` or `.edges`: "codes", each the index of a 1 in a one-hot row that is never built; real
# "attributes"; and for edges perhaps "weights".
Inputs = dict[str, np.ndarray]
UNSEEN = -1


@dataclasses.dataclass(frozen=True, eq=False)
class ColumnEncoder:
    """A vocabulary for each column of labels, and a centre and scale for each column of attributes."""

    vocabularies: tuple[np.ndarray, ...]
    centre: Float[np.ndarray, " attributes"]
    scale: Float[np.ndarray, " attributes"]

    @classmethod
    def fit(cls, features: Features) -> Self:
        if not len(features.labels) and features.labels.shape[1] + features.attributes.shape[1]:
            raise InputError("the training graphs have no nodes, or no edges for their edge features")
        centre, scale = np.array([_fit_standardization(column) for column in features.attributes.T]).reshape(-1, 2).T
        return cls(tuple(np.unique(column) for column in features.labels.T), centre, scale)

    @property
    def num_codes(self) -> int:
        return sum(map(len, self.vocabularies))

    def encode(self, features: Features, *, nearest: bool = False) -> Inputs:
        expected = (len(self.vocabularies), len(self.scale))
        if not len(features.labels):
            features = Features(np.zeros((0, expected[0]), int), np.zeros((0, expected[1])))
        if (found := (features.labels.shape[1], features.attributes.shape[1])) != expected:
            raise InputError(
                f"the model was trained on (label, attribute) columns {expected}, but the data has {found}"
            )
        codes = np.empty(features.labels.shape, np.int32)
        first_code = 0
        for column, vocabulary in enumerate(self.vocabularies):
            indices = (_find_nearest if nearest else _find_exact)(vocabulary, features.labels[:, column])
            codes[:, column] = np.where(indices == UNSEEN, UNSEEN, indices + first_code)
            first_code += len(vocabulary)
        with np.errstate(over="ignore"):  # The prediction for that graph is then reported as not finite.
            attributes = ((features.attributes - self.centre) / self.scale).astype(np.float32)
        return {"codes": codes, "attributes": attributes}

    def to_json(self) -> dict[str, Any]:
        vocabularies = [vocabulary.tolist() for vocabulary in self.vocabularies]
        return {"vocabularies": vocabularies, "centre": self.centre.tolist(), "scale": self.scale.tolist()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(tuple(map(np.array, stored["vocabularies"])), np.array(stored["centre"]), np.array(stored["scale"]))


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder:
    """`encoder(graphs)` gives the model's node inputs, and `encoder.edges(graphs)` its edge inputs.

    A label that was not seen in training adds nothing to the input. A degree that was not seen counts as the nearest
    one that was. Attributes are standardised, except for columns that hold only 0 and 1. Edge weights are divided
    by `weight_scale`, their mean magnitude in training, so their unit does not matter. `task` is that of the
    training graphs, if their targets leave no doubt; a `GraphLoader` encodes targets by it.
    """

    config: FeatureConfig
    node_encoder: ColumnEncoder
    edge_encoder: ColumnEncoder
    weight_scale: float = 1.0
    task: Task | None = None

    @classmethod
    def fit(cls, graphs: Any, features: FeatureKind = "auto", **options: Any) -> Self:
        """Fit vocabularies and scales on training graphs.

        Args:
            graphs: Anything that `as_graphs` takes.
            features: The node features, as in `FeatureConfig`.
            **options: The other fields of `FeatureConfig`, such as `edge_features` and `walks`.

        Returns:
            The fitted encoder.

        Raises:
            InputError: The graphs lack the requested features.
        """
        graphs, task = as_graphs(graphs), None
        with contextlib.suppress(InputError):
            task = Task.infer(graphs)
        config = FeatureConfig(choose_features(graphs, features), **options)
        nodes, edges = ColumnEncoder.fit(config.nodes(graphs)), ColumnEncoder.fit(config.edges(graphs))
        return cls(config, nodes, edges, fit_weight_scale(config, config.weights(graphs)), task)

    @property
    def num_codes(self) -> int:
        return self.node_encoder.num_codes

    def __call__(self, graphs: Graphs) -> Inputs:
        return self.encode_nodes(self.config.nodes(graphs))

    def edges(self, graphs: Graphs) -> Inputs:
        return self.encode_edges(self.config.edges(graphs), self.config.weights(graphs))

    def create_example_inputs(self) -> tuple[Inputs, Inputs]:
        """Return the inputs of one node and one edge that have the largest codes, to initialize a model."""

        def create(encoder: ColumnEncoder) -> Inputs:
            codes = np.full((1, len(encoder.vocabularies)), encoder.num_codes - 1, np.int32)
            return {"codes": codes, "attributes": np.zeros((1, len(encoder.scale)), np.float32)}

        edges = create(self.edge_encoder) if self.config.edge_features else {}
        return create(self.node_encoder), edges | (
            {"weights": np.ones(1, np.float32)} if self.config.edge_weights else {}
        )

    def encode_nodes(self, features: Features) -> Inputs:
        return self.node_encoder.encode(features, nearest=self.config.features == "degree")

    def encode_edges(self, features: Features, weights: Float[np.ndarray, "edges 0_or_1"]) -> Inputs:
        inputs = self.edge_encoder.encode(features) if self.config.edge_features else {}
        return inputs | ({"weights": weights[:, 0] / np.float32(self.weight_scale)} if self.config.edge_weights else {})


def fit_weight_scale(config: FeatureConfig, weights: Float[np.ndarray, "edges 0_or_1"]) -> float:
    """Tiny weights would put the variance under batch norm's epsilon, where it amplifies the running mean's lag."""
    magnitudes = np.abs(weights[weights != 0])
    return float(magnitudes.mean(dtype=np.float64)) if config.scale_weights and len(magnitudes) else 1.0


def _fit_standardization(column: Float[np.ndarray, " rows"]) -> tuple[float, float]:
    if np.isin(column, (0, 1)).all():
        return 0, 1
    if (column == column[0]).all():
        return 0, abs(float(column[0]))  # It becomes ±1, not 0: as the only input, it must let a sum count neighbours.
    return float(column.mean(dtype=np.float64)), float(column.std(dtype=np.float64))


def _find_exact(vocabulary: np.ndarray, values: np.ndarray) -> Int[np.ndarray, " rows"]:
    if (vocabulary.dtype.kind == "U") != (values.dtype.kind == "U"):  # The label 6 and the label "6" are one label.
        vocabulary, values = vocabulary.astype(str), values.astype(str)
    order = np.argsort(vocabulary)
    indices = order[np.searchsorted(vocabulary, values, sorter=order).clip(max=len(vocabulary) - 1)]
    return np.where(vocabulary[indices] == values, indices, UNSEEN)


def _find_nearest(vocabulary: np.ndarray, values: np.ndarray) -> Int[np.ndarray, " rows"]:
    return np.searchsorted((vocabulary[:-1] + vocabulary[1:]) / 2, values)
