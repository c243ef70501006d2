"""Builds a data set shaped like ogbg_molpcba with the real tensorflow-datasets, loads it, and prints what was read."""

import os
import sys
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

import gin_jax


class TinyGraphs(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        tensor = tfds.features.Tensor
        features = {
            "num_nodes": tensor(shape=(None,), dtype=np.int64),
            "edge_index": tensor(shape=(None, 2), dtype=np.int64),
            "node_feat": tensor(shape=(None, 2), dtype=np.float32),
            "edge_feat": tensor(shape=(None, 1), dtype=np.float32),
            "labels": tensor(shape=(2,), dtype=np.float32),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, manager):
        sizes = {"test": [1], "train": [2, 2], "validation": [3]}
        return {split: self._generate_examples(sizes[split]) for split in sizes}

    def _generate_examples(self, sizes):
        for key, size in enumerate(sizes):
            path = {
                "num_nodes": [size],
                "edge_index": np.stack([np.arange(size - 1), np.arange(1, size)], axis=1),
                "node_feat": np.full((size, 2), size, np.float32),
                "edge_feat": np.ones((size - 1, 1), np.float32),
                "labels": np.float32([size % 2, np.nan]),
            }
            yield key, path


graphs = gin_jax.load("tfds:tiny_graphs")
assert graphs.checksum() == gin_jax.load(Path(os.environ["TFDS_DATA_DIR"], "tiny_graphs")).checksum()
assert not {"tensorflow", "torch"} & sys.modules.keys()
parts = [part.tolist() for part in graphs.splits[0]]
print([graphs.n_node.tolist(), graphs.n_edge.tolist(), parts, graphs.node_labels[-2].tolist()])
