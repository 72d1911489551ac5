"""Times every command, model, sampler, format and interface on streams of awkward shapes, to find what is slow.

    cargo build --release --features neural --bins --examples && pip install .
    python benches/sweep.py shapes formats commands samplers models graphs interfaces [--events 2000000]

Each row has its time as a multiple of the floor: `eval --model edgebank` on plain Parquet of the same size.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from measure import Command, once

HERE = Path(__file__).resolve().parent
# Each is a query over the plain stream, whose rows are numbered n from 0.
SHAPES = {
    "text ids": "select 'user-' || md5(src::text) as src, 'user-' || md5(dst::text) as dst, time from plain",
    "a source with a third": "select if(n % 3 = 0, 0, src) as src, dst, time from plain",
    "a destination with a third": "select src, if(n % 3 = 0, 0, dst) as dst, time from plain",
    "three timestamps": "select src, dst, (n >= {events} * 0.7)::int + (n >= {events} * 0.9)::int as time from plain",
    "no repeats": "select n % ({events} // 20) as src, n * 7919 % ({events} // 20 + 1) as dst, time from plain",
    "unsorted": "select src, dst, time from plain order by hash(n)",
}
FORMATS = {"csv": "", "csv.gz": "", "csv.zst": "", "jsonl": "(format json)"}
SMALL_FILES = 4000

Runs = Iterator[tuple[str, Command]]


@dataclass
class Sweep:
    binary: Path
    events: int
    folder: Path

    def run(self, arguments: str) -> Command:
        return [self.binary, *(word.replace("@", f"{self.folder}/") for word in arguments.split())]

    def derive(self, name: str, query: str, options: str = "") -> str:
        path, source = self.folder / name, f"select row_number() over () - 1 as n, * from '{self.folder}/plain.parquet'"
        if not path.exists():
            statement = f"copy (with plain as ({source}) {query.format(events=self.events)}) to '{path}' {options}"
            # In a process of its own, since each command's peak memory counts from this one's.
            once([sys.executable, "-c", f"import duckdb; duckdb.sql({statement!r})"])
        return f"@{name}"

    def names(self, flag: str) -> list[str]:
        """Every choice that the binary has, so that a new one is timed too."""
        command = self.run(f"eval @plain.parquet {flag} ?")
        refusal = subprocess.run(command, capture_output=True, text=True, check=False).stderr
        return refusal.split("the choices are ")[1].strip().split(", ")


def shapes(sweep: Sweep) -> Runs:
    files = {name: sweep.derive(f"{name.replace(' ', '-')}.parquet", query) for name, query in SHAPES.items()}
    parts = f"select src, dst, time, n * {SMALL_FILES} // {{events}} as part from plain"
    sweep.derive("parts", parts, "(format parquet, partition_by part)")
    for name, events in ({"plain": "@plain.parquet"} | files | {"thousands of files": "@parts"}).items():
        for flags in ("-m edgebank", "-m recency -m popularity", "-m edgebank -n historical", "-m recency --batch 1"):
            yield f"{name}, {flags}", sweep.run(f"eval {events} {flags}")
        yield f"{name}, profile", sweep.run(f"profile {events}")


def formats(sweep: Sweep) -> Runs:
    files = [sweep.derive(f"plain.{end}", "select src, dst, time from plain", how) for end, how in FORMATS.items()]
    files.append(sweep.derive("dates.csv", "select src, dst, make_timestamp(time * 1000000) as time from plain"))
    for end in ("arrow", "parquet", "csv"):
        yield f"writing {end}", sweep.run(f"dataset convert @plain.parquet --out @written.{end}")
    for events in ["@written.arrow", *files]:
        yield f"reading {events[1:]}", sweep.run(f"eval {events} -m edgebank")


def commands(sweep: Sweep) -> Runs:
    yield "dataset generate", sweep.run(f"dataset generate @generated.parquet --events {sweep.events}")
    text = sweep.derive("plain.csv", "select src, dst, time from plain")
    yield "stream", sweep.run(f"stream {text} -m edgebank --every {sweep.events // 20}")
    yield "eval --out", sweep.run("eval @plain.parquet -m edgebank --out @result")
    yield "eval --report", sweep.run("eval @plain.parquet -m edgebank --report @report.html")
    yield "report", sweep.run("report @result/result.json --out @report.html")
    for flags in ("--setting inductive", "--undirected", f"--forget-after {sweep.events // 5}", "--corrections 1000"):
        yield f"eval {flags.split()[0]}", sweep.run(f"eval @plain.parquet -m edgebank {flags}")
    for model in ("recency", "popularity"):
        yield f"predict, {model}", sweep.run(f"predict @plain.parquet -m {model} --top 10 --out @written.parquet")
    yield "candidates", sweep.run("candidates @plain.parquet -n random:k=10 --out @candidates.parquet")
    scores = sweep.derive("scores.parquet", f"select candidate, dst as score from '{sweep.folder}/candidates.parquet'")
    yield "score", sweep.run(f"score {scores} --candidates @candidates.parquet")


def samplers(sweep: Sweep) -> Runs:
    for kind in (kind for kind in sweep.names("--negatives") if kind != "file"):
        for cut in ("--intervals 10", "--rows 200"):
            yield f"{kind}, {cut}", sweep.run(f"eval @plain.parquet -m edgebank -n {kind} {cut}")


def models(sweep: Sweep) -> Runs:
    for model in (model for model in sweep.names("--model") if model != "embedding"):
        yield model, sweep.run(f"eval @plain.parquet -m {model}")


def graphs(sweep: Sweep) -> Runs:
    cells = "src as node, src % 7 as a, if(src % 2 = 0, src % 5, null) as b, src % 3 as label"
    nodes = sweep.derive("nodes.parquet", f"select distinct {cells} from plain")
    answers = "select src as target, dst as closer, dst + 1 as farther from plain"
    yield "graph triplets", sweep.run(f"graph triplets {sweep.derive('triplets.parquet', answers)}")
    walks, out = "--walks 1 --length 10", "--out @written.parquet"
    for job in (
        f"embed {walks}",
        f"impute --nodes {nodes} {walks}",
        "trust --folds 0",
        f"classify --nodes {nodes} --epochs 20",
    ):
        yield f"graph {job.split()[0]}", sweep.run(f"graph {job} @plain.parquet {out}")


def interfaces(sweep: Sweep) -> Runs:
    path, start = sweep.folder / "plain.parquet", "import edgetide, pyarrow.parquet as pq"
    # The example has no shape, so it scores every candidate.
    if sweep.events <= 200_000:
        yield "Rust, a model of one's own", [sweep.binary.parent / "examples" / "reciprocity", path]
    yield "Python, importing alone", [sys.executable, "-c", start]
    for name, events in {"a path": repr(str(path)), "a table": f"pq.read_table({str(path)!r})"}.items():
        yield f"Python, {name}", [sys.executable, "-c", f"{start}; edgetide.evaluate({events}, 'edgebank')"]


GROUPS: dict[str, Callable[[Sweep], Runs]] = {
    group.__name__: group for group in (shapes, formats, commands, samplers, models, graphs, interfaces)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="+", choices=GROUPS)
    parser.add_argument("--events", type=int, default=2_000_000, help="among a twentieth as many nodes")
    parser.add_argument("--patience", type=int, default=60, help="the seconds after which a run is given up")
    parser.add_argument("--binary", type=Path, default=HERE.parent / "target" / "release" / "edgetide")
    given = parser.parse_args()
    sweep = Sweep(given.binary, given.events, HERE.parent / "target" / "bench" / f"sweep-{given.events}")
    shutil.rmtree(sweep.folder, ignore_errors=True)
    once(
        sweep.run(
            f"dataset generate @plain.parquet --events {given.events} --nodes {given.events // 20} --gap 1 --plain-times"
        )
    )
    floor = min(once(sweep.run("eval @plain.parquet -m edgebank")).seconds for _ in range(3))
    given_up = []
    for group in given.groups:
        print(f"\n| {group}, {given.events:,} events | Seconds | Peak MB | Floors |\n|---|---|---|---|")
        for name, command in GROUPS[group](sweep):
            timing = once(command, given.patience)
            over = "over " if timing.seconds >= given.patience else ""
            given_up += [name] if over else []
            print(
                f"| {name} | {over}{timing.seconds:.3g} | {timing.megabytes:,.0f} | {timing.seconds / floor:.1f} |",
                flush=True,
            )
    sys.exit(f"given up: {', '.join(given_up)}" if given_up else 0)
