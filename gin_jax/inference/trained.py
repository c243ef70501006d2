"""A trained model with all that it needs to predict."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from gin_jax.batching.source import BatchSource
from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs, Indices
from gin_jax.graphs.conversion import as_graphs
from gin_jax.graphs.encoding import Encoder
from gin_jax.graphs.options import ColumnRole
from gin_jax.graphs.task import Scores, Task
from gin_jax.inference.predictor import NODE_METHODS, Predictor, Shapes
from gin_jax.inference.unseen import UnseenLabelCounter
from gin_jax.nn.modules import Model, Variables
from gin_jax.wl.inputs import UniqueFeatures

_PART_SIZE = 2**19
_REUSED_READ_OPTIONS = ("multigraph", "directed", "keep_na", "label_form", "graphml_defaults")


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedModel:
    """A module with its variables, and all that it needs to predict. The methods take anything that `as_graphs` does.

    Attributes:
        model: The Flax module.
        task: What it predicts, with the class names or the target scale.
        encoder: The encoder of its inputs.
        members: The variables of each model of the ensemble; usually there is one.
        columns: The role of each column of the training data.
        settings: How the training data was read and, from the command line, all other settings.
    """

    model: Model
    task: Task
    encoder: Encoder
    members: tuple[Variables, ...]
    columns: tuple[ColumnRole, ...] = ()
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def variables(self) -> Variables:
        """The variables for `model.apply`. An ensemble has `members` instead."""
        if len(self.members) > 1:
            raise ValueError(f"this is an ensemble of {len(self.members)}: use members[index]")
        return self.members[0]

    @property
    def read_options(self) -> dict[str, Any]:
        """The keyword arguments with which `gin_jax.load` reads new data as the training data was read."""
        options = {name: self.settings[name] for name in _REUSED_READ_OPTIONS if name in self.settings}
        keep_salts, chirality = self.settings.get("keep_salts"), self.settings.get("chirality")
        # A model that was not trained on SMILES has OGB's features, if it has those of molecules at all.
        has_written_tags = keep_salts is None or chirality == "written"
        return options | {
            "task": "regression" if self.task.kind == "regression" else "classification",
            "keep_salts": keep_salts is not False,
            "chirality": "canonical" if has_written_tags else chirality,
            "columns": list_input_columns(self.encoder, self.columns),
        }

    def prepare_graphs(self, graphs: Any) -> Graphs:
        """Convert graphs as the training graphs were, with the same columns, labels and treatment of salts.

        Args:
            graphs: Anything that `as_graphs` takes.

        Returns:
            The collection that the other methods work on.

        Raises:
            InputError: A column that the model needs is missing.
        """
        return as_graphs(graphs, **self.read_options)

    def predict(self, graphs: Any) -> np.ndarray:
        """A prediction for each graph, in the labels or units that the model was trained on.

        Args:
            graphs: Anything that `as_graphs` takes.

        Returns:
            The predictions; with several targets, a column for each.

        Raises:
            InputError: As for `scores`, or a graph's outputs are not finite.
        """
        return self.task.decode_predictions(check_finite(self.scores(graphs)))

    def scores(self, graphs: Any) -> Scores:
        """Class probabilities, or for regression the values. They are NaN for a graph whose outputs overflow.

        Args:
            graphs: Anything that `as_graphs` takes.

        Returns:
            A row for each graph, averaged over the ensemble.

        Raises:
            InputError: The graphs lack a feature that the model needs, or none of their labels is known.
        """
        return self.member_scores(graphs).mean(axis=0)

    def member_scores(self, graphs: Any, shapes: Shapes | None = None) -> Float[np.ndarray, "members graphs outputs"]:
        """Return each member's `scores`. Calls that pass the same `shapes` dictionary share compilations.

        Args:
            graphs: Anything that `as_graphs` takes.
            shapes: Padded sizes to reuse; it is updated in place.

        Returns:
            The scores, with the members on the first axis.

        Raises:
            InputError: The graphs lack a feature that the model needs, or none of their labels is known.
        """
        return np.stack([self.task.scores(outputs) for outputs in self._apply_method(graphs, "__call__", shapes)])

    def embed_graphs(self, graphs: Any) -> Float[np.ndarray, "graphs members*rounds*width"]:
        """Return a row for each graph: the readouts of rounds 1 to K, for each member.

        Args:
            graphs: Anything that `as_graphs` takes.

        Returns:
            The graph embeddings.

        Raises:
            InputError: The graphs lack a feature that the model needs, or none of their labels is known.
        """
        return np.hstack(self._apply_method(graphs, "embed_graphs"))

    def embed_nodes(self, graphs: Any) -> Float[np.ndarray, "nodes members*width"]:
        """A row for each node, in input order: `graphs.node_starts` says where each graph begins.

        Args:
            graphs: Anything that `as_graphs` takes.

        Returns:
            The states after the last round.

        Raises:
            InputError: The graphs lack a feature that the model needs, or none of their labels is known.
        """
        return np.hstack(self._apply_method(graphs, "embed_nodes"))

    def node_shares(self, graphs: Any) -> Float[np.ndarray, "nodes outputs"]:
        """Each node's part in its graph's logits (averaged over an ensemble), or in its predicted values.

        Args:
            graphs: Anything that `as_graphs` takes.

        Returns:
            A row for each node, in input order.

        Raises:
            InputError: The readout is a max, or as for `scores`.
        """
        if getattr(self.model, "readout", None) == "max":
            raise InputError("a max readout does not split into a share for each node")
        graphs = self.prepare_graphs(graphs)
        shares = np.array(self._apply_method(graphs, "node_shares"), np.float64).sum(axis=0) / len(self.members)
        return shares * self.task.scale + self.task.centre / np.repeat(graphs.n_node, graphs.n_node)[:, None]

    def _apply_method(self, graphs: Any, method: str, shapes: Shapes | None = None) -> list[np.ndarray]:
        graphs = self.prepare_graphs(graphs)
        if graphs.rejected is not None and graphs.rejected.any():
            raise InputError(f"graph {graphs.rejected.argmax()} was rejected when read; use graphs[~graphs.rejected]")
        fold = self.settings.get("batching") != "plain" and method not in NODE_METHODS
        members, shapes = jax.device_put(self.members), {} if shapes is None else shapes
        outputs, unseen_labels = [], UnseenLabelCounter(self.encoder)
        # A part at a time: memory stays flat, and refinement stays in the cache.
        for part in graphs.parts(_PART_SIZE):
            source = BatchSource(UniqueFeatures(part, self.encoder.config), self.model, train=False, fold=fold)
            unseen_labels.update(source.features)
            predictor = Predictor(self.model, source, [np.arange(len(part))], method, shapes)
            table = jax.device_put(source.create_input_table(self.encoder))
            outputs.append([predictor(variables, table) for variables in members])
        unseen_labels.report()
        return [np.concatenate(of_member) for of_member in zip(*outputs, strict=True)]

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write `model.json` and `model.safetensors`, for `load_model`."""
        from gin_jax.inference.serialization import save_model

        save_model(self, directory)


def check_finite(scores: Scores, graph_indices: Indices | None = None) -> Scores:
    """Return `scores`, or raise if a graph has no prediction."""
    if len(rows := np.flatnonzero(~np.isfinite(scores).all(axis=1))):
        index = rows[0] if graph_indices is None else graph_indices[rows[0]]
        raise InputError(
            f"the outputs for {len(rows)} graphs, first graph {index}, are not finite: "
            "a feature may be far outside the training range"
        )
    return scores


def list_input_columns(encoder: Encoder, columns: Sequence[ColumnRole]) -> tuple[ColumnRole, ...]:
    """Return the columns that a model reads. A field whose columns had no names gets one unnamed entry."""
    config = encoder.config
    is_used = {
        "node_labels": "label" in config.features,
        "node_attributes": "attributes" in config.features,
        "edge_labels": bool(encoder.edge_encoder.vocabularies),
        "edge_attributes": bool(len(encoder.edge_encoder.scale)),
        "edge_weights": config.edge_weights,
    }
    inputs = [role for role in columns if role.role == "structure" or is_used.get(role.field or "")]
    unnamed = [field for field in is_used if is_used[field] and all(role.field != field for role in inputs)]
    return (
        *inputs,
        *(
            ColumnRole("", "feature", "nodes" if field.startswith("node") else "edges", field=field)
            for field in unnamed
        ),
    )
