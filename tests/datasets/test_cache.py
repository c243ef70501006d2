import dataclasses

import numpy as np
import pytest
from helpers import make_random_graphs, write_paper_format

import gin_jax
from gin_jax.datasets import cache, loading
from gin_jax.graphs.collection import Split
from gin_jax.graphs.options import ColumnRole


@pytest.fixture(autouse=True)
def _cache_small_sets(monkeypatch):
    monkeypatch.setattr(cache, "MIN_EDGES", 0)


def assert_same(actual, expected):
    np.testing.assert_equal(dataclasses.asdict(actual), dataclasses.asdict(expected))
    assert list(map(type, dataclasses.astuple(actual))) == list(map(type, dataclasses.astuple(expected)))
    assert actual.checksum() == expected.checksum()


def test_second_reading_comes_from_cache_with_every_field(tmp_path, monkeypatch):
    (path := tmp_path / "m.csv").write_text("smiles,y,z\nCCO,a,1\nnonsense,b,2\nc1ccccc1,b,\n")
    first = gin_jax.load(path, target="y")
    with monkeypatch.context() as patch:
        patch.setattr(loading, "_read_files", None)
        assert_same(gin_jax.load(path, target="y"), first)
    assert gin_jax.load(path, target="z").target_names == ("z",)

    split = Split(np.array([0]), np.arange(0), np.array([2]))
    rich = dataclasses.replace(
        first, splits=(split,), columns=(ColumnRole("a", "feature", "nodes", field="node_labels"),)
    )
    cache.write_cache(cache.get_cache_path("rich"), rich)
    assert_same(cache.read_cache(cache.get_cache_path("rich")), rich)


def test_changed_file_is_read_again_and_damaged_entry_is_replaced(tmp_path):
    path = tmp_path / "toy.txt"
    for label in (5, 6):
        path.write_text(f"1\n1 0\n{label} 0\n")
        assert gin_jax.load(path).node_labels.item() == label
    for entry in (cache.get_cache_directory() / "read").iterdir():
        entry.write_bytes(entry.read_bytes()[:-100])
    assert gin_jax.load(path).node_labels.item() == gin_jax.load(path).node_labels.item() == 6


def test_damage_to_entrys_list_of_contents_loses_no_field():
    graphs, entry = make_random_graphs(0, 5), cache.get_cache_path("toy")
    cache.write_cache(entry, graphs)
    whole = entry.read_bytes()
    for index in range(whole.index(b"PK\x01\x02"), len(whole)):
        entry.write_bytes(whole[:index] + bytes([whole[index] ^ 0xFF]) + whole[index + 1 :])
        if (recalled := cache.read_cache(entry)) is not None:
            assert_same(recalled, graphs)


def test_cache_is_bounded_and_need_not_be_writable(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 10_000)
    for seed in range(8):
        gin_jax.load(path := write_paper_format(tmp_path / "toy.txt", make_random_graphs(seed, 20)))
    assert 0 < sum(entry.stat().st_size for entry in (cache.get_cache_directory() / "read").iterdir()) <= 10_000
    monkeypatch.setenv("GIN_JAX_CACHE", str(path))
    assert len(gin_jax.load(path)) == 20
