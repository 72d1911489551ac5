"""`graph triplets` beside choix: their strengths must agree, and their times are compared.

    python benches/triplets.py [TRIPLETS.csv]

Without a file it generates a million triplets among 10,000 points, of which choix ranks the first 1,000 targets'.
"""

import argparse
import sys
import time
from pathlib import Path

import choix
import numpy as np
import pandas as pd
from measure import once

HERE = Path(__file__).resolve().parent
SCRATCH = HERE.parent / "target" / "bench"
MOST_TARGETS = 1000


def generate(path: Path) -> None:
    rng = np.random.default_rng(0)
    points, rows = rng.normal(size=(10_000, 3)), rng.integers(0, 10_000, (1_000_200, 3))
    rows = rows[rows[:, 1] != rows[:, 2]][:1_000_000]
    one, other = (np.linalg.norm(points[rows[:, 0]] - points[rows[:, at]], axis=1) for at in (1, 2))
    rows = np.where((one < other)[:, None], rows, rows[:, [0, 2, 1]])
    pd.DataFrame(rows, columns=["target", "closer", "farther"]).to_csv(path, index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("triplets", type=Path, nargs="?", default=SCRATCH / "triplets.csv")
    parser.add_argument("--binary", type=Path, default=HERE.parent / "target" / "release" / "edgetide")
    given, out = parser.parse_args(), SCRATCH / "rankings.parquet"
    SCRATCH.mkdir(parents=True, exist_ok=True)
    if given.triplets == SCRATCH / "triplets.csv":
        generate(given.triplets)
    ours = once([given.binary, "graph", "triplets", given.triplets, "--method=gap", "--json", "--rankings", out])
    print(
        f"accuracy {ours.json()['accuracy']:.4f}; the whole job takes {ours.seconds:.2f} s and {ours.megabytes:.0f} MB"
    )

    table, strengths = pd.read_csv(given.triplets), pd.read_parquet(out).groupby("target")
    seconds, error, ranked = 0.0, 0.0, 0
    for target, own in list(table.groupby("target"))[:MOST_TARGETS]:
        items, wins = np.unique(own[["closer", "farther"]], return_inverse=True)
        pairs, began = wins.reshape(-1, 2).tolist(), time.perf_counter()
        theirs = choix.ilsr_pairwise(len(items), pairs, alpha=0.01, max_iter=10_000)
        seconds, ranked = seconds + time.perf_counter() - began, ranked + len(own)
        error = max(error, np.abs(strengths.get_group(target).sort_values("item")["strength"] - theirs).max())
    seconds, own_seconds = seconds * len(table) / ranked, ours.json()["ranking_seconds"]
    print(f"rankings take {own_seconds:.4f} s, and choix's {seconds:.2f} s: {seconds / own_seconds:.0f} times")
    print(f"strengths differ by {error:.1e} at most")
    sys.exit(bool(error > 1e-6))
