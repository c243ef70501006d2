"""What release 0.4.0 stored opens, repeats and resumes with the folds, columns, labels and salts that it had."""

import csv
import json
import shutil

import pytest
from conftest import ROOT
from helpers import on_cpu, read_printed_rows, read_results, run_cli

from gin_jax.spreadsheet import NUMBER

SAVED = ROOT / "tests" / "saved" / "format-1" / "release-0.4"
UNFINISHED_COMMAND = (
    "eval --data molecules.csv --target logd --metric mae --folds 2 --batch-size 1 --jobs 1 --rounds 1 --width 2 "
    "--epochs 3 --steps-per-epoch 3 --ensemble 1"
)


@pytest.fixture(autouse=True)
def _work_in_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAVED, tmp_path / "saved"))


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def assert_rows_close(actual, expected):
    for actual_row, expected_row in zip(actual, expected, strict=True):
        assert list(actual_row) == list(expected_row)
        for name, cell in expected_row.items():
            if NUMBER.fullmatch(cell):
                assert float(actual_row[name]) == pytest.approx(float(cell), rel=1e-3)
            else:
                assert actual_row[name] == cell


@pytest.mark.parametrize(("name", "data"), [("edges", "edges.csv"), ("assays", "new.csv"), ("graphml", "graphml.zip")])
def test_model_predicts_as_before(name, data, capsys):
    assert run_cli("predict", name, "--data", data) == 0
    assert_rows_close(read_printed_rows(capsys), read_rows(SAVED / name / "expected.csv"))


@on_cpu
@pytest.mark.parametrize(
    ("command", "name"),
    [("train", "edges"), ("train", "assays"), ("train", "graphml"), ("eval", "twins"), ("eval", "scaffold")],
)
def test_results_repeat_and_migrated_results_repeat_again(command, name, tmp_path):
    assert run_cli(command, f"{name}/results.json", "--out", tmp_path / "first") == 0
    assert run_cli(command, tmp_path / "first" / "results.json", "--out", tmp_path / "second") == 0
    (expected,) = read_results(SAVED / name)
    for (record,) in (read_results(tmp_path / "first"), read_results(tmp_path / "second")):
        assert (record["checksum"], record["splits"]) == (expected["checksum"], expected["splits"])
        assert record["scores"] == pytest.approx(expected["scores"], rel=1e-3)
        assert record["settings"]["task"] != "auto" != record["settings"]["split"]


@on_cpu
def test_unfinished_run_resumes(tmp_path, capsys):
    out = shutil.move("unfinished", tmp_path / "run[1]")
    assert run_cli(*UNFINISHED_COMMAND.split(), "--out", out) == 0
    assert "resuming after 2 epochs" in capsys.readouterr().err
    assert_rows_close(read_rows(out / "history.csv"), read_rows(SAVED / "uninterrupted-history.csv"))
    assert run_cli(*UNFINISHED_COMMAND.split(), "--out", out) == 0
    assert "nothing was written" in capsys.readouterr().out


@on_cpu
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--loss", "absolute"], "loss was squared, not absolute"),
        (["--no-keep-salts"], "keep-salts was True, not False"),
        (["--split", "grouped"], "the split differs"),
    ],
)
def test_setting_that_run_lacks_is_compared_with_its_default(flags, message, capsys):
    assert run_cli(*UNFINISHED_COMMAND.split(), *flags, "--out", "unfinished") == 2
    assert message in capsys.readouterr().err


def test_setting_missing_from_current_format_is_compared_with_its_default(tmp_path, capsys):
    command = ["eval", "--model", "no-edges", "--folds", 2, "--out", tmp_path / "out"]
    assert run_cli(*command) == 0
    stored = json.loads((path := tmp_path / "out" / "run.json").read_text())
    del stored["runs"][0]["walks"]
    path.write_text(json.dumps(stored))
    assert run_cli(*command, "--walks", 0) == 0
    assert run_cli(*command, "--walks", 2) == 2
    assert "walks was 0, not 2" in capsys.readouterr().err
