import http.server
import io
import json
import threading
import zipfile

import pytest
from helpers import make_random_graphs, read_results, run_cli, write_files, write_paper_format

import gin_jax
from gin_jax.datasets import downloads


@pytest.fixture
def replies(monkeypatch):
    """A server on loopback that gives the queued (status, body, promised length) replies in turn."""
    queue = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = queue.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "PAPER_URL", f"http://127.0.0.1:{server.server_port}/dataset.zip")
    monkeypatch.setattr(downloads, "TU_URL", f"http://127.0.0.1:{server.server_port}/{{}}.zip")
    monkeypatch.setattr(downloads, "ERRICA_URL", f"http://127.0.0.1:{server.server_port}/{{}}_splits.json")
    monkeypatch.setattr(downloads, "MOLECULENET_URL", f"http://127.0.0.1:{server.server_port}/datasets/{{}}")
    yield queue
    server.shutdown()
    server.server_close()


def make_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def test_failed_downloads_cache_nothing_and_good_one_is_fetched_once(replies, tmp_path, capsys):
    good = make_zip({"dataset/MUTAG/MUTAG.txt": "1\n1 0\n0 0\n", "dataset/PTC/PTC.txt": "2\n0 0\n0 1\n"})
    half = good[: len(good) // 2]
    for reply in [(404, b"", 0), (200, b"<html>", 6), (200, half, len(half)), (200, half, len(good))]:
        replies.append(reply)
        with pytest.raises(gin_jax.InputError, match=r"http://127.0.0.1:\d+/dataset.zip.*--data PATH"):
            gin_jax.load("MUTAG")
        assert not list((tmp_path / "cache").iterdir())
    replies.append((200, good, len(good)))
    assert len(gin_jax.load("MUTAG")) == 1
    assert "100%" in capsys.readouterr().err
    assert len(gin_jax.load("ptc")) == 2


def test_transient_status_is_retried(replies, monkeypatch):
    monkeypatch.setattr(downloads, "_RETRY_DELAYS_SECONDS", (0, 0))
    good = make_zip({"dataset/MUTAG/MUTAG.txt": "1\n1 0\n0 0\n"})
    replies += [(503, b"", 0), (503, b"", 0), (200, good, len(good))]
    assert len(gin_jax.load("MUTAG")) == 1


def test_reply_that_does_not_parse_is_not_cached_or_reused(replies, tmp_path):
    denied, good = b"Access denied", b"smiles,p_np\nCCO,1\n"
    replies.append((200, denied, len(denied)))
    with pytest.raises(gin_jax.InputError, match="could not download"):
        gin_jax.load("BBBP")
    assert not list((tmp_path / "cache").iterdir())
    write_files(tmp_path / "cache", {"datasets/BBBP.csv": denied})  # As release 0.4.0 left it.
    replies.append((200, good, len(good)))
    assert gin_jax.load("BBBP").targets.tolist() == [1]
    with pytest.raises(gin_jax.InputError, match="no column 'typo'"):
        gin_jax.load("BBBP", target="typo")
    assert (tmp_path / "cache" / "datasets" / "BBBP.csv").read_bytes() == good


def test_any_tu_set_by_name(replies):
    good = make_zip({"Own/Own_A.txt": "1, 2\n2, 1\n", "Own/Own_graph_indicator.txt": "1\n1\n"})
    replies.append((200, good, len(good)))
    assert gin_jax.load("tu:Own").num_edges == 2


def test_mistyped_name_gets_suggestion():
    with pytest.raises(gin_jax.InputError, match="no such file, directory or known data set; MUTAG is one"):
        gin_jax.load("MUTAGG")


def test_erricas_folds_are_downloaded_unless_there_is_local_copy(replies, tmp_path, capsys):
    def folds(test):
        inner = {"train": list(range(8, 20)), "validation": [4, 5, 6, 7]}
        return json.dumps([{"test": test, "model_selection": [inner]}]).encode()

    def run_experiment(data, out):
        flags = ("--data-dir", tmp_path, "--model", "no-edges", "--split", "errica", "--out", tmp_path / out)
        return run_cli("eval", "--data", data, *flags)

    for name in ("PROTEINS", "MUTAG"):
        write_paper_format(tmp_path / f"{name}.txt", make_random_graphs(0, 20))
    assert run_experiment("MUTAG", "none") == 2
    assert "have no folds for MUTAG" in capsys.readouterr().err
    replies.append((200, folds([0, 1]), len(folds([0, 1]))))
    assert run_experiment("PROTEINS", "fetched") == 0
    assert (tmp_path / "cache" / "CHEMICAL" / "PROTEINS_full_splits.json").exists()
    (tmp_path / "errica.zip").write_bytes(make_zip({"PROTEINS_full_splits.json": folds([2, 3]), "DD_splits.json": ""}))
    assert run_experiment("tu:PROTEINS", "local") == 0
    assert [read_results(tmp_path / out)[0]["splits"][0]["test"] for out in ("fetched", "local")] == [[0, 1], [2, 3]]


@pytest.mark.parametrize("mistyped", ["toy.csv", "./toy.csv", "../toy"])
def test_missing_file_is_not_replaced_by_another_in_data_dir(tmp_path, mistyped):
    for name in ("toy.zip", ".hidden"):
        (tmp_path / name).touch()
    assert downloads.find_local_copy("TOY", [str(tmp_path)]) == tmp_path / "toy.zip"
    assert downloads.find_local_copy(mistyped, [str(tmp_path)]) is None
