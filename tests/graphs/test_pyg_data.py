from types import SimpleNamespace

import numpy as np
from helpers import get_roles

from gin_jax import as_graphs


class FakeTensor:
    def __init__(self, values):
        self.detach = self.cpu = lambda: self
        self.numpy = lambda: np.array(values)


def make_data(**fields):
    tensors = {name: FakeTensor(values) for name, values in fields.items()}
    return SimpleNamespace(num_nodes=2, edge_index=FakeTensor([[0, 1], [1, 0]]), keys=lambda: list(fields), **tensors)


def test_features_and_targets_are_read_and_other_keys_reported():
    graphs = as_graphs([make_data(x=[[0.5], [1.5]], edge_attr=[3, 3], y=[label], energy=[1]) for label in (4, 7)])
    assert (graphs.node_attributes.ravel().tolist(), graphs.edge_labels.ravel().tolist()) == ([0.5, 1.5] * 2, [3] * 4)
    assert (graphs.targets.tolist(), graphs.degrees.tolist()) == ([4, 7], [1] * 4)
    assert get_roles(graphs)["globals.energy"] == "ignored"


def test_node_level_y_is_not_target():
    assert as_graphs(make_data(y=[0, 1])).targets is None
