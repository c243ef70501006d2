"""One data set, one model and a grid, from settings to a record that can repeat them."""

import dataclasses
import functools
import importlib.metadata
import itertools
import json
import logging
import platform
import time
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from gin_jax.backend import describe_devices
from gin_jax.errors import InputError
from gin_jax.evaluation.cross_validation import CrossValidationResult, cross_validate
from gin_jax.evaluation.kernel_baselines import KernelCandidate, cross_validate_kernels
from gin_jax.experiments.builders import build_candidate, make_splits
from gin_jax.experiments.defaults import resolve
from gin_jax.experiments.settings import Settings
from gin_jax.graphs.collection import Graphs, Split
from gin_jax.graphs.task import Task
from gin_jax.inference.trained import TrainedModel, check_finite
from gin_jax.nn.declarations import FoldingSpec
from gin_jax.splits.splitter import count_test_copies, format_copies
from gin_jax.training.checkpoints import Checkpoints
from gin_jax.training.fitting import fit
from gin_jax.training.losses import absolute_error, get_default_loss
from gin_jax.training.metrics import choose_metric
from gin_jax.training.options import TrainingOptions, hash_splits
from gin_jax.training.parallelism import count_devices
from gin_jax.training.search import SearchResult, group_by_compilation
from gin_jax.training.selection import Choice
from gin_jax.wl.bounds import compute_ceiling, compute_classes_by_depth

log = logging.getLogger(__name__)

Grid = Mapping[str, Sequence[Any]]
_LIBRARIES = ("gin-jax", "jax", "jaxlib", "flax", "optax", "jraph", "numpy", "scikit-learn")
# These are logged only if they differ from their defaults.
_RARE_SETTINGS = ("label_form", "graphml_defaults", "chirality", "scale_weights", "split_balance", "dtype")
_POSITION_COLUMNS = ("epoch", "rounds", "gamma", "C")
_SELECTION_TEXTS = {
    "paper": "picked on the held-out folds, as in the paper: the best point of their average curve, "
    "so it is optimistic",
    "test": "picked on a validation split; the test graphs were scored once",
    "validation": "picked on a validation split; this is the validation score",
}


@dataclasses.dataclass(frozen=True)
class Run:
    """`record` is a run of `results.json`; `history` has a row for each grid point, fold and epoch."""

    record: dict[str, Any]
    history: list[dict[str, Any]]
    trained: TrainedModel | None = None


class Experiment:
    """The constructor checks the settings and splits the data, so that errors are raised before any training.

    With `one_model` it fits one model, selecting its epoch and grid point on a validation split. Otherwise it
    cross-validates under `settings.protocol`.
    """

    def __init__(
        self, graphs: Graphs, settings: Settings, grid: Grid | None = None, *, one_model: bool = False
    ) -> None:
        if one_model and settings.is_kernel:
            raise InputError(
                f"{settings.model} is a baseline for eval, and cannot be saved; in Python, see wl.WLKernel"
            )
        self._protocol = "holdout" if one_model else settings.protocol
        if settings.pick_by == "loss" and self._protocol == "paper":
            raise InputError("the paper's protocol has no validation split, so it cannot pick by the loss there")
        self.name = graphs.name
        self._graphs, self._grid, self._one_model = graphs, dict(grid or {}), one_model
        self._points = [
            dict(zip(self._grid, values, strict=True)) for values in itertools.product(*self._grid.values())
        ]
        self._task = task = Task.infer(graphs, settings.task, settings.positive_class)
        resolved = [resolve(settings.replace(**point), graphs, task.kind == "regression") for point in self._points]
        _, _, self._targets = TrainingOptions(task=task).prepare_data(graphs, None)
        self._splits = make_splits(graphs, task, self._targets, resolved[0], one_model=one_model)
        self._metric, self._skipped = choose_metric(graphs, task, self._targets, self._splits, settings.metric)

        self._candidates = [] if settings.is_kernel else [build_candidate(each, task) for each in resolved]
        together = False
        if self._candidates:
            trial_count = len(self._splits) * len(group_by_compilation(self._candidates)[0])
            together = TrainingOptions(ensemble=resolved[0].ensemble or 1, together=settings.together).trains_together(
                trial_count
            )
        self._resolved = [each.replace(devices=count_devices(settings.devices), together=together) for each in resolved]
        self._shared_settings = _find_shared_settings(self._resolved, self._grid)
        if settings.together is not None:  # It changes the rounding, so a repeat needs it.
            self._shared_settings["together"] = settings.together

    @functools.cached_property
    def identity(self) -> dict[str, Any]:
        """All that must be the same for a run to resume. The data is identified by its content, not its path."""
        identity = (self._shared_settings | self._grid) | {
            "command": "train" if self._one_model else "eval",
            "data": self._graphs.checksum(),
            "split": hash_splits(self._splits),
            "grid": list(self._grid),
            "together": self._resolved[0].together,
            "backend": jax.default_backend(),
        }
        return json.loads(json.dumps(identity))

    def run(self, checkpoints: Checkpoints | None = None, *, progress: bool = False) -> Run:
        """Train, and return the record, the history and, for one model, that model."""
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        graphs, settings, splits = self._graphs, self._resolved[0], self._splits
        self._log_plan()
        options = self._build_options(checkpoints or Checkpoints(), progress)
        search: SearchResult | None
        if len(splits[0].test):
            result = self._cross_validate(options)
            scores, choices, history, search, models = (
                result.scores.tolist(),
                result.choices,
                result.history,
                result.search,
                result.models,
            )
            selection = "paper" if self._protocol == "paper" else "test"
        else:
            fitted = fit(self._candidates, graphs, validation=splits[0], **options)
            choices, history, search = (
                [Choice(fitted.config_index, fitted.best_epoch - 1)],
                fitted.history,
                fitted.search,
            )
            scores = [_find_row(history, 0, choices[0])[f"validation_{self._metric.name}"]]
            selection, models = "validation", [fitted.model]

        rows = [_find_row(history, fold, choice) for fold, choice in enumerate(choices)]
        positions = [{name: row[name] for name in _POSITION_COLUMNS if name in row} for row in rows]
        record = build_record(graphs, settings.to_json(), self._protocol, self._metric.name, scores) | {
            "positive_class": self._task.positive_class,
            "together": settings.together,
            "selection": _SELECTION_TEXTS[selection],
            "chosen": [
                self._points[choice.config_index] | position
                for choice, position in zip(choices, positions, strict=True)
            ],
            "grid_points_chosen": [choice.config_index for choice in choices],
            "ceilings": self._compute_ceilings(search) if search else [],
            "skipped": self._skipped,
            "test_copies_in_training": count_test_copies(graphs, splits),
            "settings": self._shared_settings,
            "grid": self._grid,
            "seconds": round(time.perf_counter() - start_time, 2),
            "cpu_seconds": round(time.process_time() - start_cpu_time, 2),
            "splits": [{name: indices.tolist() for name, indices in split._asdict().items()} for split in splits],
        }
        if not self._one_model:
            return Run(record, history)
        return Run(
            record, history, dataclasses.replace(models[0], settings=self._resolved[choices[0].config_index].to_json())
        )

    def _build_options(self, checkpoints: Checkpoints, progress: bool) -> dict[str, Any]:
        settings = self._resolved[0]
        return settings.model_dump(include={"seed", "devices", "together", "jobs"}) | {
            "task": self._task,
            "metric": self._metric.name,
            "loss_function": absolute_error if settings.loss == "absolute" else get_default_loss(self._task),
            "select_by": settings.pick_by or "metric",
            "ensemble": settings.ensemble or 1,
            "fold": settings.batching != "plain",
            "checks_module": False,
            "checkpoint_directory": checkpoints,
            "progress": progress,
        }

    def _cross_validate(self, options: dict[str, Any]) -> CrossValidationResult:
        if self._candidates:
            return cross_validate(self._candidates, self._graphs, cv=self._splits, protocol=self._protocol, **options)
        kernels = [KernelCandidate(str(each.model), each.feature_config, each.rounds) for each in self._resolved]
        scorer = TrainingOptions(**options).create_scorer(
            self._graphs, self._task, self._targets, self._splits, self._protocol
        )
        runtime = {
            "checkpoints": options["checkpoint_directory"],
            "jobs": options["jobs"],
            "progress": options["progress"],
        }
        return cross_validate_kernels(kernels, self._graphs, self._task, scorer, **runtime)

    def _compute_ceilings(self, search: SearchResult) -> list[float]:
        """Return, for each grid point, the highest training accuracy that any weights could reach."""
        if self._metric.name != "accuracy" or not self._task.is_single_label:
            return []
        ceilings: dict[int, float] = {}
        for config_indices in group_by_compilation(self._candidates):
            model = self._candidates[config_indices[0]].model
            # A virtual node receives a sum over the graph, which tells any other aggregator more than it could see.
            spec = model.get_folding_spec(False) or FoldingSpec(model.rounds)
            readout: Any = "sum" if model.virtual_node else model.readout
            features = search.features[config_indices[0]]
            classes = compute_classes_by_depth(features, spec.rounds, spec.aggregation, spec.include_self, readout)[-1]
            by_fold = [compute_ceiling(classes[split.train], self._targets[split.train]) for split in self._splits]
            ceilings |= dict.fromkeys(config_indices, float(np.mean(by_fold)))
        return [ceilings[index] for index in sorted(ceilings)]

    def _log_plan(self) -> None:
        log.info("%s: %s, scored by %s", self._graphs.name, self._task, self._metric.name)
        values = self._shared_settings | self._grid | {"together": self._resolved[0].together}
        hidden = [name for name in _RARE_SETTINGS if values[name] == Settings.model_fields[name].default]
        log.info(
            "settings: %s",
            " ".join(f"{name}={value}" for name, value in values.items() if value and name not in hidden),
        )
        sizes = (len(self._splits), *map(len, self._splits[0]))
        log.info("splits: %d, the first with %d training, %d validation and %d test graphs", *sizes)
        log.info("%s", format_copies(self._graphs, self._splits))
        _log_skipped(self._metric.name, self._skipped)
        log.info("%s", describe_devices(self._resolved[0].devices))


def score_model(trained: TrainedModel, graphs: Graphs, metric_name: str | None = None) -> Run:
    """Score a saved model on the test subset of the data's own split, or else on all its labelled graphs."""
    if graphs.targets is None:
        raise InputError(f"{graphs.name} has no labels to score against; for a table, name their column with --target")
    targets = trained.task.encode(graphs.targets)
    has_test = bool(graphs.splits and len(graphs.splits[0].test))
    indices = graphs.splits[0].test if has_test else np.arange(len(graphs))
    if not len(indices := indices[trained.task.labelled(targets[indices])]):
        raise InputError(f"{graphs.name} has no labelled graphs to score")
    split = Split(indices[:0], indices[:0], indices)
    metric, skipped = choose_metric(
        graphs, trained.task, targets, [split], metric_name or trained.settings.get("metric")
    )
    log.info("%s: %s, scored by %s", graphs.name, trained.task, metric.name)
    _log_skipped(metric.name, skipped)
    score = metric(targets[indices], check_finite(trained.scores(graphs[indices]), indices))
    subset = (
        "the test part of the data's own split" if has_test else "all labelled graphs, even any that it was trained on"
    )
    if has_test and graphs.columns and all(role.role != "split" for role in trained.columns):
        subset += ", even any graphs that it was trained on"
    settings = dict(trained.settings)
    record = build_record(
        graphs,
        {"model": type(trained.model).__name__, "seed": None} | settings | {"devices": 1},
        "saved",
        metric.name,
        [score],
    )
    return Run(record | {"selection": f"a saved model, on {subset}", "skipped": skipped, "settings": settings}, [])


def build_record(
    graphs: Graphs, settings: Mapping[str, Any], protocol: str, metric: str, scores: list[float]
) -> dict[str, Any]:
    """Return the part of a record that every kind of run has."""
    return {
        "data": graphs.name,
        "model": settings["model"],
        "protocol": protocol,
        "metric": metric,
        "mean": float(np.mean(scores)),
        "std": float(np.std(scores)),
        "scores": scores,
        "seed": settings["seed"],
        "checksum": graphs.checksum(),
        "versions": {"python": platform.python_version()} | {name: _find_version(name) for name in _LIBRARIES},
        "backend": jax.default_backend(),
        "devices": settings["devices"],
    }


def _find_row(history: Sequence[dict[str, Any]], fold: int, choice: Choice) -> dict[str, Any]:
    return [row for row in history if (row["grid_point"], row["fold"]) == (choice.config_index, fold)][choice.row_index]


def _find_shared_settings(resolved: Sequence[Settings], grid: Grid) -> dict[str, Any]:
    first, *others = (settings.to_json() for settings in resolved)
    return {
        name: value
        for name, value in first.items()
        if name not in grid and all(other[name] == value for other in others)
    }


def _log_skipped(metric_name: str, skipped: Sequence[str]) -> None:
    if skipped:
        log.info("left out of %s where a subset has only one class or no labels: %s", metric_name, ", ".join(skipped))


def _find_version(library: str) -> str | None:
    return next((found.version for found in importlib.metadata.distributions(name=library)), None)
