"""Training every candidate on every split: the work that `fit` and `cross_validate` share."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import joblib
import numpy as np
from tqdm import tqdm

from gin_jax.backend import is_on_accelerator
from gin_jax.batching.loader import GraphLoader
from gin_jax.batching.source import BatchSource
from gin_jax.errors import DivergedError, InputError
from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.features import FeatureConfig, choose_features, has_distinct_rows
from gin_jax.graphs.task import Scores, Task
from gin_jax.inference.predictor import Predictor
from gin_jax.inference.trained import TrainedModel
from gin_jax.nn.modules import CODE_COUNT_FIELDS, Model, Variables, adapt_module, fill_open_fields, uses_edge_features
from gin_jax.training.checkpoints import Checkpoints
from gin_jax.training.losses import get_default_loss
from gin_jax.training.module_checks import check_module
from gin_jax.training.options import TrainingOptions
from gin_jax.training.packing import Member
from gin_jax.training.parallelism import Parallelism, count_devices
from gin_jax.training.selection import Scorer, Subset
from gin_jax.training.trainer import Trainer, TrialGroup, draws_logit_dropout
from gin_jax.training.trials import Candidate, Metrics, Trial
from gin_jax.training.workers import create_progress_bar, report_resumed, run_jobs
from gin_jax.wl.inputs import UniqueFeatures

# Models are added to a device until one layer's states hold this many floats. A step then needs a few gigabytes.
_DEVICE_FLOATS = 2**26
_MAX_MODELS_PER_DEVICE = 64


class TrialEvaluator:
    """Predicts and scores the held-out graphs for the trials of one compilation group."""

    def __init__(self, model: Model, source: BatchSource, scorer: Scorer) -> None:
        self._scorer = scorer
        subsets = {
            "all": [np.arange(len(source.features.graphs))],
            "validation": [split.validation for split in scorer.splits],
            "test": [split.test for split in scorer.splits],
        }
        self._get_predictor = functools.cache(
            lambda subset: Predictor(model, source.evaluation_source, subsets[subset])
        )
        self._get_table = functools.cache(lambda encoder: jax.device_put(source.create_input_table(encoder)))

    def predict(self, trial: Trial, variables: Sequence[Variables], subset: Subset) -> Scores:
        predictor, table = self._get_predictor(subset), self._get_table(trial.encoder)
        outputs = [predictor(member, table, 0 if subset == "all" else trial.fold) for member in variables]
        if not np.isfinite(outputs).all():
            raise DivergedError(len(trial.history) + 1, trial.hyperparams.get("learning_rate"))
        return np.mean([trial.task.scores(member_outputs) for member_outputs in outputs], axis=0)

    def evaluate_epoch(self, trial: Trial, variables: Sequence[Variables]) -> Metrics:
        return self._scorer.score_epoch(trial.fold, functools.partial(self.predict, trial, variables))

    def is_best_epoch(self, trial: Trial) -> bool:
        if self._scorer.protocol == "paper":  # The epoch is known only when all folds have ended.
            return False
        get_key = self._scorer.get_selection_key
        return not trial.best_epoch or get_key(trial.history[-1]) > get_key(trial.history[trial.best_epoch - 1])


@dataclasses.dataclass(frozen=True)
class SearchResult:
    """`trials[config_index][fold]`, and for each candidate the evaluator and the prepared features."""

    trials: list[list[Trial]]
    evaluators: list[TrialEvaluator]
    features: list[UniqueFeatures]

    @property
    def score_table(self) -> list[list[list[Metrics]]]:
        return [[trial.history for trial in by_fold] for by_fold in self.trials]

    def build_model(self, trial: Trial) -> TrainedModel:
        graphs = self.features[trial.config_index].graphs
        molecule_options = graphs.molecule_options._asdict() if graphs.molecule_options else {}
        settings = {"label_form": graphs.label_form, "directed": graphs.directed} | molecule_options
        encoder = dataclasses.replace(trial.encoder, task=trial.task)
        return TrainedModel(
            trial.model, trial.task, encoder, jax.device_get(trial.best_variables), graphs.columns, settings
        )


def run_search(
    candidates: Sequence[Candidate],
    graphs: Graphs,
    task: Task,
    scorer: Scorer,
    options: TrainingOptions,
    checkpoints: Checkpoints,
) -> SearchResult:
    """Train each candidate on the training subset of each of the scorer's splits."""
    trials: dict[int, list[Trial]] = {}
    evaluators: dict[int, TrialEvaluator] = {}
    features: dict[int, UniqueFeatures] = {}
    devices = count_devices(options.devices)
    # Work for an accelerator or for several devices is issued by one thread, in one order on every host.
    thread_count = 1 if devices > 1 or is_on_accelerator() else options.jobs or joblib.cpu_count()
    epoch_count = sum(candidate.epochs for candidate in candidates) * len(scorer.splits)
    unlabelled = dataclasses.replace(graphs, targets=None)
    with create_progress_bar(epoch_count, "epochs", is_visible=options.progress) as progress_bar:
        for config_indices in group_by_compilation(candidates):
            shared = candidates[config_indices[0]]
            unique_features = UniqueFeatures(unlabelled, _choose_feature_config(shared, graphs))
            by_candidate = _create_trials(
                {index: candidates[index] for index in config_indices}, unique_features, task, scorer, options
            )
            group_trials = [trial for by_fold in by_candidate.values() for trial in by_fold]
            evaluator = TrialEvaluator(group_trials[0].model, group_trials[0].members[0].loader.source, scorer)
            groups, parallelism = _form_groups(group_trials, shared, graphs, options, devices)
            trainer = Trainer(
                group_trials[0].model,
                shared.optimizer,
                options.loss_function or get_default_loss(task),
                groups,
                epochs=shared.epochs,
                parallelism=parallelism,
                evaluator=evaluator,
                checkpoints=checkpoints,
                callbacks=options.callbacks,
            )
            if options.checks_module:
                check_module(
                    group_trials[0].model,
                    trainer.create_states(groups[0][:1])[0].variables,
                    group_trials[0].members[0].loader,
                    task,
                )
            _run_groups(trainer, groups, shared.epochs, thread_count, progress_bar, checkpoints.save)
            if not isinstance(options.checkpoint_directory, Checkpoints | None):
                checkpoints.save()
            trials |= by_candidate
            evaluators |= dict.fromkeys(config_indices, evaluator)
            features |= dict.fromkeys(config_indices, unique_features)
    order = range(len(candidates))
    return SearchResult(
        [trials[index] for index in order], [evaluators[index] for index in order], [features[index] for index in order]
    )


def group_by_compilation(candidates: Sequence[Candidate]) -> list[list[int]]:
    """Return the indices of the candidates that differ only in what is data to the compiled step."""
    keys = [
        dataclasses.replace(
            candidate,
            model=candidate.model.clone(dropout=0.0) if draws_logit_dropout(candidate.model) else candidate.model,
            hyperparams=None,
        )
        for candidate in candidates
    ]
    first_indices = [keys.index(key) for key in keys]
    return [
        [index for index, other in enumerate(first_indices) if other == first] for first in dict.fromkeys(first_indices)
    ]


def _run_groups(
    trainer: Trainer,
    groups: Sequence[TrialGroup],
    epochs: int,
    thread_count: int,
    progress_bar: tqdm,
    save: Callable[[], None],
) -> None:
    starts = [trainer.restore(group) for group in groups]
    report_resumed(progress_bar, sum(len(trial.history) for group in groups for trial in group), "epochs")
    jobs = [
        trainer.run(group, *start)
        for group, start in zip(groups, starts, strict=True)
        if start[0].epoch < epochs and not all(trial.is_stopped for trial in group)
    ]
    run_jobs(jobs, thread_count, progress_bar, save)


def _choose_feature_config(candidate: Candidate, graphs: Graphs) -> FeatureConfig:
    config = candidate.features
    if config is None:
        has_edge_features = has_distinct_rows(graphs.edge_labels) or has_distinct_rows(graphs.edge_attributes)
        declared = uses_edge_features(adapt_module(candidate.model))
        edge_features = has_edge_features if declared is None else declared
        config = FeatureConfig(edge_features=edge_features, edge_weights=has_distinct_rows(graphs.edge_weights))
    return dataclasses.replace(config, features=choose_features(graphs, config.features))


def _create_trials(
    candidates: dict[int, Candidate], features: UniqueFeatures, task: Task, scorer: Scorer, options: TrainingOptions
) -> dict[int, list[Trial]]:
    """A trial gets the targets of its training graphs only, and an encoder that is fitted on them."""
    training_sets, shared = [split.train for split in scorer.splits], next(iter(candidates.values()))
    if scorer.protocol == "paper":  # The paper's code takes its vocabulary from all graphs.
        encoders = [features.fit_encoder(np.arange(len(features.graphs)))] * len(training_sets)
    else:
        encoders = list(map(features.fit_encoder, training_sets))
    counts = np.max([(encoder.num_codes, encoder.edge_encoder.num_codes) for encoder in encoders], axis=0).tolist()
    code_counts = dict(zip(CODE_COUNT_FIELDS, counts, strict=True))
    models = {
        index: fill_open_fields(adapt_module(candidate.model), code_counts) for index, candidate in candidates.items()
    }
    first_model = next(iter(models.values()))
    for name, count in code_counts.items():
        if getattr(first_model, name, count) < count:
            raise InputError(f"{name} cannot be {getattr(first_model, name)}: the training graphs have {count} codes")
    loader = GraphLoader(
        features,
        encoders[0],
        model=first_model,
        batch_size=min(shared.batch_size, max(map(len, training_sets))),
        fold=options.fold,
        steps_per_epoch=shared.steps_per_epoch,
        min_steps_per_epoch=shared.min_steps_per_epoch,
    )
    trials: dict[int, list[Trial]] = {index: [] for index in candidates}
    for fold, (indices, encoder) in enumerate(zip(training_sets, encoders, strict=True)):
        fold_task = task.fit_target_scaler(scorer.targets[indices])
        targets = fold_task.for_loss(scorer.targets[indices])
        all_seeds = [(options.seed, fold * options.ensemble + member) for member in range(options.ensemble)]
        loaders = {seeds: loader.select(indices, targets, encoder, seeds) for seeds in all_seeds}
        for index, candidate in candidates.items():
            dropout = models[index].dropout if draws_logit_dropout(models[index]) else 0.0
            members = [Member(member_loader, seeds, dropout) for seeds, member_loader in loaders.items()]
            hyperparams = candidate.hyperparams(len(members[0].loader)) if candidate.hyperparams else {}
            trials[index].append(Trial(index, fold, models[index], fold_task, encoder, members, hyperparams))
    return trials


def _form_groups(
    trials: list[Trial], candidate: Candidate, graphs: Graphs, options: TrainingOptions, devices: int
) -> tuple[list[TrialGroup], Parallelism]:
    """Return groups of nearly equal size, as large as the devices can hold."""
    if not options.trains_together(len(trials)):
        return [[trial] for trial in trials], Parallelism(devices)
    batch_share = min(candidate.batch_size / len(graphs), 1)
    float_count = (1 + graphs.num_nodes + graphs.num_edges / 4) * batch_share * getattr(candidate.model, "width", 64)
    max_models = int(np.clip(_DEVICE_FLOATS // float_count, 1, _MAX_MODELS_PER_DEVICE))
    group_count = -(-len(trials) // max(max_models * devices // options.ensemble, 1))
    size = -(-len(trials) // group_count)
    models_per_device = min(-(-size * options.ensemble // devices), max_models)
    return [trials[start : start + size] for start in range(0, len(trials), size)], Parallelism(
        devices, models_per_device
    )
