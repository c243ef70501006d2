"""Scoring held-out graphs, and pure functions that select an epoch and a candidate from the table of scores."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from gin_jax.graphs.collection import Split
from gin_jax.graphs.task import Scores, Targets
from gin_jax.training.metrics import Metric
from gin_jax.training.trials import Metrics

Subset = Literal["validation", "test", "all"]
# For each candidate and fold, a row of metrics for each epoch, or for each setting of a kernel.
ScoreTable = Sequence[Sequence[Sequence[Metrics]]]


class Choice(NamedTuple):
    config_index: int
    row_index: int


@dataclasses.dataclass(frozen=True)
class Scorer:
    """Scores a fold's held-out graphs under a protocol.

    Under "holdout", each fold selects on its validation subset, by `select_by`; the other criterion breaks ties.
    Under "paper", all folds take the best point of their average test curve, which is optimistic.
    """

    splits: Sequence[Split]
    targets: Targets
    metric: Metric
    protocol: Literal["holdout", "paper"] = "holdout"
    select_by: Literal["metric", "loss"] = "metric"

    def score_epoch(self, fold: int, predict: Callable[[Subset], Scores]) -> Metrics:
        split, name = self.splits[fold], self.metric.name
        if self.protocol == "paper":
            scores = predict("all")
            subsets = {f"train_{name}": split.train, f"held_out_{name}": split.test}
            return {column: self.metric(self.targets[indices], scores[indices]) for column, indices in subsets.items()}
        if not len(split.validation):
            return {}
        targets, scores = self.targets[split.validation], predict("validation")
        return {
            f"validation_{name}": self.metric(targets, scores),
            "validation_loss": self.metric.compute_loss(targets, scores),
        }

    def get_selection_key(self, row: Metrics) -> tuple[float, ...]:
        """Larger is better. Without a validation subset, that is the later epoch."""
        if "validation_loss" not in row:
            return (row.get("epoch", 0),)
        key = (float(np.nan_to_num(self.metric.sign * row[f"validation_{self.metric.name}"])), -row["validation_loss"])
        return key[::-1] if self.select_by == "loss" else key

    def select(self, table: ScoreTable) -> list[Choice]:
        """Return each fold's choice. Of equals, the first wins."""
        if self.protocol == "paper":
            column = f"held_out_{self.metric.name}"
            curves = [np.array([[row[column] for row in rows] for rows in by_fold]) for by_fold in table]
            return [select_by_average([self.metric.sign * curve for curve in curves])] * len(self.splits)
        choices = []
        for fold in range(len(self.splits)):
            keys = {
                Choice(config_index, row_index): self.get_selection_key(row)
                for config_index, by_fold in enumerate(table)
                for row_index, row in enumerate(by_fold[fold])
            }
            choices.append(max(keys, key=keys.__getitem__))
        return choices


def select_by_average(curves: Sequence[np.ndarray]) -> Choice:
    """Return the candidate and epoch with the highest mean over folds. Each candidate's curves are folds × epochs."""
    # Rounding lets the earliest of equal means win, whatever order their terms were added in.
    means = [curve.mean(axis=0).round(12) for curve in curves]
    config_index = int(np.argmax([mean.max() for mean in means]))
    return Choice(config_index, int(means[config_index].argmax()))
