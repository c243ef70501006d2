"""Graph Isomorphism Networks in JAX. Names are imported on first use, so that `import gin_jax` is quick."""

from typing import TYPE_CHECKING

from gin_jax.lazy import lazy_exports

if TYPE_CHECKING:
    from gin_jax import nn, wl
    from gin_jax.batching.loader import GraphLoader
    from gin_jax.batching.padded import pad, stack, to_graphs_tuple
    from gin_jax.datasets.loading import load
    from gin_jax.errors import DivergedError, InputError
    from gin_jax.estimators import GINClassifier, GINRegressor
    from gin_jax.evaluation.cross_validation import cross_validate
    from gin_jax.evaluation.statistics import compare
    from gin_jax.graphs.collection import Graphs, Split
    from gin_jax.graphs.conversion import as_graphs
    from gin_jax.graphs.encoding import Encoder
    from gin_jax.graphs.features import FeatureConfig
    from gin_jax.inference.serialization import load_model
    from gin_jax.inference.trained import TrainedModel
    from gin_jax.nn import GIN, GNN, GINConv, build_model, from_reference
    from gin_jax.nn.nnx import to_nnx
    from gin_jax.training.fitting import fit
    from gin_jax.training.trials import Candidate, EarlyStopping

__version__ = "0.5.0"
__all__ = [
    "GIN",
    "GNN",
    "Candidate",
    "DivergedError",
    "EarlyStopping",
    "Encoder",
    "FeatureConfig",
    "GINClassifier",
    "GINConv",
    "GINRegressor",
    "GraphLoader",
    "Graphs",
    "InputError",
    "Split",
    "TrainedModel",
    "as_graphs",
    "build_model",
    "compare",
    "cross_validate",
    "fit",
    "from_reference",
    "load",
    "load_model",
    "nn",
    "pad",
    "stack",
    "to_graphs_tuple",
    "to_nnx",
    "wl",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "batching.loader": ("GraphLoader",),
        "batching.padded": ("pad", "stack", "to_graphs_tuple"),
        "datasets.loading": ("load",),
        "errors": ("DivergedError", "InputError"),
        "estimators": ("GINClassifier", "GINRegressor"),
        "evaluation.cross_validation": ("cross_validate",),
        "evaluation.statistics": ("compare",),
        "graphs.collection": ("Graphs", "Split"),
        "graphs.conversion": ("as_graphs",),
        "graphs.encoding": ("Encoder",),
        "graphs.features": ("FeatureConfig",),
        "inference.serialization": ("load_model",),
        "inference.trained": ("TrainedModel",),
        "nn": ("GIN", "GNN", "GINConv", "build_model", "from_reference"),
        "nn.nnx": ("to_nnx",),
        "training.fitting": ("fit",),
        "training.trials": ("Candidate", "EarlyStopping"),
        "wl": (),
    },
)
