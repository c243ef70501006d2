import csv
import json
import logging
import subprocess
import sys

import jax
import numpy as np
import pytest
from conftest import ROOT
from helpers import QUICK_FLAGS, make_random_graphs, on_cpu, read_results, run_cli, strip_timings, write_paper_format

import gin_jax


@pytest.fixture
def toy_path(tmp_path):
    return write_paper_format(tmp_path / "toy.txt", make_random_graphs(0, 20))


def test_train_with_no_arguments_learns_and_saves_model(tmp_path):
    done = subprocess.run([sys.executable, ROOT / "train.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    (directory,) = (tmp_path / "runs").iterdir()
    assert directory.name in done.stdout
    assert "100%" in done.stderr
    assert (directory / "curves.png").read_bytes().startswith(b"\x89PNG")
    graphs = gin_jax.load("generated")
    assert np.mean(gin_jax.load_model(directory).predict(graphs) == graphs.targets) > 0.98


def test_log_message_is_printed_once_when_library_has_set_up_logging(toy_path, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(sys.stderr)])
    assert run_cli("eval", "--data", toy_path, "--model", "no-edges", "--folds", 2, "--out", tmp_path / "out") == 0
    assert capsys.readouterr().err.count("toy: 20 graphs") == 1


def test_papers_protocol_records_both_accuracies_and_says_how_it_picked(toy_path, tmp_path, capsys, saved_figures):
    assert (
        run_cli(
            "eval", "--data", toy_path, "--protocol", "paper", "--folds", 2, *QUICK_FLAGS, "--out", tmp_path / "out"
        )
        == 0
    )
    printed = capsys.readouterr()
    assert "picked on the held-out folds" in printed.out
    assert "features=label" in printed.err
    assert "readout=sum" in printed.err
    (record,) = read_results(tmp_path / "out")
    assert {
        "data": "toy",
        "model": "gin-0",
        "protocol": "paper",
        "backend": jax.default_backend(),
        "devices": 1,
    }.items() <= record.items()
    rows = list(csv.DictReader((tmp_path / "out" / "history.csv").read_text().splitlines()))
    assert [(row["fold"], row["epoch"]) for row in rows] == [("0", "1"), ("0", "2"), ("1", "1"), ("1", "2")]
    assert {"train_loss", "train_accuracy"} <= rows[0].keys()
    at_best = [float(row["held_out_accuracy"]) for row in rows if int(row["epoch"]) == record["chosen"][0]["epoch"]]
    assert record["scores"] == at_best
    (curve,) = (line for line in saved_figures[0].axes[1].lines if line.get_label() == "held-out")
    assert max(curve.get_ydata()) == pytest.approx(record["mean"])
    assert (record["mean"], record["std"]) == (np.mean(at_best), np.std(at_best))


@on_cpu
def test_grid_search_is_repeated_from_its_results_alone_in_new_process_with_other_jobs(toy_path, tmp_path, capsys):
    config = tmp_path / "search.toml"
    config.write_text(f"data = '{toy_path}'\nfolds = 3\n[grid]\nwidth = [16, 32]\ndropout = [0, 0.5]\n")
    quick = ["--rounds", 1, "--epochs", 2, "--steps-per-epoch", 5]
    assert run_cli("eval", config, *quick, "--jobs", 1, "--out", tmp_path / "first") == 0
    again = [ROOT / "eval.py", tmp_path / "first" / "results.json", "--jobs", "3", "--out", tmp_path / "second"]
    subprocess.run([sys.executable, *again], check=True)
    (first,), (second,) = read_results(tmp_path / "first"), read_results(tmp_path / "second")
    assert strip_timings(first) == strip_timings(second)
    assert (tmp_path / "first" / "history.csv").read_bytes() == (tmp_path / "second" / "history.csv").read_bytes()
    assert first["grid"] == {"width": [16, 32], "dropout": [0, 0.5]}
    assert first["chosen"][0].keys() == {"width", "dropout", "epoch"}
    assert sorted(index for split in first["splits"] for index in split["test"]) == list(range(20))
    assert first["versions"]["jax"]

    write_paper_format(toy_path, make_random_graphs(1, 20))
    assert run_cli("eval", tmp_path / "first" / "results.json") == 2
    assert "checksum differs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("config", "flags", "message"),
    [
        ("widht = 3", [], "c.toml: unknown setting 'widht'; did you mean 'width'?"),
        ("width = true", [], "c.toml: width cannot be True"),
        ("model = 'gin'", [], "c.toml: model cannot be 'gin'"),
        ("\nwidth = ", [], "c.toml: Invalid value (at"),
        ("[grid]\nwidth = 3", [], "width must be a list"),
        ("[grid]\ndropout = [0, 1]", [], "[grid] dropout cannot be 1"),
        ("[grid]\nseed = [0, 1]", [], "cannot vary seed"),
        ("", ["--dropout", "nan"], "dropout cannot be nan"),
        ("", ["--epochs", "0"], "epochs cannot be 0"),
        ("", ["--model", "gat"], "'gat' is not one of"),
        ("", ["--modle", "gcn"], "No such option"),
        ("", ["--data", "nowhere.zip"], "nowhere.zip: no such file"),
        ("", ["--folds", "301"], "301 folds need at least 301 labelled graphs"),
        ("", ["--features", "attributes"], "has no node attributes"),
        ("", ["--model", "gcn", "--eps", "1"], "gcn has no ε"),
        ("", ["--target", "y"], "has no named label columns"),
        ("", ["--metric", "rmse"], "rmse does not suit"),
        ("", ["--out", "c.toml"], "File exists"),
        ("", ["--protocol", "paper", "--pick-by", "loss"], "has no validation split"),
        ("", [*QUICK_FLAGS, "--learning-rate", "1e37"], "not finite in epoch 1"),
    ],
)
def test_error_is_one_line_and_status_2(tmp_path, monkeypatch, capsys, config, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.toml").write_text(config)
    assert run_cli("eval", "c.toml", *flags) == 2
    printed = capsys.readouterr()
    assert printed.err.splitlines()[-1].startswith("error: ")
    assert message in printed.err.splitlines()[-1]
    assert not printed.out
    assert not list(tmp_path.glob("runs/*"))


def test_results_are_never_overwritten(tmp_path, capsys):
    (tmp_path / "results.json").write_text("earlier")
    assert run_cli("train", "--out", tmp_path) == 2
    assert "already holds results.json" in capsys.readouterr().err
    assert (tmp_path / "results.json").read_text() == "earlier"


@pytest.mark.parametrize(
    "arguments", [["--help"], ["train", "--help"], ["inspect", "generated"], ["wl", "CSL:0", "CSL:20"]], ids=" ".join
)
def test_light_commands_do_not_import_jax(arguments):
    code = f"import sys, gin_jax.cli; assert gin_jax.cli.main({arguments}) == 0; assert 'jax' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout


@pytest.mark.parametrize("name", ["paper/MUTAG", "paper/IMDBMULTI", "tu/Letter-low", "tu/BZR"])
def test_real_sets_are_learnt(data, tmp_path, capsys, name):
    assert run_cli("inspect", data / f"{name}.zip", "--json") == 0
    facts = json.loads(capsys.readouterr().out)
    assert (
        run_cli("train", "--data", data / f"{name}.zip", "--rounds", 2, "--epochs", 10, "--out", tmp_path / "out") == 0
    )
    last = list(csv.DictReader((tmp_path / "out" / "history.csv").read_text().splitlines()))[-1]
    assert float(last["train_accuracy"]) > max(facts["class_sizes"].values()) / facts["graphs"] + 0.03
