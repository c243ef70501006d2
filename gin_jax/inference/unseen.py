"""Counting the labels that a model did not see in training."""

import logging
from collections import Counter

import numpy as np

from gin_jax.errors import InputError
from gin_jax.graphs.encoding import UNSEEN, Encoder
from gin_jax.graphs.molecules import ATOM_FEATURES
from gin_jax.wl.inputs import UniqueFeatures

log = logging.getLogger(__name__)

_MAX_EXAMPLES = 5


class UnseenLabelCounter:
    """Accumulates over the chunks of one collection."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._label_counts = Counter[str]()
        self._graph_counts = Counter[str]()
        self._unseen = {"node": Counter[str](), "edge": Counter[str]()}

    def update(self, features: UniqueFeatures) -> None:
        graphs = features.graphs
        node_inputs, edge_inputs = features.encode(self._encoder)
        for subject, inputs, distinct, row_ids, sizes in (
            ("node", node_inputs, features.distinct_nodes, features.colouring.colours, graphs.n_node),
            ("edge", edge_inputs, features.distinct_edges, features.edge_type_ids, graphs.n_edge),
        ):
            if "codes" not in inputs or row_ids is None:
                continue
            is_unseen = inputs["codes"] == UNSEEN
            self._label_counts[subject] += len(row_ids) * is_unseen.shape[1]
            if not is_unseen.any():
                continue
            graph_indices = np.repeat(np.arange(len(graphs)), sizes)
            self._graph_counts[subject] += len(np.unique(graph_indices[is_unseen.any(axis=1)[row_ids]]))
            row_counts = np.bincount(row_ids)
            for row, column in np.argwhere(is_unseen):
                is_atom_feature = graphs.molecules and subject == "node" and column < len(ATOM_FEATURES)
                label = distinct.labels[row, column].item()
                self._unseen[subject][_format_atom_feature(column, label) if is_atom_feature else repr(label)] += (
                    row_counts[row]
                )

    def report(self) -> None:
        """Log the counts.

        Raises:
            InputError: No node label, or no edge label, was seen in training.
        """
        for subject, unseen in self._unseen.items():
            if not unseen:
                continue
            examples = ", ".join(label for label, _ in unseen.most_common(_MAX_EXAMPLES))
            if unseen.total() == self._label_counts[subject]:
                encoder = self._encoder.node_encoder if subject == "node" else self._encoder.edge_encoder
                known = ", ".join(map(repr, encoder.vocabularies[0][:_MAX_EXAMPLES].tolist()))
                raise InputError(f"no {subject} label was seen in training: the data has {examples}, the model {known}")
            counts = (unseen.total(), self._label_counts[subject], subject, self._graph_counts[subject])
            log.warning(
                "%d of %d %s labels, in %d graphs, are unseen in training and add nothing: %s", *counts, examples
            )


def _format_atom_feature(column: int, code: int | str) -> str:
    return f"element {int(code) + 1}" if column == 0 else f"a new {ATOM_FEATURES[column]}"
