"""Cross-validation of any module, with one compilation for all folds."""

import dataclasses
import logging
import numbers
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs, Split
from gin_jax.graphs.task import Scores, Task
from gin_jax.inference.trained import TrainedModel
from gin_jax.splits.splitter import Splitter, choose_split_method
from gin_jax.training.options import TrainingOptions
from gin_jax.training.search import SearchResult, run_search
from gin_jax.training.selection import Choice, Scorer, ScoreTable
from gin_jax.training.trials import Metrics
from gin_jax.wl.copies import group_copies

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class CrossValidationResult:
    """The result of `cross_validate`.

    Attributes:
        scores: The metric on each fold's test graphs.
        predictions: Each graph's out-of-fold prediction, in input order and in the user's labels or units. It is a
            masked array if some graphs were never tested, and None under the paper's protocol.
        outputs: The same as class probabilities or values, with NaN for graphs that were never tested.
        metric: The metric's name.
        history: The metrics of each candidate, fold and epoch.
        choices: Each fold's candidate, and the index of its selected epoch.
        splits: The graph indices of each fold.
        checksum: The checksum of the data.
        models: Each fold's model at its selected epoch. There are none under the paper's protocol.
        search: Every trial.
    """

    scores: Float[np.ndarray, " folds"]
    predictions: np.ndarray | None
    outputs: Scores
    metric: str
    history: list[Metrics] = dataclasses.field(repr=False)
    choices: list[Choice]
    splits: Sequence[Split] = dataclasses.field(repr=False)
    checksum: str
    models: Sequence[TrainedModel] = dataclasses.field(default=(), repr=False)
    search: SearchResult | None = dataclasses.field(default=None, repr=False)


def cross_validate(
    model: Any,
    graphs: Any,
    targets: Any = None,
    *,
    cv: Any = 10,
    groups: Any = None,
    protocol: Literal["holdout", "paper"] = "holdout",
    **options: Any,
) -> CrossValidationResult:
    """Train a model on each fold, select its epoch on a validation split, and score its test graphs once.

    Args:
        model: A Flax linen or NNX module, called as `module(batch, train=...)`, or a list of `Candidate`s among which
            each fold selects. Fields `num_codes` and `num_edge_codes` that are None are filled in.
        graphs: Anything that `as_graphs` takes.
        targets: A label or value for each graph. By default, `graphs.targets`.
        cv: A fold count, which gives the folds of `gin-jax eval`: the data's own split, or else stratified folds that
            keep copies together. Or a scikit-learn splitter, or a list of `(train, test)` or
            `(train, validation, test)` indices.
        groups: The groups for a scikit-learn splitter. By default, the groups of copies.
        protocol: With "paper" there is no validation split, and the best epoch of the mean test curve is reported.
        **options: Fields of `TrainingOptions`, such as `optimizer`, `loss_function`, `epochs`, `batch_size`,
            `callbacks`, `seed`, `metric`, `checkpoint_directory` and `devices`.

    Returns:
        Each fold's score and model, and the out-of-fold predictions.

    Raises:
        InputError: The data, the folds, the model or an option is invalid.
        DivergedError: The loss or the outputs are not finite.
    """
    training = TrainingOptions(**options)
    if protocol not in ("holdout", "paper"):
        raise InputError(f"protocol cannot be {protocol!r}: use 'holdout' or 'paper'")
    graphs, task, encoded_targets = training.prepare_data(graphs, targets)
    method = "stratified" if protocol == "paper" else choose_split_method(graphs)
    splitter = Splitter(graphs, task, encoded_targets, method, training.seed)
    splits = splitter.apply_protocol(_make_folds(splitter, cv, groups), protocol)
    candidates = training.list_candidates(model)
    scorer = training.create_scorer(graphs, task, encoded_targets, splits, protocol)
    search = run_search(
        candidates, graphs, task, scorer, training, training.open_checkpoints(candidates, graphs, scorer)
    )

    def predict_test(fold: int, choice: Choice) -> Scores:
        trial = search.trials[choice.config_index][fold]
        return search.evaluators[choice.config_index].predict(trial, trial.best_variables, "test")

    result = summarize_folds(graphs, task, scorer, search.score_table, predict_test)
    trials = [search.trials[choice.config_index][fold] for fold, choice in enumerate(result.choices)]
    return dataclasses.replace(
        result, models=[search.build_model(trial) for trial in trials if trial.best_epoch], search=search
    )


def summarize_folds(
    graphs: Graphs, task: Task, scorer: Scorer, table: ScoreTable, predict_test: Callable[[int, Choice], Scores]
) -> CrossValidationResult:
    """Select from a table of scores, and score each fold's test graphs with its choice."""
    choices, scores = scorer.select(table), []
    outputs = np.full((len(graphs), task.num_outputs), np.nan)
    for fold, (choice, split) in enumerate(zip(choices, scorer.splits, strict=True)):
        if scorer.protocol == "paper":
            scores.append(table[choice.config_index][fold][choice.row_index][f"held_out_{scorer.metric.name}"])
        else:
            outputs[split.test] = predict_test(fold, choice)
            scores.append(scorer.metric(scorer.targets[split.test], outputs[split.test]))
    predictions, is_untested = task.decode_predictions(outputs), np.isnan(outputs[:, 0])
    if is_untested.any():
        predictions = np.ma.masked_array(predictions, np.broadcast_to(is_untested, predictions.T.shape).T)
    history = [row for by_fold in table for rows in by_fold for row in rows]
    fields = (outputs, scorer.metric.name, history, choices, scorer.splits, graphs.checksum())
    return CrossValidationResult(np.array(scores), None if is_untested.all() else predictions, *fields)


def _make_folds(splitter: Splitter, cv: Any, groups: Any) -> list[Split]:
    graphs, indices = splitter.graphs, splitter.labelled_indices
    if groups is not None and not hasattr(cv, "split"):
        raise InputError("groups need a scikit-learn splitter as cv, such as GroupKFold")
    if isinstance(cv, numbers.Integral):
        if int(cv) < 2:
            raise InputError(f"cv cannot be {cv}: cross-validation needs at least 2 folds")
        if not graphs.splits:
            return splitter.make_folds(int(cv))
        log.warning("%s has a split of its own, which is used instead of %d folds", graphs.name, cv)
        cv = graphs.splits
    elif hasattr(cv, "split"):
        groups = group_copies(graphs) if groups is None else np.asarray(groups)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            cv = [
                (indices[train], indices[test])
                for train, test in cv.split(indices, splitter.targets[indices], groups[indices])
            ]
    splits = []
    for subsets in cv:
        train, *validation, test = (
            np.arange(len(graphs))[np.asarray(subset) if len(subset) else []] for subset in subsets
        )
        splits.append(Split(train, validation[0] if validation else indices[:0], test))
    return splitter.filter_fixed_splits(splits, needs_test=True)
