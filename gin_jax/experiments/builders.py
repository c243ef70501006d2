"""From resolved settings to the library's objects."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import optax

from gin_jax.datasets.split_files import read_errica_splits, read_splits
from gin_jax.experiments.settings import DEFAULT_FOLDS, Settings
from gin_jax.graphs.collection import Graphs, Split
from gin_jax.graphs.task import Targets, Task
from gin_jax.nn.variants import build_from_settings
from gin_jax.splits.splitter import METHODS, Splitter
from gin_jax.training.trials import Candidate

log = logging.getLogger(__name__)

# An epoch on a small data set repeats its pass, so that an epoch count suits data of any size.
_MIN_STEPS_PER_EPOCH = 50


def _create_adam(learning_rate: Any, halving_steps: Any) -> optax.GradientTransformation:
    scale = optax.scale_by_learning_rate(lambda step: learning_rate * 0.5 ** (step // halving_steps))
    # One flat vector makes this elementwise optimizer a single fused loop.
    return optax.flatten(optax.chain(optax.scale_by_adam(), scale))


# The hyperparameters are part of the state, so folds and grid points share a compilation.
_ADAM = optax.inject_hyperparams(_create_adam)(learning_rate=0.0, halving_steps=1)


def build_candidate(settings: Settings, task: Task) -> Candidate:
    def get_hyperparams(steps_per_epoch: int) -> dict[str, Any]:
        halving_steps = min((settings.halve_every or 1) * steps_per_epoch, np.iinfo(np.int32).max)
        return {"learning_rate": settings.learning_rate, "halving_steps": halving_steps}

    return Candidate(
        build_from_settings(settings.model_dump(), task.num_outputs),
        _ADAM,
        epochs=settings.epochs or 1,
        batch_size=settings.batch_size,
        steps_per_epoch=settings.steps_per_epoch,
        min_steps_per_epoch=_MIN_STEPS_PER_EPOCH,
        features=settings.feature_config,
        hyperparams=get_hyperparams,
    )


def make_splits(graphs: Graphs, task: Task, targets: Targets, settings: Settings, *, one_model: bool) -> list[Split]:
    """Return the splits for resolved settings. `one_model` gets one, with a test subset only if it is fixed."""
    method, folds = settings.split, settings.folds
    is_fixed = method not in METHODS or (method == "scaffold" and folds is None)
    if is_fixed:
        method = "grouped" if settings.split_balance == "full" else "stratified"
    splitter = Splitter(graphs, task, targets, method, settings.seed, settings.split_balance)
    if unlabelled_count := len(graphs) - len(splitter.labelled_indices):
        log.info("%d graphs have no label or were rejected, and are left out", unlabelled_count)
    if is_fixed:
        splits = _read_fixed_splits(splitter, settings)
        splits = splitter.filter_fixed_splits(splits[:1] if one_model else splits, needs_test=not one_model)
    elif one_model and method != "scaffold":
        splits = [Split(splitter.labelled_indices, np.arange(0), np.arange(0))]
    else:
        splits = splitter.make_folds(folds or DEFAULT_FOLDS)[: 1 if one_model else None]
    return splitter.apply_protocol(splits, "holdout" if one_model else settings.protocol)


def _read_fixed_splits(splitter: Splitter, settings: Settings) -> Sequence[Split]:
    if settings.split == "auto":
        return splitter.graphs.splits
    if settings.split == "scaffold":
        return [splitter.make_scaffold_split()]
    if settings.split == "errica":
        return read_errica_splits(splitter.graphs, settings.data_dir or ())
    return read_splits(Path(settings.split), splitter.graphs)
