"""A run's model as users meet it: forecasts from files and DataFrames."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..trainables.errors import InputError
from ..trainables.series import Layout, Series
from .reading.reader import read_history

if TYPE_CHECKING:
    from ..trainables.model import Predictor

History = pd.DataFrame | str | Path


class Model:
    """A trained forecaster or ensemble, from `run.model()`. It needs TensorFlow but no Ray.

    A history is a file or a DataFrame with the columns that the run read. Forecasts are in the target's
    units, for `horizon` steps unless told otherwise, and need `least_rows` rows of history.

    Loading one hides the GPUs from TensorFlow, unless the process has already set one up.

    Example:
        model = Client().get("weather").model()
        model.predict("weather.csv", horizon=3, level=0.8)
        model.backtest("weather.csv", every=7)
        model.export("exported")
    """

    def __init__(self, predictor: "Predictor") -> None:
        self._predictor = predictor
        self.layout: Layout = predictor.layout
        self.horizon, self.least_rows, self.members = (
            predictor.horizon,
            predictor.least_rows,
            predictor.members,
        )

    def predict(self, history: History, horizon: int | None = None, level: float = 0.9) -> pd.DataFrame:
        """One row for each step after the last reading: time, forecast, lower, upper."""
        series = read_history(history, self.layout)
        origins = [self._predictor.origins(series, segment)[-1] for segment in series.segments]
        for segment, origin in zip(series.segments, origins, strict=True):
            self._check_known(series.values[origin + 1 : segment.stop], horizon or self.horizon)
        return self._table(series, np.array(origins), horizon, level).drop(columns="origin")

    def backtest(
        self, history: History, horizon: int | None = None, level: float = 0.9, every: int = 1
    ) -> pd.DataFrame:
        """What `predict` would have said at every `every`-th reading, with `origin` and `truth` columns."""
        if every < 1:
            raise InputError(f"every counts readings, so it must be at least 1, not {every}.")
        series = read_history(history, self.layout)
        origins = np.concatenate([self._predictor.origins(series, part)[::every] for part in series.segments])
        table = self._table(series, origins, horizon, level)
        truth = series.ahead(series.values[:, 0], origins, len(table) // len(origins))
        return table.assign(truth=truth.ravel())

    def export(self, folder: str | Path) -> None:
        """Write a SavedModel, preprocessing included, that TensorFlow loads without evotune."""
        self._predictor.export(Path(folder))

    def _check_known(self, coming: np.ndarray, horizon: int) -> None:
        known = self.layout.known
        given = int(np.isfinite(coming[:horizon, -len(known) :]).all(axis=1).sum())
        if known and given < horizon:
            raise InputError(
                f"This model needs {', '.join(map(repr, known))} for each of the {horizon} steps ahead, "
                f"and the history has that for {given}. Add those rows after the last reading, with the "
                "target left empty."
            )

    def _table(self, series: Series, origins: np.ndarray, horizon: int | None, level: float) -> pd.DataFrame:
        horizon = self.horizon if horizon is None else horizon
        if horizon < 1:
            raise InputError(f"The horizon counts steps ahead, so it must be at least 1, not {horizon}.")
        if not 0 < level < 1:
            raise InputError(f"The level is a share between 0 and 1, such as 0.9, not {level}.")
        forecast, lower, upper = self._predictor.forecast(series, origins, horizon, level).reshape(3, -1)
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
            ids = np.array([segment.id for segment in series.segments])[series.segment_of(origins)]
            # The user's name for it must not replace one of ours.
            name = f"{self.layout.id}_id" if self.layout.id in {*columns, "truth"} else self.layout.id
            columns = {name: ids.repeat(horizon), **columns}
        return pd.DataFrame(columns)


def load_model(content: bytes) -> Model:
    # Here, so that importing this module does not import TensorFlow.
    from ..trainables.engine.tensors import tf
    from ..trainables.ensemble.model import EnsembleModel
    from ..trainables.forecaster.model import Forecaster
    from ..trainables.model import from_bytes

    _hide_unused_gpus(tf.config)
    return Model(from_bytes(content, (Forecaster, EnsembleModel)))


def _hide_unused_gpus(config: Any) -> None:
    """TensorFlow would take nearly all of each GPU's memory, for a forecast that needs none."""
    gpus = config.list_physical_devices("GPU")
    set_up = config.get_visible_devices("GPU") != gpus or any(
        config.experimental.get_memory_growth(gpu) or config.get_logical_device_configuration(gpu)
        for gpu in gpus
    )
    if gpus and not set_up:
        # Raised if the process already computes on them.
        with suppress(RuntimeError):
            config.set_visible_devices([], "GPU")
