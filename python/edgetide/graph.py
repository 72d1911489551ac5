"""Learning from a graph without times, as `edgetide graph` does.

Each input is a path, a dict of arrays, or a pandas, Polars, PyArrow or DuckDB table. Keywords are the command's flags.
"""

import json
import os
from typing import Any

import pyarrow as pa

from . import _core
from ._attention import attend
from ._settings import spell
from ._tables import as_arrow

__all__ = ["Findings", "attend", "classify", "embed", "impute", "triplets", "trust"]


class Findings:
    """What a job found. It prints as text, and `findings["auc"]` is a figure of its JSON.

    Attributes:
        table: What `--out` writes.
        tables: The others by their flags' names: `rankings`, and `layout` or `attention` if it was given a file.
    """

    def __init__(self, job: str, inputs: dict[str, Any], flags: dict[str, Any]) -> None:
        is_table = {name: not isinstance(given, str | os.PathLike | None) for name, given in inputs.items()}
        tables = [(name, as_arrow(name, given)) for name, given in inputs.items() if is_table[name]]
        paths = {name: f"the table of {name}" if is_table[name] else given for name, given in inputs.items()}
        self._json, self._text, batches = _core.graph(job, spell(paths | flags), tables)
        self.tables: dict[str, pa.Table] = {flag: pa.Table.from_batches([batch]) for flag, batch in batches}
        self.table: pa.Table = self.tables.pop("out")

    def to_dict(self) -> dict[str, Any]:
        """The JSON of `--json`."""
        result: dict[str, Any] = json.loads(self._json)
        return result

    def __getitem__(self, name: str) -> Any:
        return self.to_dict()[name]

    def __repr__(self) -> str:
        return self._text


def embed(edges: Any, nodes: Any = None, **flags: Any) -> Findings:
    """Each node's vector by Attributed DeepWalk, in the columns `node` and `vector`."""
    return Findings("embed", {"edges": edges, "nodes": nodes}, flags)


def impute(edges: Any, nodes: Any, *, reference: Any = None, **flags: Any) -> Findings:
    """The table of nodes with its missing features filled in; under `mask` or `reference`, `rmse` too."""
    return Findings("impute", {"edges": edges, "nodes": nodes, "reference": reference}, flags)


def trust(edges: Any, **flags: Any) -> Findings:
    """Each node's `src_vector` and `dst_vector` by CS-Trust2Vec, and a link predictor's `auc` over five folds."""
    return Findings("trust", {"edges": edges}, flags)


def classify(edges: Any, nodes: Any, **flags: Any) -> Findings:
    """Each node's `label` by graph attention, and the `test_accuracy`."""
    return Findings("classify", {"edges": edges, "nodes": nodes}, flags)


def triplets(triplets: Any, **flags: Any) -> Findings:
    """A graph from rows of `target`, `closer` and `farther`, its `rankings`, and its `accuracy` over five folds."""
    return Findings("triplets", {"triplets": triplets}, flags)
