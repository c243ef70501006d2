"""GIN with scikit-learn's conventions."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Float
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from gin_jax.errors import InputError
from gin_jax.experiments.experiment import Experiment
from gin_jax.experiments.settings import READ_SETTINGS, Settings
from gin_jax.graphs.conversion import as_labelled_graphs
from gin_jax.graphs.labels import normalize_label
from gin_jax.graphs.targets import convert_targets
from gin_jax.graphs.task_inference import find_present
from gin_jax.inference.trained import TrainedModel, check_finite


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class GINEstimator(TransformerMixin, BaseEstimator):
    """The parameters of `GINClassifier` and `GINRegressor`: the settings of `gin-jax train` that concern no file.

    Args:
        feature_column: Use this column as a feature, whatever is inferred.
        ignore_column: Do not use this column. '*' stands for all that are not named.
        label_form: How node and edge labels are compared.
        keep_salts: Keep counter-ions and solvents. By default: only for a data set known by name.
        features: What the model is told about each node.
        degree_bins: Bin degrees from 8 up. By default: if there are hubs, and no features or model are named.
        walks: Add random-walk return probabilities for up to this many steps.
        cycles: Add counts of the cycles through each node, up to this length.
        edge_features: Use edge labels and attributes (GINE). By default: if there are any and no model is named.
        edge_weights: Multiply messages by edge weights. By default: if there are any and no model is named.
        scale_weights: Divide edge weights by their mean magnitude in training.
        positive_class: The positive one of two classes. By default: by its name, or else the rarer.
        loss: The regression loss: absolute if the metric is mae, else squared.
        metric: What is reported; by default one that suits the task.
        pick_by: What picks the epoch on a validation split: the loss, unless a model or a metric is named.
        model: The model; by default gin-0.
        rounds: Rounds of message passing: 4; a kernel tries 1 to 6.
        width: Width of the node states.
        eps: ε: frozen at this value, or for gin-eps its first value.
        readout: How node states pool into a graph's; sqrt is their sum over the root of their number.
        dropout: Dropout on each depth's logits: 0; 0.5 if a named model classifies.
        node_dropout: Dropout on node states. Training cannot then be folded.
        residual: Add each layer's input to its output.
        virtual_node: Add a node that is joined to all others. It cannot be folded.
        renormalize: Normalize with the running statistics in training too. By default: at batch size 1.
        dtype: The type of node states and of products.
        ensemble: Average this many models, each from its own seed: 1, or 3 for a small data set.
        split: auto (the data's own, else grouped), stratified, random, twins, scaffold, errica, or a file.
        batch_size: Graphs in a batch.
        epochs: Epochs: 30; for a named model or regression 100, or 40 on molecules; 350 in the paper's recipe.
        steps_per_epoch: Draw this many random batches an epoch, instead of making passes.
        learning_rate: Adam's first learning rate: 0.003; 0.01 for a named model or regression.
        halve_every: Halve the learning rate after this many epochs.
        seed: Decides folds, first weights, batches and dropout.
        batching: Fold batches where that is exact, or never.
        verbose: Show a progress bar.
    """

    feature_column: Sequence[str] | None = None
    ignore_column: Sequence[str] | None = None
    label_form: str = "normalized"
    keep_salts: bool | None = None
    features: str = "auto"
    degree_bins: bool | None = None
    walks: int = 0
    cycles: int = 0
    edge_features: bool | None = None
    edge_weights: bool | None = None
    scale_weights: bool = True
    positive_class: Any = None
    loss: str | None = None
    metric: str | None = None
    pick_by: str | None = None
    model: str | None = None
    rounds: int | None = None
    width: int = 64
    eps: float = 0.0
    readout: str | None = None
    dropout: float | None = None
    node_dropout: float = 0.0
    residual: bool = False
    virtual_node: bool = False
    renormalize: bool | None = None
    dtype: str = "float32"
    ensemble: int | None = None
    split: str = "auto"
    batch_size: int = 32
    epochs: int | None = None
    steps_per_epoch: int | None = None
    learning_rate: float | None = None
    halve_every: int | None = None
    seed: int = 0
    batching: str = "auto"
    verbose: bool = False
    _task: ClassVar[str]

    def fit(self, graphs: Any, y: Any) -> Self:
        """Train. A tenth of the graphs selects the epoch, unless they come with a split of their own.

        Args:
            graphs: Anything that `as_graphs` takes.
            y: A label or value for each graph, or a column for each of several targets.

        Returns:
            The estimator, with the model in `trained_` and the metrics of each epoch in `history_`.

        Raises:
            InputError: The data or a parameter is invalid.
        """
        values = {
            name: value.item() if isinstance(value, np.generic) else value for name, value in self.get_params().items()
        }
        verbose = values.pop("verbose")
        settings = Settings.parse(values | {"task": self._task})
        labelled = as_labelled_graphs(graphs, y, **{name: values[name] for name in READ_SETTINGS if name in values})
        run = Experiment(labelled, settings.replace(data=labelled.name), one_model=True).run(progress=verbose)
        assert run.trained is not None
        self.trained_: TrainedModel = run.trained
        self.history_ = run.history
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def transform(self, graphs: Any) -> Float[np.ndarray, "graphs width"]:
        """The graph embeddings."""
        return self._fitted.embed_graphs(graphs)

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write the model for `gin_jax.load_model` and `gin-jax predict`."""
        self._fitted.save(directory)

    def _predict_labelled(self, graphs: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the targets, predictions and weights of the graphs that `fit` would use, with a column per target."""
        graphs = self._fitted.prepare_graphs(graphs)
        targets = convert_targets(y, len(graphs))
        targets = targets.reshape(len(targets), -1)
        if targets.shape != (expected_shape := (len(graphs), len(self._fitted.task.names))):
            raise InputError(f"y has shape {targets.shape}, but the graphs and the model need {expected_shape}")
        is_used = find_present(targets).any(axis=1) & (True if graphs.rejected is None else ~graphs.rejected)
        weights = np.ones(len(targets)) if sample_weight is None else np.asarray(sample_weight)
        predictions = self._fitted.predict(graphs[is_used]).reshape(-1, targets.shape[1])
        return targets[is_used], predictions, weights[is_used]

    @property
    def _fitted(self) -> TrainedModel:
        check_is_fitted(self)
        return self.trained_


class GINClassifier(ClassifierMixin, GINEstimator):
    """Classifies graphs. `GINEstimator` lists the parameters, such as `epochs=50`.

    `y` is a column of classes, or several columns of two classes with NaN where a label is missing.
    """

    _task = "classification"

    @property
    def classes_(self) -> np.ndarray:
        """The classes; with several targets their column indices, as in scikit-learn's multilabel classifiers."""
        task = self._fitted.task
        return np.array(task.classes) if task.is_single_label else np.arange(task.num_outputs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def score(self, graphs: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of labelled graphs whose known labels are all predicted correctly."""
        targets, predictions, weights = self._predict_labelled(graphs, y, sample_weight)
        is_equal = _normalize_labels(targets) == _normalize_labels(predictions)
        return float(np.average((is_equal | ~find_present(targets)).all(axis=1), weights=weights))

    def predict(self, graphs: Any) -> np.ndarray:
        """Return each graph's class; with several targets, a column for each."""
        return self._fitted.predict(graphs)

    def predict_proba(self, graphs: Any) -> Float[np.ndarray, "graphs outputs"]:
        """A column for each class; with several targets, each one's probability of the positive class."""
        return self._fitted.scores(graphs)


class GINRegressor(RegressorMixin, GINEstimator):
    """Predicts numbers for graphs. `GINEstimator` lists the parameters."""

    _task = "regression"

    def predict(self, graphs: Any, return_std: bool = False) -> Any:
        """With `return_std`, also the standard deviation over the `ensemble`."""
        members = self._fitted.member_scores(graphs)
        check_finite(members.mean(axis=0))
        decode_predictions = self._fitted.task.decode_predictions
        return (
            (decode_predictions(members.mean(axis=0)), decode_predictions(members.std(axis=0)))
            if return_std
            else decode_predictions(members.mean(axis=0))
        )

    def score(self, graphs: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², averaged over the targets, each on the graphs that have it."""
        targets, predictions, weights = self._predict_labelled(graphs, y, sample_weight)
        scores = [
            r2_score(targets[rows, column], predictions[rows, column], sample_weight=weights[rows])
            for column, rows in enumerate(find_present(targets).T)
            if rows.any()
        ]
        return float(np.mean(scores))


def _normalize_labels(labels: np.ndarray) -> np.ndarray:
    distinct, indices = np.unique(labels, return_inverse=True)
    return np.array([normalize_label(str(label)) for label in distinct.tolist()])[indices].reshape(labels.shape)
