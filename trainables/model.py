"""What every kind of trained model does with a series, and how one is stored."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from .archive import pack, unpack
from .engine.members import Member
from .engine.tensors import tf
from .errors import InputError
from .series import Layout, Segment, Series

FORMAT_VERSION = 1


class Predictor(ABC):
    """Forecasts in the target's units."""

    kind: ClassVar[str]
    layout: Layout
    # The steps that it forecasts unless told otherwise, and the fewest rows of history that it takes.
    horizon: int
    least_rows: int
    members: Sequence[Member]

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

    def to_bytes(self) -> bytes:
        header, arrays = self.parts()
        about = {"version": FORMAT_VERSION, "kind": self.kind, "layout": self.layout.model_dump(mode="json")}
        return pack(about | {"model": header}, arrays)

    def _save(self, folder: Path, function: Any, about: dict[str, Any]) -> None:
        """Write `function` as a SavedModel's `forecast`, and beside it what a caller must know."""
        module = tf.Module()
        module.forecast = function
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(folder), signatures=function, options=options)
        layout = self.layout
        step = layout.step and str(layout.step)
        about = about | {"columns": layout.columns, "step": step, "least_rows": self.least_rows}
        (Path(folder) / "about.json").write_text(json.dumps(about, indent=2))

    def origins(self, series: Series, segment: Segment) -> np.ndarray:
        """The readings of a segment that have enough rows before them to forecast from."""
        readings = np.flatnonzero(np.isfinite(series.values[segment.start : segment.stop, 0]))
        rows = readings[-1] - readings[0] + 1 if len(readings) else 0
        if rows < self.least_rows:
            whose = "The history" if segment.id is None else f"The history of {segment.id!r}"
            raise InputError(
                f"{whose} has {rows} rows from its first reading of {self.layout.target!r} to its last, and "
                f"this model needs {self.least_rows}. Give it at least {self.least_rows - rows} earlier rows."
            )
        return segment.start + readings[readings >= readings[0] + self.least_rows - 1]


def from_bytes(content: bytes, kinds: Sequence[type[Predictor]]) -> Predictor:
    about, arrays = unpack(content)
    if about["version"] != FORMAT_VERSION:
        raise InputError(
            f"This model is stored in format {about['version']}, and this evotune reads format "
            f"{FORMAT_VERSION}. Upgrade evotune."
        )
    kind = {each.kind: each for each in kinds}[about["kind"]]
    return kind.from_parts(Layout.model_validate(about["layout"]), about["model"], arrays)
