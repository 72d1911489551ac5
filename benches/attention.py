"""`graph classify` on a citation graph: each variant's accuracy, and its epochs beside PyTorch Geometric's.

    python benches/attention.py EDGES NODES [--output-heads 8 --rate 0.01 --decay 0.001]

Tables are Parquet: edges with src and dst from 0, and nodes with node, label, split and features.
"""

import argparse
import json
import sys
from pathlib import Path

from measure import Command, once

HERE = Path(__file__).resolve().parent

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("edges", type=Path)
    parser.add_argument("nodes", type=Path)
    parser.add_argument("--output-heads", type=int, default=1)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--binary", type=Path, default=HERE.parent / "target" / "release" / "edgetide")
    given, flags = parser.parse_known_args()
    for version in ([], ["--v2"]):
        job: Command = [given.binary, "graph", "classify", given.edges, "--nodes", given.nodes, "--json", *flags]
        job = [*job, *version, f"--output-heads={given.output_heads}"]
        table = once([*job, "--compare", f"--runs={given.runs}"]).json()["comparison"]
        accuracy, pace = table[0], table[-1]
        settings = json.dumps({"v2": bool(version), "output-heads": given.output_heads})
        theirs = once([sys.executable, HERE / "peer_gat.py", given.edges, given.nodes, settings]).json()
        ours = once(job).json()["epoch_milliseconds"]
        print(f"{'GATv2' if version else 'GAT'}: accuracy {accuracy['interactive']:.4f}")
        print(
            f"  non-interactive: {accuracy['non_interactive']:.4f}, p {accuracy['p_value']:.2f}; saves {pace['difference']:.0%}"
        )
        for name, time in theirs.items():
            print(
                f"  an epoch takes {ours:.2f} ms, and the peer's with {name} features {time:.0f}: {time / ours:.0f} times"
            )
