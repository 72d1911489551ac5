"""Times edgetide beside its peers, whole process against whole process, and checks that they agree.

    cargo build --release
    pip install -r benches/requirements.txt
    python benches/run.py exhaustive sampled

Without --events it generates its own streams, once, under target/bench.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import live
from measure import Command, agree, compare, once

import history

HERE = Path(__file__).resolve().parent
SCRATCH = HERE.parent / "target" / "bench"


@dataclass
class Bench:
    binary: Path
    events: Path | None
    scale: float
    runs: int

    def stream(self, events: int, nodes: int) -> Path:
        """The user's events, or a generated stream of about this size."""
        events, nodes = int(events * self.scale), max(int(nodes * self.scale), 100)
        path = self.events or SCRATCH / f"{events}-{nodes}.parquet"
        if not path.exists():
            shape = f"--events {events} --nodes {nodes} --repeats 0.6 --replies 0 --gap 0.7 --plain-times"
            subprocess.run([self.binary, "dataset", "generate", path, *shape.split()], check=True)
        return path

    def eval(self, events: Path, flags: str) -> Command:
        return [self.binary, "eval", events, *flags.split()]

    def summary(self, events: Path, flags: str) -> dict[str, float]:
        return dict(once(self.eval(events, f"{flags} --json")).json()["results"][0]["summary"]["all"])


def peer(script: str, *arguments: str | Path) -> Command:
    return [sys.executable, HERE / script, *arguments]


def exhaustive(bench: Bench) -> None:
    events = bench.stream(20_000_000, 1_000_000)
    for model in ("edgebank", "recency"):
        duckdb = peer("peer_duckdb.py", "evaluate", events, model)
        theirs, ours = compare({"DuckDB": duckdb, model: bench.eval(events, f"--model {model}")}, bench.runs).values()
        agree(bench.summary(events, f"--model {model}"), theirs.json(), 1e-9)
        print(
            f"{theirs.seconds / ours.seconds:.1f} times DuckDB's speed on {theirs.json()['negatives']:,.0f} negatives"
        )


def scaling(bench: Bench) -> None:
    events = bench.stream(20_000_000, 1_000_000)
    for model in ("edgebank", "recency", "popularity"):
        flags = [f"--model {model}{more}" for more in ("", " --workers 1", " --batch 200")]
        usual, alone, batched = (
            one.seconds for one in compare({each: bench.eval(events, each) for each in flags}, bench.runs).values()
        )
        print(f"one worker takes {alone / usual:.2f} times as long, and --batch 200 {batched / usual:.2f} times")


def online(bench: Bench) -> None:
    events = bench.stream(160_000, 10_000)
    [timing] = compare({"three models, --batch 1": bench.eval(events, "--batch 1")}, bench.runs).values()
    intervals = len(once(bench.eval(events, "--batch 1 --model edgebank --json")).json()["results"][0]["intervals"])
    print(f"{intervals:,} intervals, {intervals / timing.seconds:,.0f} a second")


def sampled(bench: Bench) -> None:
    events = bench.stream(20_000_000, 1_000_000)
    flags = ["--intervals 10", *(f"--rows 200 --negatives {kind}" for kind in ("random", "historical", "mixed:k=20"))]
    timings = compare({each: bench.eval(events, f"--model edgebank {each}") for each in flags}, bench.runs)
    for each in flags[1:]:
        print(f"{each}: {timings[each].seconds / timings[flags[0]].seconds:.1f} times the exhaustive run")


def candidates(bench: Bench) -> None:
    events, out = bench.stream(300_000, 5_000), SCRATCH / "candidates.parquet"
    commands: dict[str, Command] = {
        "DuckDB": peer("peer_duckdb.py", "candidates", events, out),
        "candidates": [bench.binary, "candidates", events, "--out", out, "--max-rows", "10000000000"],
    }
    theirs, ours = compare(commands, bench.runs).values()
    rows = f"{theirs.json()['candidates']:,} candidates"
    if rows not in ours.output:
        sys.exit(f"DuckDB wrote {rows}, but edgetide says: {ours.output}")
    print(f"{rows}: {theirs.seconds / ours.seconds:.1f} times DuckDB's speed")


def csv(bench: Bench) -> None:
    text = SCRATCH / "events.csv"
    once([bench.binary, "dataset", "convert", bench.stream(20_000_000, 1_000_000), "--out", text])
    # A test period of the first few events leaves the loading, and little else.
    load_only = bench.eval(text, "--model edgebank --split 0.00001,0.0001 --period validation")
    commands = {"DuckDB loads": peer("peer_duckdb.py", "load", text), "edgetide loads": load_only}
    theirs, ours = compare(commands, bench.runs).values()
    print(f"{text.stat().st_size / 1e6:,.0f} MB: {theirs.seconds / ours.seconds:.1f} times DuckDB's speed")


def tgb(bench: Bench) -> None:
    events, flags = bench.stream(160_000, 1_000), "--dataflow tgb --model edgebank"
    commands = {"tgm-lib and py-tgb": peer("peer_tgm.py", events), flags: bench.eval(events, flags)}
    theirs, ours = compare(commands, bench.runs).values()
    agree(bench.summary(events, flags), {"mrr": theirs.json()["mrr"]}, 1e-6)
    loop = theirs.json()["seconds"]
    print(f"the peer's test loop alone takes {loop:.1f} s, {loop / ours.seconds:.0f} times edgetide's whole run")


def dense(bench: Bench) -> None:
    events, vectors = bench.stream(2_000_000, 50_000), SCRATCH / "vectors.parquet"
    once(peer("peer_numpy.py", "vectors", events, vectors))
    flags = f"--model embedding:path={vectors}"
    commands = {
        "NumPy, multiplying alone": peer("peer_numpy.py", "multiply", events, vectors),
        "embedding": bench.eval(events, flags),
        **{
            f"Python, {kind}": peer("python_models.py", kind, events, vectors)
            for kind in ("built-in", "factors", "rows")
        },
    }
    floor, built_in, from_python, factors, rows = compare(commands, bench.runs).values()
    summary = bench.summary(events, flags)
    agree(summary, {name: factors.json()[name] for name in ("auc", "ap", "mrr")}, 0)
    candidates, cores = summary["positives"] + summary["negatives"], os.cpu_count() or 1
    print(
        f"{candidates:,} candidates: {built_in.seconds / floor.json()['seconds']:.1f} times the time of multiplying alone"
    )
    print(f"embedding: {built_in.seconds * cores / candidates * 1e9:.2f} ns of one core for each candidate")
    print(f"Python's factors: {factors.seconds / from_python.seconds:.2f} times the built-in model's time from Python")
    print(
        f"Python's rows: {rows.json()['engine_seconds'] / rows.json()['scored'] * 1e9:.2f} ns for each candidate and pass"
    )


def stream(bench: Bench) -> None:
    live.arrow(bench.binary, bench.stream(20_000_000, 1_000_000), SCRATCH, bench.runs)
    live.delay(bench.binary, SCRATCH)


def kafka(bench: Bench) -> None:
    live.kafka(bench.binary, bench.stream(2_000_000, 50_000), bench.runs)


def corrections(bench: Bench) -> None:
    history.corrections(bench.binary, bench.stream(20_000_000, 1_000_000), SCRATCH, bench.runs)


def forgetting(bench: Bench) -> None:
    history.forgetting(bench.binary, int(200_000_000 * bench.scale))


def structural(bench: Bench) -> None:
    events = bench.stream(2_000_000, 100_000)
    models = ("heuristic", "reciprocal", "transition", "adamic-adar", "adamic-adar:hub=100")
    compare({model: bench.eval(events, f"--model {model}") for model in models}, bench.runs)


def ranker(bench: Bench) -> None:
    events = bench.stream(20_000_000, 1_000_000)
    duckdb = peer("peer_duckdb.py", "evaluate", events, "edgebank")
    commands = {"DuckDB, edgebank": duckdb, "ranker": bench.eval(events, "--model ranker --model recency --json")}
    theirs, ours = compare(commands, bench.runs).values()
    own, recency = (result["summary"]["all"]["ap"] for result in json.loads(ours.output)["results"])
    print(f"{ours.seconds / theirs.seconds:.0f} times DuckDB's time; AP {own:.4f}, and {recency:.4f} for recency")


def neural(bench: Bench) -> None:
    events, saved, epochs = bench.stream(100_000, 2_000), SCRATCH / "tgn.json", max(int(20 * bench.scale), 1)
    flags = "--rows 200 --positives events --destinations all"
    commands = {
        "PyTorch Geometric": peer("peer_pyg.py", events, str(epochs)),
        "tgn": bench.eval(events, f"{flags} --negatives random --model tgn:epochs={epochs},save={saved} --json"),
        "tgn, loaded, exhaustive": bench.eval(events, f"{flags} --model tgn:load={saved}"),
    }
    peers, trained, evaluated = compare(commands, bench.runs).values()
    theirs, words = peers.json(), trained.errors.split("epoch(s) of ")[1].split()
    epoch = float(words[3]) * theirs["positives"] / int(words[0])
    print(f"pooled AP {trained.json()['results'][0]['pooled']['all']['ap']:.4f}, and the peer's {theirs['ap']:.4f}")
    print(
        f"an epoch of all train events takes {epoch:.2f} s, and the peer's {theirs['epoch']:.2f} s: {theirs['epoch'] / epoch:.1f} times"
    )
    for name in ("pairs", "pairs, embedded once", "rows"):
        print(f"the peer scores {name} in {theirs[name]:.1f} s: {theirs[name] / evaluated.seconds:.1f} times")


def profile(bench: Bench) -> None:
    events = bench.stream(20_000_000, 1_000_000)
    commands: dict[str, Command] = {
        "edgebank": bench.eval(events, "--model edgebank --json"),
        "profile": [bench.binary, "profile", events, "--json"],
    }
    evaluated, profiled = compare(commands, bench.runs).values()
    for pairs in ("seen", "unseen"):
        agree(evaluated.json()["results"][0]["summary"][pairs], profiled.json()["profile"]["exhaustive"][pairs], 0)
    print(f"a profile takes {profiled.seconds / evaluated.seconds:.2f} times as long as the evaluation")


def report(bench: Bench) -> None:
    events, folder = bench.stream(1_600_000, 10_000), SCRATCH / "report"
    result, page = folder / "result.json", folder / "report.html"
    once(bench.eval(events, f"--batch 1 --out {folder}"))
    compare({"report": [bench.binary, "report", result, "--out", page]}, bench.runs)
    intervals = len(json.loads(result.read_text())["results"][0]["intervals"])
    print(f"three models, {intervals:,} intervals: {page.stat().st_size:,} bytes from {result.stat().st_size:,}")


def cluster(bench: Bench) -> None:
    history.cluster(bench.binary, bench.stream(20_000_000, 1_000_000))


SUITES: dict[str, Callable[[Bench], None]] = {
    suite.__name__: suite
    for suite in (
        exhaustive,
        scaling,
        online,
        sampled,
        candidates,
        csv,
        tgb,
        dense,
        stream,
        kafka,
        corrections,
        forgetting,
        cluster,
        structural,
        ranker,
        neural,
        profile,
        report,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--events", type=Path, help="Parquet with integer columns src, dst and time")
    parser.add_argument("--binary", type=Path, default=HERE.parent / "target" / "release" / "edgetide")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of the generated streams")
    parser.add_argument("--runs", type=int, default=3, help="each time is the median of this many")
    given = parser.parse_args()
    SCRATCH.mkdir(parents=True, exist_ok=True)
    # A command's peak memory counts from its parent's, so each suite gets a fresh process.
    for name in given.suites:
        print(f"\n## {name}", flush=True)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(SUITES[name], Bench(given.binary, given.events, given.scale, given.runs)).result()
