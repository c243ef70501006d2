"""Migrating runs stored by releases up to 0.4.0: what was implicit then becomes explicit settings."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import numpy as np

from gin_jax.datasets.loading import list_columns, load
from gin_jax.errors import InputError
from gin_jax.experiments.defaults import resolve
from gin_jax.experiments.settings import Settings
from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.labels import normalize_column_name
from gin_jax.graphs.options import ColumnRole
from gin_jax.graphs.task import Task
from gin_jax.graphs.task_inference import MAX_AMBIGUOUS_VALUES, find_present

# The releases that stored format 1. "0.3" also stands for those before it.
Release = Literal["0.3", "0.4"]

_IMPLICIT_SETTINGS = {
    "keep_salts": True,
    "chirality": "written",
    "graphml_defaults": False,
    "scale_weights": False,
    "renormalize": False,
}
_ID_NAMES = ("id", "name", "index", "edge id")
_GRAPHML_KEYS = {"nodes": ("label", "attributes"), "edges": ("label", "attributes", "weight"), "graphs": ()}


def detect_release(stored_settings: Iterable[Mapping[str, Any]]) -> Release | None:
    """Return the oldest format-1 release among the settings or identities of runs, or None if all are later."""
    format_1 = [settings for settings in stored_settings if "split_balance" not in settings]
    if any("pick_by" not in settings or settings.get("edition") == 1 for settings in format_1):
        return "0.3"
    return "0.4" if format_1 else None


def migrate_identity(identity: Mapping[str, Any], *, is_scaffold_split: bool) -> dict[str, Any]:
    """Drop the values of a format-1 identity that migration replaces. A missing value is compared by its default."""
    if detect_release([identity]) is None:
        return dict(identity)
    open_values = [("task", "auto"), ("metric", None), ("edition", 1), ("edition", 2)]
    migrated = {name: value for name, value in identity.items() if (name, value) not in open_values}
    return migrated | {"folds": None} if is_scaffold_split else migrated


def migrate_settings(
    settings: Settings, release: Release, read_graphs: Callable[[Settings], Graphs]
) -> tuple[Settings, Graphs]:
    """Return the settings with which this release does what `release` did with `settings`, and the graphs.

    Settings that are explicit are kept.
    """
    settings = _set_defaults(settings, _IMPLICIT_SETTINGS | {"split_balance": "none" if release == "0.3" else "groups"})
    settings = _set_defaults(settings, _migrate_columns(settings))
    graphs = read_graphs(settings.replace(task="classification") if settings.task == "auto" else settings)
    if settings.task == "auto":
        settings = settings.replace(task=_infer_task_type(graphs))
    if settings.split == "auto" and not graphs.splits:
        settings = settings.replace(split="stratified")
    if settings.split == "scaffold":
        settings = settings.replace(folds=None)
    if settings.task == "regression":
        return _set_defaults(settings, {"loss": "squared"}), graphs
    if release == "0.3" and settings.model is None and settings.protocol != "paper":
        settings = _set_defaults(settings, _get_untuned_defaults(settings, graphs))
    if graphs.default_metric and settings.metric is None:
        settings = settings.replace(pick_by=resolve(settings, graphs).pick_by, metric="roc-auc")
    classes = sorted(Task.infer(graphs, "classification").classes)
    return _set_defaults(settings, {"positive_class": classes[1] if len(classes) == 2 else None}), graphs


def _set_defaults(settings: Settings, defaults: Mapping[str, Any]) -> Settings:
    explicit = settings.model_dump(exclude_unset=True, exclude_none=True)
    return settings.replace(**{name: value for name, value in defaults.items() if name not in explicit})


def _migrate_columns(settings: Settings) -> dict[str, Any]:
    """Name the features and the split column that format 1 inferred, and ignore all others."""
    options = settings.read_options | {"target": (), "ignore_column": "*", "label_form": "lower-case"}
    if not (columns := list_columns(settings.data, **options)):
        return {}
    is_graphml = not any(column.role == "structure" for column in columns)
    has_graph_table = any(column.table == "graphs" for column in columns)
    values: dict[str, Any] = {"ignore_column": "*", "label_form": "verbatim" if is_graphml else "lower-case"}
    if is_graphml:
        features = [column for column in columns if column.name in _GRAPHML_KEYS[column.table]]
    else:
        features = [column for column in columns if _was_table_feature(column)]
    values["feature_column"] = [f"{column.table}.{column.name}" for column in features] or None
    for column in columns:
        is_per_graph = column.table == ("graphs" if has_graph_table else "edges") and not column.varies_within_graph
        if is_per_graph and normalize_column_name(column.name) == "split":
            with contextlib.suppress(InputError):  # Format 1 skipped the column unless it held subset names.
                name = f"{column.table}.{column.name}"
                if len(load(settings.data, **options | {"split_column": name}).splits) == 1:
                    values["split_column"] = name
    return values


def _was_table_feature(column: ColumnRole) -> bool:
    key = normalize_column_name(column.name)
    if column.table == "graphs" or column.role != "ignored" or not key or key in _ID_NAMES:
        return False
    return column.varies_within_graph or (column.table, key) == ("edges", "weight")


def _infer_task_type(graphs: Graphs) -> str:
    if graphs.targets is None or graphs.targets.dtype.kind == "U":
        return "classification"
    targets = graphs.targets.reshape(len(graphs), -1)
    values = np.unique(targets[find_present(targets)])
    if targets.shape[1] > 1 and len(values) > 2:
        return "regression"
    is_continuous = targets.dtype.kind == "f" and (len(values) > MAX_AMBIGUOUS_VALUES or (values % 1).any())
    return "regression" if is_continuous else "classification"


def _get_untuned_defaults(settings: Settings, graphs: Graphs) -> dict[str, Any]:
    """Before 0.4.0, a classifier had the defaults of a named model, with an ensemble only for molecules."""
    named = resolve(settings.replace(model="gin-0"), graphs)
    defaults = named.model_dump(include={"readout", "dropout", "learning_rate", "epochs", "pick_by"})
    return defaults if graphs.molecules else defaults | {"ensemble": 1}
