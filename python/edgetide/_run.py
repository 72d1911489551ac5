"""What every function does with its events, models and keywords."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from . import _core
from ._model import Adapter, Model, has_state, offers, vet
from ._report import Report
from ._settings import Settings, spell
from ._tables import as_arrow
from ._train import Train

Models = str | Model | Sequence[str | Model] | Mapping[str, Model]
MISPLACED = {"model": "models=[...]", "out": "Report.save", "json": "Report.to_dict", "report": "Comparison.save"}
CUTS = ("intervals", "every", "batch", "rows")
# What `Train.validate` may change. The rest decides the nodes' numbers, or what the model was allowed to see.
VALIDATION = (*CUTS, "negatives", "positives", "filter", "self_pairs", "hits", "tile", "score_memory", "workers")


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _named(models: Models | None) -> list[tuple[str, Any]]:
    """Each model with its name. A built-in one is its own name."""
    if isinstance(models, Mapping):
        if any(isinstance(model, str) for model in models.values()):
            raise _core.Error("built-in models keep their names; pass a list, and set `name` on your own models")
        return list(models.items())
    listed: Sequence[Any] = models if isinstance(models, list | tuple) else [] if models is None else [models]
    return [(one if isinstance(one, str) else str(getattr(one, "name", type(one).__name__)), one) for one in listed]


class Run:
    """Events, a plan and some models. The events are opened when they are first needed."""

    def __init__(
        self,
        events: Any,
        models: Models | None,
        plan: dict[str, Any],
        *,
        is_live: bool = False,
        is_history: bool = False,
    ) -> None:
        for keyword in MISPLACED.keys() & plan.keys() - ({"out"} if is_live else set()):
            raise _core.Error(f"{keyword} is no keyword here; use {MISPLACED[keyword]}")
        if not isinstance(plan.get("holdout"), str | os.PathLike | float | int | None):
            raise _core.Error("holdout must be a share, or the path of a table with the column node")
        named = _named(models)
        self.own = [(place, name, model) for place, (name, model) in enumerate(named) if not isinstance(model, str)]
        for _, name, model in self.own:
            vet(name, model)
        if len({id(model) for *_, model in self.own}) < len(self.own):
            raise _core.Error("one object is given as two models, and would observe every event twice")
        self._plan = plan | {"model": [model for _, model in named if isinstance(model, str)], "events": events}
        self.tables = self._take_table("events"), self._take_table("nodes")
        needs = {need for *_, model in self.own for need in _listed(getattr(model, "needs", "features"))}
        if unknown := needs - {"features", "weights", "labels"}:
            raise _core.Error(f"a model's needs are a list of features, weights and labels, not {sorted(unknown)}")
        self.needs, self._is_history = sorted(needs), is_history

    @cached_property
    def session(self) -> _core.Session:
        return _core.Session(self.settings(), *self.tables, self.needs, self._is_history)

    def _take_table(self, name: str) -> Any:
        """Removes a keyword that is a table and gives it. A path stays, for the engine to open."""
        if isinstance(self._plan.get(name), str | os.PathLike | None):
            return None
        return as_arrow(name, self._plan.pop(name))

    def settings(self) -> Settings:
        return spell(self._plan)

    def prepared(self, *, predicting: bool = False) -> list[tuple[int, str, object, bool]]:
        """Fits the models that can be fitted, and gives them all ready to observe the first event."""
        for _, name, model in self.own:
            if offers(model, "fit"):
                model.fit(Train(self.session, self.settings(), predicting, partial(self._validate, name, model)))
        return self.plugged()

    def plugged(self) -> list[tuple[int, str, object, bool]]:
        return [_plug(*own) for own in self.own]

    def _validate(self, name: str, model: Any, /, **changes: Any) -> dict[str, Any]:
        if not offers(model, "reset"):
            raise _core.Error(f"model {name}: validate() replays train, so the model needs the method reset")
        if settled := [keyword for keyword in changes if keyword not in VALIDATION]:
            raise _core.Error(f"validate() cannot change {settled[0]}; it takes {', '.join(VALIDATION)}")
        if not isinstance(changes["negatives"], str):
            raise _core.Error("validate() takes one kind of negatives at a time")
        recut = dict.fromkeys(CUTS if any(cut in changes for cut in CUTS) else ())
        settings = spell(self._plan | recut | changes | {"model": None, "period": "validation"})
        restores = has_state(model)
        state = model.state() if restores else None
        report = Report(self.session.evaluate(settings, [_plug(0, name, model)]))
        if restores:
            model.load_state(state)
        else:
            model.reset()
        return dict(report.to_dict()["results"][0]["summary"]["all"])


def _plug(place: int, name: str, model: Any) -> tuple[int, str, object, bool]:
    if offers(model, "reset"):
        model.reset()
    return place, name, Adapter(name, model), offers(model, "factors")
