"""The graph jobs and the other learned models, from Python."""

import edgetide
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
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


def test_learned_models_are_texts(edges):
    events, nodes = edges | {"time": np.arange(3000)}, {"node": np.arange(200), "group": np.arange(200) % 10}
    walks = ",".join(f"{name}={value}" for name, value in SMALL.items())
    models = [f"deepwalk:{walks},attributes=true,feature-start=true", f"trust2vec:{walks}", "cawn:epochs=1,walks=8"]
    for result in edgetide.evaluate(events, models, nodes=nodes).to_dict()["results"]:
        assert result["summary"]["all"]["auc"] > 0.8
    sample = pq.read_table("datasets/sample.parquet")[:2000]
    assert edgetide.predict(sample, "tgn:epochs=1,width=16", top=1).num_rows == len(sample["src"].unique())
