"""Time gin-jax beside its peers, and print the tables of docs/speed.md. Linux only.

    python benchmarks/speed.py DATA PEER_PYTHON [--only REGEX]

DATA holds paper/NAME.zip for the paper's nine sets, and tu/BZR.zip and tu/Letter-low.zip. PEER_PYTHON has torch,
torch_geometric and grakel; PyG 2.8.1 needs a torch below 2.16. Every measurement is a process of its own, pinned to
one core.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

Job = dict[str, Any]
HERE = Path(__file__).parent
FEATURES = {
    **dict.fromkeys(("MUTAG", "PTC", "PROTEINS", "NCI1"), "label"),
    **dict.fromkeys(("IMDBBINARY", "IMDBMULTI", "COLLAB"), "degree"),
    **dict.fromkeys(("REDDITBINARY", "REDDITMULTI5K"), "constant"),
}
MODELS = ("gin-eps", "sum-1-layer", "mean-mlp", "mean-1-layer", "max-mlp", "max-1-layer", "gcn", "graphsage")
RECIPE = {"model": "gin-0", "protocol": "paper", "width": 64, "batch_size": 32, "node_dropout": 0.0, "epochs": 3500}
VARIANTS = ("compiled", "compiled csr", "eager", "eager csr")


class Timing(NamedTuple):
    seconds: float
    gigabytes: float
    check: int | None


def jobs(data: Path) -> Iterator[tuple[str, str, Job]]:
    """The group, the case and the job of each row."""

    def on(name: str, work: str = "folds", **changes: Any) -> Job:
        return RECIPE | {"work": work, "data": f"{data}/paper/{name}.zip", "features": FEATURES.get(name)} | changes

    for name in FEATURES:
        yield "ten folds", name, on(name)
    for name in ("MUTAG", "NCI1", "REDDITBINARY"):
        yield "two cores", name, on(name, cores=2)
    for model in MODELS:
        yield "variants", f"NCI1, {model}", on("NCI1", model=model)
    for name in ("NCI1", "IMDBBINARY"):
        yield "variants", f"{name}, batch 128", on(name, batch_size=128)
        yield "variants", f"{name}, width 16", on(name, width=16)
        yield "variants", f"{name}, width 300", on(name, width=300)
        yield "variants", f"{name}, holdout", on(name, protocol="holdout", epochs=1000)
    for name, features in {"BZR": "label+attributes", "Letter-low": "attributes"}.items():
        yield "no folding", f"{name}, attributes", on(name, data=f"{data}/tu/{name}.zip", features=features)
    yield "no folding", "NCI1, node dropout", on("NCI1", node_dropout=0.5)
    for name in ("MUTAG", "NCI1", "REDDITBINARY"):
        yield "own loop", name, on(name, "loop", epochs=350)
    for name in ("MUTAG", "NCI1", "REDDITBINARY"):
        yield "own layer", name, on(name, "layer", model="gated")
    for work in ("predict", "embed"):
        yield "100,000 graphs", work, on("NCI1", work)
    for work in ("kernel", "classes"):
        for name in ("NCI1", "REDDITBINARY"):
            yield f"WL {work}", name, on(name, work)
    for work in ("read", "read again"):
        yield "COLLAB", work, on("COLLAB", work, small=f"{data}/paper/MUTAG.zip")


def measure(python: str, script: str, job: Job, cores: int | None) -> Timing | None:
    """Each run has an empty cache of data. Numba's and PyTorch's compiled code is kept; JAX's is not."""
    with tempfile.TemporaryDirectory() as scratch:
        pinned = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))]
        command = [*pinned, python, str(HERE / script), json.dumps(job | {"scratch": scratch})]
        start = time.time()
        with Path(scratch, "notes").open("w") as notes:
            process = subprocess.Popen(
                command, env=os.environ | {"GIN_JAX_CACHE": scratch}, stdout=subprocess.PIPE, stderr=notes
            )
            printed = process.stdout.read()
            usage = os.wait4(process.pid, 0)[2]
        if not printed:
            print(f"{script} failed on {job}: {Path(scratch, 'notes').read_text()[-300:]}", file=sys.stderr)
            return None
        found = {"seconds": time.time() - start} | json.loads(printed.splitlines()[0])
    if "epoch" in found:
        found["seconds"] = found["first"] - start + found["epoch"] * (job["epochs"] - 1)
    return Timing(found["seconds"], usage.ru_maxrss * 1024 / 1e9, found.get("check"))


def good_variants(python: str, job: Job, name: str, memo: Path, cores: int | None) -> list[str]:
    """Compiled PyG on edge lists, and its best other way if a short try finds that close. The try fills its cache."""
    known = json.loads(memo.read_text()) if memo.exists() else {}
    if name not in known:
        known[name] = {}
        for variant in VARIANTS:
            for _ in range(1 + ("compiled" in variant and job["work"] in ("predict", "embed"))):
                if timing := measure(
                    python, "peers.py", job | {"variant": variant, "seconds": 1.5, "epochs": 10**6}, cores
                ):
                    known[name][variant] = timing.seconds
        if len(known[name]) < 2:
            raise SystemExit(f"{name}: PyG does not run under {python}")
        memo.write_text(json.dumps(known, indent=1))
    tries = known[name]
    rival = min(tries.keys() - {"compiled"}, key=tries.get)
    return ["compiled", rival] if tries[rival] < 1.2 * min(tries.values()) else ["compiled"]


def prepare_many(job: Job, directory: Path) -> Job:
    """A saved model, and 100,000 graphs of NCI1 with two labels of each changed, so that they are not copies."""
    import numpy as np

    import gin_jax

    many, saved = directory / "many.zip", directory / "model"
    if not saved.exists():
        graphs, rng, lines = list(gin_jax.load(job["data"])), np.random.default_rng(0), ["100000"]
        for graph in (graphs[number % len(graphs)] for number in range(100_000)):
            tags = graph.node_labels[:, 0].copy()
            tags[rng.integers(len(tags), size=2)] = rng.integers(37, size=2)
            lines.append(f"{len(tags)} {graph.targets[0]}")
            neighbours = np.split(graph.senders, graph.edge_starts[1:-1])
            lines += [
                " ".join(map(str, [tag, len(row), *row.tolist()])) for tag, row in zip(tags, neighbours, strict=True)
            ]
        with zipfile.ZipFile(many, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("many.txt", "\n".join(lines))
        command = [
            sys.executable,
            "-m",
            "gin_jax",
            "train",
            "--data",
            job["data"],
            "--model=gin-0",
            "--epochs=1",
            "--out",
            saved,
        ]
        subprocess.run(command, check=True, capture_output=True)
    return job | {"data": str(many), "saved": str(saved)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("peer_python")
    parser.add_argument("--only", default="", help="rows whose 'group: case' matches")
    parser.add_argument("--seconds", type=float, default=8, help="how long epochs are timed; inf runs ours to the end")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="with cuda, nothing is pinned")
    parser.add_argument("--keep", type=Path, default=Path("runs/speed"), help="for inputs, and PyG's best variants")
    given = parser.parse_args()
    given.keep.mkdir(parents=True, exist_ok=True)
    cores = 1 if given.device == "cpu" else None

    print(
        "| work | case | peer | peer, s | gin-jax, s | speed-up | peer, GB | gin-jax, GB |\n|---|---|---|" + "--:|" * 5
    )
    ten_folds = []
    for group, case, job in jobs(given.data):
        if not re.search(given.only, name := f"{group}: {case}"):
            continue
        job |= {"seconds": given.seconds, "device": given.device}
        job = prepare_many(job, given.keep) if job["work"] in ("predict", "embed") else job
        peer = {"kernel": "GraKeL", "classes": "NetworkX", "read": "NumPy", "read again": "NumPy"}.get(job["work"])
        if "cores" in job:
            peer, theirs = "one core", measure(sys.executable, "ours.py", job, 1)
        else:
            memo, timed = given.keep / f"{given.device}.json", job | {"seconds": min(given.seconds, 6)}
            variants = [peer] if peer else good_variants(given.peer_python, job, name, memo, cores)
            timings = {
                each: measure(given.peer_python, "peers.py", timed | {"variant": each}, cores) for each in variants
            }
            theirs, peer = min((timing, variant) for variant, timing in timings.items() if timing)
        ours = measure(sys.executable, "ours.py", job, job.get("cores", cores))
        if not (ours and theirs and ours.check == theirs.check):
            raise SystemExit(f"{name}: the results differ: {ours}, {theirs}")
        ten_folds += [theirs.seconds / ours.seconds] if group == "ten folds" else []
        seconds = (f"{timing.seconds:,.{0 if timing.seconds > 20 else 2}f}" for timing in (theirs, ours))
        cells = [
            group,
            case,
            peer,
            *seconds,
            f"{theirs.seconds / ours.seconds:.1f}×",
            f"{theirs.gigabytes:.2f}",
            f"{ours.gigabytes:.2f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    if ten_folds:
        print(f"\nten folds, geometric mean: {statistics.geometric_mean(ten_folds):.1f}×")


if __name__ == "__main__":
    main()
