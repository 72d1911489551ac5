"""The package's functions."""

import json
import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import feather

from . import _core
from ._model import Model, as_scores
from ._report import Profile, Report
from ._run import Models, Run
from ._tables import id_table

Path = str | os.PathLike[str]


def evaluate(
    events: Any = None, models: Models | None = None, negatives: str | Sequence[str] | None = None, **plan: Any
) -> Report:
    """Replays events, and evaluates every model against every kind of negatives in one pass.

    Args:
        events: A path, a catalogue name, or a pandas, Polars, PyArrow or DuckDB table.
        models: Names of built-in models, objects that follow `Model`, or a dict from names to such objects.
        negatives: As for `--negatives`. The default is exhaustive.
        plan: Any flag of `edgetide eval`, as in `batch=200` or `self_pairs="keep"`; and `nodes`, a table of
            node features.
    """
    run = Run(events, models, plan | {"negatives": negatives})
    return Report(run.session.evaluate(run.settings(), run.prepared()))


def profile(events: Any = None, **plan: Any) -> Profile:
    """What kind of temporal graph the events are. `plan` takes any flag of `edgetide profile`."""
    run = Run(events, None, plan)
    return Profile(run.session.profile(run.settings()))


def follow(models: Models | None = None, negatives: str | Sequence[str] | None = None, **plan: Any) -> None:
    """Holds shards of the history for the `evaluate` or `stream` of process 0, until that ends.

    It takes that call's arguments without the events, and with its own `process`.
    """
    run = Run(None, models, plan | {"negatives": negatives}, is_live=True)
    _core.follow(run.settings(), run.plugged())


def check(events: Any, models: Models, **plan: Any) -> None:
    """Raises `Error` unless each model gives no NaN, answers the same twice, and has shapes that agree with `score`."""
    run = Run(events, models, plan)
    run.session.check(run.settings(), run.prepared())


def predict(
    events: Any,
    model: str | Model = "recency",
    top: int = 10,
    *,
    unseen_only: bool = False,
    sources: Any = None,
    **plan: Any,
) -> pa.Table:
    """Each source's best next destinations after all the events: `src`, `rank`, `dst`, `score` and `seen`."""
    run = Run(events, [model], plan)
    with tempfile.TemporaryDirectory() as folder:
        if not isinstance(sources, str | os.PathLike | None):
            ids, sources = id_table(sources), os.path.join(folder, "sources.arrow")
            feather.write_feather(ids, sources)
        what = (max(top, 0), unseen_only, sources)
        batches, notes = run.session.predict(run.settings(), run.prepared(predicting=True), what)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return pa.Table.from_batches(batches)


def candidates(
    events: Any, negatives: str | None = None, *, max_rows: int | None = None, **plan: Any
) -> Iterator[pa.RecordBatch]:
    """The rows of `edgetide candidates`, made as they are read. They carry no labels."""
    run = Run(events, None, plan | {"negatives": negatives})
    return run.session.candidates(run.settings(), max_rows, None)


def write_candidates(
    events: Any, out: Path, negatives: str | None = None, *, max_rows: int | None = None, **plan: Any
) -> None:
    """Writes candidates and their labels, for `edgetide score`."""
    if isinstance(events, str | os.PathLike) and os.path.realpath(events) == os.path.realpath(out):
        raise _core.Error(f"{os.fspath(out)} is the input, and would be lost; write to another name")
    run = Run(events, None, plan | {"negatives": negatives})
    list(run.session.candidates(run.settings(), max_rows, out))


def metrics(positives: Any, negatives: Any, hits: Sequence[int] = (1, 3, 10, 100)) -> dict[str, Any]:
    """AUC, AP and PR-AUC of positives' scores against negatives'.

    If `negatives` is a matrix with one row for each positive, there are also MRR and hits@k.
    """
    positives, negatives = as_scores(positives), as_scores(negatives)
    if positives.ndim != 1 or not (negatives.ndim == 1 or (negatives.ndim == 2 and len(negatives) == len(positives))):
        shapes = f"{positives.shape} and {negatives.shape}"
        raise _core.Error(f"give n positives, and a list of negatives or a matrix of n rows, not the shapes {shapes}")
    width = negatives.shape[1] if negatives.ndim == 2 else None
    dtype = np.result_type(positives, negatives)
    flat = (scores.astype(dtype, copy=False).reshape(-1) for scores in (positives, negatives))
    return dict(json.loads(_core.metrics(next(flat), next(flat), width, list(hits))))
