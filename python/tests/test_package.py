"""The Python package, against the command line, the built-in models and scikit-learn."""

import datetime
import json
import re
import signal
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import duckdb
import edgetide
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "datasets" / "sample.parquet"


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, check=True).stdout


def results(report):
    """The results without their models' names."""
    return [
        {key: result.get(key) for key in ("summary", "pooled", "intervals")} for result in report.to_dict()["results"]
    ]


@pytest.fixture
def small():
    rng = np.random.default_rng(0)
    return pa.table({"src": rng.zipf(1.4, 900) % 30, "dst": rng.zipf(1.2, 900) % 40, "time": np.arange(900) // 3})


class EdgeBank:
    def __init__(self):
        self.reset()

    def reset(self):
        self.pairs = set()

    def observe(self, events):
        self.pairs.update(zip(events.src.tolist(), events.dst.tolist(), strict=True))

    def score(self, src, dst, context):
        return [pair in self.pairs for pair in zip(src.tolist(), dst.tolist(), strict=True)]


def masked(nodes):
    return np.where(nodes == 1, -1e9, np.sin(nodes))


class Function:
    def __init__(self, score, **others):
        self.score = score
        vars(self).update(others)

    def observe(self, events):
        pass

    def reset(self):
        pass


def test_every_kind_of_table_gives_the_json_of_the_command():
    flags = ["--every", "6h", "--self-pairs", "keep", "--undirected", "--test-from", "2024-01-18", "--hits", "2,5"]
    want = json.loads(python("-m", "edgetide", "eval", SAMPLE, "-m", "recency", "-n", "mixed:k=4", "--json", *flags))
    plan = {"every": "6h", "self_pairs": "keep", "undirected": True, "test_from": datetime.date(2024, 1, 18)}
    assert edgetide.evaluate(SAMPLE, ["recency"], "mixed:k=4", hits=[2, 5], **plan).to_dict() == want
    table = pq.read_table(SAMPLE)
    text = pl.DataFrame(table).with_columns(pl.col("src").cast(str), pl.col("dst").cast(str).cast(pl.Categorical))
    plan["every"] = datetime.timedelta(hours=6)
    for events in (table, table.to_reader(999), table.to_pandas(), text, duckdb.read_parquet(str(SAMPLE))):
        got = edgetide.evaluate(events, "recency", "mixed:k=4", hits=[2, 5], **plan).to_dict()
        assert got["results"][0]["summary"] == want["results"][0]["summary"]
        assert got["data"]["fingerprint"] == want["data"]["fingerprint"]


@pytest.mark.parametrize("caps", [{}, {"tile": 7, "workers": 1}, {"tile": 100, "score_memory": 0, "workers": 3}])
def test_a_python_edgebank_equals_the_built_in_one(small, caps):
    negatives = ["exhaustive", "mixed:k=6", "historical"]
    report = edgetide.evaluate(small, [EdgeBank(), "edgebank"], negatives, batch=20, holdout=0.1, **caps)
    assert report.summary["model"].unique().to_pylist() == ["EdgeBank", "edgebank"]
    assert results(report)[:3] == results(report)[3:]


def test_factors_rows_and_pairs_equal_the_embedding_model(small, tmp_path):
    # Small integers make every product exact, and many of them tie.
    left, right, bias = np.split(np.random.default_rng(1).integers(-3, 4, (40, 9)).astype(np.float32), [4, 8], axis=1)
    stored = {"src_vector": np.c_[left, np.ones(40)].tolist(), "dst_vector": np.c_[right, bias].tolist()}
    pq.write_table(pa.table({"node": np.arange(40), **stored}), tmp_path / "vectors.parquet")
    grid = torch.tensor(left @ right.T + bias.T, requires_grad=True)

    def score(src, dst, context):
        return grid[context.ids[src], context.ids[dst]].unsqueeze(1).to(torch.bfloat16)

    def rows(src, dst, context):
        return grid[context.ids[src]][:, context.ids[dst]].double()

    def factors(src, dst, context):
        return left[context.ids[src]], torch.tensor(right[context.ids[dst]]), None, bias[context.ids[dst], 0]

    models = {
        "pairs": Function(score),
        "rows": Function(score, score_rows=rows),
        "dot": Function(score, factors=factors),
    }
    edgetide.check(small, models)
    built_in = f"embedding:path={tmp_path / 'vectors.parquet'}"
    want = results(edgetide.evaluate(small, built_in, ["exhaustive", "random"]))
    assert results(edgetide.evaluate(small, models, ["exhaustive", "random"])) == 3 * want
    for model in models.values():
        assert edgetide.predict(small, model, 3, unseen_only=True) == edgetide.predict(
            small, built_in, 3, unseen_only=True
        )


def test_a_model_sees_the_past_in_order_on_the_calling_thread(small):
    events = small.append_column("features", pa.array([[time, 1] for time in small["time"].to_pylist()]))
    events = events.append_column("weight", small["src"]).set_column(1, "dst", small["dst"].cast("string"))
    nodes = pa.table({"node": ["1", "2"], "age": [10, 20], "height": [1.5, 2.5]})

    class Spy:
        needs = ("features", "weights")

        def __init__(self):
            self.seen, self.scored = [], 0

        def observe(self, events):
            assert (events.features[:, 0] == events.time).all() and events.labels is None
            self.seen.extend(zip(events.src, events.weights, events.time, strict=True))

        def score(self, src, dst, context):
            assert threading.current_thread() is threading.main_thread()
            assert len(self.seen) == 3 * context.start and max(src.max(), dst.max()) < context.num_nodes
            assert all(context.ids[node] == str(int(weight)) for node, weight, _ in self.seen)
            want = [{"1": [10, 1.5], "2": [20, 2.5]}.get(id, [0, 0]) for id in context.ids]
            assert context.node_features.tolist() == want
            self.scored += 1
            return np.zeros(len(src))

    spy = Spy()
    edgetide.evaluate(events, spy, nodes=nodes, batch=9)
    assert (len(spy.seen), spy.scored) == (900, 15)


def test_a_list_may_start_with_its_integer_default(small):
    def score(default):
        return Function(lambda src, dst, context: [0.5 if node == 9 else default for node in dst])

    assert results(edgetide.evaluate(small, score(0), tile=4)) == results(edgetide.evaluate(small, score(0.0)))


def test_nanosecond_scores_stay_distinct(small):
    def score(src, dst, context):
        return context.ids[dst] + offset

    offset = 0
    want = results(edgetide.evaluate(small, Function(score)))
    offset = 1_700_000_000_000_000_000
    assert results(edgetide.evaluate(small, Function(score))) == want


def test_fit_gets_train_alone_with_the_engines_samplers(small):
    class Fitted(EdgeBank):
        def state(self):
            return set(self.pairs)

        def load_state(self, state):
            self.pairs = state

        def fit(self, train):
            assert train.ids[train.events.src].tolist() == small["src"][:630].to_pylist()
            batches = train.batches(50, "random:k=2")
            first, second = list(batches), list(batches)
            assert len(batches) == len(first) == 13
            assert np.array_equal(np.concatenate([batch.time for batch in second]), train.events.time)
            assert not np.array_equal(first[3].negative_dst, second[3].negative_dst)
            for batch in first:
                assert np.array_equal(batch.negative_event, np.repeat(np.arange(len(batch)), 2))
                assert np.array_equal(batch.negative_src, batch.src[batch.negative_event])
                assert set(batch.negative_dst) <= set(train.events.dst)
                assert not set(zip(batch.negative_src, batch.negative_dst, strict=True)) & set(
                    zip(batch.src, batch.dst, strict=True)
                )
            assert all(len(batch.negative_dst) == len(batch) for batch in train.batches(50, "historical"))
            self.pairs = {"kept"}
            self.validation = train.validate("exhaustive", intervals=2)
            assert self.pairs == {"kept"}
            with pytest.raises(edgetide.Error, match="cannot change seed"):
                train.validate(seed=1)

    model = Fitted()
    own, built_in = results(edgetide.evaluate(small, [model, "edgebank"], batch=9, destinations="all"))
    assert own == built_in
    want = edgetide.evaluate(small, "edgebank", period="validation", intervals=2, destinations="all")
    assert model.validation == results(want)[0]["summary"]["all"]


def test_a_models_exception_comes_back_whole(small):
    class Mine(Exception):
        pass

    def broken_score(src, dst, context):
        raise Mine("boom")

    with pytest.raises(Mine, match="boom") as caught:
        edgetide.evaluate(small, ["recency", Function(broken_score)], workers=3)
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "broken_score"


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"score": lambda src, dst, context: np.zeros(3)}, r"score returned the shape \(3,\)"),
        ({"score": lambda src, dst, context: None}, "array of numbers"),
        ({"score": lambda src, dst, context: [2**60 + 1 if node else -np.inf for node in dst % 2]}, "would round"),
        ({"score": lambda src, dst, context: np.where(context.ids[dst] == 2, np.nan, 0)}, r"pair \(\d+, 2\) is NaN"),
        ({"score": lambda src, dst, context: src * 0.3 if context.interval else src}, "float64 after int64"),
        ({"score_rows": lambda src, dst, context: np.zeros((len(dst), len(src)))}, "score_rows returned the shape"),
        ({"factors": lambda src, dst, context: (np.ones((len(src), 2)), np.ones((len(dst), 3)))}, "factors returned"),
        ({"factors": lambda src, dst, context: (src[:, None] * np.nan, dst[:, None])}, "holds NaN"),
        ({"factors": lambda src, dst, context: (src[:, None], dst[:, None] + 10**9)}, "would merge"),
    ],
)
def test_a_bad_answer_names_the_model(small, methods, message):
    with pytest.raises(edgetide.Error, match=f"model mine: .*{message}"):
        edgetide.evaluate(small, {"mine": Function(**({"score": print} | methods))})


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"score": lambda src, dst, context: np.random.rand(len(src)), "score_rows": None}, "when asked again"),
        ({"score": lambda src, dst, context: dst - dst.min() + len(dst)}, "among other pairs"),
        (
            {
                "score": lambda src, dst, _: masked(dst),
                "score_rows": lambda src, dst, _: 0 * src[:, None] + masked(dst) + 0.5,
            },
            "score_rows gives",
        ),
        ({"score": lambda src, dst, _: dst, "score_rows": lambda src, dst, _: src[:, None] + dst}, "score_rows gives"),
        (
            {"score": lambda src, dst, _: dst * 1.0, "factors": lambda src, dst, _: (src[:, None], dst[:, None])},
            "factors",
        ),
    ],
)
def test_check_finds_a_broken_promise(small, methods, message):
    with pytest.raises(edgetide.Error, match=f"model mine: .*{message}"):
        edgetide.check(small, {"mine": Function(**{name: method for name, method in methods.items() if method})})


def test_a_model_that_knows_the_future_is_refused(small):
    model = EdgeBank()
    assert results(edgetide.evaluate(small, model)) == results(edgetide.evaluate(small, model))
    model.reset = None
    with pytest.raises(edgetide.Error, match="would know the future"):
        edgetide.evaluate(small, model)


def test_tables_as_people_hold_them(small):
    shapes = set()

    def score(src, dst, context):
        shapes.add(context.node_features.shape[1])
        return torch.zeros(len(src), 1).squeeze()

    tensors = {name: torch.tensor(small[name].to_numpy()) for name in small.column_names}
    frame = small.to_pandas().set_index("time").assign(junk=[{}, 1] * 450)
    shuffled = pa.table({"node": np.arange(39), "a": np.ones(39), "b": np.ones(39)}).to_pandas().sample(frac=1)
    want = results(edgetide.evaluate(small, Function(lambda src, dst, context: 0.0 * src)))
    for events, nodes in [(tensors, {"node": np.arange(39), "features": torch.ones(39, 2)}), (frame, shuffled)]:
        report = edgetide.evaluate(events, Function(score), nodes=nodes, tile=1000)
        assert results(report) == want and report.to_dict()["warnings"] == ["1 nodes without features"]
    assert shapes == {2}
    assert edgetide.predict(small, top=1, sources=[2, 1])["src"].to_pylist() in ([1, 2], [2, 1])


def test_bad_arguments_are_explained(small):
    with pytest.raises(edgetide.Error, match="--batch"):
        edgetide.evaluate(small, bacth=5)
    with pytest.raises(edgetide.Error, match="an instance"):
        edgetide.evaluate(small, EdgeBank)
    with pytest.raises(edgetide.Error, match="row 2, column dst"):
        edgetide.evaluate({"src": [1, 2], "dst": [1, None], "time": [1, 2]})
    with pytest.raises(edgetide.Error, match="no meaning for"):
        edgetide.predict(small, batch=5)
    with pytest.raises(TypeError, match="not list"):
        edgetide.evaluate([(1, 2, 3)])


def test_other_threads_run_and_ctrl_c_interrupts():
    rng = np.random.default_rng(0)
    endless = {"src": rng.integers(0, 10**6, 10**6), "dst": rng.integers(0, 10**6, 10**6), "time": np.arange(10**6)}

    def interrupt():
        time.sleep(0.5)
        signal.raise_signal(signal.SIGINT)

    # A shell ignores the signal for a job in the background.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The signal is only ever sent if the engine lets go of the GIL.
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        edgetide.evaluate(endless, "random")


def test_the_report_has_tables_and_keeps_names_as_text(small):
    report = edgetide.evaluate(small, {"<b>mine</b>": EdgeBank()}, ["exhaustive", "random"], intervals=4)
    summary = report.to_dict()["results"][0]["summary"]["all"]
    assert (len(report.summary), len(report.intervals), len(report.ranks)) == (9, 24, 2 * summary["positives"])
    assert report.summary["ap"][0].as_py() == summary["ap"]
    assert (1 / report.ranks["rank"].to_numpy()[: summary["positives"]]).mean() == pytest.approx(summary["mrr"])
    assert "<b>mine</b>" in str(report) and "<b>" not in report._repr_html_()


def test_candidates_stream_and_equal_the_file(small, tmp_path):
    edgetide.write_candidates(small, tmp_path / "candidates.parquet", "mixed:k=4")
    written = pq.read_table(tmp_path / "candidates.parquet")
    assert pa.Table.from_batches(edgetide.candidates(small, "mixed:k=4")).to_pydict() == written.to_pydict()
    assert next(edgetide.candidates(SAMPLE)).num_rows < 100_000
    with pytest.raises(edgetide.Error, match="max-rows"):
        next(edgetide.candidates(small, max_rows=10))


def test_metrics_on_arrays_equal_scikit_learn():
    rng = np.random.default_rng(0)
    positives, negatives = rng.integers(3, 12, 200), rng.integers(0, 10, (200, 7)).astype(np.float32)
    labels, scores = np.arange(1600) < 200, np.r_[positives, negatives.ravel()]
    ranks = 1 + (negatives > positives[:, None]).sum(1) + (negatives == positives[:, None]).sum(1) / 2
    want = {"auc": roc_auc_score(labels, scores), "ap": average_precision_score(labels, scores)}
    want |= {"mrr": (1 / ranks).mean(), "hits@3": (ranks <= 3).mean()}
    got = edgetide.metrics(positives, negatives)
    assert {name: got[name] for name in want} == pytest.approx(want)
    assert edgetide.metrics(positives, negatives.ravel())["mrr"] is None


def test_the_examples_run():
    assert "Heuristic" in python("examples/heuristic.py")
    printed = python("examples/tgn.py", "--epochs", "1")
    sampled, exhaustive = (float(ap) for ap in re.findall(r"^TGN +\w+ +all +\S+ +(\S+)", printed, re.MULTILINE))
    assert sampled > 0.6 > 10 * exhaustive > 0


def test_every_registered_model_runs_from_python(tmp_path):
    with pytest.raises(edgetide.Error, match="the choices are") as refusal:
        edgetide.evaluate(SAMPLE, "?")
    events, path = pq.read_table(SAMPLE)[:300], tmp_path / "vectors.parquet"
    pq.write_table(pa.table({"node": range(1000), "vector": [[node % 7, 1.0] for node in range(1000)]}), path)
    names = str(refusal.value).split("the choices are ")[1].split(", ")
    for model in (f"embedding:path={path}" if name == "embedding" else name for name in names):
        kinds = ["exhaustive", "random", "mixed", "historical", "inductive"]
        results = edgetide.evaluate(events, model, kinds, intervals=2).to_dict()["results"]
        assert [result["summary"]["all"]["auc"] >= 0 for result in results] == [True] * len(kinds)
        assert results[0]["summary"]["all"]["auc"] > 0
        assert edgetide.predict(events, model, top=1).num_rows == len(events["src"].unique())
        assert len(list(edgetide.stream(events, model, every="2h"))) > 1
