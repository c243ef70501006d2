"""gin-jax's half of `speed.py`. It takes one job as JSON, and prints JSON."""

import contextlib
import json
import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gin_jax
from gin_jax.cli import main

FLAGS = ("data", "model", "protocol", "features", "width", "batch_size", "node_dropout")


def run_command(*arguments: object) -> None:
    with tempfile.TemporaryFile("w") as printed, contextlib.redirect_stdout(printed):
        if main(list(map(str, arguments))):
            raise RuntimeError(f"gin-jax {arguments} failed")


def time_folds(job: dict[str, Any]) -> dict[str, float]:
    """The real command, stopped after some seconds: when its first epoch ended, and the mean of the next."""
    from gin_jax.training.search import TrialEvaluator

    ends, evaluate_epoch = [], TrialEvaluator.evaluate_epoch

    def evaluate_and_time(*arguments: Any) -> Any:
        metrics = evaluate_epoch(*arguments)
        ends.append(time.time())
        if ends[-1] - ends[0] > job["seconds"]:
            print(
                json.dumps({"first": ends[0], "epoch": (ends[-1] - ends[0]) / (len(ends) - 1)}),
                file=sys.__stdout__,
                flush=True,
            )
            os.kill(os.getpid(), signal.SIGKILL)
        return metrics

    TrialEvaluator.evaluate_epoch = evaluate_and_time
    run_command(
        "eval", "--out", Path(job["scratch"], "run"), *(f"--{name.replace('_', '-')}={job[name]}" for name in FLAGS)
    )
    return {}


def time_layer(job: dict[str, Any]) -> dict[str, float]:
    """A layer of the user's own, which declares nothing, through `cross_validate`."""
    import flax.linen as nn
    import optax

    from gin_jax.nn import BatchNorm, segment_sum

    class GatedConv(nn.Module):
        width: int

        @nn.compact
        def __call__(self, h: Any, hop: Any, train: bool) -> Any:
            gate = nn.sigmoid(nn.Dense(self.width)(hop.centres(h)))
            messages = nn.Dense(self.width)(segment_sum(h, hop.edges))
            return BatchNorm()(gate * messages, hop.weights, train, relu=True)

    def stop_in_time(_: Any) -> None:
        ends.append(time.time())
        if len(ends) > 2 and ends[-1] - ends[0] > job["seconds"]:
            raise TimeoutError

    graphs, ends = gin_jax.load(job["data"]), []
    readout = "mean" if job["features"] in ("degree", "constant") else "sum"
    model = gin_jax.GNN(len(set(graphs.targets)), width=job["width"], readout=readout, dropout=0.5, layer=GatedConv)
    options = {"optimizer": optax.adam(0.01), "features": gin_jax.FeatureConfig(job["features"]), "protocol": "paper"}
    with contextlib.suppress(TimeoutError):
        gin_jax.cross_validate(model, graphs, epochs=350, steps_per_epoch=50, callbacks=[stop_in_time], **options)
    return {"first": ends[0], "epoch": (ends[-1] - ends[0]) / (len(ends) - 1)}


def time_loop(job: dict[str, Any]) -> dict[str, float]:
    """A user's own `jit` loop over a `GraphLoader`, whose time is included."""
    import jax
    import optax

    graphs = gin_jax.load(job["data"])
    encoder = gin_jax.Encoder.fit(graphs, job["features"])
    readout = "mean" if job["features"] in ("degree", "constant") else "sum"
    fields = {"width": job["width"], "readout": readout, "dropout": 0.5, "num_codes": encoder.num_codes}
    model, adam = gin_jax.GIN(encoder.task.num_outputs, **fields), optax.adam(0.01)
    loader = gin_jax.GraphLoader(graphs, encoder, model=model, batch_size=job["batch_size"], steps_per_epoch=50)

    @jax.jit
    def step(state: Any, batch: Any, labels: Any) -> Any:
        params, statistics, moments, key = state
        key, dropout = jax.random.split(key)

        def loss(params: Any) -> Any:
            logits, changed = model.apply(
                {"params": params} | statistics, batch, True, mutable=["batch_stats"], rngs={"dropout": dropout}
            )
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(where=batch.graph_mask), changed

        gradient, statistics = jax.grad(loss, has_aux=True)(params)
        updates, moments = adam.update(gradient, moments)
        return optax.apply_updates(params, updates), statistics, moments, key

    variables = jax.jit(model.init)(jax.random.key(0), next(iter(loader))[0])
    params = variables.pop("params")
    state, ends = (params, variables, jax.jit(adam.init)(params), jax.random.key(1)), []
    while len(ends) < 3 or ends[-1] - ends[0] < job["seconds"]:
        for batch, labels in loader:
            state = step(state, batch, labels)
        jax.block_until_ready(state)
        ends.append(time.time())
    return {"first": ends[0], "epoch": (ends[-1] - ends[0]) / (len(ends) - 1)}


def time_prediction(job: dict[str, Any]) -> dict[str, float]:
    out = ["--out", Path(job["scratch"], "embeddings.npy")] if job["work"] == "embed" else []
    run_command(job["work"], job["saved"], "--data", job["data"], *out)
    return {}


def time_wl(job: dict[str, Any]) -> dict[str, float]:
    from gin_jax.wl import graph_classes, subtree_kernel

    graphs = gin_jax.load(job["data"])
    start = time.perf_counter()
    check = len(set(graph_classes(graphs, 4))) if job["work"] == "classes" else int(subtree_kernel(graphs, 4).sum())
    return {"seconds": time.perf_counter() - start, "check": check}


def time_reading(job: dict[str, Any]) -> dict[str, float]:
    """Like the peer's imports, Numba's start is not timed."""
    gin_jax.load(job["small"])
    if job["work"] == "read again":
        gin_jax.load(job["data"])
    start = time.perf_counter()
    graphs = gin_jax.load(job["data"])
    return {"seconds": time.perf_counter() - start, "check": graphs.num_edges}


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    work = {
        "folds": time_folds,
        "loop": time_loop,
        "layer": time_layer,
        "predict": time_prediction,
        "embed": time_prediction,
        "kernel": time_wl,
        "classes": time_wl,
    }
    print(json.dumps(work.get(job["work"], time_reading)(job)))
