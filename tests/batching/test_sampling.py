import numpy as np
from helpers import seeds
from hypothesis import given
from hypothesis import strategies as st

from gin_jax.batching import sampling
from gin_jax.batching.buckets import MAX_BUCKETS, assign_buckets, choose_buckets


@given(seeds, st.integers(1, 200), st.integers(1, 40))
def test_epoch_is_whole_passes_with_at_least_fifty_steps(seed, count, batch_size):
    members = sampling.sample_epoch_batches(np.random.default_rng(seed), np.arange(count) + 5, batch_size, 50)
    steps = -(-count // batch_size)
    assert 50 <= len(members) < 50 + steps or len(members) == steps
    for one_pass in members.reshape(-1, steps * batch_size):
        assert sorted(one_pass[one_pass >= 0]) == list(range(5, count + 5))
    assert np.ptp((members >= 0).sum(axis=1)) <= 1


def test_papers_batches_are_uniform_and_hold_no_graph_twice():
    members = sampling.sample_random_batches(np.random.default_rng(0), np.arange(10), 4, 5000)
    assert all(len(set(batch)) == 4 for batch in members)
    np.testing.assert_allclose(np.bincount(members.ravel()), 2000, rtol=0.06)


def test_rare_huge_batch_gets_its_own_bucket():
    sizes = np.random.default_rng(0).integers(900, 1100, (100_000, 2))
    sizes[77] = 50_000
    buckets = choose_buckets([sizes], np.array([1e-6, 1e-7]))
    padded = buckets[assign_buckets(sizes, buckets)]
    assert len(buckets) <= MAX_BUCKETS
    assert (padded >= sizes).all()
    assert padded.mean() < 1150
    assert len(choose_buckets([sizes[100:200]], np.array([1e-6, 1e-7]))) == 1
