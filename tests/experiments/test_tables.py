import csv
import json
import shutil

import numpy as np
import pytest
from conftest import ROOT
from helpers import QUICK_FLAGS, make_random_graphs, on_cpu, read_results, run_cli, write_paper_format

from gin_jax.experiments.config import build_requests, read_config
from gin_jax.experiments.experiment import Experiment
from gin_jax.experiments.settings import Settings
from gin_jax.experiments.table_config import read_table
from gin_jax.experiments.tables.directory import read_entries
from gin_jax.experiments.tables.estimate import estimate_seconds, format_duration
from gin_jax.experiments.tables.layout import CellKey, Request
from gin_jax.experiments.tables.report import write_report

EDITION_1 = ("--readout", "sum", "--dropout", 0.5, "--learning-rate", 0.01, "--ensemble", 1, "--pick-by", "metric")
CONFIG = """
title = "Toys <b>| *"
protocol = "paper"
folds = 2
baseline = "no-edges"

[[cells]]
model = ["wl-kernel", "no-edges"]
data = ["MUTAG", "PTC"]

[[cells]]
row = "tuned {model}"
model = "gin-0"
data = "MUTAG"
grid = { dropout = [0.0, 0.5] }

[published.wl-kernel]
MUTAG = "90.4 ± 5.7"
PTC = 59.9
"""


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Runs the config above on local copies, which are toys under known names."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "copies").mkdir()
    for seed, name in enumerate(("MUTAG", "ptc")):
        write_paper_format(tmp_path / "copies" / f"{name}.txt", make_random_graphs(seed, 20))
    (tmp_path / "t.toml").write_text(CONFIG, "utf-8")
    return lambda *flags: run_cli("eval", "t.toml", "--data-dir", "copies", "--out", "out", *flags)


def parse_report(report):
    """The first table of a report, by row."""
    first = next(part for part in report.split("\n\n") if part.startswith("|"))
    return {row: cells for row, *cells in (line[2:-2].split(" | ") for line in first.splitlines())}


def percent(record):
    return f"{100 * record['mean']:.1f} ± {100 * record['std']:.1f}"


def test_cells_accumulate_next_to_published_figures_and_none_runs_twice(table, tmp_path, capsys, monkeypatch):
    out = tmp_path / "out"
    assert table("--rows", "WL-kernel", "--columns", "ptc") == 0
    assert capsys.readouterr().err.startswith("cells to run: 1")
    (first,) = read_results(out)
    lines = parse_report(report := (out / "report.md").read_text("utf-8"))
    assert lines["wl-kernel"] == ["not run", percent(first)]
    assert lines["wl-kernel (published)"] == ["90.4 ± 5.7", "59.9"]
    assert lines["tuned gin-0"] == ["not run", ""]
    assert report.startswith(r"# Toys \<b\>\| \*")

    assert (
        run_cli("eval", "--data", "copies/ptc.txt", *("--model", "wl-kernel", "--protocol", "paper", "--folds", 2)) == 0
    )
    assert read_results(next((tmp_path / "runs").iterdir()))[0]["scores"] == first["scores"]

    shutil.rmtree(out / "cells")  # The gathered results are enough to go on from.
    assert table("--rows", "wl-kernel,no-edges") == 0
    assert "cells to run: 3" in capsys.readouterr().err
    assert read_results(out)[0] == first
    means = {(entry["row"], entry["column"]): 100 * entry["mean"] for entry in read_results(out)}
    gains = [means["wl-kernel", column] - means["no-edges", column] for column in ("MUTAG", "PTC")]
    differences = (out / "report.md").read_text("utf-8").partition("## Differences from no-edges")[2]
    shown = [float(cell.partition(" ± ")[0]) for cell in parse_report(differences)["wl-kernel"]]
    assert shown == pytest.approx([*gains, np.mean(gains)], abs=0.05)
    monkeypatch.setattr(Experiment, "run", None)
    assert table("--model", "no-edges", "--data", "MUTAG") == 0
    assert capsys.readouterr().out.startswith("MUTAG no-edges: accuracy")


def test_network_cell_has_its_curves_and_grid_and_says_that_flags_changed_it(table, tmp_path, saved_figures):
    out = tmp_path / "out"
    assert table("--model", "gin-0", "--data", "copies/MUTAG.txt", *QUICK_FLAGS) == 0
    (entry,) = read_results(out)
    history = list(csv.DictReader((out / "history.csv").read_text().splitlines()))
    assert {line["row"] for line in history} == {"tuned gin-0"}

    def mean_curves(name):
        return np.array([float(line[name]) for line in history]).reshape(2, 2, 2).mean(axis=1)

    point = entry["grid_points_chosen"][0]
    np.testing.assert_allclose(entry["curves"]["train_accuracy"], mean_curves("train_accuracy")[point], atol=1e-4)
    np.testing.assert_allclose(entry["grid_scores"], mean_curves("held_out_accuracy").max(axis=1), atol=1e-6)
    assert max(entry["grid_scores"]) == pytest.approx(entry["mean"])
    report = (out / "report.md").read_text("utf-8")
    assert parse_report(report)["tuned gin-0"][0] == f"{percent(entry)} †"
    assert "steps-per-epoch 3" in report
    assert (out / "curves.png").read_bytes().startswith(b"\x89PNG")
    curve, ceiling = saved_figures[-1].axes[0].lines
    assert (list(curve.get_ydata()), ceiling.get_ydata()[0]) == (
        entry["curves"]["train_accuracy"],
        entry["ceilings"][point],
    )
    ((settings, grid, *_),) = build_requests(read_config(str(out / "results.json")), {})
    assert (settings.epochs, grid) == (2, {"dropout": [0, 0.5]})


def test_cell_with_one_split_claims_no_spread(table, tmp_path):
    parts = {"train": list(range(12)), "validation": list(range(12, 16)), "test": list(range(16, 20))}
    (tmp_path / "one.json").write_text(json.dumps([parts]))
    assert table("--rows", "no-edges", "--columns", "PTC", "--protocol", "holdout", "--split", "one.json") == 0
    (entry,) = read_results(tmp_path / "out")
    report = (tmp_path / "out" / "report.md").read_text("utf-8")
    assert parse_report(report)["no-edges"][1] == f"{100 * entry['mean']:.1f} †"
    assert "standard deviation" not in report


def test_interruption_keeps_finished_cells(table, tmp_path, monkeypatch):
    real, started = Experiment.run, []

    def interrupt_the_second(self, *arguments, **options):
        started.append(self.name)
        if len(started) == 2:
            raise KeyboardInterrupt
        return real(self, *arguments, **options)

    monkeypatch.setattr(Experiment, "run", interrupt_the_second)
    assert table("--rows", "wl-kernel") == 130
    assert [entry["column"] for entry in read_results(tmp_path / "out")] == ["MUTAG"]
    assert table("--rows", "wl-kernel") == 0
    assert started == ["MUTAG", "ptc", "ptc"]


def test_cell_is_never_passed_off_as_another_nor_overwritten(table, tmp_path, capsys):
    cell = ("--rows", "no-edges", "--columns", "MUTAG")
    assert table(*cell) == 0
    before = (tmp_path / "out" / "results.json").read_bytes()
    assert table(*cell, "--seed", 1) == 2
    assert "no-edges on MUTAG (seed was 0, not 1)" in capsys.readouterr().err
    write_paper_format(tmp_path / "copies" / "MUTAG.txt", make_random_graphs(5, 20))
    assert table(*cell) == 2
    assert "the data differs" in capsys.readouterr().err
    assert run_cli("eval", "--model", "no-edges", "--out", "out") == 2
    assert (tmp_path / "out" / "results.json").read_bytes() == before

    assert run_cli("eval", "--model", "no-edges", "--folds", 2, "--out", "plain") == 0
    assert table(*cell, "--out", "plain") == 2
    assert "is not the results of a table" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("more", "flags", "message"),
    [
        ("", ["--rows", "gat"], "there is no row 'gat', only wl-kernel, no-edges, tuned gin-0"),
        ("", ["--data", "NCI1"], "there is no column 'NCI1', only MUTAG, PTC"),
        ("", ["--model", "gin-0", "--columns", "PTC"], "has no cell with these"),
        ("", ["--data-dir", "nowhere"], "data-dir cannot be 'nowhere'"),
        ("[[cells]]\nmodel = 'no-edges'\ndata = 'PTC'", [], "[[cells]] 3: no-edges on PTC stands twice"),
        ("[[cells]]\nwidht = 3", [], "[[cells]] 3: unknown setting 'widht'"),
        ("[[cells]]\nout = 'here'", [], "out is for the whole table"),
        ("[published]\ngcn = 3", [], "t.toml: published.gcn"),
    ],
)
def test_error_in_table_is_named_before_anything_runs(table, tmp_path, capsys, more, flags, message):
    (tmp_path / "t.toml").write_text(CONFIG + more, "utf-8")
    assert table(*flags) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_table_that_names_no_data_runs_on_any(tmp_path):
    (tmp_path / "t.toml").write_text("[[cells]]\nmodel = ['gcn', 'gin-0']")
    table = read_table(read_config(str(tmp_path / "t.toml")), {"data": "my/own.csv"}, (), ())
    assert {cell_key: cell.settings.data for cell_key, cell in table.picked.items()} == {
        ("gcn", "my/own.csv"): "my/own.csv",
        ("gin-0", "my/own.csv"): "my/own.csv",
    }


def test_only_eval_takes_table_and_only_table_has_rows(capsys):
    assert run_cli("train", "table1") == 2
    assert run_cli("eval", "aggregators", "--rows", "gin-0") == 2
    assert [line.count("table") > 0 for line in capsys.readouterr().err.splitlines()] == [True, True]


def test_estimate_follows_work_and_cores():
    def timed(model, seconds):
        return {"model": model, "cpu_seconds": seconds, "settings": {"folds": 10, "epochs": 100}, "grid": {}}

    timings = {
        CellKey(model, "A"): timed(model, time) for model, time in [("gin-0", 600), ("gcn", 60), ("no-edges", 900)]
    }

    def seconds(row, column="A", cores=1, grid=None, **settings):
        return estimate_seconds(
            CellKey(row, column), Request(Settings(model=row, **settings), grid or {}), timings, cores
        )

    assert (seconds("gcn"), seconds("gin-0", epochs=50), seconds("gcn", grid={"width": [1, 2]})) == (60, 300, 120)
    assert (seconds("mean-mlp"), seconds("wl-kernel"), seconds("gin-0", "B")) == (600, 900, None)
    assert 300 < seconds("gin-0", cores=2) < seconds("gin-0", cores=2, jobs=1) == 600
    assert [format_duration(time) for time in (5, 600, 9000)] == ["1 minute", "10 minutes", "2.5 hours"]


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "results").iterdir()))
def test_published_report_is_that_of_its_config_and_results(name):
    table = read_table(read_config(name), {}, (), ())
    entries = read_entries(table.timings)
    picture = "curves.png" if (table.timings.parent / "curves.png").exists() else None
    assert (table.timings.parent / "report.md").read_text("utf-8") == write_report(
        table, table.cell_keys, entries, picture
    )
    for cell_key, entry in entries.items():
        settings, grid, *_ = table.picked[cell_key]
        assert settings.model_dump(exclude_unset=True).items() <= entry["settings"].items()
        assert (entry["grid"], entry["overrides"]) == (grid, {})
        assert entry["mean"] == pytest.approx(np.mean(entry["scores"]))


def test_shipped_settings_are_ones_that_won():
    table = read_table(read_config("table1"), {}, (), ())
    winners = {column: entry for (row, column), entry in read_entries(table.timings).items() if row == "gin-0"}
    assert len(winners) == 9
    for column, entry in winners.items():
        won = entry["settings"] | entry["chosen"][0]
        ((settings, *_),) = build_requests(config := read_config(f"table1/{column}"), {})
        assert settings.model_dump(exclude_unset=True).items() <= won.items()
        assert percent(entry) in config.path.read_text("utf-8")
        others = [cell.settings for at, cell in table.picked.items() if at.column == column and not cell.grid]
        for other in [settings, *(other for other in others if not other.is_kernel)]:
            assert (other.width, other.batch_size, other.dropout) == (won["width"], won["batch_size"], won["dropout"])


@on_cpu
@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/saved/*/table")), ids=lambda path: path.parent.name)
def test_tables_saved_by_every_release_go_on(path, tmp_path):
    shutil.copytree(path, out := tmp_path / "out")
    before = json.loads((out / "results.json").read_text())["runs"]
    assert run_cli("eval", out / "table.toml", "--out", out) == 0
    *kept, added = read_results(out)
    assert kept == before
    assert added["row"] == "no-edges"
    assert parse_report((out / "report.md").read_text("utf-8"))["gin-0"] == [percent(before[0])]


def test_row_goes_on_with_defaults_that_it_began_with(table, tmp_path):
    blocks = "".join(f"[[cells]]\nrow = '{row}'\n" for row in ("begun", "new"))
    (tmp_path / "t.toml").write_text(f"folds = 2\ndata = ['MUTAG', 'PTC']\n{blocks}")
    assert (
        table(
            "--rows",
            "begun",
            "--data",
            "MUTAG",
            *QUICK_FLAGS,
            *EDITION_1,
            "--split",
            "stratified",
            "--split-balance",
            "none",
        )
        == 0
    )
    stored = json.loads((path := tmp_path / "out" / "results.json").read_text())
    format_1_names = json.loads((ROOT / "tests/saved/format-1/interrupted/run.json").read_text())["runs"][0]
    stored["runs"][0]["identity"] = {name: stored["runs"][0]["identity"][name] for name in format_1_names}
    path.write_text(json.dumps(stored))
    assert table("--rows", "begun", *QUICK_FLAGS) == table("--rows", "new", "--data", "PTC", *QUICK_FLAGS) == 0
    assert [entry["settings"]["readout"] for entry in read_results(path.parent)] == ["sum", "sum", "sqrt"]
