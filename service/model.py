"""A run's model as users meet it: forecasts from files and DataFrames."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ..trainables.errors import InputError
from ..trainables.layout import counted
from ..trainables.series import Layout, Segment, Series
from .horizon import span_of, to_steps
from .reading.reader import read_history
from .specs.base import to_seconds

if TYPE_CHECKING:
    from ..trainables.model import Predictor
    from ..trainables.outlook import Outlook
    from .backtest import Backtest

History = pd.DataFrame | str | Path
# `score` takes no more origins than about this, evenly spread.
MAX_SCORED = 4000
# Times without a zone may be this far behind the machine's clock.
UNKNOWN_ZONE = timedelta(hours=14)


@dataclass(frozen=True)
class Question:
    """What to say of each step, besides the forecast."""

    level: float = 0.9
    quantiles: Sequence[float] = ()
    below: float | None = None
    above: float | None = None

    def __post_init__(self) -> None:
        for name, level in (("The level", self.level), *(("A quantile", each) for each in self.quantiles)):
            if not 0 < level < 1:
                raise InputError(f"{name} is a share between 0 and 1, such as 0.9, not {level}.")
        if self.below is not None and self.above is not None:
            raise InputError("Ask for the chance of going below a limit or above one, not both at once.")
        if self.limit is not None and not np.isfinite(self.limit):
            raise InputError(f"A limit is a number in the target's units, not {self.limit}.")

    @property
    def limit(self) -> float | None:
        return self.above if self.below is None else self.below

    def answers(self, outlook: "Outlook") -> dict[str, Any]:
        """[origin, step] for each column."""
        columns = outlook.interval(np.float64(self.level))
        if len(self.quantiles):
            values = outlook.quantiles(np.array(self.quantiles, float)).numpy()
            columns |= {f"q{level}": values[..., place] for place, level in enumerate(self.quantiles)}
        if self.limit is not None:
            limits = (self.limit, np.inf) if self.above is None else (-np.inf, self.limit)
            columns |= outlook.chances(*np.array(limits, float))
        return columns


class Prediction(NamedTuple):
    """A table of forecasts, with what they were made from."""

    table: pd.DataFrame
    history: Series
    # The row of the last reading of each series in the table.
    origins: np.ndarray
    # Why the other series have no forecast.
    left_out: list[str]


class Model:
    """A trained forecaster or ensemble, from `run.model()`. It needs TensorFlow but no Ray.

    A history is a file or a DataFrame with the columns that the run read. Forecasts are in the target's
    units, for `horizon` steps unless told otherwise, and need `least_rows` rows of history.

    Loading one hides the GPUs from TensorFlow, unless the process has already set one up.

    Example:
        model = Client().get("weather").model()
        model.predict("weather.csv", horizon="3d", quantiles=[0.1, 0.9], below=0)
        model.backtest("weather.csv", every=7)
        print(model.score("weather.csv", since="2015-06-01").verdict)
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

    def predict(
        self,
        history: History,
        horizon: int | str | None = None,
        level: float = 0.9,
        *,
        quantiles: Sequence[float] = (),
        below: float | None = None,
        above: float | None = None,
        max_age: str | float | None = None,
    ) -> pd.DataFrame:
        """One row for each step after the history's end: time, forecast, lower, upper.

        Each of `quantiles` adds a column such as q0.1. A limit adds `chance`, of being past it at that step,
        and `chance_by`, at any step up to it. A last reading older than `max_age`, such as "1h", is refused.
        Of several series, one that cannot be forecast is left out with a warning.
        """
        prediction = self.prediction(history, horizon, Question(level, quantiles, below, above), max_age)
        for reason in prediction.left_out:
            warnings.warn(reason, stacklevel=2)
        return prediction.table

    def prediction(
        self, history: History, horizon: int | str | None, question: Question, max_age: str | float | None
    ) -> Prediction:
        """What `predict` says, with the history as it was read."""
        series, steps, starts, left_out = read_history(history, self.layout), self._steps(horizon), [], []
        for segment in series.segments:
            try:
                origin = self._predictor.origins(series, segment)[-1]
                _check_age(series, segment, origin, max_age)
                starts.append((origin, self._gap(series, segment, origin, steps)))
            except InputError as error:
                left_out.append(str(error))
        if not starts:
            raise InputError(left_out[0])
        origins, gaps = np.transpose(starts)
        table = self._table(series, origins, gaps, steps, question).drop(columns="origin")
        return Prediction(table, series, origins, left_out)

    def backtest(
        self,
        history: History,
        horizon: int | str | None = None,
        level: float = 0.9,
        every: int = 1,
        *,
        since: Any = None,
        quantiles: Sequence[float] = (),
        below: float | None = None,
        above: float | None = None,
    ) -> pd.DataFrame:
        """What `predict` would have said at every `every`-th reading, with `origin` and `truth` columns.

        With `since`, only of the rows from that time on.
        """
        if every < 1:
            raise InputError(f"every counts readings, so it must be at least 1, not {every}.")
        series = read_history(history, self.layout)
        origins = np.concatenate([part[::every] for part in self._origins(series, since)])
        return self._against_truth(series, origins, horizon, Question(level, quantiles, below, above))

    def score(
        self, history: History, since: Any = None, horizon: int | str | None = None, level: float = 0.9
    ) -> "Backtest":
        """The errors and the coverage on the rows from `since` on, beside those of the baselines."""
        from ..trainables.metrics import DECILES
        from .backtest import Backtest

        series = read_history(history, self.layout)
        origins = np.concatenate(self._origins(series, since))
        origins = origins[
            np.isfinite(series.ahead(series.values[:, 0], origins, self._steps(horizon))).any(1)
        ]
        if not len(origins):
            raise InputError("No reading follows those that a forecast needs. Give a longer history.")
        if len(origins) > MAX_SCORED:
            origins = np.sort(np.random.default_rng(0).choice(origins, MAX_SCORED, replace=False))
        table = self._against_truth(series, origins, horizon, Question(level, DECILES.tolist()))
        return Backtest.of(table, series, origins, self._predictor.season, level)

    def export(self, folder: str | Path) -> None:
        """Write a SavedModel, preprocessing included, that TensorFlow loads without evotune."""
        self._predictor.export(Path(folder))

    def _steps(self, horizon: int | str | None) -> int:
        return self.horizon if horizon is None else to_steps(horizon, self.layout.step)

    def _gap(self, series: Series, segment: Segment, origin: int, horizon: int) -> int:
        """The rows from the last reading to the history's end, less those of known values alone."""
        layout, rows = self.layout, slice(origin + 1, segment.stop)
        after = series.values[rows]
        gap, known = len(after), len(layout.known)
        if known:
            logged = np.isfinite(after[:, :-known]).any(axis=1)
            logged |= False if series.rejected is None else series.rejected[rows]
            gap = max(0, min(np.flatnonzero(logged).max(initial=-1) + 1, gap - horizon))
            if (passed := _passed(series, rows)) > self._predictor.max_gap:
                gap = max(gap, passed)
        if gap > self._predictor.max_gap:
            raise InputError(
                f"{_last_reading(series, segment, origin)}, {span_of(gap, layout.step)} before the history "
                f"ends, and this model forecasts across {span_of(self._predictor.max_gap, layout.step)} at "
                "most. Check the sensor. To forecast from that reading, remove the rows after it."
            )
        given = int(np.isfinite(after[gap : gap + horizon, -known:]).all(axis=1).sum())
        if known and given < horizon:
            whose = "the history" if segment.id is None else f"the history of {segment.id!r}"
            raise InputError(
                f"This model needs {', '.join(map(repr, layout.known_in_file))} for each of the "
                f"{counted(horizon, 'step')} ahead, and {whose} has that for {given}. Add those rows after "
                "the last reading, with the target left empty."
            )
        return gap

    def _origins(self, series: Series, since: Any) -> list[np.ndarray]:
        """Of each series, the readings to forecast from."""
        origins = [self._predictor.origins(series, segment) for segment in series.segments]
        if since is None:
            return origins
        times = series.layout.time_index(series.times)
        # The last row of a series is followed by nothing.
        ahead = np.roll(np.asarray(times >= _moment(since, times)), -1)
        ahead[[segment.stop - 1 for segment in series.segments]] = False
        if not any(ahead[part].any() for part in origins):
            raise InputError(
                f"The history ends at {times.max()}, so it has nothing to score from {since} on."
            )
        return [part[ahead[part]] for part in origins]

    def _against_truth(
        self, series: Series, origins: np.ndarray, horizon: int | str | None, question: Question
    ) -> pd.DataFrame:
        steps = self._steps(horizon)
        table = self._table(series, origins, np.zeros_like(origins), steps, question)
        return table.assign(truth=series.ahead(series.values[:, 0], origins, steps).ravel())

    def _table(
        self, series: Series, origins: np.ndarray, gaps: np.ndarray, horizon: int, question: Question
    ) -> pd.DataFrame:
        layout = series.layout
        parts = [question.answers(each) for each in self._predictor.outlooks(series, origins, gaps, horizon)]
        times = [layout.times_after(last, horizon) for last in series.times[origins + gaps]]
        columns = {
            "origin": layout.time_index(series.times[origins].repeat(horizon)),
            "time": layout.time_index(np.concatenate(times)),
            **{name: _flat(part[name] for part in parts) for name in parts[0]},
        }
        if layout.id:
            ids = np.array([segment.id for segment in series.segments])[series.segment_of(origins)]
            # The user's name for it must not replace one of ours.
            name = f"{layout.id}_id" if layout.id in {*columns, "truth"} else layout.id
            columns = {name: ids.repeat(horizon), **columns}
        return pd.DataFrame(columns)


def _flat(parts: Iterable[Any]) -> np.ndarray:
    return np.concatenate(list(parts)).ravel()


def _passed(series: Series, rows: slice) -> int:
    """How many of these rows are past by the clock. None counts in a file that ended over a day ago."""
    times: Any = series.layout.time_index(series.times[rows])
    if not isinstance(times, pd.DatetimeIndex):
        return 0
    now = pd.Timestamp.now(times.tz) - (timedelta(0) if times.tz else UNKNOWN_ZONE)
    return int(np.sum(times < now)) if np.any(times > now - timedelta(days=1)) else 0


def _last_reading(series: Series, segment: Segment, origin: int) -> str:
    whose = "" if segment.id is None else f" for {segment.id!r}"
    time = series.layout.time_index(series.times[[origin]])[0]
    return f"The last reading of {series.layout.target!r}{whose} is at {time}"


def _check_age(series: Series, segment: Segment, origin: int, max_age: str | float | None) -> None:
    """Times without a zone are taken as this machine's."""
    if max_age is None:
        return
    try:
        limit = pd.Timedelta(seconds=to_seconds(max_age))
    except ValueError as error:
        raise InputError(f"--max-age: {error}.") from None
    time: Any = series.layout.time_index(series.times[[origin]])[0]
    if not isinstance(time, pd.Timestamp):
        raise InputError("The history has no time, so its age is not known. Leave out --max-age.")
    if (age := pd.Timestamp.now(time.tz) - time) > limit:
        raise InputError(
            f"{_last_reading(series, segment, origin)}, which is {age.floor('s')} ago, and --max-age is "
            f"{max_age}. Check the sensor, and what writes the file."
        )


def _moment(since: Any, times: pd.Index) -> Any:
    """On the clock of `times`, which may be row numbers."""
    try:
        if not isinstance(times, pd.DatetimeIndex):
            return int(since)
        moment: Any = pd.to_datetime(since, format="ISO8601")
        if moment.tz and times.tz:
            return moment
        return moment.tz_localize(None).tz_localize(times.tz, ambiguous=True, nonexistent="shift_forward")
    except (ValueError, AttributeError):
        raise InputError(
            f"--since {since!r} is not a time. Write it like 2024-01-31 or 2024-01-31T13:00, or as a row "
            "number if the data has no time."
        ) from None


def load_model(content: bytes) -> Model:
    return Model(load_predictor(content))


def load_predictor(content: bytes) -> "Predictor":
    # Here, so that importing this module does not import TensorFlow.
    from ..trainables.engine.tensors import tf
    from ..trainables.ensemble.model import EnsembleModel
    from ..trainables.forecaster.model import Forecaster
    from ..trainables.model import from_bytes

    _hide_unused_gpus(tf.config)
    return from_bytes(content, (Forecaster, EnsembleModel))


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
