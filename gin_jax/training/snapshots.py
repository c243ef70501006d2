"""The progress of a group of trials as a checkpoint, and back. Format 1 is migrated on reading."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from gin_jax.training.checkpoints import Snapshot
from gin_jax.training.step import RunningMetrics, TrainState
from gin_jax.training.trials import Trial


class Position(NamedTuple):
    """The number of completed epochs, and of completed steps in the next."""

    epoch: int = 0
    step: int = 0


def get_checkpoint_name(config_index: int, fold: int, trial_count: int = 1) -> str:
    return f"point-{config_index}-fold-{fold}" + (f"-and-{trial_count - 1}-more" if trial_count > 1 else "")


def defer_snapshot(
    trials: Sequence[Trial], position: Position, get_state: Callable[[int], TrainState] | None
) -> Callable[[], Snapshot]:
    """Return a function that builds the snapshot of this moment, so that only saved states leave the device."""
    frozen = [(dataclasses.replace(trial), len(trial.history)) for trial in trials]

    def build_snapshot() -> Snapshot:
        records = [
            {"history": trial.history[:length], "best_epoch": trial.best_epoch, "is_stopped": trial.is_stopped}
            for trial, length in frozen
        ]
        member_count = sum(len(trial.members) for trial in trials)
        trees: dict[str, Any] = (
            {f"state_{index}": get_state(index) for index in range(member_count)} if get_state else {}
        )
        trees |= {f"best_{index}": trial.best_variables for index, (trial, _) in enumerate(frozen)}
        leaves = {
            f"{name}/{index}": leaf for name, tree in trees.items() for index, leaf in enumerate(jax.tree.leaves(tree))
        }
        return Snapshot(position._asdict() | {"trials": records}, jax.device_get(leaves))

    return build_snapshot


def restore_snapshot(
    snapshot: Snapshot, trials: Sequence[Trial], initial_states: Sequence[TrainState]
) -> tuple[Position, list[TrainState]]:
    """Restore the trials' results in place, and return the position and each member's state."""
    metadata, arrays = (
        _migrate_format_1(snapshot, trials, initial_states) if "stages" in snapshot.metadata else snapshot
    )

    def read_tree(name: str, template: Any) -> Any:
        if f"{name}/0" not in arrays:
            return template
        structure: Any = jax.tree.structure(template)
        return structure.unflatten([arrays[f"{name}/{index}"] for index in range(structure.num_leaves)])

    for index, (trial, record) in enumerate(zip(trials, metadata["trials"], strict=True)):
        trial.history, trial.best_epoch, trial.is_stopped = (
            record["history"],
            record["best_epoch"],
            record["is_stopped"],
        )
        if trial.best_epoch:
            trial.best_variables = read_tree(f"best_{index}", (initial_states[0].variables,) * len(trial.members))
    states = [read_tree(f"state_{index}", state) for index, state in enumerate(initial_states)]
    return Position(metadata["epoch"], metadata["step"]), states


def _migrate_format_1(snapshot: Snapshot, trials: Sequence[Trial], initial_states: Sequence[TrainState]) -> Snapshot:
    """Format 1 has a vector for each member: its variables, Adam's count and moments, and the running metrics."""
    metadata, arrays = snapshot
    variables_template = initial_states[0].variables
    leaves = jax.tree.leaves(variables_template)
    structure: Any = jax.tree.structure(variables_template)
    offsets = np.cumsum([leaf.size for leaf in leaves])

    def read_variables(vector: np.ndarray) -> Any:
        parts = np.split(vector[: offsets[-1]], offsets[:-1])
        return structure.unflatten([part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)])

    def read_state(vector: np.ndarray, initial: TrainState) -> TrainState:
        model_state = read_variables(vector)
        count, metrics = np.int32(vector[offsets[-1]]), RunningMetrics(*vector[-len(RunningMetrics._fields) :])
        mu, nu = np.split(vector[offsets[-1] + 1 : -len(metrics)], 2)

        def replace_leaf(path: Any, leaf: Any) -> Any:
            return {"count": count, "mu": mu, "nu": nu}.get(getattr(path[-1], "name", ""), leaf)

        opt_state = jax.tree_util.tree_map_with_path(replace_leaf, initial.opt_state)
        return TrainState(count, model_state.pop("params"), model_state, opt_state, metrics)  # type: ignore[arg-type]

    restored = []
    for index, (trial, history, best) in enumerate(zip(trials, metadata["histories"], metadata["best"], strict=True)):
        best_variables = tuple(map(read_variables, arrays[f"best_{index}"])) if best else ()
        best_epoch = best["stage"] + 1 if best else 0
        restored.append(
            dataclasses.replace(trial, history=history, best_epoch=best_epoch, best_variables=best_variables)
        )
    states = [read_state(vector, initial_states[index]) for index, vector in enumerate(arrays.get("states", ()))]
    return defer_snapshot(
        restored, Position(metadata["stages"], metadata["steps"]), states.__getitem__ if states else None
    )()
