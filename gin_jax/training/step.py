"""The training state, one training step, and many steps in one `lax.scan`."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

from gin_jax.batching.collator import BatchSpec, Capacity, InputTable, PackedBatch, compute_batch_offsets
from gin_jax.nn.batch import Batch
from gin_jax.nn.context import use_layer_options
from gin_jax.nn.modules import Model, Variables
from gin_jax.nn.row_modules import mask_flax_batch_norm
from gin_jax.ops.normalization import sum_across_devices
from gin_jax.training.losses import LossFunction, compute_mean_loss


class RunningMetrics(NamedTuple):
    """Sums over the epoch's steps so far."""

    loss: Any
    step_count: Any
    correct_count: Any
    graph_count: Any


@struct.dataclass
class TrainState:
    """All that changes in training. `model_state` has the model's other collections, such as "batch_stats"."""

    step: Int[Array, ""]
    params: Any
    model_state: Variables
    opt_state: optax.OptState
    metrics: RunningMetrics

    @classmethod
    def create(cls, variables: Variables, optimizer: optax.GradientTransformation) -> TrainState:
        model_state = dict(variables)
        params = model_state.pop("params")
        metrics = RunningMetrics(*jnp.zeros(len(RunningMetrics._fields), jnp.float32))
        return cls(jnp.zeros((), jnp.int32), params, model_state, optimizer.init(params), metrics)

    @property
    def variables(self) -> Variables:
        return {"params": self.params} | self.model_state


class StepInputs(NamedTuple):
    """What a step needs besides its packed graphs. A step with no real graph changes nothing."""

    targets: Shaped[Array, "*steps_and_graphs"]
    graph_mask: Bool[Array, "*steps graphs"]
    dropout_scale: Float[Array, "*steps graphs depths outputs"] | None


class ScanInputs(NamedTuple):
    """One scan of one model, or of one device's shard of its batches."""

    buffer: Int[Array, " buffer"]
    steps: StepInputs
    dropout_seed: Int[Array, ""]


class ScanLayout(NamedTuple):
    """Each step's bucket and offset. Models that train together share it, or `vmap` would run every bucket."""

    buckets: Int[Array, " steps"]
    offsets: Int[Array, " steps"]
    starts_epoch: Bool[Array, ""]


class Gradients(NamedTuple):
    gradients: Any
    model_state: Variables
    metrics: RunningMetrics


def apply_in_training(
    model: Model, variables: Variables, batch: Batch, key: PRNGKeyArray, axis_name: str | None = None
) -> tuple[Float[Array, "graphs outputs"], Variables]:
    """Return the outputs and the updated collections, with padding masked out of batch norm."""
    collections = [name for name in variables if name != "params"]
    row_weights = [batch.hops[0].weights, batch.graph_mask, batch.hops[0].edges.counts]
    with use_layer_options(axis_name=axis_name), mask_flax_batch_norm(row_weights):
        outputs, updates = model.apply(
            variables, batch, train=True, mutable=collections or ["state"], rngs={"dropout": key}
        )
    return outputs, {name: updates[name] for name in collections}


@dataclasses.dataclass(frozen=True)
class StepFunctions:
    """The compiled part of training. It holds no data, so all folds share one compilation."""

    model: Model
    optimizer: optax.GradientTransformation
    loss_function: LossFunction
    spec: BatchSpec
    capacities: Sequence[Capacity]
    slot_count: int
    axis_name: str | None = None

    def compute_gradients(self, state: TrainState, batch: Batch, targets: Array, key: PRNGKeyArray) -> Gradients:
        def compute_loss(params: Any) -> tuple[Float[Array, ""], tuple[Array, Variables]]:
            variables = state.variables | {"params": params}
            outputs, model_state = apply_in_training(self.model, variables, batch, key, self.axis_name)
            outputs = outputs.astype(jnp.float32)
            loss = compute_mean_loss(self.loss_function, outputs, targets, batch.graph_mask, self.axis_name)
            return loss, (outputs, model_state)

        (loss, (outputs, model_state)), gradients = jax.value_and_grad(compute_loss, has_aux=True)(state.params)
        is_correct = batch.graph_mask & (outputs.argmax(axis=1) == targets if targets.ndim == 1 else False)
        counts = jnp.stack([is_correct, batch.graph_mask]).sum(axis=1, dtype=jnp.float32)
        return Gradients(gradients, model_state, RunningMetrics(loss, 1.0, *sum_across_devices(counts, self.axis_name)))

    def train_step(self, state: TrainState, result: Gradients) -> TrainState:
        """Apply one batch's gradients."""
        # Every device holds the whole loss, so a sum would count each shard once for each device.
        gradients = jax.lax.pmean(result.gradients, self.axis_name) if self.axis_name else result.gradients
        updates, opt_state = self.optimizer.update(gradients, state.opt_state, state.params)
        metrics = jax.tree.map(jnp.add, state.metrics, result.metrics)
        updated = TrainState(
            state.step + 1, optax.apply_updates(state.params, updates), result.model_state, opt_state, metrics
        )
        return jax.tree.map(functools.partial(jnp.where, result.metrics.graph_count > 0), updated, state)

    def run_scan(
        self, state: TrainState, table: InputTable, inputs: ScanInputs, layout: ScanLayout
    ) -> tuple[TrainState, Bool[Array, ""]]:
        """Take the steps in order. Also return whether the state is still finite."""
        dropout_key = jax.random.key(inputs.dropout_seed)

        def compute_for_bucket(capacity: Capacity, state: TrainState, step: StepInputs, offset: Array) -> Gradients:
            size = compute_batch_offsets(self.spec, np.array([capacity]), self.slot_count)[0, -1]
            buffer = jax.lax.dynamic_slice_in_dim(inputs.buffer, offset, int(size), allow_negative_indices=False)
            batch = PackedBatch(buffer, step.graph_mask, table, self.spec, capacity, self.slot_count).unpack()
            batch = dataclasses.replace(batch, dropout_scale=step.dropout_scale)
            return self.compute_gradients(state, batch, step.targets, jax.random.fold_in(dropout_key, state.step))

        def take_step(state: TrainState, scanned: tuple[StepInputs, Array, Array]) -> tuple[TrainState, None]:
            step, bucket, offset = scanned
            branches = [functools.partial(compute_for_bucket, capacity) for capacity in self.capacities]
            return self.train_step(state, jax.lax.switch(bucket, branches, state, step, offset)), None

        metrics = jax.tree.map(lambda total: jnp.where(layout.starts_epoch, 0, total), state.metrics)
        state, _ = jax.lax.scan(
            take_step, dataclasses.replace(state, metrics=metrics), (inputs.steps, layout.buckets, layout.offsets)
        )
        leaves = [leaf.ravel() for leaf in jax.tree.leaves((state.variables, state.metrics))]
        return state, jnp.isfinite(jnp.concatenate(leaves)).all()
