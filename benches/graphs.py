"""The jobs of `edgetide graph`: their speed beside gensim and PecanPy, and what a classifier makes of their output.

    python -m venv peers && peers/bin/pip install gensim pecanpy 'pyarrow<21'   # PecanPy needs NumPy 1
    python benches/graphs.py speed --peers peers/bin/python [EDGES] [--walks 10 --length 80] [--trust]
    python benches/graphs.py quality EDGES NODES

Tables are Parquet: edges with integer src and dst, and nodes with node, label and features. Without EDGES, `speed`
generates a graph of a million edges.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from measure import Command, compare, once
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score

HERE = Path(__file__).resolve().parent
SCRATCH = HERE.parent / "target" / "bench"
DEEPWALK = {"walks": 10, "length": 80, "window": 10, "noise": 10, "dimensions": 128, "epochs": 1}
TRUST = {"walks": 20, "length": 10, "window": 5, "noise": 3, "dimensions": 48, "epochs": 5}


def speed(given: argparse.Namespace) -> None:
    edges = given.edges or SCRATCH / "million.parquet"
    if not edges.exists():
        shape = "--events 1020000 --nodes 100000 --repeats 0 --replies 0"
        once([given.binary, "dataset", "generate", edges, *shape.split()])
    own = {name: getattr(given, name) for name in ("walks", "length") if getattr(given, name)}
    settings = (TRUST if given.trust else DEEPWALK) | own
    job = ["trust", edges, "--folds=0"] if given.trust else ["embed", edges]
    flags = [f"--{name}={value}" for name, value in settings.items()]
    commands: dict[str, Command] = {
        peer: [given.peers, HERE / "peer_walks.py", peer, edges, json.dumps(settings | {"directed": given.trust})]
        for peer in (["gensim"] if given.trust else ["gensim", "pecanpy"])
    }
    commands["edgetide"] = [given.binary, "graph", *job, *flags, "--json", "--out", SCRATCH / "vectors.parquet"]
    timings = compare(commands, given.runs)
    ours = timings.pop("edgetide")
    pace = ours.json()["pairs"] / ours.seconds
    print(f"{ours.json()['edges']:,} edges, {ours.json()['pairs']:,} pairs: {pace / 1e6:.1f} million a second")
    for peer, timing in timings.items():
        theirs = timing.json()
        ratio = pace * theirs["seconds"] / theirs["pairs"]
        print(
            f"{peer}: {theirs['pairs']:,} pairs in {theirs['seconds']:.1f} s of work; edgetide is {ratio:.1f} times faster"
        )


def matrix(path: Path, column: str, nodes: int) -> Any:
    """The table of nodes is read first, so its rows come first."""
    return np.stack(pq.read_table(path)[column].to_numpy(zero_copy_only=False))[:nodes]


def quality(given: argparse.Namespace) -> None:
    table, out = pq.read_table(given.nodes), SCRATCH / "nodes.parquet"
    labels, features = table["label"].to_numpy(), matrix(given.nodes, "features", len(table))
    folds, classifier = StratifiedKFold(5, shuffle=True, random_state=0), LogisticRegression(max_iter=1000)
    common = [given.edges, "--nodes", given.nodes, "--out", out, "--json"]
    for flags in ([], ["--unweighted"]):
        once([given.binary, "graph", "embed", *common, *flags])
        accuracy = cross_val_score(classifier, matrix(out, "vector", len(table)), labels, cv=folds).mean()
        print(f"embed {' '.join(flags)}: five-fold accuracy {accuracy:.4f}")
    for flags in ([], ["--method", "donors"], ["--method", "propagation"]):
        timing = once([given.binary, "graph", "impute", *common, "--mask", "0.5", *flags])
        filled, figures = matrix(out, "features", len(table)), timing.json()
        is_hidden = (filled != features).any(axis=1)
        accuracy = classifier.fit(filled[~is_hidden], labels[~is_hidden]).score(filled[is_hidden], labels[is_hidden])
        print(
            f"impute {' '.join(flags)}: RMSE {figures['rmse']:.4f}, and {figures['baseline_rmse']:.4f} for column means; "
            f"accuracy {accuracy:.4f} on {is_hidden.sum()} rows; {timing.seconds:.1f} s, {timing.megabytes:.0f} MB"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["speed", "quality"])
    parser.add_argument("edges", type=Path, nargs="?")
    parser.add_argument("nodes", type=Path, nargs="?")
    parser.add_argument("--binary", type=Path, default=HERE.parent / "target" / "release" / "edgetide")
    parser.add_argument("--peers", default=sys.executable, help="a Python that has gensim and PecanPy")
    parser.add_argument("--trust", action="store_true", help="time graph trust instead of graph embed")
    parser.add_argument("--walks", type=int)
    parser.add_argument("--length", type=int)
    parser.add_argument("--runs", type=int, default=3, help="each of edgetide's times is the median of this many")
    arguments = parser.parse_intermixed_args()
    SCRATCH.mkdir(parents=True, exist_ok=True)
    {"speed": speed, "quality": quality}[arguments.job](arguments)
