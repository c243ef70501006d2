import numpy as np
import pytest
from helpers import (
    create_trainer,
    make_cycle,
    make_graphs,
    make_random_graphs,
)

from gin_jax.batching.collator import compute_batch_offsets, pack_batch
from gin_jax.inference import predictor
from gin_jax.inference.predictor import Predictor


@pytest.mark.parametrize("batching", ["auto", "plain"])
def test_padding_edges_are_spread_over_many_rows(batching, monkeypatch):
    graphs = make_random_graphs(0, 32, sizes=(20, 30), num_labels=50)
    loader = create_trainer(graphs, monkeypatch, batching=batching, epochs=1)[1][0].members[0].loader
    collator, indices = loader.source.collator, np.arange(32, dtype=np.int32)
    batch = pack_batch(collator, indices, tuple(4 * collator.measure(indices[None])[0] + 8), loader.input_table)
    edges = batch.hops[0].edges
    padding = np.asarray(edges.counts) == 0
    assert padding.sum() > 3000
    for ends in (edges.senders, edges.receivers):
        assert np.bincount(np.asarray(ends)[padding]).max() < padding.sum() / 30


def test_one_huge_graph_does_not_inflate_other_batches(monkeypatch):
    graphs = make_graphs(*[(6, make_cycle(6))] * 4000, (200_000, make_cycle(200_000)), targets=np.arange(4001) % 2)
    trainer, (trial,) = create_trainer(graphs, monkeypatch, batching="plain", width=64, epochs=20)
    packer, source = trainer.packer, trial.members[0].loader.source
    padded = np.concatenate([packer.capacities[buckets] for buckets in packer.buckets.values()])
    assert len(packer.capacities) == 2
    assert np.median(padded[:, 0]) < 1.1 * 6 * 32
    assert packer.buffer_size < 1.2 * compute_batch_offsets(source.collator.spec, packer.capacities[1:], 32).max()

    monkeypatch.setattr(predictor, "_CHUNK_COST", 0.002)
    monkeypatch.setattr(predictor, "_ACCELERATOR_FACTOR", 1)
    shapes = {}
    Predictor(trial.model, source, [np.arange(4001)], shapes=shapes)
    assert len(shapes) == 2
    assert shapes[0][1] < shapes[max(shapes)][1] / 10
