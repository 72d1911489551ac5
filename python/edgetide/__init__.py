"""Exact, exhaustive evaluation of link predictors on streams of edge events."""

import importlib
from typing import TYPE_CHECKING

from ._core import Error, __version__

if TYPE_CHECKING:
    from . import graph
    from ._api import candidates, check, evaluate, follow, metrics, predict, profile, write_candidates
    from ._model import Context, Events, Forgotten, Model
    from ._report import Comparison, Profile, Report
    from ._stream import Stream, stream
    from ._train import Batch, Train
else:
    # NumPy and PyArrow take longer to import than the command takes to run, so they wait until they are needed.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'edgetide' has no attribute {name!r}")
        if name == "graph":
            return importlib.import_module(".graph", __name__)
        modules = (
            importlib.import_module(f"._{part}", __name__) for part in ("api", "model", "report", "stream", "train")
        )
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__():
        return __all__


__all__ = [
    "Batch",
    "Comparison",
    "Context",
    "Error",
    "Events",
    "Forgotten",
    "Model",
    "Profile",
    "Report",
    "Stream",
    "Train",
    "__version__",
    "candidates",
    "check",
    "evaluate",
    "follow",
    "graph",
    "metrics",
    "predict",
    "profile",
    "stream",
    "write_candidates",
]
