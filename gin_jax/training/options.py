"""The options and the input handling that `fit` and `cross_validate` share."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
import optax

from gin_jax.backend import is_on_accelerator
from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs, Split
from gin_jax.graphs.conversion import as_labelled_graphs
from gin_jax.graphs.features import FeatureConfig
from gin_jax.graphs.task import Targets, Task
from gin_jax.inference.module_description import describe_module
from gin_jax.storage import write_atomically
from gin_jax.training.checkpoints import Checkpoints
from gin_jax.training.hosts import run_on_first_host
from gin_jax.training.losses import LossFunction, absolute_error
from gin_jax.training.metrics import choose_metric
from gin_jax.training.selection import Scorer
from gin_jax.training.trials import Callback, Candidate

_IDENTITY_FILE = "identity.json"


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The keyword arguments that `fit` and `cross_validate` have in common.

    Attributes:
        optimizer: Any optax transformation. By default, Adam at 0.003.
        loss_function: Maps `(outputs, targets)` to unreduced losses, which the step masks and averages. Regression
            targets are standardized. A loss of shape (graphs,) skips the graphs that lack any of their targets. By
            default: cross-entropy; for regression the squared error, or the absolute error under the metric "mae".
        epochs: The number of epochs. Each is one pass over the training graphs, unless `steps_per_epoch` is set.
        batch_size: The largest number of graphs in a batch, over all devices.
        steps_per_epoch: Draw this many independent random batches in an epoch.
        callbacks: Functions of an epoch's metrics, with `fold` and `best_epoch`. One that returns True stops that fold.
        seed: Decides the folds, the initial parameters, the batches and the dropout.
        features: The model's inputs. By default, the data's features, with edge features if the model can use them.
        task: A `Task`, "classification" or "regression". By default it is inferred from the targets.
        metric: "accuracy", "roc-auc", "average-precision", "rmse" or "mae". By default, one that suits the task.
        select_by: Whether the validation "metric" or the validation "loss" selects the epoch.
        ensemble: Average this many models, each with its own seed.
        checkpoint_directory: Save checkpoints there, and resume from them. The call must be the same; a changed
            optimizer or loss function is not always detected.
        devices: The number of devices. They shard each batch or, with `together`, the models. After
            `jax.distributed.initialize`, all devices of all hosts are used.
        together: Train folds and ensemble members at once, under `vmap`. By default, on an accelerator.
        jobs: How many folds train in threads on a CPU. By default, one for each core.
        fold: Whether batches may be folded, where the model declares that exact.
        checks_module: Check the model's output shape, and that padding does not change its outputs.
        progress: Show a progress bar.
    """

    optimizer: optax.GradientTransformation | None = None
    loss_function: LossFunction | None = None
    epochs: int = 30
    batch_size: int = 32
    steps_per_epoch: int | None = None
    callbacks: Sequence[Callback] = ()
    seed: int = 0
    features: FeatureConfig | None = None
    task: Task | str = "auto"
    metric: str | None = None
    select_by: Literal["metric", "loss"] = "metric"
    ensemble: int = 1
    checkpoint_directory: str | os.PathLike[str] | Checkpoints | None = None
    devices: int = 1
    together: bool | None = None
    jobs: int | None = None
    fold: bool = True
    checks_module: bool = True
    progress: bool = False

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "steps_per_epoch", "ensemble", "devices", "jobs"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise InputError(f"{name} cannot be {count}: it must be positive")
        if self.optimizer is not None and not hasattr(self.optimizer, "update"):
            raise InputError("optimizer must be an optax transformation, such as optax.adam(0.01)")
        if not isinstance(self.callbacks, Sequence) or not all(map(callable, self.callbacks)):
            raise InputError("callbacks must be a list of functions")
        if self.select_by not in ("metric", "loss"):
            raise InputError(f"select_by cannot be {self.select_by!r}: use 'metric' or 'loss'")
        if self.loss_function is None and self.metric == "mae":
            object.__setattr__(self, "loss_function", absolute_error)

    def trains_together(self, trial_count: int) -> bool:
        return (is_on_accelerator() and trial_count * self.ensemble > 1) if self.together is None else self.together

    def list_candidates(self, model: Any) -> list[Candidate]:
        if isinstance(model, Sequence):
            return list(model)
        optimizer = self.optimizer or optax.adam(0.003)
        return [Candidate(model, optimizer, self.epochs, self.batch_size, self.steps_per_epoch, features=self.features)]

    def prepare_data(self, graphs: Any, targets: Any) -> tuple[Graphs, Task, Targets]:
        graphs = as_labelled_graphs(graphs, targets)
        task = self.task if isinstance(self.task, Task) else Task.infer(graphs, self.task)
        if task.kind != "regression" and len(task.classes) < 2:
            raise InputError(f"the labels of {graphs.name} have fewer than two values: there is nothing to learn")
        return graphs, task, task.encode(graphs.targets)

    def create_scorer(
        self,
        graphs: Graphs,
        task: Task,
        targets: Targets,
        splits: Sequence[Split],
        protocol: Literal["holdout", "paper"] = "holdout",
    ) -> Scorer:
        loss = "absolute" if self.loss_function is absolute_error else None
        metric, _ = choose_metric(graphs, task, targets, splits, self.metric, loss)
        return Scorer(splits, targets, metric, protocol, self.select_by)

    def open_checkpoints(self, candidates: Sequence[Candidate], graphs: Graphs, scorer: Scorer) -> Checkpoints:
        """Return the checkpoints, after checking that any in the directory are of the same call."""
        if self.checkpoint_directory is None or isinstance(self.checkpoint_directory, Checkpoints):
            return self.checkpoint_directory or Checkpoints()
        directory = Path(self.checkpoint_directory)
        identity = {
            "data": graphs.checksum(),
            "splits": hash_splits(scorer.splits),
            "model": [describe_module(candidate.model) for candidate in candidates],
            "optimizer": [_fingerprint_optimizer(candidate.optimizer) for candidate in candidates],
            "metric": scorer.metric.name,
            "together": self.trains_together(len(candidates) * len(scorer.splits)),
        }
        identity |= {name: getattr(self, name) for name in ("seed", "ensemble", "select_by")}
        for name in ("epochs", "batch_size", "steps_per_epoch", "features"):
            identity[name] = [str(getattr(candidate, name)) for candidate in candidates]
        run_on_first_host(lambda: _claim_directory(directory, identity))
        return Checkpoints(directory)


def hash_splits(splits: Sequence[Split]) -> str:
    return hashlib.sha256("".join(str(indices.tolist()) for split in splits for indices in split).encode()).hexdigest()


def _fingerprint_optimizer(optimizer: optax.GradientTransformation) -> str:
    """Return a hash of the optimizer's computation on a small parameter, which includes its constants."""
    params = {"kernel": np.ones((2, 2), np.float32)}
    try:
        jaxpr = jax.make_jaxpr(lambda params: optimizer.update(params, optimizer.init(params), params))(params)
    except Exception:  # A mask or a partition may fit only the model's own parameters, and fail in any way.
        return "unknown"
    literals = [variable.val for equation in jaxpr.eqns for variable in equation.invars if hasattr(variable, "val")]
    return hashlib.sha256(str(sorted({float(value) for value in literals if np.ndim(value) == 0})).encode()).hexdigest()


def _claim_directory(directory: Path, identity: dict[str, Any]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    if not (path := directory / _IDENTITY_FILE).exists():
        write_atomically(path, json.dumps(identity).encode())
    stored = json.loads(path.read_bytes())
    if names := [name for name, value in identity.items() if stored.get(name, value) != value]:
        raise InputError(
            f"{directory} holds checkpoints of a call with other {', '.join(names)}: use another directory"
        )
