"""PyTorch Geometric's TGN, trained and then evaluated against random and exhaustive negatives.

pip install torch torch-geometric
python examples/tgn.py [EVENTS] [--epochs N]
"""

import argparse
import copy
from collections.abc import Iterable
from typing import Any

import edgetide
import torch
from torch import Tensor, nn
from torch_geometric.nn import TGNMemory, TransformerConv
from torch_geometric.nn.models.tgn import IdentityMessage, LastAggregator, LastNeighborLoader

WIDTH = 64
BATCH = 200


class Network(nn.Module):
    def __init__(self, nodes: int, features: int) -> None:
        super().__init__()
        message = IdentityMessage(features, WIDTH, WIDTH)
        self.memory = TGNMemory(nodes, features, WIDTH, WIDTH, message, LastAggregator())
        # Learned frequencies turn the phase of a long gap by whole circles at each step, which drowns the rest.
        frequencies = self.memory.time_enc.lin.requires_grad_(False).weight
        frequencies.copy_(torch.logspace(0, -7, WIDTH)[:, None])
        self.attention = TransformerConv(WIDTH, WIDTH // 2, heads=2, dropout=0.1, edge_dim=WIDTH + features + 1)
        self.as_source, self.as_destination = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.decide = nn.Linear(WIDTH, 1)

    def forward(self, sources: Tensor, destinations: Tensor) -> Tensor:
        """Scores embeddings against each other, with broadcasting."""
        scores: Tensor = self.decide((self.as_source(sources) + self.as_destination(destinations)).relu())
        return scores.squeeze(-1)


class TGN:
    def __init__(self, epochs: int) -> None:
        self.epochs = epochs

    def reset(self) -> None:
        # Leaving training mode applies pending messages, so it comes before the memory is cleared.
        self.network.eval()
        self.network.memory.reset_state()
        self.neighbours.reset_state()
        self.times, self.sources = torch.empty(2, 0, dtype=torch.long)
        self.features = torch.empty(0, self.feature_count)
        self.embeddings: Tensor | None = None

    @torch.no_grad()
    def observe(self, events: edgetide.Events) -> None:
        for first in range(0, len(events), BATCH):
            self.remember(events[first : first + BATCH])

    def remember(self, events: edgetide.Events) -> None:
        src, dst = torch.as_tensor(events.src), torch.as_tensor(events.dst)
        times = torch.as_tensor((events.time - self.origin) // self.tick)
        features = torch.as_tensor(events.features) if events.features.size else torch.zeros(len(events), 1)
        self.network.memory.update_state(src, dst, times, features)
        self.neighbours.insert(src, dst)
        self.times, self.features = torch.cat([self.times, times]), torch.cat([self.features, features])
        self.sources, self.embeddings = torch.cat([self.sources, src]), None

    def embed(self, nodes: Tensor, now: int) -> Tensor:
        """Each node's memory, after attending to its latest events with their ages and directions."""
        involved, edges, events = self.neighbours(torch.unique(nodes))
        memory, _ = self.network.memory(involved)
        ages = self.network.memory.time_enc(((now - self.origin) // self.tick - self.times[events]).float())
        sent = (self.sources[events] == involved[edges[1]])[:, None]
        details = torch.cat([ages, 2.0 * sent - 1, self.features[events]], dim=1)
        embedded: Tensor = self.network.attention(memory, edges, details)
        return embedded[torch.searchsorted(involved, nodes)]

    @torch.no_grad()
    def embedded(self, context: edgetide.Context) -> Tensor:
        """Every node is embedded once an interval, however many tiles ask for it."""
        if self.embeddings is None or len(self.embeddings) < context.num_nodes:
            self.embeddings = self.embed(torch.arange(context.num_nodes), context.start)
        return self.embeddings

    @torch.no_grad()
    def score(self, src: Any, dst: Any, context: edgetide.Context) -> Any:
        return self.network(self.embedded(context)[src], self.embedded(context)[dst])

    @torch.no_grad()
    def score_rows(self, src: Any, dst: Any, context: edgetide.Context) -> Any:
        return self.network(self.embedded(context)[src, None], self.embedded(context)[None, dst])

    def fit(self, train: edgetide.Train) -> None:
        torch.manual_seed(0)
        self.origin = int(train.events.time[0])
        self.tick = max(int(train.events.time[-1] - self.origin) // 1_000_000, 1)
        self.feature_count = max(train.events.features.shape[1], 1)
        self.network = Network(train.num_nodes, self.feature_count)
        self.neighbours = LastNeighborLoader(train.num_nodes, size=10)
        optimiser, batches, best = torch.optim.Adam(self.network.parameters(), 1e-3), train.batches(BATCH), None
        for epoch in range(self.epochs):
            self.train_epoch(batches, optimiser)
            ap = train.validate(batch=BATCH)["ap"]
            print(f"epoch {epoch + 1}: validation AP {ap:.3f} against random negatives")
            if best is None or ap > best[0]:
                best = ap, copy.deepcopy(self.network.state_dict())
        if best:
            self.network.load_state_dict(best[1])

    def train_epoch(self, batches: Iterable[edgetide.Batch], optimiser: torch.optim.Optimizer) -> None:
        self.reset()
        self.network.train()
        for batch in batches:
            self.step(batch, optimiser)

    def step(self, batch: edgetide.Batch, optimiser: torch.optim.Optimizer) -> None:
        ends = [torch.as_tensor(nodes) for nodes in (batch.src, batch.negative_src, batch.dst, batch.negative_dst)]
        scores = self.network(*self.embed(torch.cat(ends), int(batch.time[0])).chunk(2))
        labels = (torch.arange(len(scores)) < len(batch)).float()
        loss = nn.functional.binary_cross_entropy_with_logits(scores, labels)
        self.remember(batch)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        self.network.memory.detach()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events", nargs="?", default="datasets/sample.parquet")
    parser.add_argument("--epochs", type=int, default=5)
    given = parser.parse_args()
    models: list[str | edgetide.Model] = ["recency", TGN(given.epochs)]
    print(edgetide.evaluate(given.events, models, negatives=["random", "exhaustive"], batch=BATCH))
