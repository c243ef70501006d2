"""The epoch loop."""

import contextlib
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, Protocol

import jax
import jax.extend.backend
import numpy as np
import optax

from gin_jax.batching.prefetching import prefetch
from gin_jax.errors import DivergedError
from gin_jax.nn.gnn import GNN
from gin_jax.nn.modules import Model, Variables, create_example_batch
from gin_jax.training.checkpoints import Checkpoints
from gin_jax.training.losses import LossFunction
from gin_jax.training.packing import Scan, ScanPacker, Stack, derive_seed
from gin_jax.training.parallelism import Parallelism
from gin_jax.training.snapshots import Position, defer_snapshot, get_checkpoint_name, restore_snapshot
from gin_jax.training.step import StepFunctions, TrainState
from gin_jax.training.trials import Callback, Metrics, Trial

# Trials that advance in lockstep, and share a checkpoint.
TrialGroup = Sequence[Trial]


class Evaluator(Protocol):
    """Holds the held-out targets, so that the trainer never receives them."""

    def evaluate_epoch(self, trial: Trial, variables: Sequence[Variables]) -> Metrics: ...

    def is_best_epoch(self, trial: Trial) -> bool:
        """Whether the last row of the trial's history is better than its `best_epoch`."""


class Trainer:
    """Trains groups of trials that share a model, an optimizer and a compilation."""

    def __init__(
        self,
        model: Model,
        optimizer: optax.GradientTransformation,
        loss_function: LossFunction,
        groups: Sequence[TrialGroup],
        *,
        epochs: int,
        parallelism: Parallelism,
        evaluator: Evaluator,
        checkpoints: Checkpoints,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self._epochs, self._parallelism, self._evaluator = epochs, parallelism, evaluator
        self._checkpoints, self._callbacks, self._callback_lock = checkpoints, callbacks, threading.Lock()
        stacks = [members for group in groups for members in self._divide_into_stacks(group)]
        logit_shape = (model.rounds + 1, model.num_outputs) if draws_logit_dropout(model) else None
        self.packer = packer = ScanPacker(stacks, epochs, parallelism, logit_shape)
        spec, capacities = stacks[0][0].loader.source.collator.spec, list(map(tuple, packer.capacities.tolist()))
        steps = StepFunctions(
            model, optimizer, loss_function, spec, capacities, packer.slot_count, parallelism.axis_name
        )
        self._run_scan = parallelism.compile(steps.run_scan, in_axes=(0, 0, 0, None))
        # All folds share one shape, which has room for the largest vocabularies.
        examples = [trial.encoder.create_example_inputs() for group in groups for trial in group]
        example_inputs = jax.tree.map(lambda *arrays: np.max(arrays, axis=0), *examples)

        @jax.jit
        def create_state(seed: Any) -> TrainState:
            # The default generator adds seconds of compilation. This one draws as well; its splitting is less studied.
            key = jax.random.key(seed, impl="unsafe_rbg")
            return TrainState.create(
                model.init(key, create_example_batch(model, example_inputs), train=False), optimizer
            )

        self._create_state = create_state

    def run(self, group: TrialGroup, position: Position, states: Sequence[TrainState] | None) -> Generator[int]:
        """Train an epoch, validate, keep the best, until the end. After each scan, yield how many epochs have ended."""
        stacks, stack_size = self._divide_into_stacks(group), self._parallelism.model_count
        states = states or self.create_states(group)
        device_states = [
            self._parallelism.put_on_devices(states[start : start + stack_size])
            for start in range(0, len(states), stack_size)
        ]
        tables = [
            self._parallelism.put_on_devices([member.loader.input_table for member in members]) for members in stacks
        ]
        del states
        name = get_checkpoint_name(group[0].config_index, group[0].fold, len(group))

        with contextlib.closing(prefetch(self.packer.iterate_scans(stacks, *position))) as scans:
            for scan in scans:
                get_state = self._train_scan(group, scan, device_states, tables)
                active_trials = [trial for trial in group if scan.ends_epoch and not trial.is_stopped]
                for trial in active_trials:
                    member_states = list(map(get_state, _get_member_indices(group, trial)))
                    variables = tuple(state.variables for state in member_states)
                    metrics = _summarize_epoch(trial, scan.epoch, member_states)
                    trial.history.append(metrics | self._evaluator.evaluate_epoch(trial, variables))
                    if self._evaluator.is_best_epoch(trial):
                        trial.best_epoch, trial.best_variables = scan.epoch + 1, variables
                    trial.is_stopped = self._run_callbacks(trial) or scan.epoch + 1 == self._epochs

                position = Position(scan.epoch + 1) if scan.ends_epoch else Position(scan.epoch, scan.stop)
                is_finished = all(trial.is_stopped for trial in group)
                self._checkpoints.update(name, defer_snapshot(group, position, None if is_finished else get_state))
                yield len(active_trials)
                if is_finished:
                    return

    def restore(self, group: TrialGroup) -> tuple[Position, Sequence[TrainState] | None]:
        """Load the group's checkpoint, if it has one, into its trials. Return the arguments for `run`."""
        snapshot = self._checkpoints.load(get_checkpoint_name(group[0].config_index, group[0].fold, len(group)))
        return (Position(), None) if snapshot is None else restore_snapshot(snapshot, group, self.create_states(group))

    def _train_scan(
        self, group: TrialGroup, scan: Scan, device_states: list[Any], tables: Sequence[Any]
    ) -> Callable[[int], TrainState]:
        """Advance `device_states` in place, and return a function from a member's index to its new state."""
        outputs = [
            self._run_scan(state, table, *arguments)
            for state, table, arguments in zip(device_states, tables, scan.arguments, strict=True)
        ]
        device_states[:] = [state for state, _ in jax.block_until_ready(outputs)]
        state_getters = [self._parallelism.gather_outputs(state) for state in device_states]
        finiteness_getters = [self._parallelism.gather_outputs(is_finite) for _, is_finite in outputs]
        for trial in group:
            for index in _get_member_indices(group, trial):
                stack_index, slot = divmod(index, self._parallelism.model_count)
                if not trial.is_stopped and not finiteness_getters[stack_index](slot):
                    raise DivergedError(scan.epoch + 1, trial.hyperparams.get("learning_rate"))

        def get_state(index: int) -> TrainState:
            stack_index, slot = divmod(index, self._parallelism.model_count)
            return state_getters[stack_index](slot)

        return get_state

    def _run_callbacks(self, trial: Trial) -> bool:
        with self._callback_lock:
            results = [callback(trial.history[-1] | {"best_epoch": trial.best_epoch}) for callback in self._callbacks]
        return any(isinstance(result, bool | np.bool) and result for result in results)

    def _divide_into_stacks(self, group: TrialGroup) -> list[Stack]:
        members, size = [member for trial in group for member in trial.members], self._parallelism.model_count
        return [members[start : start + size] for start in range(0, len(members), size)]

    def create_states(self, group: TrialGroup) -> list[TrainState]:
        # A GPU takes seven seconds to compile the initialization, and a CPU one.
        has_cpu = "cpu" in jax.extend.backend.backends()
        with jax.default_device(jax.local_devices(backend="cpu")[0] if has_cpu else None):
            return [_set_hyperparams(state, trial) for trial in group for state in self._initialize_members(trial)]

    def _initialize_members(self, trial: Trial) -> Iterator[TrainState]:
        for member in trial.members:
            # Waiting raises if an allocation failed, where copying to the host can hang.
            yield jax.device_get(jax.block_until_ready(self._create_state(derive_seed(*member.seeds))))


def draws_logit_dropout(model: Model) -> bool:
    """Whether the model applies `Batch.dropout_scale` in place of its own dropout."""
    return isinstance(model, GNN) and type(model).__call__ is GNN.__call__


def _set_hyperparams(state: TrainState, trial: Trial) -> TrainState:
    for name, value in trial.hyperparams.items():
        hyperparams = state.opt_state.hyperparams  # type: ignore[union-attr]
        hyperparams[name] = np.asarray(value, hyperparams[name].dtype)
    return state


def _get_member_indices(group: TrialGroup, trial: Trial) -> range:
    start = group.index(trial) * len(trial.members)
    return range(start, start + len(trial.members))


def _summarize_epoch(trial: Trial, epoch: int, states: Sequence[TrainState]) -> Metrics:
    """The training metrics are those of the epoch's batches, with dropout on, averaged over the ensemble."""
    loss, step_count, correct_count, graph_count = np.array(
        jax.device_get([state.metrics for state in states]), float
    ).T
    metrics = {"grid_point": trial.config_index, "fold": trial.fold, "epoch": epoch + 1}
    accuracy = {"train_accuracy": float(np.mean(correct_count / graph_count))} if trial.task.is_single_label else {}
    return metrics | {"train_loss": float(np.mean(loss / step_count))} | accuracy
