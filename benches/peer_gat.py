"""The network of `graph classify` in PyTorch Geometric. It prints the milliseconds of an epoch with its validation.

python benches/peer_gat.py EDGES NODES '{"v2": false, "output-heads": 1}'
"""

import json
import statistics
import sys
import time
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import torch
from torch.nn.functional import cross_entropy, dropout, elu
from torch_geometric.nn import GATConv, GATv2Conv

EPOCHS = 25


def thinned(features: Any, is_training: bool) -> Any:
    if not features.is_sparse_csr:
        return dropout(features, 0.6, is_training)
    values = dropout(features.values(), 0.6, is_training)
    return torch.sparse_csr_tensor(features.crow_indices(), features.col_indices(), values, features.shape)


def epoch_milliseconds(features: Any, edges: Any, labels: Any, split: Any, given: dict[str, Any]) -> float:
    kind = GATv2Conv if given["v2"] else GATConv
    first = kind(features.shape[1], 8, heads=8, dropout=0.6)
    last = kind(64, int(labels.max()) + 1, heads=given["output-heads"], concat=False, dropout=0.6)
    network = torch.nn.ModuleList([first, last])
    optimiser, times = torch.optim.Adam(network.parameters(), 0.005, weight_decay=5e-4), []

    def loss(part: str) -> Any:
        network.train(part == "train")
        hidden = elu(first(thinned(features, network.training), edges))
        return cross_entropy(last(thinned(hidden, network.training), edges)[split == part], labels[split == part])

    for _ in range(EPOCHS):
        began = time.perf_counter()
        optimiser.zero_grad()
        loss("train").backward()
        optimiser.step()
        with torch.no_grad():
            loss("val")
        times.append(time.perf_counter() - began)
    return 1e3 * statistics.median(times)


if __name__ == "__main__":
    pairs, nodes, given = (
        pq.read_table(sys.argv[1]),
        pq.read_table(sys.argv[2]).sort_by("node"),
        json.loads(sys.argv[3]),
    )
    edges = torch.tensor(np.stack([pairs["src"].to_numpy(), pairs["dst"].to_numpy()])).long()
    features = torch.tensor(np.stack(nodes["features"].to_numpy(zero_copy_only=False))).float()
    features /= features.sum(1, keepdim=True).clamp(min=1)
    rest = (
        torch.cat([edges, edges.flip(0)], 1),
        torch.tensor(nodes["label"].to_numpy()).long(),
        nodes["split"].to_numpy(),
    )
    ways = {"dense": features, "sparse": features.to_sparse_csr()}
    print(json.dumps({name: epoch_milliseconds(own, *rest, given) for name, own in ways.items()}))
