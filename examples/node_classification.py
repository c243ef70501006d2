"""Node classification on the backbone: find each node's community from noisy features and a few labels."""

from typing import Any

import flax.linen as nn
import jax
import networkx as nx
import numpy as np
import optax

import gin_jax
from gin_jax.nn import MLP, Backbone, GINConv


class NodeClassifier(nn.Module):
    @nn.compact
    def __call__(self, graph: Any, train: bool) -> jax.Array:
        backbone = Backbone(lambda width: GINConv(MLP(width)), rounds=2, width=16)
        # The batch is one graph, without padding.
        return nn.Dense(3)(backbone(graph, train, graph_mask=np.ones(1, bool)))


rng, labels = np.random.default_rng(0), np.arange(300) // 100
features = np.float32(np.eye(3)[labels] + rng.normal(size=(300, 3)))
graph = gin_jax.to_graphs_tuple(gin_jax.as_graphs(nx.planted_partition_graph(3, 100, 0.1, 0.005, seed=0)), features)
is_train = rng.random(300) < 0.3
model, optimizer = NodeClassifier(), optax.adam(0.01)


def compute_loss(params: Any, stats: Any) -> tuple[jax.Array, Any]:
    logits, stats = model.apply({"params": params} | stats, graph, train=True, mutable="batch_stats")
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(where=is_train), stats


@jax.jit
def train_step(params: Any, stats: Any, opt_state: Any) -> tuple[Any, Any, Any]:
    gradients, stats = jax.grad(compute_loss, has_aux=True)(params, stats)
    updates, opt_state = optimizer.update(gradients, opt_state)
    return optax.apply_updates(params, updates), stats, opt_state


stats = jax.jit(model.init, static_argnums=2)(jax.random.key(0), graph, False)
params = stats.pop("params")
opt_state = optimizer.init(params)
for _ in range(60):
    params, stats, opt_state = train_step(params, stats, opt_state)
predictions = model.apply({"params": params} | stats, graph, train=False).argmax(axis=1)
print(f"test accuracy {np.mean(predictions == labels, where=~is_train):.2f}")
