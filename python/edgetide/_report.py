"""Results, profiles, and the page that shows them."""

import html
import json
from functools import cached_property
from os import PathLike
from typing import Any

import pyarrow as pa

from . import _core


class Report:
    """The result of an evaluation. It prints as a table, and a notebook shows its page."""

    def __init__(self, report: _core.Report) -> None:
        self._report = report

    def to_dict(self) -> dict[str, Any]:
        """The JSON of `edgetide eval --json`."""
        result: dict[str, Any] = json.loads(self._report.json())
        return result

    @cached_property
    def summary(self) -> pa.Table:
        """One row for each model, kind of negatives and slice, and again for pooled metrics."""
        return pa.Table.from_batches([self._report.summary()])

    @cached_property
    def intervals(self) -> pa.Table:
        """One row for each model, kind of negatives, interval and slice."""
        return pa.Table.from_batches([self._report.intervals()])

    @cached_property
    def ranks(self) -> pa.Table:
        """One row for each model, kind of negatives and positive that has a rank."""
        return pa.Table.from_batches(self._report.ranks())

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes the files of `edgetide eval --out`."""
        self._report.save(folder)

    def __repr__(self) -> str:
        return self._report.text()

    def _repr_html_(self) -> str:
        return Comparison(self)._repr_html_()


class Profile:
    """What kind of temporal graph some events are. It prints as text, and a notebook shows its page."""

    def __init__(self, profile: _core.Profile) -> None:
        self._profile = profile

    def to_dict(self) -> dict[str, Any]:
        """The JSON of `edgetide profile --json`."""
        result: dict[str, Any] = json.loads(self._profile.json())
        return result

    def __repr__(self) -> str:
        return self._profile.text()

    def _repr_html_(self) -> str:
        return Comparison(self)._repr_html_()


class Comparison:
    """Reports, profiles and the paths of stored ones side by side, as `edgetide report` shows them.

    It prints as tables, and a notebook shows its page.
    """

    def __init__(self, *results: Report | Profile | str | PathLike[str]) -> None:
        if not results or not all(isinstance(one, Report | Profile | str | PathLike) for one in results):
            raise _core.Error("give one or more reports, profiles or paths, as in Comparison(*reports)")
        parts = [
            one._report if isinstance(one, Report) else one._profile if isinstance(one, Profile) else one
            for one in results
        ]
        self._comparison = _core.Comparison(parts)

    def html(self) -> str:
        """The page."""
        return self._comparison.html()

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the page to an `.html` file, or the tables to a `.md`, `.csv` or `.tex` file."""
        self._comparison.save(path)

    def save_figures(self, folder: str | PathLike[str]) -> int:
        """Writes each figure into a folder as SVG, and gives their number."""
        return self._comparison.save_figures(folder)

    def __repr__(self) -> str:
        return self._comparison.text()

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width: 100%; height: 760px; border: 0; resize: vertical"
        return f'<iframe sandbox title="edgetide report" style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'
