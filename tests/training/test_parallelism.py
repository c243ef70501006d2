"""Several devices, and several models at once, give what one model on one device gives."""

import threading

import jax
import numpy as np
import optax
import pytest
from helpers import (
    QUICK,
    QUICK_FLAGS,
    assert_trees_close,
    create_trainer,
    make_random_graphs,
    on_cpu,
    read_results,
    run_cli,
    run_experiment,
)

from gin_jax.experiments import experiment
from gin_jax.experiments.settings import Settings
from gin_jax.training import options, search
from gin_jax.training.parallelism import Parallelism
from gin_jax.training.snapshots import Position
from gin_jax.training.trainer import Trainer


@on_cpu
@pytest.mark.parametrize(
    ("choices", "gaps"),
    [
        pytest.param({"batch_size": 8}, False, id="unequal shards"),
        pytest.param({"batch_size": 2}, False, id="a shard of padding"),
        pytest.param({"batch_size": 7, "virtual_node": True, "rounds": 2}, True, id="plain, with missing labels"),
    ],
)
def test_three_devices_give_one_devices_loss_gradients_and_statistics(monkeypatch, choices, gaps):
    targets = np.random.default_rng(0).choice([0.5, 2.25, np.nan], (40, 3)) if gaps else np.arange(40) % 2
    graphs = make_random_graphs(0, 40, sizes=(3, 12), targets=targets, target_names=tuple("abc"[: 3 * gaps]))

    def take_step(devices):
        trainer, group = create_trainer(graphs, monkeypatch, devices=devices, epochs=1, steps_per_epoch=1, **choices)
        states, gather = [], Parallelism.gather_outputs
        with monkeypatch.context() as patch:
            patch.setattr(Parallelism, "gather_outputs", lambda *args: states.append(gather(*args)(0)) or gather(*args))
            next(trainer.run(group, Position(), None))
        return states[0], optax.tree.get(states[0].opt_state, "mu"), group[0].history[0]

    (expected, expected_mu, expected_metrics), (actual, mu, metrics) = take_step(1), take_step(3)
    assert metrics == pytest.approx(expected_metrics, rel=1e-5)
    assert_trees_close(actual.model_state, expected.model_state, rtol=1e-4, atol=1e-6)
    assert np.abs(expected_mu).max() > 0.01  # After one step, this is a tenth of the gradient.
    np.testing.assert_allclose(mu, expected_mu, rtol=1e-3, atol=1e-5)


@on_cpu
def test_devices_share_work_and_are_named_and_recorded(tmp_path, capsys, monkeypatch):
    used, collect = set(), Parallelism.gather_outputs
    monkeypatch.setattr(
        Parallelism,
        "gather_outputs",
        lambda self, out: used.update(jax.tree.leaves(out)[0].devices()) or collect(self, out),
    )
    assert run_cli("train", *QUICK_FLAGS, "--devices", 2, "--out", tmp_path) == 0
    assert "backend: cpu, devices: 2 of 3 × cpu" in capsys.readouterr().err
    assert len(used) == read_results(tmp_path)[0]["devices"] == 2
    assert run_cli("predict", tmp_path, "--data", "generated") == 0
    assert "backend: cpu, devices: 1 of 3 × cpu" in capsys.readouterr().err
    assert run_cli("train", "--devices", 4) == 2
    assert "JAX sees 3 (cpu); to split a CPU, set JAX_NUM_CPU_DEVICES=4" in capsys.readouterr().err


@pytest.mark.parametrize(("devices", "max_models"), [(1, 64), pytest.param(3, 3, marks=on_cpu)])
def test_folds_seeds_and_grid_points_train_together_as_they_do_apart(monkeypatch, devices, max_models):
    # The folds differ in size, so some have a step that the others sit out.
    graphs, grid = make_random_graphs(0, 83, sizes=(3, 12)), {"dropout": [0, 0.5], "learning_rate": [1e-3, 2e-3]}
    settings = Settings(rounds=1, width=8, epochs=2, folds=2, ensemble=2, batch_size=12)
    apart = run_experiment(graphs, settings.replace(together=False), grid)

    calls, run = [], Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda self, group, *rest: calls.append(group) or run(self, group, *rest))
    monkeypatch.setattr(search, "_MAX_MODELS_PER_DEVICE", max_models)
    together = run_experiment(graphs, settings.replace(together=True, devices=devices), grid)
    assert [sum(len(trial.members) for trial in group) for group in calls] == ([16] if devices == 1 else [8, 8])
    assert len({row["train_loss"] for row in together.history}) == len(apart.history) == 16
    for row, expected in zip(together.history, apart.history, strict=True):
        for name in ("grid_point", "fold", "epoch", "train_loss", "validation_loss"):
            assert row[name] == pytest.approx(expected[name], rel=2e-3)


def test_accelerator_trains_models_together_from_one_thread_whatever_jobs_says(monkeypatch):
    for module in (search, options):
        monkeypatch.setattr(module, "is_on_accelerator", lambda: True)
    threads, collect = set(), Parallelism.gather_outputs
    monkeypatch.setattr(
        Parallelism, "gather_outputs", lambda *given: threads.add(threading.get_ident()) or collect(*given)
    )
    graphs, settings = make_random_graphs(0, 30), Settings(folds=4, jobs=4, **QUICK | {"epochs": 30})
    run_experiment(graphs, settings.replace(together=False))
    assert len(threads) == 1
    assert experiment.Experiment(graphs, settings).identity["together"]
