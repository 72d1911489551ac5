"""PyTorch Geometric's TGN through the Python package: its AP, its epochs, and three ways to score every candidate.

python benches/peer_pyg.py EVENTS EPOCHS
"""

import functools
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import edgetide
import torch

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples"))
from tgn import TGN

PAIRS_AT_ONCE = 1 << 14


class Timed(TGN):
    seconds: tuple[float, ...] = ()

    def fit(self, train: edgetide.Train) -> None:
        self.positives = len(train.events)
        super().fit(train)

    def train_epoch(self, *arguments: Any) -> None:
        began = time.perf_counter()
        super().train_epoch(*arguments)
        self.seconds += (time.perf_counter() - began,)


class Pairs:
    """A trained model that is asked for pairs only. It embeds each batch's nodes anew, or all nodes once an interval."""

    def __init__(self, model: TGN, embeds_once: bool) -> None:
        self.model, self.embeds_once, self.reset, self.observe = model, embeds_once, model.reset, model.observe

    @torch.no_grad()
    def score(self, src: Any, dst: Any, context: edgetide.Context) -> Any:
        if self.embeds_once:
            return self.model.score(src, dst, context)
        ends = torch.cat([torch.as_tensor(src), torch.as_tensor(dst)])
        return self.model.network(*self.model.embed(ends, context.start).chunk(2))


class Stopwatch:
    """Counts the time within a trained model's methods, so that the engine's own is not held against it."""

    def __init__(self, model: Any) -> None:
        self.seconds = 0.0
        for name in ("reset", "observe", "score", "score_rows"):
            if hasattr(model, name):
                setattr(self, name, functools.partial(self.call, getattr(model, name)))

    def call(self, method: Any, *arguments: Any) -> Any:
        began = time.perf_counter()
        answer = method(*arguments)
        self.seconds += time.perf_counter() - began
        return answer


if __name__ == "__main__":
    events, model, plan = sys.argv[1], Timed(int(sys.argv[2])), {"positives": "events", "destinations": "all"}
    [result] = edgetide.evaluate(events, model, "random", rows=200, **plan).to_dict()["results"]
    figures = {
        "ap": result["pooled"]["all"]["ap"],
        "epoch": statistics.mean(model.seconds),
        "positives": model.positives,
    }
    ways: dict[str, Any] = {"pairs": Pairs(model, False), "pairs, embedded once": Pairs(model, True), "rows": model}
    for name, way in ways.items():
        watch: Any = Stopwatch(way)
        edgetide.evaluate(events, watch, rows=200, tile=PAIRS_AT_ONCE, **plan)
        figures[name] = watch.seconds
    print(json.dumps(figures))
