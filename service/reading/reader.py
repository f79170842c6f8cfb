"""From a file or a DataFrame to a series on a regular grid."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa

from ...trainables.errors import InputError
from ...trainables.layout import DAY, MINUTE, SECOND, Layout, Parsing, Step, counted, iso
from ...trainables.series import Series
from . import features, grid, limits, stacking, steps
from .dates import NO_TIME, parse_times
from .measurements import Measurements
from .names import find_column, nearest, same_names
from .options import ReadOptions
from .rows import data_rows
from .source import read_file, read_frame
from .table import Table, listed
from .timeline import Timeline, find_timeline

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | Path | pd.DataFrame"
_STORED_OPTIONS = {"date_order", "missing", "not_missing", "average_repeats"}


def read_series(source: Source, options: ReadOptions) -> Series:
    """Read data to train on. Rows before the first target and after the last are left out."""
    return Reading.of(source, options).series()


def read_history(source: Source, layout: Layout) -> Series:
    """Read rows to forecast from, by the columns, step and choices of the series a model was trained on.

    Rows after the last target are kept. The result's layout has the history's own clock and zone.
    """
    needed = [layout.target, *layout.features, *layout.known_in_file, *([layout.id] if layout.id else [])]
    if isinstance(source, str | Path):
        table = read_file(source, layout.parsing.sheet, layout.target)
    else:
        table = read_frame(source, only=[*needed, *layout.time])
    for name in (*needed, *layout.time):
        found = same_names(name, list(table.columns))
        if len(found) == 1 and found[0] not in needed:
            table.columns[name] = table.columns.pop(found[0])
        elif name not in table.columns and name in needed:
            raise InputError(
                f"The history lacks column {name!r}; the model needs {listed(needed)}. "
                f"{nearest(name, list(table.columns))}"
            )
    known = layout.known_in_file
    options = ReadOptions(target=layout.target, features=layout.features, known=known, id=layout.id)
    try:
        reading = Reading(table, options, trained=layout)
        if layout.step and not (reading.timeline and reading.timeline.dated):
            raise InputError(
                f"The history has no time. Add {listed(layout.time)}, a column of ISO times or a "
                "DatetimeIndex."
            )
        return reading.series()
    except InputError as error:
        if " --" not in str(error):
            raise
        raise InputError(
            f"{error} A history takes no such options: write it like the training data, or with ISO times "
            "and decimal points, one row for each time."
        ) from None


def _offset_name(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


@dataclass(frozen=True)
class _Roles:
    """The columns that the user named, by their full names."""

    target: str | None
    features: tuple[str, ...] | None
    known: tuple[str, ...]
    time: tuple[str, ...] | None
    id: str | None

    @classmethod
    def of(cls, options: ReadOptions, names: list[str]) -> "_Roles":
        def several(wanted: tuple[str, ...] | None, option: str) -> tuple[str, ...] | None:
            if wanted is None:
                return None
            if wanted == ("none",) and "none" not in names:
                return ()
            return tuple(dict.fromkeys(find_column(each, names, option) for each in wanted))

        target = None if options.target is None else find_column(options.target, names, "--target")
        known = several(options.known, "--known") or ()
        if target in known:
            raise InputError(f"The target {target!r} cannot be known in advance. Leave it out of --known.")
        chosen = several(options.features, "--feature")
        # The target's own past and the past of a known column are inputs anyway.
        chosen = chosen and tuple(name for name in chosen if name != target and name not in known)
        id_ = None if options.id is None else find_column(options.id, names, "--id")
        time = several(options.time, "--time")
        if target is not None and target in (id_, *(time or ())):
            raise InputError(f"{target!r} cannot be both the target and the time or id. Choose another.")
        return cls(target, chosen, known, time, id_)


class Reading:
    """One table on its way to a series. `inspect` shows the steps in between."""

    def __init__(self, table: Table, options: ReadOptions, trained: Layout | None = None) -> None:
        self.table, self.options, self.trained = table, options, trained
        self.notes = list(table.notes)
        self.roles = roles = _Roles.of(options, list(table.columns))
        self.parsing = trained.parsing if trained else Parsing(**options.model_dump(include=_STORED_OPTIONS))
        self.timeline = self._find_timeline()
        # Positions in the table; every array below follows them.
        self.rows = data_rows(table, self.timeline, self.notes)
        self.clock: dict[str, Any] = {"utc_offset": None, "zone": None, "wall_clock": False}
        if self.timeline:
            ticks = self.timeline.times.ticks
            self.written = ticks if len(ticks) == len(self.rows) else ticks[self.rows]
            self._keep_period()
        else:
            self.written = np.arange(len(self.rows))
        self.measurements = Measurements(table, self.rows, self.parsing, options.decimal, bool(trained))
        self.others = [
            name
            for name in table.columns
            if name != roles.id and name not in (self.timeline.columns if self.timeline else ())
        ]
        self.repeats = 0
        self.known: tuple[str, ...] = ()
        self.categories: dict[str, tuple[str, ...]] = {}
        self.left_out: dict[str, str] = {}

    @classmethod
    def of(cls, source: Source, options: ReadOptions) -> "Reading":
        if isinstance(source, str | Path):
            return cls(read_file(source, options.sheet, options.target), options)
        return cls(read_frame(source), options)

    def _find_timeline(self) -> Timeline | None:
        roles, order = self.roles, self.parsing.date_order
        reserved = {name for name in (roles.target, roles.id) if name}
        if self.trained is None:
            return find_timeline(self.table, roles.time, reserved, order)
        if not self.trained.time:
            return None
        stored = self.trained.time
        if all(name in self.table.columns for name in stored):
            return find_timeline(self.table, stored, reserved, order, strict=False)
        return find_timeline(self.table, None, reserved, order)

    def _keep_period(self) -> None:
        keep = np.ones(len(self.rows), dtype=bool)
        for option, text in (("--since", self.options.since), ("--until", self.options.until)):
            if text is None:
                continue
            iso_like = re.match(r"\d{4}-\d\d-\d\d", text)
            moment = parse_times(pa.array([text]), "ymd").ticks[0] if iso_like else NO_TIME
            if moment == NO_TIME:
                raise InputError(
                    f"{option} {text!r} is not a time. Write it like 2024-01-31 or 2024-01-31T13:00."
                )
            last = moment if ":" in text else moment + DAY - 1
            keep &= self.written >= moment if option == "--since" else self.written <= last
        if not keep.any():
            raise InputError(
                f"No row lies within --since and --until; the data runs from {iso(self.written.min())} to "
                f"{iso(self.written.max())}. Widen the period."
            )
        if not keep.all():
            self.notes.append(f"Left out {counted(int(np.sum(~keep)), 'row')} outside --since and --until.")
            self.rows, self.written = self.rows[keep], self.written[keep]

    def _on_one_clock(self) -> np.ndarray:
        """Times that state different UTC offsets, moved to the latest of them."""
        if not self.timeline or self.timeline.times.offsets is None:
            return self.written
        offsets = self.timeline.times.offsets[self.rows]
        if np.isnan(offsets).all():
            return self.written
        offset = offsets[np.nanargmax(self.written - offsets * MINUTE)]
        trained = self.parsing.utc_offset
        # Forecasts keep the history's own clock across daylight saving, but not across zones.
        common = int(offset if trained is None or abs(offset - trained) <= 60 else trained)
        shifts = np.nan_to_num(common - offsets).astype(np.int64) * MINUTE
        # Daily readings at local midnight follow the wall clock.
        daily = bool(np.ptp(self.written % DAY) == 0 and np.abs(shifts).max() <= 60 * MINUTE)
        zone = self.timeline.times.zone or _offset_name(int(offset))
        self.clock = {"utc_offset": common, "zone": zone, "wall_clock": daily}
        if daily or not shifts.any():
            return self.written
        moved = counted(np.count_nonzero(shifts), "time")
        self.notes.append(f"Moved {moved} with another offset to UTC{_offset_name(common)}.")
        return self.written + shifts

    def measured(self) -> list[str]:
        """The columns that could be the target."""
        usable = [name for name in self.others if name not in self.roles.known]
        usable = [name for name in usable if not self.measurements.reason_against(name)]
        real = [name for name in usable if not features.reason_in_values(self.measurements[name].values)]
        return real or usable

    def _target(self) -> str:
        if self.roles.target is not None:
            return self.roles.target
        names = [name for name in self.measured() if name not in (self.roles.features or ())]
        if len(names) != 1:
            raise InputError(f"Choose the column to forecast with --target: {listed(names or self.others)}.")
        self.notes.append(f"Took {names[0]!r}, the only measurement, as the target.")
        return names[0]

    def series(self, target: str | None = None) -> Series:
        target = target or self._target()
        has_target = ~np.isnan(self.measurements[target].values)
        known = self.known = self._known(~has_target)
        for name in (target, *known, *(self.roles.features or ())):
            if np.isnan(self.measurements[name].values).all() and (name == target or not self.trained):
                raise InputError(f"Column {name!r} has no readings. Choose another column or period.")
        readings = self._readings(target, has_target)
        step = self._step(readings, has_target)
        width = 1 + len(known) + len(self.roles.features or ())
        rows = grid.Grid(readings, step, has_target, width)
        columns = {name: rows.place(self.measurements[name].values) for name in (target, *known)}
        chosen = self._features(rows, columns, target)
        names = (target, *chosen, *known)
        values = np.column_stack([columns[name] for name in names])
        self._note_grid(rows, values[:, 0])
        if self.timeline and self.timeline.dated:
            times = rows.ticks.view("datetime64[us]")
        else:
            times = np.concatenate([np.arange(stop - start) for _, start, stop in rows.segments])
        notes = (*self.notes, *self.measurements.notes(names))
        return Series(values, times, rows.segments, self._layout(names, step), notes)

    def _known(self, ahead: np.ndarray) -> tuple[str, ...]:
        """The known columns as the series has them: one for each category of a column of text."""
        known = []
        for name in self.roles.known:
            if categories := self.measurements.split_categories(name, ahead):
                self.categories[name] = categories
                self.notes.append(f"{name}: read as the categories {listed(categories)}.")
            known += [f"{name}={category}" for category in categories if category] or [name]
        return tuple(known)

    def _readings(self, target: str, has_target: np.ndarray) -> grid.Readings:
        groups, ids = stacking.series_of_rows(self.table, self.roles.id, self.rows)
        readings = grid.in_order(self._on_one_clock(), groups, ids, self.notes)
        if not self.timeline:
            for part in readings.parts():
                readings.ticks[part] = np.arange(part.stop - part.start)
        self.repeats = int(np.count_nonzero(readings.gaps == 0))
        if not self.parsing.average_repeats:
            others = [name for name in self.others if name != target]
            stacking.refuse_stacked(self.table, self.rows, readings, self.measurements[target].values, others)
        wanted = has_target.copy()
        for name in self.known if self.trained else ():
            wanted |= ~np.isnan(self.measurements[name].values)
        history = bool(self.trained)
        kept = grid.between_targets(readings, wanted, history)
        if trimmed := len(readings.rows) - len(kept.rows):
            self.notes.append(
                f"Left out {counted(trimmed, 'row')} before the first target or after the last."
            )
        if self.timeline and self.timeline.dated:
            kept = grid.between_targets(grid.without_strays(kept, self.notes, history), wanted, history)
        return kept

    def _step(self, readings: grid.Readings, has_target: np.ndarray) -> Step:
        if not self.timeline:
            if self.options.step or self.options.since or self.options.until:
                raise InputError("--step, --since and --until need a time column. Name it with --time.")
            return Step(count=1)
        measured = readings if has_target.all() else readings.take(has_target[readings.rows])
        # A target may be measured less often than the other columns, but a few readings cannot show that.
        measured = measured if len(measured.rows) >= 10 else readings
        gaps = measured.gaps
        gaps = gaps if gaps.all() else gaps[gaps > 0]
        if self.trained and self.trained.step:
            step = self.trained.step
            if len(gaps) >= 10 and gaps.min() > 1.5 * step.seconds * SECOND:
                raise InputError(
                    f"The model was trained at a step of {step}, and the history's readings are at least "
                    f"{Step(count=int(gaps.min()))} apart. Give a history at the model's step."
                )
            return steps.fit_month_end(step, measured.ticks)
        if self.options.step:
            return steps.fit_month_end(steps.parse_step(self.options.step), measured.ticks)
        if not len(gaps):
            if self.trained:
                return Step(count=1)
            raise InputError("The target has readings at only one time. A series needs more rows.")
        return steps.find_step(measured.ticks, gaps, self.timeline.dated, self.notes)

    def _features(self, rows: grid.Grid, columns: dict[str, np.ndarray], target: str) -> tuple[str, ...]:
        """Choose the features if the user has not, and add them to `columns`."""
        if self.roles.features is not None:
            columns |= {name: rows.place(self.measurements[name].values) for name in self.roles.features}
            return self.roles.features
        early, chosen = features.early_rows(rows.segments), []
        room = min(features.MAX_CHOSEN, limits.MAX_CELLS // rows.size - len(columns))
        for name in [name for name in self.others if name not in columns and name not in self.categories]:
            reason = (
                self.measurements.reason_against(name) if len(chosen) < room else f"past the first {room}"
            )
            if not reason:
                placed = rows.place(self.measurements[name].values)
                if not (reason := features.reason_in_values(placed[early], columns[target][early])):
                    columns[name] = placed
                    chosen.append(name)
                    continue
            self.left_out[name] = reason
        if chosen:
            self.notes.append(f"Features: {listed(chosen, most=features.MAX_CHOSEN)}.")
        for reason in dict.fromkeys(self.left_out.values()):
            names = [name for name, why in self.left_out.items() if why == reason]
            self.notes.append(f"Not used as features ({reason}): {listed(names)}.")
        return tuple(chosen)

    def _note_grid(self, rows: grid.Grid, target: np.ndarray) -> None:
        if not self.timeline:
            self.notes.append("There is no time column, so the rows are taken in order as equal steps.")
        for count, noun, what in (
            (self.repeats, "row", "with a repeated time: averaged with the others at that time"),
            (rows.jittered, "row", "slightly off the grid: taken as on it"),
            (rows.off_grid, "row", "between grid times: used only where the next grid time has no reading"),
            (int(np.isnan(target).sum()), "grid row", "without a target: left missing"),
        ):
            if count:
                self.notes.append(f"{counted(count, noun)} {what}.")

    def _layout(self, names: tuple[str, ...], step: Step) -> Layout:
        if trained := self.trained:
            parsing = trained.parsing.model_copy(update=self.clock)
            return trained.model_copy(update={"step": trained.step and step, "parsing": parsing})
        timeline, read = self.timeline, {name: self.measurements[name] for name in names}
        choices = {
            "separator": self.table.separator,
            "sheet": self.table.sheet,
            "date_order": timeline.times.order if timeline else None,
            **self.clock,
            "categories": self.categories,
            "decimals": {name: column.mark for name, column in read.items() if column.mark},
            "codes": {name: column.codes for name, column in read.items() if column.codes},
        }
        return Layout(
            target=names[0],
            features=names[1 : len(names) - len(self.known)],
            known=self.known,
            unit=self.measurements.unit(names[0]),
            id=self.roles.id,
            time=timeline.columns if timeline else (),
            step=step if timeline and timeline.dated else None,
            parsing=self.parsing.model_copy(update=choices),
        )
