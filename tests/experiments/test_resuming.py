"""A run that is stopped at any moment ends as if it had been left alone."""

import itertools
import json
import os
import re
import shutil
import socket
import subprocess
import sys

import filelock
import pytest
from conftest import ROOT
from helpers import QUICK_FLAGS, make_random_graphs, on_cpu, read_results, run_cli, strip_timings, write_paper_format

from gin_jax.experiments import run_directory
from gin_jax.training import checkpoints, packing
from gin_jax.training.checkpoints import Checkpoints

SMALL = ["--rounds", 1, "--width", 8, "--batch-size", 6, "--steps-per-epoch", 10]


@pytest.fixture
def toy_path(tmp_path):
    return write_paper_format(tmp_path / "toy.txt", make_random_graphs(0, 40, sizes=(3, 12)))


@pytest.fixture
def eager_checkpoints(monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(checkpoints, "_SHARE_OF_TIME", 1e9)


def start(fault, count, *arguments, **environment):
    command = [sys.executable, ROOT / "tests" / "interrupted.py", fault, count, *arguments]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(list(map(str, command)), env=os.environ | environment, text=True, **pipes)


def finish(process):
    """A worker that outlived the process would hold its pipes open, and this would time out."""
    try:
        _, messages = process.communicate(timeout=200)
    finally:
        process.kill()
    return process.returncode, messages


def parse_resumed_count(messages):
    return int((re.findall(r"resuming after (\d+)", messages) or [0])[0])


def read_contents(directory):
    files = {path.name: path.is_file() and path.read_bytes() for path in directory.iterdir() if path.name != ".lock"}
    return files | {"results.json": list(map(strip_timings, read_results(directory)))}


def stop_after(monkeypatch, count):
    """Ctrl-C arrives at that checkpoint."""
    updates, update = itertools.count(1), Checkpoints.update

    def update_then_stop(*given):
        update(*given)
        if next(updates) == count:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoints, "update", update_then_stop)


@on_cpu
def test_signals_dead_worker_and_full_disk_change_nothing_in_result(toy_path, tmp_path):
    command = ["eval", "--data", toy_path, *SMALL, "--folds", 3, "--epochs", 20, "--ensemble", 2, "--node-dropout", 0.2]
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "xla"), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    assert finish(start("SIGINT", 0, *command, "--out", tmp_path / "alone", **cache))[0] == 0
    done = []
    for fault, status in [("SIGKILL", -9), ("SIGTERM", 143), ("SIGINT", 130), ("disk", 2), ("worker", 1)]:
        ended, messages = finish(start(fault, 11, *command, "--out", tmp_path / "out", **cache))
        assert ended == status, messages
        assert fault == "worker" or "Traceback" not in messages
        assert fault != "disk" or "cannot save a checkpoint" in messages.splitlines()[-1]
        done.append(parse_resumed_count(messages))
    ended, messages = finish(start("SIGINT", 0, *command, "--jobs", 1, "--out", tmp_path / "out", **cache))
    assert ended == 0, messages
    assert all(before < after for before, after in itertools.pairwise([*done, parse_resumed_count(messages)]))
    assert read_contents(tmp_path / "out") == read_contents(tmp_path / "alone")


@on_cpu
@pytest.mark.parametrize(
    "flags", [["train"], ["eval", "--together", "--protocol", "paper"], ["eval", "--model", "wl-kernel"]], ids=" ".join
)
def test_run_resumes_within_epoch_and_past_damaged_checkpoint(
    toy_path, tmp_path, monkeypatch, capsys, eager_checkpoints, flags
):
    monkeypatch.setattr(packing, "_SCAN_WORDS", 1500)
    command = [*flags, "--data", toy_path, *SMALL, "--folds", 2, "--epochs", 4, "--jobs", 1, "--out"]
    assert run_cli(*command, tmp_path / "alone") == 0
    stop_after(monkeypatch, 6)
    out = tmp_path / "run[1] *?"
    assert run_cli(*command, out) == 130
    (checkpoint_directory,) = out.glob("checkpoints/run-0/*")
    for file in (checkpoint_directory / "6").iterdir():
        file.write_bytes(file.read_bytes()[:-40].ljust(file.stat().st_size, b"\0"))
    assert (
        "wl-kernel" in flags
        or Checkpoints(checkpoint_directory.parent).load(checkpoint_directory.name).metadata["step"] > 0
    )
    assert run_cli(*command, out) == 0
    messages = capsys.readouterr().err
    assert (parse_resumed_count(messages) > 0, "6 is damaged" in messages) == (True, True)
    assert read_contents(out) == read_contents(tmp_path / "alone")


def test_full_disk_at_any_of_reports_loses_nothing(toy_path, tmp_path, monkeypatch):
    config = tmp_path / "two.toml"
    config.write_text(f"data = '{toy_path}'\nmodel = ['wl-kernel', 'wl-oa-kernel']\nfolds = 2\nrounds = 1")
    assert run_cli("eval", config, "--out", tmp_path / "alone") == 0
    for failing in itertools.count():
        writes, sync = itertools.count(), os.fsync

        def sync_or_fail(file, writes=writes, failing=failing, sync=sync):
            if next(writes) == failing:
                raise OSError(28, "No space left on device")
            sync(file)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", sync_or_fail)
            if run_cli("eval", config, "--out", tmp_path / str(failing)) == 0:
                break
        assert run_cli("eval", config, "--out", tmp_path / str(failing)) == 0
        assert read_contents(tmp_path / str(failing)) == read_contents(tmp_path / "alone")
    assert failing == 8


def test_other_settings_other_data_and_second_run_are_rejected(
    toy_path, tmp_path, monkeypatch, capsys, eager_checkpoints
):
    out = tmp_path / "out"
    command = ["eval", "--data", toy_path, "--model", "wl-kernel", "--rounds", 1, "--folds", 2, "--out", out]
    other = write_paper_format(tmp_path / "other.txt", make_random_graphs(1, 40))

    def run_expecting_error(*arguments):
        before = sorted((path, path.stat().st_mtime_ns) for path in out.rglob("[!.]*"))
        assert run_cli(*arguments) == 2
        assert before == sorted((path, path.stat().st_mtime_ns) for path in out.rglob("[!.]*"))
        return capsys.readouterr().err.splitlines()[-1]

    stop_after(monkeypatch, 3)
    assert run_cli(*command) == 130
    with filelock.FileLock(out / run_directory.LOCK_FILE):
        assert "in use by another run" in run_expecting_error(*command)
    for _ in ("unfinished", "finished"):
        assert "rounds was 1, not 2" in run_expecting_error(*command, "--rounds", 2)
        assert "the data differs" in run_expecting_error(*command, "--data", other)
        assert "the split differs" in run_expecting_error(*command, "--split", "random")
        assert "command was eval, not train" in run_expecting_error("train", "--data", toy_path, "--out", out)
        assert run_cli(*command, "--data", shutil.copy(toy_path, tmp_path / "moved.txt")) == 0
    assert "nothing was written" in capsys.readouterr().out
    assert not (out / "checkpoints").exists()


def test_running_run_holds_its_directory(toy_path, tmp_path, monkeypatch, capsys):
    command = [
        "eval",
        "--data",
        toy_path,
        "--model",
        "wl-kernel",
        "--rounds",
        1,
        "--folds",
        2,
        "--out",
        tmp_path / "out",
    ]
    statuses = []
    monkeypatch.setattr(run_directory, "write_reports", lambda *_: statuses.append(run_cli(*command)))
    assert run_cli(*command) == 0
    assert statuses == [2]
    assert "in use by another run" in capsys.readouterr().err


def test_directory_is_free_again_after_error_that_left_nothing(tmp_path):
    assert run_cli("train", *QUICK_FLAGS, "--learning-rate", 1e37, "--out", tmp_path) == 2
    assert run_cli("train", *QUICK_FLAGS, "--out", tmp_path) == 0
    assert (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize("saved", sorted(ROOT.glob("tests/saved/*/interrupted")), ids=lambda path: path.parent.name)
@on_cpu
def test_checkpoints_of_every_release_resume(saved, tmp_path, capsys):
    shutil.copytree(saved, tmp_path / "out")
    assert run_cli("train", "--rounds", 1, "--width", 4, "--epochs", 3, "--out", tmp_path / "out") == 0
    assert parse_resumed_count(capsys.readouterr().err) == 1
    losses = [float(line.split(",")[5]) for line in (tmp_path / "out" / "history.csv").read_text().splitlines()[1:]]
    assert losses == pytest.approx(json.loads((saved.parent / "uninterrupted-losses.json").read_text()), rel=0.01)


@on_cpu
@pytest.mark.parametrize("together", ["--together", "--no-together"])
def test_two_hosts_equal_one_and_resume_after_one_dies(toy_path, tmp_path, monkeypatch, together):
    command = ["eval", "--data", toy_path, *SMALL, "--folds", 2, "--epochs", 4, together]

    def on_two_hosts(count):
        with socket.create_server(("127.0.0.1", 0)) as free:
            flags = ["--hosts", 2, "--coordinator", f"127.0.0.1:{free.getsockname()[1]}"]
        hosts = [
            start("SIGKILL", count * host, *command, *flags, "--host", host, "--out", tmp_path / f"host-{host}",
                  JAX_NUM_CPU_DEVICES="1")
            for host in (0, 1)
        ]  # fmt: skip
        return [finish(host) for host in hosts]

    if together == "--together":
        (survivor, _), (killed, _) = on_two_hosts(5)
        assert killed == -9
        assert survivor != 0
    for status, messages in on_two_hosts(0):
        assert status == 0, messages
        assert "devices: 2 of 2 × cpu on 2 hosts" in messages
        assert (parse_resumed_count(messages) > 0) == (together == "--together")
    assert not (tmp_path / "host-1").exists()
    monkeypatch.setattr(packing, "_SCAN_WORDS", 1500)
    assert run_cli(*command, "--devices", 2, "--out", tmp_path / "alone") == 0
    assert read_contents(tmp_path / "host-0") == read_contents(tmp_path / "alone")
