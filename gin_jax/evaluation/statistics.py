"""Whether two runs on the same folds differ."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.stats
from jaxtyping import Float

from gin_jax.errors import InputError

if TYPE_CHECKING:
    from gin_jax.evaluation.cross_validation import CrossValidationResult


class PairedInterval(NamedTuple):
    """A mean difference, and half the width of its 95% interval."""

    mean: float
    margin: float


def compare(first: CrossValidationResult, second: CrossValidationResult) -> PairedInterval:
    """Compare two results of `cross_validate` fold by fold, allowing for the overlap of their training sets.

    Args:
        first: A result.
        second: A result on the same data and folds, with the same metric.

    Returns:
        The mean of `first.scores - second.scores`, and its margin.

    Raises:
        InputError: The results cannot be paired, or have a single fold.
    """
    pairings = [
        (result.checksum, result.metric, [split.test.tolist() for split in result.splits]) for result in (first, second)
    ]
    if pairings[0] != pairings[1] or len(first.scores) < 2:
        raise InputError("a paired comparison needs the same data, metric and folds, and at least two folds")
    return PairedInterval(*compute_paired_interval([first.scores - second.scores]))


def compute_paired_interval(by_data_set: Sequence[Float[np.ndarray, " folds"]]) -> tuple[float, float]:
    """The mean over data sets of a difference that each fold measures, and half the width of its 95% interval.

    The k folds' training sets overlap, so their scores vary less than independent ones would. Nadeau and Bengio (2003)
    correct for that by adding the ratio of test to training graphs, here 1 / (k - 1), to the usual 1 / k. Data sets
    are independent, so their variances add. The interval is about these data sets, not about others.
    """
    folds = np.array([len(each) for each in by_data_set])
    variances = (1 / folds + 1 / (folds - 1)) * [each.var(ddof=1) for each in by_data_set]
    mean = float(np.mean([each.mean() for each in by_data_set]))
    if not variances.any():
        return mean, 0.0
    freedom = variances.sum() ** 2 / (variances**2 / (folds - 1)).sum()  # Welch and Satterthwaite.
    return mean, float(scipy.stats.t.ppf(0.975, freedom) * np.sqrt(variances.sum()) / len(folds))
