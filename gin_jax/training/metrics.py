"""Metrics. With several targets each is the mean over those for which it is defined."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs, Split
from gin_jax.graphs.task import Scores, Targets, Task

log = logging.getLogger(__name__)


class _Definition(NamedTuple):
    of_column: Callable[[np.ndarray, np.ndarray], float]
    sign: int = 1
    ranks: bool = False


_METRICS = {
    "accuracy": _Definition(lambda targets, scores: np.mean((scores > 0.5) == targets)),
    "roc-auc": _Definition(metrics.roc_auc_score, ranks=True),
    "average-precision": _Definition(metrics.average_precision_score, ranks=True),
    "rmse": _Definition(metrics.root_mean_squared_error, sign=-1),
    "mae": _Definition(metrics.mean_absolute_error, sign=-1),
}
# The metrics that are in the targets' units, and better when lower.
ERRORS = tuple(name for name, definition in _METRICS.items() if definition.sign < 0)


class Metric:
    def __init__(self, task: Task, name: str | None = None, *, ranking: bool = False, loss: str | None = None) -> None:
        """Without a name: RMSE for regression, ROC-AUC for several tasks or if `ranking`, otherwise accuracy."""
        ranks = task.kind == "multi-task" or (ranking and task.kind == "binary")
        self.name = name or ("rmse" if task.kind == "regression" else "roc-auc" if ranks else "accuracy")
        if self.name not in _METRICS:
            raise InputError(f"metric cannot be {self.name!r}: use one of {', '.join(_METRICS)}")
        self._task, self._definition = task, _METRICS[self.name]
        self._loss_exponent = 1 if loss == "absolute" else 2
        self.sign = self._definition.sign
        if (self.sign < 0) != (task.kind == "regression"):
            raise InputError(f"the metric {self.name} does not suit {task}")

    def __call__(self, targets: Targets, scores: Scores) -> float:
        """NaN if the metric is defined for no target."""
        if self.name == "accuracy" and self._task.is_single_label:
            return float(np.mean(scores.argmax(axis=1) == targets))
        columns = self._columns(targets)
        values = [
            self._definition.of_column(labels, scores[rows, column]) for column, (rows, labels) in columns.items()
        ]
        return float(np.mean(values)) if values else float("nan")

    def is_defined(self, targets: Targets) -> bool:
        return not np.isnan(self(targets, np.zeros((len(targets), self._task.num_outputs))))

    def skipped(self, targets: Targets) -> list[str]:
        """The targets, or classes, that cannot be scored: they have no labels, or for a ranking only one kind."""
        if self.name == "accuracy" and self._task.is_single_label:
            return []
        names = dict(enumerate(self._task.output_names))
        if self._task.kind == "binary":
            names = {self._task.positive_index: self._task.names[0]}
        scored = self._columns(targets)
        return [str(name) for column, name in names.items() if column not in scored]

    def compute_loss(self, targets: Targets, scores: Scores) -> float:
        """The log loss, or the regression loss, that can pick between epochs."""
        if self._task.kind == "regression":
            return float(np.nanmean(np.abs(scores - targets) ** self._loss_exponent))
        picks_one = self._task.is_single_label
        likelihoods = scores[np.arange(len(targets)), targets] if picks_one else 1 - np.abs(targets - scores)
        return float(-np.nanmean(np.log(np.maximum(likelihoods, 1e-15))))

    def _columns(self, targets: Targets) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        if self._task.is_single_label:
            classes = [self._task.positive_index] if self._task.kind == "binary" else range(self._task.num_outputs)
            candidates = {column: (targets == column).astype(float) for column in classes}
        else:
            candidates = dict(enumerate(targets.T))
        known = {column: (~np.isnan(labels), labels[~np.isnan(labels)]) for column, labels in candidates.items()}
        return {column: pair for column, pair in known.items() if len(np.unique(pair[1])) > self._definition.ranks}


def choose_metric(
    graphs: Graphs, task: Task, targets: Targets, splits: Sequence[Split], name: str | None, loss: str | None = None
) -> tuple[Metric, list[str]]:
    """Return the named or default metric, and the targets that it must skip in some held-out subset.

    Raises:
        InputError: The metric does not suit the task, or cannot be computed on a held-out subset.
    """
    metric = Metric(task, name or graphs.default_metric, ranking=graphs.molecules, loss=loss)
    _, validation, test = splits[0]
    if len(validation) and not (name or len(test) or metric.is_defined(targets[validation])):
        log.warning("the validation subset lacks a class, so the metric is accuracy, not %s", metric.name)
        metric = Metric(task, "accuracy")
    skipped: set[str] = set()
    for indices in filter(len, [split.test if len(split.test) else split.validation for split in splits]):
        if not metric.is_defined(targets[indices]):
            raise InputError(
                f"{metric.name} cannot be computed on {len(indices)} held-out graphs, which lack a class: "
                "use fewer folds, another split, or --metric accuracy"
            )
        skipped.update(metric.skipped(targets[indices]))
    return metric, sorted(skipped)
