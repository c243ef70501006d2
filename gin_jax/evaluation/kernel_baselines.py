"""Baselines: a support vector machine on the WL kernel, as in the paper, or on node counts without any edges."""

import functools
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple

import joblib
import numpy as np
import scipy.special
from jaxtyping import Float
from sklearn.svm import SVC

from gin_jax.errors import InputError
from gin_jax.evaluation.cross_validation import CrossValidationResult, summarize_folds
from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.features import FeatureConfig
from gin_jax.graphs.task import Scores, Task
from gin_jax.training.checkpoints import Checkpoints, Snapshot
from gin_jax.training.selection import Choice, Scorer, Subset
from gin_jax.training.snapshots import get_checkpoint_name
from gin_jax.training.trials import Metrics
from gin_jax.training.workers import create_progress_bar, report_resumed, run_jobs
from gin_jax.wl.inputs import UniqueFeatures
from gin_jax.wl.kernels import cosines, encode_unary, gram
from gin_jax.wl.refinement import iterate_rounds

MAX_GRAPHS = 12_000
_ROUNDS = range(1, 7)
_GAMMAS = (0.001, 0.01, 0.1, 1.0)
_PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
Kernel = Float[np.ndarray, "graphs graphs"]
# Each kernel's parameters, and its matrix.
Kernels = Iterator[tuple[dict[str, float], Kernel]]


class KernelCandidate(NamedTuple):
    """`name` is "wl-kernel", "wl-oa-kernel" or "no-edges". Without `rounds`, 1 to 6 are tried."""

    name: str
    features: FeatureConfig
    rounds: int | None = None


def cross_validate_kernels(
    candidates: Sequence[KernelCandidate],
    graphs: Graphs,
    task: Task,
    scorer: Scorer,
    *,
    checkpoints: Checkpoints,
    jobs: int | None = None,
    progress: bool = False,
) -> CrossValidationResult:
    """Score an SVM for each candidate, fold, kernel and penalty C, and select among them as the scorer does."""
    if not task.is_single_label:
        raise InputError(f"{candidates[0].name} needs one column of classes, not {task}")
    if len(graphs) > MAX_GRAPHS:
        raise InputError(f"{candidates[0].name} is limited to {MAX_GRAPHS:,} graphs, but there are {len(graphs):,}")
    kernels = [_compute_kernels(candidate, graphs) for candidate in candidates]
    settings = [
        [(parameters | {"C": penalty}, kernel) for parameters, kernel in by_name for penalty in _PENALTIES]
        for by_name in kernels
    ]
    folds = range(len(scorer.splits))
    table = [
        [_load_rows(checkpoints, get_checkpoint_name(index, fold)) for fold in folds]
        for index in range(len(candidates))
    ]

    def score_fold(config_index: int, fold: int) -> Generator[int]:
        rows, name, classifier = (
            table[config_index][fold],
            get_checkpoint_name(config_index, fold),
            _FoldClassifier(task, scorer, fold),
        )
        for parameters, kernel in settings[config_index][len(rows) :]:
            metrics = scorer.score_epoch(fold, classifier.fit(kernel, parameters["C"]))
            rows.append({"grid_point": config_index, "fold": fold} | parameters | metrics)
            checkpoints.update(name, functools.partial(Snapshot, {"histories": [rows.copy()]}, {}))
            yield 1

    def predict_test(fold: int, choice: Choice) -> Scores:
        parameters, kernel = settings[choice.config_index][choice.row_index]
        return _FoldClassifier(task, scorer, fold).fit(kernel, parameters["C"])("test")

    with create_progress_bar(sum(map(len, settings)) * len(folds), "fits", is_visible=progress) as progress_bar:
        report_resumed(progress_bar, sum(len(rows) for by_fold in table for rows in by_fold), "fits")
        fold_jobs = list(itertools.starmap(score_fold, itertools.product(range(len(candidates)), folds)))
        run_jobs(fold_jobs, jobs or joblib.cpu_count(), progress_bar, checkpoints.save)
    return summarize_folds(graphs, task, scorer, table, predict_test)


class _FoldClassifier:
    def __init__(self, task: Task, scorer: Scorer, fold: int) -> None:
        self._class_count, self._split = task.num_outputs, scorer.splits[fold]
        self._targets = scorer.targets[self._split.train]
        self._last_kernels: tuple[Kernel, np.ndarray] | None = None
        if len(np.unique(self._targets)) < 2:
            raise InputError(f"the training graphs of fold {fold} are all of one class")

    def fit(self, kernel: Kernel, penalty: float) -> Callable[[Subset], Scores]:
        train = self._split.train
        if self._last_kernels is None or self._last_kernels[0] is not kernel:
            self._last_kernels = kernel, kernel[np.ix_(train, train)].astype(float)
        svm = SVC(C=penalty, kernel="precomputed").fit(self._last_kernels[1], self._targets)

        def predict(subset: Subset) -> Scores:
            rows = kernel if subset == "all" else kernel[getattr(self._split, subset)]
            margins = svm.decision_function(rows.take(train, axis=1))
            logits = np.full((len(rows), self._class_count), -np.inf)
            logits[:, svm.classes_] = np.stack([-margins, margins], axis=1) if margins.ndim == 1 else margins
            return scipy.special.softmax(logits, axis=1)

        return predict


def _load_rows(checkpoints: Checkpoints, name: str) -> list[Metrics]:
    snapshot = checkpoints.load(name)
    return snapshot.metadata["histories"][0] if snapshot else []


def _compute_kernels(candidate: KernelCandidate, graphs: Graphs) -> list[tuple[dict[str, float], Kernel]]:
    inputs = UniqueFeatures(graphs, candidate.features)
    kernels = _iterate_count_kernels(inputs) if candidate.name == "no-edges" else _iterate_wl_kernels(inputs, candidate)
    return [(parameters, kernel.astype(np.float32)) for parameters, kernel in kernels]


def _iterate_wl_kernels(inputs: UniqueFeatures, candidate: KernelCandidate) -> Kernels:
    """The cosine-normalised WL kernel, for each number of rounds."""
    requested = [candidate.rounds] if candidate.rounds else _ROUNDS
    by_round = iterate_rounds(inputs.colouring, inputs.refine())
    total = np.zeros((len(inputs.graphs), len(inputs.graphs)))
    for rounds, colouring in enumerate(itertools.islice(by_round, max(requested) + 1)):
        features = colouring.histograms(inputs.graphs)
        features = encode_unary(features) if candidate.name == "wl-oa-kernel" else features
        total += gram(features, features)
        if rounds in requested:
            yield {"rounds": rounds}, cosines(total, total.diagonal(), total.diagonal())


def _iterate_count_kernels(inputs: UniqueFeatures) -> Kernels:
    """Gaussian kernels on log(1 + the count of each label). A linear model would be a weak baseline."""
    features = inputs.colouring.histograms(inputs.graphs).astype(float).log1p()
    products = gram(features, features)
    distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
    for gamma in _GAMMAS:
        yield {"gamma": gamma}, np.exp(-gamma * distances)
