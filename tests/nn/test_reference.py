"""Against the outputs of the paper's own PyTorch code."""

import json

import jax
import jraph
import numpy as np
import optax
import pytest
from helpers import assert_trees_close

import gin_jax

CASES = [f"{a}-{eps}-mlp{n}" for a in ("sum", "mean", "max") for eps in ("0", "eps") for n in (1, 2)]


@pytest.mark.parametrize("case", CASES)
def test_matches_papers_code(data, case):
    path = data.parent / "golden" / f"{case}.npz"
    if not path.exists():
        pytest.skip(f"no reference vectors at {path.parent}")
    golden = dict(np.load(path))
    config = json.loads(str(golden["config"]))

    def convert(prefix):
        def section(name):
            return {key.removeprefix(name): value for key, value in golden.items() if key.startswith(name)}

        options = {name: config[name] for name in ("aggregator", "learn_eps", "readout")}
        return gin_jax.from_reference(section("state/") | section(prefix), **options)

    model, variables = convert("state/")
    fields = {name: golden[name] for name in ("nodes", "senders", "receivers", "n_node", "n_edge")}
    graph = jraph.GraphsTuple(edges=None, globals=None, **fields)
    mask = np.ones(len(graph.n_node), bool)

    def loss_of(params, stats):
        logits, state = model.apply(
            {"params": params, "batch_stats": stats}, graph, train=True, graph_mask=mask, mutable=["batch_stats"]
        )
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, golden["labels"]).mean()
        return loss, (logits, state["batch_stats"])

    step = jax.jit(jax.value_and_grad(loss_of, has_aux=True))
    np.testing.assert_allclose(jax.jit(model.apply)(variables, graph), golden["eval_logits"], rtol=1e-4, atol=1e-4)
    params, stats = variables["params"], variables["batch_stats"]
    (_, (logits, after)), grads = step(params, stats)
    np.testing.assert_allclose(logits, golden["train_logits"], rtol=1e-4, atol=1e-4)
    assert_trees_close(grads, convert("grad/")[1]["params"], rtol=1e-3, atol=2e-4)
    assert_trees_close(after, convert("after/")[1]["batch_stats"], rtol=1e-4, atol=1e-5)

    adam = optax.adam(0.01)
    update = jax.jit(adam.update)
    adam_state, losses = adam.init(params), []
    for _ in range(4):
        (loss, (_, stats)), grads = step(params, stats)
        updates, adam_state = update(grads, adam_state)
        params = optax.apply_updates(params, updates)
        losses.append(loss)
    np.testing.assert_allclose(losses, golden["losses"], rtol=1e-3, atol=1e-4)


def test_state_of_another_model_is_rejected():
    with pytest.raises(ValueError, match=r"no 'linears_prediction\.0\.weight'"):
        gin_jax.from_reference({"weight": np.ones(3)})
