"""What only a GPU can show: the cost of padding edges, of matmul precision and of determinism.

python benchmarks/accelerator.py NCI1.zip
"""

import json
import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

DETERMINISTIC = {"XLA_FLAGS": "--xla_gpu_deterministic_ops=true"}
EPOCHS = 30


def train(data: str, environment: dict[str, str], *flags: str) -> tuple[float, bytes]:
    """The seconds of ten short folds, and their history."""
    with tempfile.TemporaryDirectory() as out:
        command = ["eval", "--data", data, "--protocol", "paper", "--epochs", str(EPOCHS), "--out", out, *flags]
        subprocess.run([sys.executable, "-m", "gin_jax", *command], env=os.environ | environment, check=True)
        (run,) = json.loads(Path(out, "results.json").read_text())["runs"]
        return run["seconds"], Path(out, "history.csv").read_bytes()


def time_padding() -> None:
    import jax
    import jraph
    import numpy as np

    import gin_jax

    def batch(edges: int) -> jraph.GraphsTuple:
        rng = np.random.default_rng(0)
        ends = rng.integers(edges // 4, size=(2, edges), dtype=np.int32)
        nodes = rng.random((edges // 4, 64), np.float32)
        return jraph.GraphsTuple(nodes, None, *ends, None, np.array([edges // 4]), np.array([edges]))

    model, capacity = gin_jax.GIN(num_outputs=2), (10_001, 40_000, 2)
    variables = model.init(jax.random.key(0), batch(8))
    gradient = jax.jit(jax.grad(lambda variables, graph: model.apply(variables, graph)[0, 0]))
    for name, graph in {
        "40,000 real edges": gin_jax.pad(batch(40_000), *capacity)[0],
        "1,000 real edges, gin_jax.pad": gin_jax.pad(batch(1000), *capacity)[0],
        "1,000 real edges, jraph's padding": jraph.pad_with_graphs(batch(1000), *capacity),
    }.items():
        graph = jax.device_put(graph)
        times = timeit.repeat(lambda graph=graph: jax.block_until_ready(gradient(variables, graph)), number=20)
        print(f"{name}: {min(times) / 20 * 1000:.2f} ms a gradient")


def main() -> None:
    data = sys.argv[1]
    for name, environment in {"default": {}, "deterministic": DETERMINISTIC}.items():
        (first, history), (second, again) = train(data, environment), train(data, environment)
        print(f"{name}: {min(first, second):.1f} s, {'the same' if history == again else 'other'} bits", flush=True)
    print(f"tf32: {train(data, {'JAX_DEFAULT_MATMUL_PRECISION': 'tensorfloat32'})[0]:.1f} s", flush=True)
    time_padding()


if __name__ == "__main__":
    main()
