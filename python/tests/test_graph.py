"""The graph jobs and the other learned models, from Python."""

import choix
import edgetide
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from scipy.sparse.csgraph import shortest_path
from scipy.stats import ttest_ind
from sklearn.linear_model import Ridge

SMALL = {"dimensions": 16, "walks": 4, "length": 12, "window": 3}


@pytest.fixture(scope="module")
def edges():
    src, other = np.random.default_rng(0).integers(0, 200, (2, 3000))
    return {"src": src, "dst": other - other % 10 + src % 10}


def test_tables_equal_files(edges, tmp_path):
    pd.DataFrame(edges).to_csv(tmp_path / "edges.csv", index=False)
    own, stored = (
        edgetide.graph.embed(given, q=0.5, unweighted=True, **SMALL) for given in (edges, tmp_path / "edges.csv")
    )
    assert own.table == stored.table and own.table.shape == (200, 2) and own["pairs"] == 200 * 4 * 60
    assert "pairs" in repr(own)
    found = edgetide.graph.trust(pl.DataFrame(edges | {"context": np.ones((3000, 2))}), folds=2, **SMALL)
    assert found["auc"] > 0.8 and len(found.table["src_vector"][0]) == 18
    with pytest.raises(edgetide.Error, match="the table of edges: pass --src and --dst"):
        edgetide.graph.embed({"a": [1], "b": [2]})


def test_regression_equals_scikit_learns_ridge(edges):
    nodes = pd.DataFrame({"node": range(200), "size": np.arange(200) % 10 + 0.1, "label": "x"})
    nodes.loc[::3, "size"] = np.nan
    vectors = np.stack(edgetide.graph.embed(edges, nodes, **SMALL).table["vector"].to_numpy(zero_copy_only=False))
    filled, known = (
        edgetide.graph.impute(edges, nodes, method="regression", **SMALL).table.to_pandas(),
        nodes["size"].notna(),
    )
    expected = Ridge(alpha=1).fit(vectors[known], nodes["size"][known]).predict(vectors[~known])
    assert filled["size"][~known].to_numpy() == pytest.approx(expected, abs=0.01)
    assert filled[known].equals(nodes[known])


def test_a_comparison_has_scipys_p_values(edges):
    noise = np.random.default_rng(0).normal(size=(200, 10))
    nodes = {"node": np.arange(200), "features": np.eye(10)[np.arange(200) % 10] + noise, "label": np.arange(200) % 10}
    own, other = (
        edgetide.graph.classify(edges, nodes, runs=4, epochs=20, compare=is_compared, non_interactive=is_compared)
        for is_compared in (True, False)
    )
    interactive, plain = ([run["validation_loss"] for run in found["runs"]] for found in (other, own))
    [row] = [row for row in own["comparison"] if row["figure"] == "validation_loss"]
    assert row["p_value"] == pytest.approx(ttest_ind(interactive, plain, equal_var=False).pvalue)
    assert row["difference"] == pytest.approx(np.mean(interactive) - np.mean(plain))
    assert own.table["label"].type == "int64" and own["split"] == [120, 40, 40]


@pytest.mark.parametrize("alpha", [0.01, 1.0])
def test_strengths_equal_choixs_and_accuracy_equals_scipys_paths(alpha):
    rows = np.random.default_rng(0).integers(0, 12, (60, 3))
    table = pd.DataFrame(rows[rows[:, 1] != rows[:, 2]], columns=["target", "closer", "farther"])
    options = {"method": "gap", "neighbours": 3, "alpha": alpha}
    found = edgetide.graph.triplets(table, folds=len(table), **options)
    for target, own in found.tables["rankings"].to_pandas().groupby("target"):
        place = {item: at for at, item in enumerate(own["item"])}
        wins = [(place[row.closer], place[row.farther]) for row in table[table["target"] == target].itertuples()]
        assert own["strength"].to_numpy() == pytest.approx(
            choix.ilsr_pairwise(len(own), wins, alpha, max_iter=9999), abs=1e-6
        )

    marks = []
    for row in table.itertuples():
        graph, lengths = edgetide.graph.triplets(table.drop(row.Index), folds=0, **options).table, np.zeros((12, 12))
        lengths[graph["src"], graph["dst"]] = graph["length"]
        closer, farther = shortest_path(lengths, directed=False)[row.target, [row.closer, row.farther]].round(12)
        marks.append((closer < farther) + (closer == farther) / 2)
    assert found["accuracy"] == pytest.approx(np.mean(marks))


def test_learned_models_are_texts(edges):
    events, nodes = edges | {"time": np.arange(3000)}, {"node": np.arange(200), "group": np.arange(200) % 10}
    walks = ",".join(f"{name}={value}" for name, value in SMALL.items())
    models = [f"deepwalk:{walks},attributes=true,feature-start=true", f"trust2vec:{walks}", "cawn:epochs=1,walks=8"]
    models += ["gat:attributes=true,epochs=30", "triplets"]
    for result in edgetide.evaluate(events, models, nodes=nodes).to_dict()["results"]:
        assert result["summary"]["all"]["auc"] > 0.8
    sample = pq.read_table("datasets/sample.parquet")[:2000]
    assert edgetide.predict(sample, "tgn:epochs=1,width=16", top=1).num_rows == len(sample["src"].unique())
