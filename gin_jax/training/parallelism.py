"""Where a step runs: on one device, with its batch sharded over several, or for several models at once."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from gin_jax.backend import is_on_accelerator
from gin_jax.batching.padded import stack
from gin_jax.errors import InputError


def count_devices(requested: int) -> int:
    """Return how many devices a run uses. Several hosts use all of theirs."""
    available = jax.device_count()
    if jax.process_count() > 1 and requested not in (1, available):
        raise InputError(f"several hosts use all their {available} devices, so devices cannot be {requested}")
    if requested > available:
        hint = "" if is_on_accelerator() else f"; to split a CPU, set JAX_NUM_CPU_DEVICES={requested}"
        raise InputError(f"devices cannot be {requested}: JAX sees {available} ({jax.default_backend()}){hint}")
    return available if jax.process_count() > 1 else requested


@dataclasses.dataclass(frozen=True)
class Parallelism:
    """With `models_per_device`, each device trains that many under `vmap`.

    Otherwise the devices shard one model's batches. Either way
     a call has a slot for each model and shard, and a host fills the slots of its own devices.
    """

    devices: int = 1
    models_per_device: int = 0

    @property
    def model_count(self) -> int:
        return self.devices * self.models_per_device if self.models_per_device else 1

    @property
    def shard_count(self) -> int:
        return 1 if self.models_per_device else self.devices

    @property
    def axis_name(self) -> str | None:
        return "devices" if self.shard_count > 1 else None

    @property
    def local_slots(self) -> list[tuple[int, int]]:
        """The model index and the shard index of each."""
        count = math.prod(self._local_shape)
        return [divmod(jax.process_index() * count + slot, self.shard_count) for slot in range(count)]

    @property
    def _local_shape(self) -> tuple[int, ...]:
        device_axis = (self.devices // jax.process_count(),) if self.devices > 1 else ()
        return (*device_axis, self.models_per_device) if self.models_per_device else device_axis

    def compile(self, function: Callable[..., Any], in_axes: tuple[int | None, ...]) -> Any:
        """`in_axes` is 0 for an argument from `shard_inputs`, and None for one that all slots share."""
        function = jax.vmap(function, in_axes) if self.models_per_device else function
        return jax.pmap(function, self.axis_name, in_axes=in_axes) if self.devices > 1 else jax.jit(function)

    def shard_inputs(self, tree: Any) -> Any:
        """Reshape arrays that have a row for each local slot."""
        return jax.tree.map(lambda rows: rows.reshape(self._local_shape + rows.shape[1:]), tree)

    def put_on_devices(self, trees: Sequence[Any]) -> Any:
        """Transfer a pytree for each model. Slots without a model of their own get the last one's."""
        tree = self.shard_inputs(stack([trees[min(model, len(trees) - 1)] for model, _ in self.local_slots]))
        return jax.pmap(lambda local: local)(tree) if self.devices > 1 else jax.device_put(tree)

    def gather_outputs(self, tree: Any) -> Callable[[int], Any]:
        """Return a function from a model's index to its part of `tree`. All hosts must call this together."""
        if self.devices == 1:
            return (lambda index: _select_model(tree, index)) if self.models_per_device else lambda _: tree
        axis_count = len(self._local_shape)
        rows = jax.tree.map(lambda array: np.asarray(array).reshape(-1, *array.shape[axis_count:]), tree)
        if self.models_per_device and jax.process_count() > 1:
            rows = multihost_utils.process_allgather(rows, tiled=True)
        return lambda index: jax.tree.map(lambda array: np.asarray(array[index]), rows)


@jax.jit
def _select_model(tree: Any, index: int) -> Any:
    return jax.tree.map(lambda array: array[index], tree)
