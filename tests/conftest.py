import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from matplotlib.figure import Figure

ROOT = Path(__file__).parent.parent
# Test processes share one GPU, if there is one, and a CPU stands in for several devices.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["JAX_NUM_CPU_DEVICES"] = "3"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The directory of public data sets, which is not part of the project."""
    directory = Path(os.environ.get("GIN_JAX_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip(f"no test data at {directory}: set GIN_JAX_TEST_DATA")
    return directory


@pytest.fixture
def saved_figures(monkeypatch):
    """The Matplotlib figures that are saved during the test."""
    figures, save = [], Figure.savefig
    monkeypatch.setattr(
        Figure, "savefig", lambda figure, *args, **kwargs: figures.append(figure) or save(figure, *args, **kwargs)
    )
    return figures


@pytest.fixture(autouse=True)
def _private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GIN_JAX_CACHE", str(tmp_path / "cache"))
