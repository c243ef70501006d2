"""The defaults that depend on the protocol and the data."""

from typing import Any

from gin_jax.errors import InputError
from gin_jax.experiments.settings import DEFAULT_FOLDS, Settings
from gin_jax.graphs.collection import Graphs, normalize_dataset_name
from gin_jax.graphs.features import choose_features, has_distinct_rows
from gin_jax.splits.splitter import choose_split_method

_PAPER = {"epochs": 350, "steps_per_epoch": 50, "halve_every": 50}
# For classification when no model is named. docs/recipe.md says how it was chosen.
_TUNED = {"readout": "sqrt", "dropout": 0.0, "learning_rate": 0.003, "epochs": 30}
_HUB_TO_MEAN_DEGREE = 50
_FEW_GRAPHS = 10_000
_PAPER_FEATURES = {
    **dict.fromkeys(("MUTAG", "PTC", "PROTEINS", "NCI1"), "label"),
    **dict.fromkeys(("IMDBBINARY", "IMDBMULTI", "COLLAB"), "degree"),
    **dict.fromkeys(("REDDITBINARY", "REDDITMULTI5K"), "constant"),
}


def resolve(settings: Settings, graphs: Graphs, regression: bool = False) -> Settings:
    """Fill in every setting that the user left open. It looks at the graphs, never at their targets."""
    settings = _resolve_data_settings(settings, graphs, regression)
    features: Any = settings.features
    if settings.protocol == "paper" and features == "auto":
        features = _PAPER_FEATURES.get(normalize_dataset_name(graphs.name), "auto")
    if settings.is_kernel:
        return _for_kernel(settings, graphs, features)
    features = choose_features(graphs, features)

    # Where nodes have no labels, graph sizes vary widely and a sum trains badly: the paper takes the mean there.
    defaults: dict[str, Any] = {
        "model": "gin-0",
        "rounds": 4,
        "learning_rate": 0.01,
        "epochs": 40 if graphs.molecules else 100,
        "readout": "mean" if features in ("degree", "constant") else "sum",
    }
    # Dropout on the outputs themselves would shrink predicted values towards their mean.
    defaults["dropout"] = 0.0 if regression else 0.5
    free_to_choose = settings.model is None and settings.protocol != "paper"
    defaults["edge_features"] = free_to_choose and (
        has_distinct_rows(graphs.edge_labels) or has_distinct_rows(graphs.edge_attributes)
    )
    tuned = free_to_choose and not regression
    defaults["ensemble"] = 3 if (tuned or (free_to_choose and graphs.molecules)) and len(graphs) <= _FEW_GRAPHS else 1
    # Without hubs, as in IMDB, exact degrees do better than bins.
    has_hubs = int(graphs.degrees.max(initial=0)) * graphs.num_nodes > _HUB_TO_MEAN_DEGREE * graphs.num_edges
    defaults["degree_bins"] = free_to_choose and has_hubs and (settings.features, features) == ("auto", "degree")
    defaults["edge_weights"] = free_to_choose and has_distinct_rows(graphs.edge_weights)
    defaults["pick_by"] = "loss" if tuned and settings.metric is None else "metric"
    defaults["renormalize"] = settings.batch_size == 1
    if settings.protocol == "paper":
        defaults |= _PAPER
    else:
        defaults |= _TUNED if tuned else {}
        defaults["halve_every"] = max((settings.epochs or defaults["epochs"]) // 5, 5)
    if settings.eps and settings.model in ("gcn", "graphsage"):
        raise InputError(f"{settings.model} has no ε, so eps cannot be {settings.eps}")
    if settings.edge_features and settings.model in ("gcn", "graphsage"):
        raise InputError(f"{settings.model} cannot use edge features")
    left_open = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    return settings.replace(features=features, **left_open)


def _resolve_data_settings(settings: Settings, graphs: Graphs, regression: bool) -> Settings:
    """Record how the graphs were read, and fill in the split and the loss."""
    values: dict[str, Any] = graphs.molecule_options._asdict() if graphs.molecule_options else {}
    if graphs.columns:
        values["label_form"] = graphs.label_form
    if settings.split == "auto" and not graphs.splits:
        values["split"] = "stratified" if settings.protocol == "paper" else choose_split_method(graphs)
    if settings.folds is None and settings.split != "scaffold":
        values["folds"] = DEFAULT_FOLDS
    if settings.loss and not regression:
        raise InputError(f"loss cannot be {settings.loss!r}: it is for regression")
    if regression and settings.loss is None:
        values["loss"] = "absolute" if settings.metric == "mae" else "squared"
    return settings.replace(**values)


def _for_kernel(settings: Settings, graphs: Graphs, features: Any) -> Settings:
    if "attributes" in features:
        raise InputError(f"{settings.model} compares labels, so it cannot use real attributes")
    if features == "auto":
        features = "label" if has_distinct_rows(graphs.node_labels) else "degree"
    return settings.replace(features=features)
