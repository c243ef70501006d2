import csv

import numpy as np
import pytest
from conftest import ROOT
from helpers import (
    QUICK_FLAGS,
    read_printed_rows,
    read_results,
    run_cli,
)

import gin_jax
from gin_jax.datasets import loading, smiles

SAVED = ROOT / "tests" / "saved"


def molecules(path, header, label):
    smiles = [f"{'C' * n}{end}" for n in range(1, 9) for end in ("O", "N", "=O", "c1ccccc1")]
    path.write_text(f"smiles,{header}\n" + "".join(f"{text},{label(text)}\n" for text in smiles))
    return path


def test_commands_on_saved_ensemble(tmp_path, capsys, saved_figures):
    directory, data = SAVED / "format-1", tmp_path / "new.csv"
    data.write_text("SMILES\nCCO\n=cmd|x\nc1ccccc1\n")
    assert run_cli("predict", directory, "--data", data) == 0
    first, rejected, _ = read_printed_rows(capsys)
    members = gin_jax.load_model(directory).member_scores("CCO")
    assert (float(first["prediction"]), float(first["spread"])) == pytest.approx(
        (members.mean(), members.std()), rel=1e-4
    )
    assert rejected == {"prediction": "", "spread": "", "smiles": "'=cmd|x"}

    assert run_cli("embed", directory, "--data", data, "--out", tmp_path / "graphs.npy") == 0
    assert np.isnan(np.load(tmp_path / "graphs.npy")).all(axis=1).tolist() == [False, True, False]
    assert run_cli("embed", directory, "--data", data, "--nodes", "--out", tmp_path / "nodes.npy") == 0
    assert np.load(tmp_path / "nodes.npy").shape == (9, 2 * 4)
    assert run_cli("explain", directory, "--data", data, "--draw", tmp_path / "shares.png") == 0
    assert sum(float(row["share_size"]) for row in read_printed_rows(capsys)) == pytest.approx(members.mean(), rel=1e-4)
    assert (tmp_path / "shares.png").read_bytes().startswith(b"\x89PNG")
    drawn_sum = float(saved_figures[0].axes[0].get_title().rpartition("sum ")[2].rstrip(")"))
    assert drawn_sum == pytest.approx(members.mean() - gin_jax.load_model(directory).task.centre[0], rel=0.01)


def test_classes_come_back_in_users_words_and_saved_model_can_be_scored(tmp_path, capsys):
    data = molecules(tmp_path / "m.csv", "Activity", lambda text: "@ring" if "1" in text else "chain")
    assert run_cli("train", "--data", data, "--rounds", 1, "--epochs", 3, "--out", tmp_path / "model") == 0
    assert "binary classification" in capsys.readouterr().err
    assert run_cli("predict", tmp_path / "model", "--data", data) == 0
    rows = read_printed_rows(capsys)
    assert list(rows[0]) == [
        "prediction",
        "probability_@ring",
        "probability_chain",
        "spread_@ring",
        "spread_chain",
        "smiles",
    ]
    assert [row["prediction"] for row in rows] == ["chain", "chain", "chain", "'@ring"] * 8
    assert run_cli("eval", "--from", tmp_path / "model", "--data", data, "--out", tmp_path / "scored") == 0
    assert {"metric": "roc-auc", "scores": [1.0]}.items() <= read_results(tmp_path / "scored")[0].items()


def test_several_tasks_with_missing_labels(tmp_path, capsys):
    data = molecules(
        tmp_path / "m.csv", "a,b", lambda text: f"{int('O' in text)},{'' if 'N' in text else len(text) % 2}"
    )
    flags = ["--target", "a", "--target", "b", "--metric", "accuracy", "--virtual-node", "--node-dropout", 0.1]
    assert run_cli("train", "--data", data, *QUICK_FLAGS, "--rounds", 2, *flags, "--out", tmp_path / "model") == 0
    capsys.readouterr()
    assert run_cli("predict", tmp_path / "model", "--data", data) == 0
    rows = read_printed_rows(capsys)
    assert list(rows[0]) == ["a", "b", "probability_a", "probability_b", "spread_a", "spread_b", "smiles"]
    assert all(int(row["b"]) == (float(row["probability_b"]) > 0.5) for row in rows)


def test_new_tables_are_read_by_columns_of_training(tmp_path, capsys):
    lines = [f"{g},{n},{n + 1},{'xy'[n % 2]},{n * g},{g % 2}" for g in range(12) for n in range(3)]
    (tmp_path / "old.csv").write_text("\n".join(["graph,source,target,kind,length,class", *lines]))
    assert run_cli("train", "--data", tmp_path / "old.csv", *QUICK_FLAGS, "--out", tmp_path / "model") == 0
    capsys.readouterr()
    assert run_cli("predict", tmp_path / "model", "--data", tmp_path / "old.csv") == 0
    expected = read_printed_rows(capsys)[2]
    (tmp_path / "new.csv").write_text("Length;note;Kind;source;target;graph\n0;p;x;0;1;2\n2;q;y;1;2;2\n4;r;x;2;3;2\n")
    assert run_cli("predict", tmp_path / "model", "--data", tmp_path / "new.csv") == 0
    (row,) = read_printed_rows(capsys)
    assert float(row["probability_1"]) == pytest.approx(float(expected["probability_1"]), rel=1e-4)


def test_predict_prints_each_part_of_table_before_it_reads_next(tmp_path, monkeypatch, capsys):
    rows = [f"{'C' * (1 + row % 7)}{'ON'[row % 2]},{row % 2}" for row in range(40)]
    rows[25] = "nonsense,1"
    (table := tmp_path / "m.csv").write_text("smiles,y\n" + "\n".join(rows))
    assert run_cli("train", "--data", table, *QUICK_FLAGS, "--ensemble", 1, "--out", tmp_path / "model") == 0
    capsys.readouterr()
    assert run_cli("predict", tmp_path / "model", "--data", table) == 0
    whole, printed, from_smiles = capsys.readouterr().out, [], smiles.from_smiles

    monkeypatch.setattr(loading, "_CHUNK_MOLECULES", 16)
    monkeypatch.setattr(
        smiles, "from_smiles", lambda *a, **k: printed.append(capsys.readouterr()) or from_smiles(*a, **k)
    )
    assert run_cli("predict", tmp_path / "model", "--data", table) == 0
    printed.append(capsys.readouterr())
    assert [part.out.count("\n") for part in printed] == [0, 17, 16, 8]
    assert "line 27: RDKit rejects 'nonsense'" in printed[2].err
    parts, expected = (list(csv.reader(text.splitlines())) for text in ("".join(part.out for part in printed), whole))
    assert [(row[0], row[-1]) for row in parts] == [(row[0], row[-1]) for row in expected]
    assert [float(row[1] or 0) for row in parts[1:]] == pytest.approx(
        [float(row[1] or 0) for row in expected[1:]], 1e-4
    )
