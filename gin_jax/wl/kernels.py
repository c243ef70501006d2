"""The WL subtree kernel (Shervashidze et al. 2011) and its optimal-assignment variant (Kriege et al. 2016)."""

import itertools
from typing import Any

import numpy as np
import scipy.sparse
from jaxtyping import Float
from scipy.sparse import csr_array

from gin_jax.errors import InputError
from gin_jax.graphs.collection import compute_offsets, concatenate_ranges
from gin_jax.graphs.conversion import as_graphs
from gin_jax.jit import compile_kernel
from gin_jax.wl.classes import check_rounds, colourings

MAX_ENTRIES = 25_000**2
# A colour in more than this share of the graphs is multiplied faster as a dense column.
_DENSE_SHARE = 1 / 10
_BLOCK = 1024


def subtree_features(graphs: Any, rounds: int = 4, *, edge_labels: bool = False) -> csr_array:
    """How often each colour of rounds 0 to `rounds` occurs in each graph. Columns mean nothing outside one call.

    Args:
        graphs: Anything that `as_graphs` takes.
        rounds: The number of rounds.
        edge_labels: Whether edges with different labels differ.

    Returns:
        A sparse matrix with a row for each graph.

    Raises:
        InputError: `rounds` is negative, or the edges have only real values.
    """
    check_rounds(rounds)
    graphs = as_graphs(graphs, standard_keys_only=True)
    by_round = itertools.islice(colourings(graphs, edge_labels), rounds + 1)
    return scipy.sparse.hstack([colouring.histograms(graphs) for colouring in by_round], format="csr", dtype=np.int64)


def subtree_kernel(
    graphs: Any, rounds: int = 4, normalize: bool = False, *, edge_labels: bool = False, assignment: bool = False
) -> Float[np.ndarray, "graphs graphs"]:
    """The Gram matrix over rounds 0 to `rounds`: for two graphs, the sum over colours of the product of their counts.

    With `assignment` it is the sum of the smaller counts, the optimal-assignment kernel. With `normalize` it is the
    cosine, which for an empty graph is 0.

    Args:
        graphs: Anything that `as_graphs` takes.
        rounds: The number of rounds.
        normalize: Return cosines.
        edge_labels: Whether edges with different labels differ.
        assignment: Use the optimal-assignment kernel.

    Returns:
        The kernel value of each pair of graphs.

    Raises:
        InputError: The matrix would exceed `MAX_ENTRIES`.
    """
    graphs = as_graphs(graphs, standard_keys_only=True)
    check_size(len(graphs), len(graphs))
    features = subtree_features(graphs, rounds, edge_labels=edge_labels)
    features = encode_unary(features) if assignment else features
    return gram(features, features, normalize)


def encode_unary(counts: csr_array) -> csr_array:
    """A count of c becomes c ones, so that a product of two rows is the sum of the smaller counts."""
    largest = np.zeros(counts.shape[1], np.int64)
    np.maximum.at(largest, counts.indices, counts.data)
    columns = concatenate_ranges(compute_offsets(largest)[counts.indices], counts.data)
    shape = (counts.shape[0], int(largest.sum()))
    return csr_array(
        (np.ones(len(columns), np.int64), columns, compute_offsets(counts.data)[counts.indptr]), shape=shape
    )


def gram(left: csr_array, right: csr_array, normalize: bool = False) -> Float[np.ndarray, "left right"]:
    """`left @ right.T`. It is exact: the entries are whole numbers far below 2⁵³."""
    check_size(left.shape[0], right.shape[0])
    left, right = left.astype(float), right.astype(float)
    shares = [np.bincount(side.indices, minlength=side.shape[1]) / max(side.shape[0], 1) for side in (left, right)]
    common = shares[0] * shares[1] > _DENSE_SHARE**2
    common_right, rare_right = right[:, common].toarray().T, right[:, ~common].T.tocsr()
    products = np.empty((left.shape[0], right.shape[0]))
    for start in range(0, left.shape[0], _BLOCK):
        rows, block = left[start : start + _BLOCK], products[start : start + _BLOCK]
        np.matmul(rows[:, common].toarray(), common_right, out=block)
        rare = rows[:, ~common]
        _add_product(block, *_arrays(rare), *_arrays(rare_right))
    return cosines(products, left.power(2).sum(axis=1), right.power(2).sum(axis=1)) if normalize else products


def _arrays(matrix: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return matrix.indptr.astype(np.int64, copy=False), matrix.indices.astype(np.uint32), matrix.data


@compile_kernel
def _add_product(
    out: np.ndarray,
    starts: np.ndarray,
    colours: np.ndarray,
    counts: np.ndarray,
    right_starts: np.ndarray,
    right_graphs: np.ndarray,
    right_counts: np.ndarray,
) -> None:
    """SciPy would build the sparse product and then a dense copy, which takes several times as long."""
    for row in range(len(out)):
        for at in range(starts[row], starts[row + 1]):
            for other in range(right_starts[colours[at]], right_starts[colours[at] + 1]):
                out[row, right_graphs[other]] += counts[at] * right_counts[other]


def cosines(products: np.ndarray, left_squares: np.ndarray, right_squares: np.ndarray) -> np.ndarray:
    return products / np.sqrt(np.outer(np.maximum(left_squares, 1), np.maximum(right_squares, 1)))


def check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_ENTRIES:
        raise InputError(
            f"a Gram matrix of {rows:,} × {columns:,} is past the limit of {MAX_ENTRIES:,} entries; "
            "use subtree_features with a linear model"
        )
