"""Time and peak memory of each phase, on HIV's molecules and on ten times as many.

    python benchmarks/scale.py HIV.csv DIRECTORY

The larger set puts small groups on the first atom of each molecule that has room for it, so that its
molecules differ and folding gains nothing from copies. Each phase is a process of its own. Linux only.
"""

import csv
import gzip
import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

SIZES = (44_000, 440_000)
GROUPS = ("", "C", "N", "O", "F", "Cl", "Br", "S", "I", "CC", "OC", "NC", "FC", "CO", "CN", "CS")
PLAN = """
import sys, gin_jax
from gin_jax.training import search
search._run_groups = lambda *_: sys.exit()
graphs = gin_jax.load(sys.argv[1], target="active")
gin_jax.GINClassifier(epochs=40).fit(graphs, graphs.targets)
"""


def write_molecules(source: Path, directory: Path) -> None:
    from rdkit import Chem, RDLogger

    RDLogger.DisableLog("rdApp.*")
    with (gzip.open if source.suffix == ".gz" else open)(source, "rt") as file:
        rows = [(row["smiles"], row["HIV_active"]) for row in csv.DictReader(file)]
    # Where methyl fits, so does any of the groups.
    roomy = [Chem.MolFromSmiles("C" + smiles) is not None for smiles, _ in rows]
    lines = (
        f"{group}{smiles},{label}\n"
        for group in GROUPS
        for (smiles, label), has_room in zip(rows, roomy, strict=True)
        if has_room or not group
    )
    lines = list(itertools.islice(lines, max(SIZES)))
    for size in SIZES:
        (directory / f"{size}.csv").write_text("smiles,active\n" + "".join(lines[:size]))


def measure(*arguments: object) -> str:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {arguments}")
    return f"{time.perf_counter() - start:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def main() -> None:
    source, directory = map(Path, sys.argv[1:])
    directory.mkdir(parents=True)
    os.environ["GIN_JAX_CACHE"] = str(directory / "cache")
    write_molecules(source, directory)
    print("| molecules | read | plan 40 epochs | train one epoch | predict |\n|--:|--:|--:|--:|--:|")
    for size in SIZES:
        data, model = directory / f"{size}.csv", directory / f"model-{size}"
        cells = [
            measure("-c", "import sys, gin_jax; gin_jax.load(sys.argv[1], target='active')", data),
            measure("-c", PLAN, data),
            measure("-m", "gin_jax", "train", "--data", data, "--target", "active", "--epochs", 1, "--out", model),
            measure("-m", "gin_jax", "predict", model, "--data", data),
        ]
        print(f"| {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
