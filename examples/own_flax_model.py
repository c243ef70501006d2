"""Our layers inside your own Flax model and training loop."""

from typing import Any

import flax.linen as nn
import jax
import jraph
import numpy as np
import optax

import gin_jax
from gin_jax.nn import MLP, Batch, GINConv, segment_mean


class Classifier(nn.Module):
    @nn.compact
    def __call__(self, graph: jraph.GraphsTuple, graph_mask: jax.Array, train: bool) -> jax.Array:
        batch = Batch.of(graph, rounds=2, graph_mask=graph_mask)
        h = nn.Embed(3, 16)(batch.nodes)
        for hop in batch.hops:
            h = GINConv(MLP(16), train_eps=True)(h, hop, train)
        return nn.Dense(3)(segment_mean(h, batch.pools[-1]))


graphs = gin_jax.load("generated")
nodes = gin_jax.Encoder.fit(graphs)(graphs)["codes"][:, 0]
graph, mask = gin_jax.pad(gin_jax.to_graphs_tuple(graphs, nodes), graphs.num_nodes + 1, graphs.num_edges, 301)
labels = np.append(np.unique(graphs.targets, return_inverse=True)[1], 0)

model, adam = Classifier(), optax.adam(0.02)
variables = jax.jit(model.init, static_argnums=3)(jax.random.key(0), graph, mask, False)


@jax.jit
def step(params: Any, stats: Any, adam_state: Any, graph: jraph.GraphsTuple) -> tuple[Any, Any, Any]:
    def loss(params: Any) -> tuple[jax.Array, Any]:
        logits, state = model.apply({"params": params, "batch_stats": stats}, graph, mask, True, mutable="batch_stats")
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(where=mask), state["batch_stats"]

    gradients, stats = jax.grad(loss, has_aux=True)(params)
    updates, adam_state = adam.update(gradients, adam_state)
    return optax.apply_updates(params, updates), stats, adam_state


params, stats, adam_state = variables["params"], variables["batch_stats"], adam.init(variables["params"])
for _ in range(100):
    params, stats, adam_state = step(params, stats, adam_state, graph)
logits = model.apply({"params": params, "batch_stats": stats}, graph, mask, False)
print(f"training accuracy {np.mean(logits.argmax(axis=1) == labels, where=mask):.2f}")
