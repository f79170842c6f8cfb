"""A delivered model: what every kind does with a history, and how one is stored."""

import json
from abc import ABC, abstractmethod
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ..service.reading.reader import read_history
from .archive import pack, unpack
from .errors import InputError
from .series import Layout, Segment, Series

FORMAT_VERSION = 1
# Imported on demand, since they bring TensorFlow.
KINDS = {"forecaster": (".forecaster.model", "Forecaster"), "ensemble": (".ensemble.model", "EnsembleModel")}


class Model(ABC):
    """Forecasts in the target's units. It needs no Ray."""

    kind: ClassVar[str]
    layout: Layout
    # The steps that it forecasts unless told otherwise, and the fewest rows of history that it takes.
    horizon: int
    least_rows: int

    @abstractmethod
    def forecast(self, series: Series, origins: np.ndarray, horizon: int, level: float) -> np.ndarray:
        """[3, origin, step]: forecast, lower and upper bound, each from the rows up to its origin."""

    @abstractmethod
    def export(self, folder: Path) -> None:
        """Write a SavedModel, preprocessing included, that TensorFlow loads without evotune."""

    @abstractmethod
    def parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Everything but the layout, as JSON and arrays."""

    @classmethod
    @abstractmethod
    def from_parts(cls, layout: Layout, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self: ...

    def predict(
        self, history: pd.DataFrame | str | Path, horizon: int | None = None, level: float = 0.9
    ) -> pd.DataFrame:
        """One row for each step after the last reading: time, forecast, lower, upper."""
        series = read_history(history, self.layout)
        origins = [self._origins(series, segment)[-1] for segment in series.segments]
        for segment, origin in zip(series.segments, origins, strict=True):
            self._check_known(series.values[origin + 1 : segment.stop], horizon or self.horizon)
        return self._table(series, np.array(origins), horizon, level).drop(columns="origin")

    def backtest(
        self,
        history: pd.DataFrame | str | Path,
        horizon: int | None = None,
        level: float = 0.9,
        every: int = 1,
    ) -> pd.DataFrame:
        """What `predict` would have said at every `every`-th reading, with `origin` and `truth` columns."""
        if every < 1:
            raise InputError(f"every counts readings, so it must be at least 1, not {every}.")
        series = read_history(history, self.layout)
        origins = np.concatenate([self._origins(series, segment)[::every] for segment in series.segments])
        table = self._table(series, origins, horizon, level)
        ahead = origins[:, None] + np.arange(1, len(table) // len(origins) + 1)
        stops = np.array([segment.stop for segment in series.segments])[segment_of(series, origins), None]
        truth = np.where(ahead < stops, series.values[np.minimum(ahead, stops - 1), 0], np.nan)
        return table.assign(truth=truth.ravel())

    def to_bytes(self) -> bytes:
        header, arrays = self.parts()
        about = {"version": FORMAT_VERSION, "kind": self.kind, "layout": self.layout.model_dump(mode="json")}
        return pack(about | {"model": header}, arrays)

    def _save(self, folder: Path, function: Any, about: dict[str, Any]) -> None:
        """Write `function` as a SavedModel's `forecast`, and beside it what a caller must know."""
        from .engine.tensors import tf

        module = tf.Module()
        module.forecast = function
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(folder), signatures=function, options=options)
        layout = self.layout
        step = layout.step and str(layout.step)
        about = about | {"columns": layout.columns, "step": step, "least_rows": self.least_rows}
        (Path(folder) / "about.json").write_text(json.dumps(about, indent=2))

    def _check_known(self, coming: np.ndarray, horizon: int) -> None:
        known = self.layout.known
        given = int(np.isfinite(coming[:horizon, -len(known) :]).all(axis=1).sum())
        if known and given < horizon:
            raise InputError(
                f"This model needs {', '.join(map(repr, known))} for each of the {horizon} steps ahead, "
                f"and the history has that for {given}. Add those rows after the last reading, with the "
                "target left empty."
            )

    def _origins(self, series: Series, segment: Segment) -> np.ndarray:
        readings = np.flatnonzero(np.isfinite(series.values[segment.start : segment.stop, 0]))
        rows = readings[-1] - readings[0] + 1 if len(readings) else 0
        if rows < self.least_rows:
            whose = "The history" if segment.id is None else f"The history of {segment.id!r}"
            raise InputError(
                f"{whose} has {rows} rows from its first reading of {self.layout.target!r} to its last, and "
                f"this model needs {self.least_rows}. Give it at least {self.least_rows - rows} earlier rows."
            )
        return segment.start + readings[readings >= readings[0] + self.least_rows - 1]

    def _table(self, series: Series, origins: np.ndarray, horizon: int | None, level: float) -> pd.DataFrame:
        horizon = self.horizon if horizon is None else horizon
        if horizon < 1:
            raise InputError(f"The horizon counts steps ahead, so it must be at least 1, not {horizon}.")
        if not 0 < level < 1:
            raise InputError(f"The level is a share between 0 and 1, such as 0.9, not {level}.")
        forecast, lower, upper = self.forecast(series, origins, horizon, level).reshape(3, -1)
        columns = {
            "origin": series.times[origins].repeat(horizon),
            "time": np.concatenate(
                [self.layout.times_after(last, horizon) for last in series.times[origins]]
            ),
            "forecast": forecast,
            "lower": lower,
            "upper": upper,
        }
        if self.layout.id:
            ids = np.array([segment.id for segment in series.segments])[segment_of(series, origins)]
            # The user's name for it must not replace one of ours.
            name = f"{self.layout.id}_id" if self.layout.id in {*columns, "truth"} else self.layout.id
            columns = {name: ids.repeat(horizon), **columns}
        return pd.DataFrame(columns)


def segment_of(series: Series, rows: np.ndarray) -> np.ndarray:
    """The index of the segment that holds each row."""
    return np.searchsorted([segment.stop for segment in series.segments], rows, side="right")


def load_model(content: bytes) -> Model:
    about, arrays = unpack(content)
    if about["version"] != FORMAT_VERSION:
        raise InputError(
            f"This model is stored in format {about['version']}, and this evotune reads format "
            f"{FORMAT_VERSION}. Upgrade evotune."
        )
    module, name = KINDS[about["kind"]]
    kind: type[Model] = getattr(import_module(module, __package__), name)
    return kind.from_parts(Layout.model_validate(about["layout"]), about["model"], arrays)
