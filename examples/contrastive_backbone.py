"""Contrastive training of the backbone without labels: two dropout views of a graph should match (SimCSE)."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gin_jax

graphs = gin_jax.load("generated")
encoder = gin_jax.Encoder.fit(graphs)
model = gin_jax.GIN(1, rounds=2, width=16, readout="mean", node_dropout=0.1, num_codes=encoder.num_codes)
loader = gin_jax.GraphLoader(graphs, encoder, model=model, batch_size=50)
optimizer = optax.adam(0.003)


def compute_loss(params: Any, stats: Any, batch: Any, key: jax.Array) -> tuple[jax.Array, Any]:
    embed = functools.partial(model.apply, method="embed_graphs", train=True, mutable="batch_stats")
    views = []
    for view_key in jax.random.split(key):
        embeddings, stats = embed({"params": params} | stats, batch, rngs={"dropout": view_key})
        views.append(embeddings / optax.safe_norm(embeddings, 1e-6, axis=1, keepdims=True))
    similarities = jnp.where(batch.graph_mask, views[0] @ views[1].T / 0.1, -1e9)
    losses = optax.softmax_cross_entropy_with_integer_labels(similarities, jnp.arange(len(similarities)))
    return losses.mean(where=batch.graph_mask), stats


@jax.jit
def train_step(params: Any, stats: Any, opt_state: Any, batch: Any, key: jax.Array) -> tuple[Any, ...]:
    key, dropout_key = jax.random.split(key)
    gradients, stats = jax.grad(compute_loss, has_aux=True)(params, stats, batch, dropout_key)
    updates, opt_state = optimizer.update(gradients, opt_state)
    return optax.apply_updates(params, updates), stats, opt_state, key


key = jax.random.key(0)
stats = jax.jit(model.init)(key, next(iter(loader))[0])
params = stats.pop("params")
opt_state = optimizer.init(params)
for _ in range(10):
    for batch, _ in loader:
        params, stats, opt_state, key = train_step(params, stats, opt_state, batch, key)

embed_graphs = jax.jit(functools.partial(model.apply, {"params": params} | stats, method="embed_graphs"))
in_order = gin_jax.GraphLoader(graphs, encoder, model=model, batch_size=100, shuffle=False, train=False)
embeddings = np.concatenate([np.asarray(embed_graphs(batch))[batch.graph_mask] for batch, _ in in_order])
probe = make_pipeline(StandardScaler(), LogisticRegression()).fit(embeddings[:240], graphs.targets[:240])
print(f"linear probe accuracy {probe.score(embeddings[240:], graphs.targets[240:]):.2f}")
