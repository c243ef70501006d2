import pytest
from conftest import ROOT

import gin_jax
from gin_jax.experiments.config import build_requests, read_config
from gin_jax.experiments.table_config import read_table


def read_requests(config, flags):
    return build_requests(read_config(config), flags)


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/saved/*/results.json")), ids=lambda path: path.parent.name)
def test_results_saved_by_every_release_can_be_repeated(path):
    ((settings, grid, checksum, _),) = read_requests(str(path), {})
    assert (settings.folds, settings.halve_every, grid) == (2, 5, {"width": [2, 3]})
    assert checksum == gin_jax.load(settings.data).checksum()


def test_config_lists_data_sets_and_models_and_flags_override_it(tmp_path):
    config = tmp_path / "c.toml"
    text = 'data = ["a", "b"]\r\nmodel = ["gcn", "gin-0"]\r\nbatch-size = 8\r\nlearning_rate = 1e-3\r\n'
    config.write_bytes(f"\ufeff{text}[grid]\r\nwidth = [1, 2]\r\nrounds = [3]".encode())
    requests = read_requests(str(config), {"width": 5, "batch_size": 4})
    assert [(r.settings.data, r.settings.model) for r in requests] == [(d, m) for d in "ab" for m in ("gcn", "gin-0")]
    settings, grid, *_ = requests[0]
    assert (settings.width, settings.batch_size, settings.learning_rate, grid) == (5, 4, 0.001, {"rounds": [3]})


@pytest.mark.parametrize("path", sorted((ROOT / "configs").rglob("*.toml")), ids=lambda path: path.stem)
def test_shipped_configs_are_found_by_name_from_any_directory(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = path.relative_to(ROOT / "configs").with_suffix("").as_posix()
    config = read_config(str(path))
    assert read_config(name).values == read_config(f"configs/{name}.toml").values == config.values
    assert read_table(config, {}, (), ()).picked if config.is_table else build_requests(config, {})
