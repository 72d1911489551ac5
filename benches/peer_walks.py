"""Walks and skip-gram in gensim or PecanPy, on every core. It prints its pairs, and its seconds without imports and reading.

python benches/peer_walks.py gensim|pecanpy EDGES '{"walks": 10, ...}'
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from gensim.models import Word2Vec

THREADS = os.cpu_count() or 1


def uniform_walks(src: Any, dst: Any, walks: int, length: int) -> list[list[str]]:
    """All walks take each step at once, and end at a dead end."""
    rng, order = np.random.default_rng(0), np.argsort(src, kind="stable")
    degrees = np.bincount(src, minlength=max(src.max(), dst.max()) + 1)
    firsts, targets = np.cumsum(degrees) - degrees, dst[order]
    steps = np.full((walks * np.count_nonzero(degrees), length), -1)
    steps[:, 0] = rng.permutation(np.repeat(np.flatnonzero(degrees), walks))
    for at in range(1, length):
        alive = np.flatnonzero((steps[:, at - 1] >= 0) & (degrees[steps[:, at - 1]] > 0))
        here = steps[alive, at - 1]
        steps[alive, at] = targets[firsts[here] + rng.integers(degrees[here])]
    names = np.array([str(node) for node in range(len(degrees))], dtype=object)
    return [names[walk[walk >= 0]].tolist() for walk in steps]


def pecanpy_walker(src: Any, dst: Any) -> Any:
    from pecanpy.pecanpy import FirstOrderUnweighted

    graph = FirstOrderUnweighted(p=1, q=1, workers=THREADS)
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder) / "edges.tsv", np.c_[src, dst], fmt="%d", delimiter="\t")
        graph.read_edg(str(Path(folder) / "edges.tsv"), weighted=False, directed=True)
    return graph


if __name__ == "__main__":
    peer, table, given = sys.argv[1], pq.read_table(sys.argv[2]), json.loads(sys.argv[3])
    ends = np.c_[table["src"].to_numpy(), table["dst"].to_numpy()]
    ends = ends if given["directed"] else np.r_[ends, ends[:, ::-1]]
    src, dst = np.unique(ends[ends[:, 0] != ends[:, 1]], axis=0).T
    graph = pecanpy_walker(src, dst) if peer == "pecanpy" else None
    began, count, length = time.perf_counter(), given["walks"], given["length"]
    walks = graph.simulate_walks(count, length - 1) if graph else uniform_walks(src, dst, count, length)
    walked = time.perf_counter()
    # Without these two settings gensim would skip frequent nodes and half of each window.
    sizes = {"vector_size": given["dimensions"], "window": given["window"], "negative": given["noise"]}
    Word2Vec(walks, **sizes, epochs=given["epochs"], sg=1, min_count=0, workers=THREADS, sample=0, shrink_windows=False)
    seconds, lengths = time.perf_counter() - began, np.array([len(walk) for walk in walks])
    pairs = sum(2 * np.maximum(lengths - gap, 0).sum() for gap in range(1, given["window"] + 1)) * given["epochs"]
    print(json.dumps({"pairs": int(pairs), "seconds": seconds, "walking": walked - began}))
