"""Restricted environments and resource limits."""

import os
import pickle
import subprocess
import sys

import pytest

from gin_jax.errors import DivergedError
from gin_jax.graphs.collection import ConflictingEdgeError


@pytest.mark.parametrize(
    "error", [DivergedError(3, 0.01), ConflictingEdgeError(7)], ids=lambda error: type(error).__name__
)
def test_error_survives_pickling(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_command_runs_without_writable_numba_cache(tmp_path):
    # Without locators, Numba behaves as it does when no cache directory is writable, which root cannot arrange.
    code = (
        "import numba.core.caching as caching; caching.CacheImpl._locator_classes = [];"
        "import gin_jax; print(gin_jax.as_graphs((3, [(0, 1)])).num_edges)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "2\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_out_of_memory_is_one_line(tmp_path):
    code = "from resource import *; setrlimit(RLIMIT_AS, (6 << 30,) * 2); from gin_jax.cli import main; exit(main())"
    command = [sys.executable, "-c", code, "train", "--width", "8192", "--rounds", "30", "--out", tmp_path]
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "1",
        "MALLOC_ARENA_MAX": "2",
        "OPENBLAS_NUM_THREADS": "1",
    }
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=240)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert done.stderr.splitlines()[-1].startswith("error: out of memory; lower --width")
