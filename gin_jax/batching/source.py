"""A collection prepared for one model: its distinct features, and the collator that the model allows."""

import functools

import jax
import numpy as np

from gin_jax.batching.buckets import round_coarsely
from gin_jax.batching.collator import Collator, InputTable
from gin_jax.batching.folded import FoldedCollator
from gin_jax.batching.padded import PaddedCollator
from gin_jax.graphs.encoding import Encoder
from gin_jax.nn.declarations import find_folding_spec
from gin_jax.nn.gin import GIN
from gin_jax.nn.modules import Model, get_rounds
from gin_jax.wl.inputs import UniqueFeatures

_DEFAULT_WIDTH = 64


class BatchSource:
    """Batches hold feature indices, which a table turns into inputs. So one compilation serves every fold's encoder."""

    def __init__(self, features: UniqueFeatures, model: Model, *, train: bool, fold: bool = True) -> None:
        """With `fold`, batches are folded if `model` declares that exact for this value of `train`."""
        self.features, self._model, self._fold = features, model, fold
        self.folding_spec = find_folding_spec(model, train=train) if fold else None
        self.collator: Collator
        if self.folding_spec:
            self.collator = FoldedCollator(features, *self.folding_spec)
        else:
            self.collator = PaddedCollator(features, get_rounds(model), shares_edge_rows=type(model) is GIN)
        self.costs = self.collator.estimate_costs(getattr(model, "width", _DEFAULT_WIDTH))

    @functools.cached_property
    def evaluation_source(self) -> BatchSource:
        is_same = not self._fold or find_folding_spec(self._model, train=False) == self.folding_spec
        return self if is_same else BatchSource(self.features, self._model, train=False)

    def create_input_table(self, encoder: Encoder) -> InputTable:
        def add_spare_rows(rows: np.ndarray) -> np.ndarray:  # Padding needs a row, and rounding saves compilations.
            spare_count = int(round_coarsely(len(rows) + 1, 32)) - len(rows)
            return np.concatenate([rows, np.zeros((spare_count, *rows.shape[1:]), rows.dtype)])

        return jax.tree.map(add_spare_rows, self.features.encode(encoder))
