"""The host's half of training: the padded size of every batch, and the arrays of each scan."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from gin_jax.backend import is_on_accelerator
from gin_jax.batching.buckets import assign_buckets, choose_buckets
from gin_jax.batching.collator import NO_GRAPH, Capacities, GraphIndexBatches, allocate_buffers, compute_batch_offsets
from gin_jax.batching.loader import ACCELERATOR_SPEEDUP, GraphLoader, take_shard
from gin_jax.batching.padded import stack
from gin_jax.training.parallelism import Parallelism
from gin_jax.training.step import ScanInputs, ScanLayout, StepInputs

# An epoch takes several scans if one slot's inputs would exceed this many words, or its costs this many seconds.
_SCAN_WORDS, _SCAN_SECONDS = 2**23, 0.5


@dataclasses.dataclass(frozen=True)
class Member:
    """One model to train. `seeds` decide its initial parameters, its batches and its dropout."""

    loader: GraphLoader
    seeds: tuple[int, int]
    logit_dropout: float = 0.0


# The models of one compiled call.
Stack = Sequence[Member]


class Scan(NamedTuple):
    """Some steps of an epoch, up to `stop`, with the arguments for each stack."""

    epoch: int
    stop: int
    ends_epoch: bool
    arguments: list[tuple[ScanInputs, ScanLayout]]


class ScanPacker:
    """Batches depend on the seeds alone, so all their sizes are known before training, and nothing is compiled later.

    `logit_shape` is (depths, outputs) for a model whose dropout on the logits is drawn here. That makes it the same
    in every device layout, and lets models that differ in its rate share a compilation.
    """

    def __init__(
        self, stacks: Sequence[Stack], epochs: int, parallelism: Parallelism, logit_shape: tuple[int, int] | None
    ) -> None:
        loader = stacks[0][0].loader
        self._collator, self._epochs, self._parallelism, self._logit_shape = (
            loader.source.collator,
            epochs,
            parallelism,
            logit_shape,
        )
        self._batch_size = loader.batch_size
        self.slot_count = -(-loader.batch_size // parallelism.shard_count)
        self._map: Callable[..., Iterator[Any]] = ThreadPoolExecutor().map if parallelism.models_per_device else map

        # Stacks that differ only in their hyperparameters have the same batches.
        distinct = {_get_seeds(members): members for members in stacks}
        sizes = {
            (seeds, epoch): self._measure(members, epoch)
            for seeds, members in distinct.items()
            for epoch in range(epochs)
        }
        costs = (
            loader.source.costs
            * max(parallelism.models_per_device, 1)
            / (ACCELERATOR_SPEEDUP if is_on_accelerator() else 1)
        )
        self.capacities = choose_buckets(list(sizes.values()), costs * len(stacks) / len(distinct))
        self.buckets = {key: assign_buckets(required, self.capacities) for key, required in sizes.items()}

        word_counts = self._collator.spec.get_lengths(self.capacities, self.slot_count).sum(axis=1)
        self._draws_per_step = self._batch_size * int(np.prod(logit_shape or 0))
        scan_shares = np.maximum(
            (word_counts + self._draws_per_step) / _SCAN_WORDS, self.capacities @ costs / _SCAN_SECONDS
        )
        scan_count = int(np.ceil(max(scan_shares[buckets].sum() for buckets in self.buckets.values())))
        self._length = -(-max(map(len, self.buckets.values())) // scan_count)
        # A scan that is resumed under another release may begin at any step.
        padded_buckets = (np.pad(buckets, (1, self._length)) for buckets in self.buckets.values())
        cumulative_words = (word_counts[buckets].cumsum() for buckets in padded_buckets)
        scan_words = (int((ends[self._length :] - ends[: -self._length]).max()) for ends in cumulative_words)
        self.buffer_size = max(int(word_counts[-1]), *scan_words)

    def iterate_scans(self, stacks: Sequence[Stack], first_epoch: int, first_step: int) -> Iterator[Scan]:
        """Yield the scans of stacks that train in lockstep, from that position to the last epoch."""
        for epoch in range(first_epoch, self._epochs):
            batches = [[member.loader.sample_epoch(epoch) for member in members] for members in stacks]
            step_count = max(len(self.buckets[_get_seeds(members), epoch]) for members in stacks)
            for start in range(first_step if epoch == first_epoch else 0, step_count, self._length):
                steps = slice(start, min(start + self._length, step_count))
                arguments = [self._pack(*pair, epoch, steps) for pair in zip(stacks, batches, strict=True)]
                yield Scan(epoch, steps.stop, steps.stop == step_count, arguments)

    def _pack(
        self, members: Stack, batches: Sequence[GraphIndexBatches], epoch: int, steps: slice
    ) -> tuple[ScanInputs, ScanLayout]:
        """Empty steps fill the scan, and the slots that have no model."""
        buckets = self.buckets[_get_seeds(members), epoch][steps].astype(np.int32)
        buckets = np.pad(buckets, (0, self._length - len(buckets)))
        offsets = compute_batch_offsets(self._collator.spec, self.capacities[buckets], self.slot_count)
        slots, shard_count = self._parallelism.local_slots, self._parallelism.shard_count
        buffers = allocate_buffers(len(slots), self.buffer_size)

        def fill_slot(slot: int) -> tuple[StepInputs, np.int32]:
            index, shard = slots[slot]
            member = members[min(index, len(members) - 1)]
            graph_indices = batches[index][steps] if index < len(members) else batches[0][:0]
            graph_indices = take_shard(graph_indices, shard, shard_count, NO_GRAPH, self._length)
            self._collator.fill(graph_indices, offsets, buffers[slot])
            targets, graph_mask = member.loader.gather_targets(graph_indices)
            scale: Any = None
            if self._logit_shape:
                scale = np.zeros((*graph_mask.shape, *self._logit_shape), np.float32)
                drawn = self._draw_dropout(member, epoch, steps)
                scale[:, : self.slot_count] = take_shard(drawn, shard, shard_count, 0, self._length)
            return StepInputs(targets, graph_mask, scale), derive_seed(*member.seeds, 0, shard + 1)

        step_inputs, dropout_seeds = stack(list(self._map(fill_slot, range(len(slots)))))
        inputs = self._parallelism.shard_inputs(ScanInputs._make((buffers, step_inputs, dropout_seeds)))
        return inputs, ScanLayout._make((buckets, offsets[:, 0].astype(np.int32), np.bool(steps.start == 0)))

    def _measure(self, members: Stack, epoch: int) -> Capacities:
        """Return, for each step, the capacity that fits every slot."""

        def measure(loader: GraphLoader) -> Capacities:
            return loader.measure(loader.sample_epoch(epoch), self._parallelism.shard_count)

        sizes = list(self._map(measure, {member.seeds: member.loader for member in members}.values()))
        required = np.zeros((max(map(len, sizes)), sizes[0].shape[1]), np.int32)
        for member_sizes in sizes:
            np.maximum(required[: len(member_sizes)], member_sizes, out=required[: len(member_sizes)])
        return required

    def _draw_dropout(
        self, member: Member, epoch: int, steps: slice
    ) -> Float[np.ndarray, "steps batch depths outputs"]:
        """A step's factors do not depend on where its scan begins."""
        bits = np.random.PCG64([*member.seeds, epoch + 1, 1])
        bits.advance(steps.start * self._draws_per_step)
        uniform = np.random.Generator(bits).random(
            (steps.stop - steps.start, self._batch_size, *(self._logit_shape or ()))
        )
        return (uniform >= member.logit_dropout) * np.float32(1 / (1 - member.logit_dropout))


def derive_seed(*numbers: int) -> np.int32:
    return np.random.default_rng(numbers).integers(2**31, dtype=np.int32)


def _get_seeds(members: Stack) -> tuple[tuple[int, int], ...]:
    return tuple(member.seeds for member in members)
