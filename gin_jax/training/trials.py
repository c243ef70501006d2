"""What is trained: candidate configurations, each on every fold, and the results of those trials."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import optax

from gin_jax.graphs.encoding import Encoder
from gin_jax.graphs.features import FeatureConfig
from gin_jax.graphs.task import Task
from gin_jax.nn.modules import Model, Variables
from gin_jax.training.packing import Member

Metrics = dict[str, Any]
# Called with an epoch's metrics. It stops that trial by returning True.
Callback = Callable[[Mapping[str, Any]], bool | None]


@dataclasses.dataclass(frozen=True)
class Candidate:
    """One configuration of a search. Those that differ only in `hyperparams` or a `GNN`'s dropout share a compilation.

    Attributes:
        model: A Flax linen or NNX module, called as `module(batch, train=...)`.
        optimizer: Any optax transformation.
        epochs: The number of epochs.
        batch_size: The largest number of graphs in a batch, over all devices.
        steps_per_epoch: Draw this many independent random batches in an epoch, instead of making a pass.
        min_steps_per_epoch: Repeat the pass until an epoch has this many batches.
        features: The model's inputs. By default, the data's features, with edge features if the model can use them.
        hyperparams: For an optimizer from `optax.inject_hyperparams`: its values, given a fold's steps per epoch.
    """

    model: Model
    optimizer: optax.GradientTransformation
    epochs: int = 30
    batch_size: int = 32
    steps_per_epoch: int | None = None
    min_steps_per_epoch: int = 1
    features: FeatureConfig | None = None
    hyperparams: Callable[[int], Mapping[str, float]] | None = None


@dataclasses.dataclass(eq=False)
class Trial:
    """One candidate on one fold: an ensemble of `members`, and its results so far.

    `best_variables` has the variables of each member after `best_epoch`, which counts from 1.
    """

    config_index: int
    fold: int
    model: Model
    task: Task
    encoder: Encoder
    members: list[Member]
    hyperparams: Mapping[str, float]
    history: list[Metrics] = dataclasses.field(default_factory=list)
    best_epoch: int = 0
    best_variables: tuple[Variables, ...] = ()
    is_stopped: bool = False


@dataclasses.dataclass(frozen=True)
class EarlyStopping:
    """A callback that stops training when the best validation epoch is `wait_epochs` epochs ago.

    It has no state, so one instance serves all folds, and resuming is exact.
    """

    wait_epochs: int = 10

    def __call__(self, metrics: Mapping[str, Any]) -> bool:
        if "validation_loss" not in metrics:
            raise ValueError("EarlyStopping needs a validation set: pass validation=0.1 to fit")
        return metrics["epoch"] - metrics["best_epoch"] >= self.wait_epochs
