"""Plain facts about a collection."""

from typing import Any

import numpy as np

from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.features import choose_features
from gin_jax.graphs.options import FeatureKind
from gin_jax.graphs.task import Task


def summarize_graphs(graphs: Graphs, task: Task | None, features: FeatureKind = "auto") -> dict[str, Any]:
    def distinct(labels: np.ndarray | None) -> list[int]:
        return [] if labels is None else [len(np.unique(column)) for column in labels.T]

    def columns(attributes: np.ndarray | None) -> int:
        return 0 if attributes is None else attributes.shape[1]

    linked = np.zeros(graphs.num_nodes, bool)
    linked[graphs.senders] = True
    return {
        "name": graphs.name,
        "graphs": len(graphs),
        "nodes": graphs.num_nodes,
        "edges": graphs.num_edges,
        **_about_targets(graphs, task),
        "directed": graphs.directed,
        "largest_graph": int(graphs.n_node.max()),
        "largest_degree": int(graphs.degrees.max(initial=0)),
        "rejected": 0 if graphs.rejected is None else int(graphs.rejected.sum()),
        "empty_graphs": int((graphs.n_node == 0).sum()),
        "isolated_nodes": int((~linked & (graphs.degrees == 0)).sum()),
        "self_loops": int((graphs.senders == graphs.receivers).sum()),
        "repeats_dropped": graphs.repeats_dropped,
        "node_labels": distinct(graphs.node_labels),
        "node_attributes": columns(graphs.node_attributes),
        "edge_labels": distinct(graphs.edge_labels),
        "edge_attributes": columns(graphs.edge_attributes),
        "features": choose_features(graphs, features),
        "checksum": graphs.checksum(),
    }


def _about_targets(graphs: Graphs, task: Task | None) -> dict[str, Any]:
    if graphs.targets is None or task is None:
        return {"task": None, "classes": 0}
    facts: dict[str, Any] = {"task": task.kind, "classes": len(task.classes)}
    if task.positive_class is not None:
        facts["positive_class"] = task.positive_class
    if task.is_single_label:
        encoded_targets = task.encode(graphs.targets)
        sizes = np.bincount(encoded_targets[task.labelled(encoded_targets)])
        facts["class_sizes"] = dict(zip(map(str, task.classes), sizes.tolist(), strict=True))
    return facts
