"""The WL kernel for scikit-learn."""

from typing import Any, Self

import numpy as np
from jaxtyping import Float
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gin_jax.graphs.conversion import as_graphs, concatenate_labelled
from gin_jax.wl.kernels import encode_unary, gram, subtree_features


class WLKernel(TransformerMixin, BaseEstimator):
    """Turns graphs into their kernel values with the fitted graphs, as `SVC(kernel="precomputed")` takes them.

    The values are those of `subtree_kernel` on all the graphs together, so a colour that `fit` did not see still
    counts in a new graph's norm.
    """

    def __init__(
        self, rounds: int = 4, normalize: bool = False, edge_labels: bool = False, assignment: bool = False
    ) -> None:
        self.rounds, self.normalize, self.edge_labels, self.assignment = rounds, normalize, edge_labels, assignment

    def fit(self, graphs: Any, y: Any = None) -> Self:
        self.graphs_ = as_graphs(graphs, standard_keys_only=True)
        return self

    def transform(self, graphs: Any) -> Float[np.ndarray, "graphs fitted"]:
        check_is_fitted(self)
        together = concatenate_labelled(self.graphs_, as_graphs(graphs, standard_keys_only=True))
        features = subtree_features(together, self.rounds, edge_labels=self.edge_labels)
        features = encode_unary(features) if self.assignment else features
        return gram(features[len(self.graphs_) :], features[: len(self.graphs_)], self.normalize)
