import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from helpers import assert_trees_close, make_random_graphs, on_cpu

import gin_jax
from gin_jax import GIN, GNN, EarlyStopping, Encoder, GraphLoader, InputError, fit
from gin_jax.experiments.builders import build_candidate
from gin_jax.experiments.defaults import resolve
from gin_jax.experiments.settings import Settings
from gin_jax.graphs.task import Task
from gin_jax.nn import FeatureEmbedding, segment_sum
from gin_jax.training.packing import derive_seed

GRAPHS = make_random_graphs(0, 40, sizes=(3, 12))
MODEL = GIN(2, rounds=1, width=4)


class OwnModel(nn.Module):
    is_centred: bool = False

    @nn.compact
    def __call__(self, batch, train):
        h = segment_sum(FeatureEmbedding(8)(batch.nodes), batch.hops[0].edges) + FeatureEmbedding(8)(batch.nodes)
        h = nn.Dropout(0.1, deterministic=not train)(nn.BatchNorm(use_running_average=not train, momentum=0.9)(h))
        return nn.Dense(2)(segment_sum(nn.relu(h - self.is_centred * h.mean(axis=0)), batch.pools[-1]))


class DegreeModel(nn.Module):
    is_over_graphs: bool = False

    @nn.compact
    def __call__(self, batch, train):
        degrees = segment_sum(jnp.ones((len(batch.nodes["codes"]), 1)), batch.hops[0].edges)
        sums = segment_sum(degrees, batch.pools[-1])
        return nn.Dense(2)(sums / (sums if self.is_over_graphs else degrees).mean())


class OwnNNXModel(nnx.Module):
    def __init__(self, rngs):
        self.embed, self.dropout = nnx.Embed(3, 8, rngs=rngs), nnx.Dropout(0.1, rngs=rngs)
        self.norm, self.head = nnx.BatchNorm(8, momentum=0.9, rngs=rngs), nnx.Linear(8, 2, rngs=rngs)

    def __call__(self, batch):
        h = self.norm(self.embed(batch.nodes["codes"][:, 0]), mask=batch.hops[0].weights[:, None] > 0)
        return self.head(segment_sum(self.dropout(h), batch.pools[-1]))


def run_plain_loop(model, loader, optimizer, epochs, compute_losses=optax.softmax_cross_entropy_with_integer_labels):
    stats = jax.jit(model.init)(jax.random.key(derive_seed(0, 0), impl="unsafe_rbg"), next(iter(loader))[0])
    params, loader.epoch = stats.pop("params"), 0

    def compute_loss(params, stats, batch, targets):
        logits, stats = model.apply({"params": params} | stats, batch, train=True, mutable="batch_stats")
        return compute_losses(logits, targets).mean(where=batch.graph_mask), stats

    opt_state, compute_gradients = optimizer.init(params), jax.jit(jax.grad(compute_loss, has_aux=True))
    for _ in range(epochs):
        for batch, targets in loader:
            gradients, stats = compute_gradients(params, stats, batch, targets)
            updates, opt_state = optimizer.update(gradients, opt_state, params)
            params = optax.apply_updates(params, updates)
    return {"params": params} | stats


def test_built_in_recipe_equals_plain_optax_loop_with_decay():
    settings = resolve(
        Settings(model="gin-0", rounds=1, width=4, dropout=0, epochs=3, halve_every=1, steps_per_epoch=4), GRAPHS
    )
    trained = fit([build_candidate(settings, Task.infer(GRAPHS))], GRAPHS).model
    loader = GraphLoader(GRAPHS, trained.encoder, model=trained.model, seed=(0, 0), steps_per_epoch=4)
    optimizer = optax.adam(optax.exponential_decay(0.01, 4, 0.5, staircase=True))
    assert_trees_close(trained.variables, run_plain_loop(trained.model, loader, optimizer, 3), atol=1e-4)


def test_own_optimizer_and_loss_equal_plain_loop():
    def compute_losses(outputs, targets):
        return jnp.square(outputs[:, 0] - targets)

    optimizer = optax.lamb(0.01, weight_decay=0.1, mask=lambda params: jax.tree.map(lambda leaf: leaf.ndim > 1, params))
    result = fit(MODEL, GRAPHS, optimizer=optimizer, loss_function=compute_losses, epochs=2, batch_size=16)
    loader = GraphLoader(GRAPHS, Encoder.fit(GRAPHS), model=MODEL, batch_size=16, seed=(0, 0))
    expected = run_plain_loop(result.model.model, loader, optimizer, 2, compute_losses)
    assert_trees_close(result.model.variables, expected, atol=1e-4)
    assert ([row["epoch"] for row in result.history], result.best_epoch, result.model.model.num_codes) == ([1, 2], 2, 3)


def test_callback_stops_training():
    epochs = []
    result = fit(
        MODEL,
        GRAPHS,
        callbacks=[lambda metrics: epochs.append(metrics["epoch"]), lambda metrics: metrics["epoch"] == 3],
    )
    assert epochs == [row["epoch"] for row in result.history] == [1, 2, 3]


def test_early_stopping_returns_best_validation_epoch():
    options = {"optimizer": optax.adam(0.1), "select_by": "loss", "callbacks": [EarlyStopping(2)], "epochs": 50}
    result = fit(MODEL, GRAPHS[:30], validation=GRAPHS[30:], **options)
    losses = [row["validation_loss"] for row in result.history]
    assert len(losses) == result.best_epoch + 2 == np.argmin(losses) + 3
    likelihoods = result.model.scores(GRAPHS[30:])[np.arange(10), GRAPHS.targets[30:]]
    assert -np.log(likelihoods).mean() == pytest.approx(min(losses), rel=1e-4)


@on_cpu
def test_interrupted_fit_resumes_exactly(tmp_path):
    def interrupt(metrics):
        if metrics["epoch"] == 3:
            raise KeyboardInterrupt

    options = {
        "optimizer": optax.adamw(optax.linear_schedule(0.1, 0, 10)),
        "epochs": 5,
        "validation": 0.25,
        "checks_module": False,
    }
    expected, epochs = fit(OwnModel(), GRAPHS, **options), []
    options["checkpoint_directory"] = tmp_path
    with pytest.raises(KeyboardInterrupt):
        fit(OwnModel(), GRAPHS, callbacks=[interrupt], **options)
    resumed = fit(OwnModel(), GRAPHS, callbacks=[lambda metrics: epochs.append(metrics["epoch"])], **options)
    assert (epochs, resumed.history) == ([3, 4, 5], expected.history)
    assert_trees_close(resumed.model.variables, expected.model.variables, rtol=0)
    with pytest.raises(InputError, match="checkpoints of a call with other optimizer"):
        fit(OwnModel(), GRAPHS, **options | {"optimizer": optax.adamw(0.5)})


@pytest.mark.parametrize(
    ("make_model", "needs_module"),
    [
        (OwnModel, False),
        (lambda: OwnNNXModel(nnx.Rngs(0)), True),
        (lambda: GNN(2, 1, 4, layer=lambda width: gin_jax.nn.GCNConv(width)), True),
    ],
)
def test_own_model_learns_saves_and_loads(tmp_path, make_model, needs_module):
    targets = np.where(GRAPHS.n_node > 7, "large", "small")
    trained = fit(make_model(), GRAPHS, targets, optimizer=optax.adam(0.05), epochs=60).model
    assert np.mean(trained.predict(GRAPHS) == targets) > 0.85
    trained.save(tmp_path)
    if needs_module:
        with pytest.raises(InputError, match=r"load_model\(directory, model=module\)"):
            gin_jax.load_model(tmp_path)
    loaded = gin_jax.load_model(tmp_path, model=make_model() if needs_module else None)
    np.testing.assert_allclose(loaded.scores(GRAPHS), trained.scores(GRAPHS), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (OwnModel(is_centred=True), {}, "outputs depend on the padding"),
        (GIN(3, rounds=1), {}, "binary classification"),
        (GIN(2, num_codes=2), {}, "num_codes cannot be 2"),
        (MODEL, {"loss_function": lambda outputs, targets: outputs.mean()}, "unreduced losses"),
        (MODEL, {"loss_function": lambda outputs, targets: outputs[:, :1] - targets}, "unreduced losses"),
        (DegreeModel(), {}, "outputs depend on the padding"),
        (DegreeModel(is_over_graphs=True), {}, "outputs depend on the padding"),
        (MODEL, {"optimizer": optax.adam}, "optax transformation"),
        (MODEL, {"callbacks": print}, "list of functions"),
        (MODEL, {"validation": 0.9}, "validation cannot be 0.9"),
    ],
)
def test_invalid_model_or_option_raises(model, options, message):
    with pytest.raises(InputError, match=message):
        fit(model, GRAPHS, epochs=1, **options)


def test_regression_predicts_in_original_unit():
    graphs = dataclasses.replace(GRAPHS, targets=1000 + 0.5 * GRAPHS.n_node)
    trained = fit(GIN(1, rounds=1, width=8), graphs, optimizer=optax.adam(0.02), epochs=80).model
    assert np.abs(trained.predict(graphs) - graphs.targets).mean() < 0.5
