"""PyTorch Geometric's `Data` objects, read by their attributes, so that PyTorch is not imported."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from gin_jax.errors import InputError

_NODE_KEYS = ("x", "pos", "z")
_EDGE_KEYS = {"edge_attr": "edge_attr", "edge_type": "edge_type", "edge_weight": "weights"}
_OTHER_KNOWN_KEYS = ("edge_index", "num_nodes", "y")


def is_pyg_data(item: Any) -> bool:
    # A PyG data set has these attributes too, but also `indices`.
    return hasattr(item, "num_nodes") and not hasattr(item, "indices") and getattr(item, "edge_index", None) is not None


def to_tuple_fields(data: Any) -> SimpleNamespace:
    """Return the fields of a `GraphsTuple`. Unknown attributes become globals, which are reported as ignored."""
    edge_index = _to_array(data.edge_index)
    if edge_index.size and (edge_index.ndim != 2 or len(edge_index) != 2):
        raise InputError(f"edge_index must have shape (2, edges), not {edge_index.shape}")
    senders, receivers = edge_index.reshape(2, -1)
    nodes = {key: _to_array(values) for key in _NODE_KEYS if (values := getattr(data, key, None)) is not None}
    edges = {
        name: _to_array(values) for key, name in _EDGE_KEYS.items() if (values := getattr(data, key, None)) is not None
    }
    keys = data.keys() if hasattr(data, "keys") else ()
    unknown = {key: np.zeros(1) for key in keys if key not in (*_NODE_KEYS, *_EDGE_KEYS, *_OTHER_KNOWN_KEYS)}
    n_node = np.array([data.num_nodes])
    return SimpleNamespace(
        nodes=nodes, edges=edges, senders=senders, receivers=receivers, globals=unknown, n_node=n_node
    )


def extract_pyg_targets(items: Sequence[Any]) -> np.ndarray | None:
    """Return `y` if it describes whole graphs: a scalar, or one row, or a vector that does not have a node's length."""
    if any(getattr(data, "y", None) is None for data in items):
        return None
    rows = [_to_array(data.y) for data in items]
    is_node_level = all(row.shape[:1] == (data.num_nodes,) for row, data in zip(rows, items, strict=True))
    if len({row.size for row in rows}) > 1 or (is_node_level and len(rows[0]) > 1):
        return None
    targets = np.stack([row.ravel() for row in rows])
    return targets[:, 0] if targets.shape[1] == 1 else targets


def _to_array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu().numpy() if hasattr(values, "detach") else values)
