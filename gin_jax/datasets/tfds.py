"""Data sets of tensorflow-datasets that are shaped like `ogbg_molpcba`. TensorFlow itself is not needed."""

from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from gin_jax.datasets.ogb import get_ogb_metric
from gin_jax.errors import InputError
from gin_jax.extras import import_extra
from gin_jax.graphs.collection import Graphs, Split, compute_offsets, from_edges

PREFIX = "tfds:"
INFO_FILE = "dataset_info.json"


def read_tfds(source: str | Path, multigraph: bool, directed: bool) -> Graphs:
    """`source` is a builder's name, which is downloaded and prepared if need be, or a prepared directory."""
    if isinstance(source, Path) and any(source.glob("*.tfrecord*")):
        raise InputError(
            f"{source}: this tensorflow-datasets directory is in the TFRecord format, which needs TensorFlow; "
            'prepare it with file_format="array_record", or pass --data tfds:NAME'
        )
    tfds = import_extra("tensorflow_datasets", "tfds")
    # Otherwise an unknown name makes it fetch the index of community data sets.
    tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
    try:
        if isinstance(source, Path):
            builder = tfds.builder_from_directory(source)
        else:
            builder = tfds.builder(source, file_format="array_record")
            builder.download_and_prepare()
        parts = {name: builder.as_data_source(name) for name in builder.info.splits}
    except Exception as error:  # The library's errors share no base class.
        raise InputError(f"{source}: tensorflow-datasets failed: {str(error).partition(chr(10))[0]}") from error
    if not {"num_nodes", "edge_index"} <= set(builder.info.features):
        raise InputError(f"{source}: its examples need the features num_nodes and edge_index")

    order = sorted(parts, key=lambda name: (name != "train", name != "validation", name))
    columns: dict[str, list[np.ndarray]] = {name: [] for name in builder.info.features}
    for name in order:
        for example in tqdm(parts[name], desc=name, unit=" graphs", delay=3, leave=False):
            for feature, values in example.items():
                columns[feature].append(values)
    n_node = np.array([np.sum(count) for count in columns["num_nodes"]], int)
    n_edge = np.array([len(edges) for edges in columns["edge_index"]], int)
    pairs = np.concatenate(columns["edge_index"]).reshape(-1, 2).astype(np.int64)
    if ((pairs < 0) | (pairs >= np.repeat(n_node, n_edge)[:, None])).any():
        raise InputError(f"{source}: edge_index names a node that its graph does not have")
    pairs += np.repeat(compute_offsets(n_node)[:-1], n_edge)[:, None]

    fields: dict[str, Any] = {"default_metric": get_ogb_metric(builder.name)}
    if unused := columns.keys() - {"num_nodes", "num_edges", "edge_index", "node_feat", "edge_feat", "labels"}:
        fields["notes"] = (f"ignored: {', '.join(sorted(unused))} (not a feature of ogbg_molpcba)",)
    for subject in ("node", "edge"):
        if f"{subject}_feat" in columns:
            table = np.concatenate(columns[f"{subject}_feat"])
            real = (table % 1).any()  # ogbg_molpcba keeps its integer codes as floats.
            fields[f"{subject}_{'attributes' if real else 'labels'}"] = table.astype(np.float32 if real else np.int32)
    if "labels" in columns:
        targets = np.array(columns["labels"]).reshape(len(n_node), -1)
        fields["targets"] = targets[:, 0] if targets.shape[1] == 1 else targets
    starts = compute_offsets(np.array([len(parts[name]) for name in order]))
    indices = {name: np.arange(starts[index], starts[index + 1]) for index, name in enumerate(order)}
    if "train" in parts and len(parts) > 1:
        fields["splits"] = (Split(*(indices.get(name, np.arange(0)) for name in Split._fields)),)
    return from_edges(n_node, *pairs.T, multigraph=multigraph, undirected=not directed, name=builder.name, **fields)
