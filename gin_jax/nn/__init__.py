"""Aggregators, layers and models: pure JAX, no input or output. Start reading at `gin.py`."""

from gin_jax.nn.aggregators import aggregate, segment_max, segment_mean, segment_sqrt, segment_sum
from gin_jax.nn.backbone import Backbone
from gin_jax.nn.baselines import GCNConv, SAGEConv
from gin_jax.nn.batch import Batch, Edges, Hop
from gin_jax.nn.declarations import FoldingSpec
from gin_jax.nn.gin import GIN, GINConv, GINEConv
from gin_jax.nn.gnn import GNN
from gin_jax.nn.graphs_tuple import GraphsTupleLayer
from gin_jax.nn.mlp import MLP, FeatureEmbedding, Linear
from gin_jax.nn.norm import BatchNorm
from gin_jax.nn.reference import from_reference
from gin_jax.nn.variants import build_model

__all__ = [
    "GIN",
    "GNN",
    "MLP",
    "Backbone",
    "Batch",
    "BatchNorm",
    "Edges",
    "FeatureEmbedding",
    "FoldingSpec",
    "GCNConv",
    "GINConv",
    "GINEConv",
    "GraphsTupleLayer",
    "Hop",
    "Linear",
    "SAGEConv",
    "aggregate",
    "build_model",
    "from_reference",
    "segment_max",
    "segment_mean",
    "segment_sqrt",
    "segment_sum",
]
