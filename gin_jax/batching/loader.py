"""Labelled batches of a few fixed shapes, for the trainer and for training loops of one's own."""

import copy
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Int

from gin_jax.backend import is_on_accelerator
from gin_jax.batching import sampling
from gin_jax.batching.buckets import assign_buckets, choose_buckets, round_up
from gin_jax.batching.collator import (
    NO_GRAPH,
    Capacities,
    GraphIndexBatches,
    InputTable,
    PackedBatch,
    allocate_buffers,
    compute_batch_offsets,
    pad_graph_indices,
)
from gin_jax.batching.prefetching import prefetch
from gin_jax.batching.source import BatchSource
from gin_jax.errors import InputError
from gin_jax.graphs.collection import Indices
from gin_jax.graphs.conversion import as_graphs, as_labelled_graphs
from gin_jax.graphs.encoding import Encoder
from gin_jax.graphs.task import Targets, Task
from gin_jax.nn.modules import adapt_module
from gin_jax.wl.inputs import UniqueFeatures

# Roughly how much less padding costs on an accelerator, where compiling is slower too.
ACCELERATOR_SPEEDUP = 1000
# Padded sizes are chosen on this many batches, for a run of this many steps.
_SAMPLE_STEPS, _EXPECTED_STEPS = 1000, 20_000
_HEADROOM = 1.1
# The prefetching thread packs about this many words at a time.
_BLOCK_WORDS = 2**20


class GraphLoader:
    """Iterates over `(batch, targets)` for one epoch. Each iteration is the next epoch.

    `batch` is a pytree with the `nodes`, `hops`, `pools` and `graph_mask` of a `Batch`. `targets` has a row for each
    row of the model's output, with 0 in the padding: int32 class indices for a single label, and otherwise float32
    with a column for each target and NaN where one is missing. It is None if the graphs have no targets.

    Args:
        graphs: Anything that `as_graphs` takes. Graphs that were rejected, or that lack a label, are left out.
        encoder: The encoder, fitted on the training graphs.
        targets: A label or value for each graph. By default, `graphs.targets`.
        model: The module that the batches are for. They are folded if it declares that exact.
        batch_size: The largest number of graphs in a batch. An epoch is divided into batches of nearly equal size.
        shuffle: Draw another order in each epoch. Otherwise the graphs come in input order.
        seed: The seed of the order, or a sequence of integers.
        train: The mode that the model will run in. Evaluation can be folded more often.
        fold: Whether batches may be folded. Outputs for each node need False.
        steps_per_epoch: Draw this many independent random batches in an epoch, instead of making a pass.
        min_steps_per_epoch: Repeat the shuffled pass until an epoch has this many batches.
        devices: Divide each batch into this many shards, on a leading axis for `jax.pmap`.
        task: How targets are encoded: a `Task`, "classification" or "regression". By default, `encoder.task`.

    Attributes:
        task: The task, whose `classes` the class indices refer to.
        epoch: The index of the next epoch. Set it to resume.

    Raises:
        InputError: There are no graphs, the task is ambiguous, or a count is not positive.
    """

    def __init__(
        self,
        graphs: Any,
        encoder: Encoder,
        *,
        targets: Any = None,
        model: Any = None,
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | Sequence[int] = 0,
        train: bool = True,
        fold: bool = True,
        steps_per_epoch: int | None = None,
        min_steps_per_epoch: int = 1,
        devices: int | None = None,
        task: Task | str | None = None,
    ) -> None:
        for name, count in {"batch_size": batch_size, "steps_per_epoch": steps_per_epoch, "devices": devices}.items():
            if count is not None and count < 1:
                raise InputError(f"{name} cannot be {count}: it must be positive")
        if not isinstance(graphs, UniqueFeatures):
            graphs = as_graphs(graphs) if targets is None else as_labelled_graphs(graphs, targets)
            graphs = UniqueFeatures(graphs, encoder.config)
        self.source = BatchSource(graphs, None if model is None else adapt_module(model), train=train, fold=fold)
        self.encoder, self.epoch, self.batch_size = encoder, 0, batch_size
        self._shuffle, self._seed, self._devices = shuffle, np.atleast_1d(seed).tolist(), devices
        self._steps_per_epoch, self._min_steps = steps_per_epoch, min_steps_per_epoch
        collection = graphs.graphs
        is_used = np.ones(len(collection), bool) if collection.rejected is None else ~collection.rejected
        self.task: Task | None = None
        self.targets: Targets | None = None
        if collection.targets is not None:
            task = task or encoder.task or "auto"
            self.task = task if isinstance(task, Task) else Task.infer(collection, task)
            self.targets = self.task.encode(collection.targets)
            is_used &= self.task.labelled(self.targets)
        self.indices = np.flatnonzero(is_used)
        if not len(self.indices):
            raise InputError(f"{collection.name} has no labelled graphs to load")

    def select(self, indices: Indices, targets: Targets, encoder: Encoder, seed: Sequence[int]) -> Self:
        """Return a loader of some graphs, with their targets. It shares this loader's preprocessing."""
        loader = copy.copy(self)
        loader.indices, loader.encoder, loader._seed = indices, encoder, list(seed)
        loader.targets = np.zeros((len(self.source.features.graphs), *targets.shape[1:]), targets.dtype)
        loader.targets[indices] = targets
        for name in ("input_table", "_buckets", "_device_table"):
            vars(loader).pop(name, None)
        return loader

    def __len__(self) -> int:
        pass_steps = -(-len(self.indices) // self.batch_size)
        return self._steps_per_epoch or pass_steps * (-(-self._min_steps // pass_steps) if self._shuffle else 1)

    def __iter__(self) -> Iterator[tuple[PackedBatch, Any]]:
        graph_indices = self.sample_epoch(self.epoch)
        self.epoch += 1
        return itertools.chain.from_iterable(prefetch(self._pack_blocks(graph_indices)))

    @functools.cached_property
    def input_table(self) -> InputTable:
        return self.source.create_input_table(self.encoder)

    def sample_epoch(self, epoch: int) -> GraphIndexBatches:
        """Return the graphs of each batch in an epoch. They depend only on the seed and `epoch`."""
        rng = np.random.default_rng([*self._seed, epoch + 1])
        if self._steps_per_epoch:
            return sampling.sample_random_batches(rng, self.indices, self.batch_size, self._steps_per_epoch)
        if self._shuffle:
            return sampling.sample_epoch_batches(rng, self.indices, self.batch_size, self._min_steps)
        return sampling.split_in_order(self.indices, self.batch_size)

    def measure(self, graph_indices: GraphIndexBatches, shard_count: int) -> Capacities:
        """Return the capacity that fits every shard of each batch."""
        shards = (take_shard(graph_indices, shard, shard_count, NO_GRAPH) for shard in range(shard_count))
        return np.max([self.source.collator.measure(shard) for shard in shards], axis=0)

    def gather_targets(self, graph_indices: GraphIndexBatches) -> tuple[Any, Any]:
        """Return the targets and the graph mask of each batch, with a row for each row of the model's output."""
        rows = pad_graph_indices(self.source.collator.spec, graph_indices)
        if self.targets is None:
            return None, rows != NO_GRAPH
        targets = self.targets[rows].astype(np.int32 if self.targets.ndim == 1 else np.float32)
        targets[rows == NO_GRAPH] = 0
        return targets, rows != NO_GRAPH

    @functools.cached_property
    def _buckets(self) -> Capacities:
        """A few capacities that fit the usual batches, then ever larger ones up to one that fits any batch."""
        shard_count, slot_count = self._devices or 1, -(-self.batch_size // (self._devices or 1))
        is_fixed = not (self._shuffle or self._steps_per_epoch)
        epoch_count = 1 if is_fixed else -(-_SAMPLE_STEPS // len(self))
        sizes = np.vstack([self.measure(self.sample_epoch(epoch), shard_count) for epoch in range(epoch_count)])
        costs = self.source.costs * _EXPECTED_STEPS / len(sizes) / (ACCELERATOR_SPEEDUP if is_on_accelerator() else 1)
        buckets = choose_buckets([sizes], costs)
        if is_fixed:
            return buckets
        single_sizes = self.source.collator.measure(self.indices.astype(np.int32)[:, None])
        bound = round_up(np.sort(single_sizes, axis=0)[-slot_count:].sum(axis=0))
        buckets[-1] = np.minimum(round_up(buckets[-1] * _HEADROOM), np.maximum(bound, buckets[-1]))
        return np.vstack([buckets, np.minimum(2 * buckets[-1], bound), bound])

    def _pack_blocks(self, graph_indices: GraphIndexBatches) -> Iterator[list[tuple[PackedBatch, Any]]]:
        shard_count, collator = self._devices or 1, self.source.collator
        capacities = self._buckets[assign_buckets(self.measure(graph_indices, shard_count), self._buckets)]
        shards = [take_shard(graph_indices, shard, shard_count, NO_GRAPH) for shard in range(shard_count)]
        slot_count = shards[0].shape[1]
        sizes = collator.spec.get_lengths(capacities, slot_count).sum(axis=1)
        targets, graph_masks = jax.tree.map(lambda *arrays: np.stack(arrays, axis=1), *map(self.gather_targets, shards))
        device_axis = slice(None) if self._devices else 0
        block = []
        for step, capacity in enumerate(capacities):
            offsets = compute_batch_offsets(collator.spec, capacity[None], slot_count)
            buffers = allocate_buffers(shard_count, sizes[step])
            for shard, buffer in zip(shards, buffers, strict=True):
                collator.fill(shard[step : step + 1], offsets, buffer)
            batch_buffer: Any = buffers[device_axis]
            batch = PackedBatch(
                batch_buffer,
                graph_masks[step, device_axis],
                self._device_table,
                collator.spec,
                tuple(capacity.tolist()),
                slot_count,
            )
            block.append((batch, None if targets is None else targets[step, device_axis]))
            if len(block) * sizes[step] >= _BLOCK_WORDS or step == len(capacities) - 1:
                yield block
                block = []

    @functools.cached_property
    def _device_table(self) -> Any:
        if devices := self._devices:
            return jax.tree.map(lambda rows: np.broadcast_to(rows, (devices, *rows.shape)), self.input_table)
        return jax.device_put(self.input_table)


def take_shard(
    rows: Int[np.ndarray, "batches slots ..."],
    shard: int,
    shard_count: int,
    fill_value: int,
    batch_count: int | None = None,
) -> np.ndarray:
    """Return every `shard_count`-th slot of each batch, padded to equal shards and to `batch_count` batches."""
    selected = rows[:, shard::shard_count]
    shape = (batch_count or len(rows), -(-rows.shape[1] // shard_count), *rows.shape[2:])
    padded = np.full(shape, fill_value, rows.dtype)
    padded[: len(selected), : selected.shape[1]] = selected
    return padded
