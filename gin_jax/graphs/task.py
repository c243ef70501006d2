"""What is to be predicted: inferred from the targets, with the mapping back to the user's labels and units."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from jaxtyping import Bool, Float, Shaped

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.labels import normalize_label
from gin_jax.graphs.task_inference import find_present, format_values, infer_positive_index, infer_task_type

# For one class column: the class's number, or MISSING. Otherwise a column for each target, with NaN where missing.
Targets = Shaped[np.ndarray, "graphs ..."]
# Class probabilities, each task's probability of the positive class, or values in the user's units.
Scores = Float[np.ndarray, "graphs outputs"]

MISSING = -1
MAX_CLASSES = 100_000


@dataclasses.dataclass(frozen=True)
class Task:
    """What a model predicts.

    `classes` are the user's own labels: sorted, or for several tasks the negative and then the positive one. Of two
    classes, `classes[positive_index]` is positive. A regression model's outputs are `(value - centre) / scale`.
    """

    kind: Literal["binary", "multi-class", "multi-task", "regression"]
    names: tuple[str, ...]
    classes: tuple[Any, ...] = ()
    centre: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1.0,)
    positive_index: int = 1

    @classmethod
    def infer(cls, graphs: Graphs, requested: str = "auto", positive_class: Any = None) -> Self:
        """Infer the task from `graphs.targets`.

        Args:
            graphs: Graphs with targets.
            requested: "classification", "regression", or "auto" to infer which.
            positive_class: One of two classes. By default, the one that its name suggests, or else the rarer.

        Raises:
            InputError: There are no targets, they leave the task in doubt, or they do not suit the arguments.
        """
        if graphs.targets is None:
            raise InputError(f"{graphs.name} has no labels to learn from; for a table, name their column with --target")
        table = graphs.targets.reshape(len(graphs), -1)
        names = graphs.target_names or tuple(f"target_{column}" for column in range(table.shape[1]))
        values, counts = np.unique(table[find_present(table)], return_counts=True)
        is_regression = (infer_task_type(table, names) if requested == "auto" else requested) == "regression"
        if positive_class is not None and (is_regression or len(values) != 2):
            raise InputError(f"positive-class cannot be {positive_class!r}: the target does not have two classes")
        if is_regression:
            if table.dtype.kind == "U":
                raise InputError(f"regression needs numbers, but {graphs.name} has the label {str(values[-1])!r}")
            return cls("regression", names)
        if len(names) > 1 and len(values) > 2:
            raise InputError(f"several class columns must share two labels, not {format_values(values.tolist())}")
        if len(values) > MAX_CLASSES:
            raise InputError(f"the target {names[0]!r} has {len(values):,} classes; the limit is {MAX_CLASSES:,}")
        if table.dtype.kind == "f" and not (values % 1).any():
            values = values.astype(np.int64)
        kind: Any = "multi-task" if len(names) > 1 else "binary" if len(values) <= 2 else "multi-class"
        task = cls(kind, names, tuple(values.tolist()))
        if len(values) != 2:
            return task
        if positive_class is None:
            positive_index = infer_positive_index(task.classes, counts.tolist())
        else:
            (positive_index,) = task._find_class_indices([positive_class])
        if kind == "multi-task":
            return dataclasses.replace(task, classes=task.classes if positive_index else task.classes[::-1])
        return dataclasses.replace(task, positive_index=positive_index)

    def __str__(self) -> str:
        positive = "" if self.positive_class is None else f", positive class {self.positive_class!r}"
        if self.is_single_label:
            return (
                f"{self.kind} classification into {len(self.classes)} classes ({format_values(self.classes)}){positive}"
            )
        return f"{self.kind} with {len(self.names)} target{'s' * (len(self.names) > 1)}{positive}"

    @property
    def positive_class(self) -> Any:
        return self.classes[self.positive_index] if len(self.classes) == 2 else None

    @property
    def significant_digits(self) -> int:
        """How many digits keep a score's float32 precision, relative to the spread of the targets."""
        offset = np.max(np.abs(self.centre) / np.array(self.scale)) if self.kind == "regression" else 1
        return min(7 + int(np.log10(max(offset, 1))), 17)

    @property
    def is_single_label(self) -> bool:
        return self.kind in ("binary", "multi-class")

    @property
    def output_names(self) -> tuple[Any, ...]:
        """The class or target that each of the model's outputs stands for."""
        return self.classes if self.is_single_label else self.names

    @property
    def num_outputs(self) -> int:
        return len(self.output_names)

    def encode(self, targets: np.ndarray | None) -> Targets:
        assert targets is not None
        table = targets.reshape(len(targets), -1)
        if table.shape[1] != len(self.names):
            raise InputError(f"the model predicts {len(self.names)} targets, but the data has {table.shape[1]}")
        if self.kind == "regression":
            if table.dtype.kind not in "iuf":
                raise InputError("the model predicts numbers, but the data's labels are text")
            return table.astype(np.float64)
        present = find_present(table)
        values, indices = np.unique(table[present], return_inverse=True)
        numbers = np.full(table.shape, MISSING, np.int32)
        numbers[present] = np.array(self._find_class_indices(values.tolist()), np.int32)[indices]
        return numbers[:, 0] if self.is_single_label else np.where(present, numbers, np.nan)

    def _find_class_indices(self, labels: Sequence[Any]) -> list[int]:
        exact = {label: index for index, label in enumerate(self.classes)}
        if exact.keys() >= set(labels):
            return [exact[label] for label in labels]
        by_key = {normalize_label(str(label)): index for label, index in exact.items()}
        indices = [exact.get(label, by_key.get(normalize_label(str(label)), MISSING)) for label in labels]
        if MISSING in indices:
            unknown = labels[indices.index(MISSING)]
            raise InputError(f"the label {unknown!r} is not one of the classes {format_values(self.classes)}")
        return indices

    def labelled(self, encoded_targets: Targets) -> Bool[np.ndarray, " graphs"]:
        return encoded_targets != MISSING if self.is_single_label else ~np.isnan(encoded_targets).all(axis=1)

    def fit_target_scaler(self, train_targets: Targets) -> Self:
        """For regression, take the centre and scale of the training targets."""
        if self.kind != "regression":
            return self
        values = np.ma.masked_invalid(train_targets)
        centre, scale = values.mean(axis=0).filled(0), values.std(axis=0).filled(1)
        return dataclasses.replace(self, centre=tuple(centre.tolist()), scale=tuple(np.where(scale, scale, 1).tolist()))

    def for_loss(self, encoded_targets: Targets) -> Targets:
        return (
            encoded_targets
            if self.is_single_label
            else ((encoded_targets - self.centre) / self.scale).astype(np.float32)
        )

    def scores(self, outputs: Float[np.ndarray, "*graphs outputs"], xp: Any = np) -> Scores:
        """Convert outputs to scores; a graph with a non-finite output gets NaN. `xp` is NumPy or `jax.numpy`."""
        outputs = outputs.astype(float)
        outputs = xp.where(xp.isfinite(outputs).all(axis=-1, keepdims=True), outputs, xp.nan)
        if self.kind == "regression":
            return outputs * xp.array(self.scale) + xp.array(self.centre)
        if not self.is_single_label:
            return xp.exp(xp.minimum(outputs, 0)) / (1 + xp.exp(-xp.abs(outputs)))
        odds = xp.exp(outputs - outputs.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def decode_predictions(self, scores: Scores) -> Shaped[np.ndarray, "graphs ..."]:
        """Predictions in the user's labels or units; with several targets, a column for each."""
        if self.kind == "regression":
            return scores[:, 0] if len(self.names) == 1 else scores
        return np.array(self.classes)[scores.argmax(axis=1) if self.is_single_label else (scores > 0.5).astype(int)]
