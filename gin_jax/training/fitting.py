"""Training one model."""

import dataclasses
import logging
from typing import Any

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs, Split
from gin_jax.graphs.conversion import as_graphs, as_labelled_graphs
from gin_jax.graphs.targets import convert_targets
from gin_jax.inference.trained import TrainedModel
from gin_jax.splits.splitter import Splitter
from gin_jax.training.options import TrainingOptions
from gin_jax.training.search import SearchResult, run_search
from gin_jax.training.trials import Metrics

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class FitResult:
    """The result of `fit`.

    Attributes:
        model: The trained model.
        history: The metrics of each epoch, of each candidate in turn.
        best_epoch: The epoch of `model`, counted from 1.
        config_index: The candidate of `model`.
        search: Every trial.
    """

    model: TrainedModel
    history: list[Metrics]
    best_epoch: int
    config_index: int
    search: SearchResult = dataclasses.field(repr=False)


def fit(model: Any, graphs: Any, targets: Any = None, *, validation: Any = None, **options: Any) -> FitResult:
    """Train a model. Without `validation` it holds nothing out, and returns the last epoch.

    Args:
        model: A Flax linen or NNX module, called as `module(batch, train=...)`, or a list of `Candidate`s to select
            among. Fields `num_codes` and `num_edge_codes` that are None are filled in.
        graphs: Anything that `as_graphs` takes.
        targets: A label or value for each graph. By default, `graphs.targets`.
        validation: Selects the epoch. It is a fraction, which is held out with copies kept together; labelled graphs,
            or a pair `(graphs, targets)`; or a `Split` of `graphs`, whose test subset is left out.
        **options: Fields of `TrainingOptions`, such as `optimizer`, `loss_function`, `epochs`, `batch_size`,
            `callbacks`, `seed`, `metric`, `checkpoint_directory` and `devices`.

    Returns:
        The trained model and its history.

    Raises:
        InputError: The data, the model or an option is invalid.
        DivergedError: The loss or the outputs are not finite.
    """
    training = TrainingOptions(**options)
    graphs = as_labelled_graphs(graphs, targets)
    train_count, has_validation_graphs = len(graphs), not isinstance(validation, float | int | Split | None)
    if has_validation_graphs:
        graphs = _append_validation(graphs, validation)
    graphs, task, encoded_targets = training.prepare_data(graphs, None)
    splitter = Splitter(graphs, task, encoded_targets, seed=training.seed)
    indices = splitter.labelled_indices
    split = Split(indices[indices < train_count], indices[indices >= train_count], indices[:0])
    if isinstance(validation, Split):
        (split,) = splitter.filter_fixed_splits([validation], needs_test=False)
    elif isinstance(validation, float | int) and validation:
        if not 0 < validation <= 0.5:
            raise InputError(f"validation cannot be {validation}: a fraction must be above 0 and at most 0.5")
        split = dataclasses.replace(splitter, validation_fraction=validation).add_validation(split)
    elif validation is None and graphs.splits:
        log.warning(
            "fit trains on all graphs, the data's test subset too; pass validation=graphs.splits[0] to use its split"
        )

    candidates = training.list_candidates(model)
    if len(candidates) > 1 and not len(split.validation):
        raise InputError("selecting among several candidates needs a validation set")
    scorer = training.create_scorer(graphs, task, encoded_targets, [split._replace(test=indices[:0])])
    checkpoints = training.open_checkpoints(candidates, graphs, scorer)
    search = run_search(candidates, graphs, task, scorer, training, checkpoints)
    ((config_index, _),) = scorer.select(search.score_table)
    (trial,) = search.trials[config_index]
    history = [row for (rows,) in search.score_table for row in rows]
    return FitResult(search.build_model(trial), history, trial.best_epoch, config_index, search)


def _append_validation(graphs: Graphs, validation: Any) -> Graphs:
    is_pair = isinstance(validation, tuple) and len(validation) == 2
    items, targets = validation if is_pair else (validation, None)
    items = as_graphs(items, columns=graphs.columns or None)
    if targets is not None:
        items = dataclasses.replace(items, targets=convert_targets(targets, len(items)))
    if items.targets is None:
        raise InputError("the validation graphs have no targets: pass validation=(graphs, targets)")
    return as_graphs([graphs, items])
