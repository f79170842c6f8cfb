"""From a file or a DataFrame to a series on a regular grid."""

import re
from datetime import timedelta, timezone
from typing import Any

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
from .source import Source, read_table
from .table import Table, listed
from .timeline import find_times
from .wide import refuse_wide


def read_series(source: Source, options: ReadOptions, latest: float = 1.0) -> Series:
    """Read data to train on. Rows before the first target and after the last are left out.

    Features are chosen for a caller who will keep the `latest` fraction of each series.
    """
    return Reading.of(source, options).series(latest=latest)


def read_history(source: Source, layout: Layout) -> Series:
    """Read rows to forecast from, by the columns, step and choices of the series a model was trained on.

    Rows after the last target are kept. The result's layout has the history's own clock and zone.
    """
    needed = [layout.target, *layout.features, *layout.known_in_file, *([layout.id] if layout.id else [])]
    try:
        table = read_table(source, layout.parsing, layout.target)
        for name in (*needed, *layout.time):
            found = same_names(name, list(table.columns)) or table.called(name)
            if len(found) == 1 and found[0] not in needed:
                table.columns[name] = table.columns.pop(found[0])
            elif name not in table.columns and name in needed:
                hint = nearest(name, list(table.columns))
                raise InputError(f"The history lacks column {name!r}; it needs {listed(needed)}. {hint}")
        time = layout.time if set(layout.time) <= set(table.columns) else None
        roles = {"features": layout.features, "known": layout.known_in_file, "id": layout.id, "time": time}
        reading = Reading(table, ReadOptions(target=layout.target, **roles), layout.parsing, layout)
        if layout.step and not reading.dated:
            raise InputError(f"The history has no time. Add {listed(layout.time)} or a DatetimeIndex.")
        return reading.series()
    except InputError as error:
        if " --" not in str(error):
            raise
        raise InputError(
            f"{error} A history takes no such options: write it like the training data, or with ISO times "
            "and decimal points, one row for each time."
        ) from None


def _with_full_names(options: ReadOptions, table: Table) -> ReadOptions:
    def several(wanted: tuple[str, ...] | None, option: str) -> tuple[str, ...] | None:
        if wanted == ("none",) and "none" not in table.columns:
            return ()
        return wanted and tuple(dict.fromkeys(find_column(each, table, option) for each in wanted))

    target = None if options.target is None else find_column(options.target, table, "--target")
    id_ = None if options.id is None else find_column(options.id, table, "--id")
    known, time = several(options.known, "--known") or (), several(options.time, "--time")
    if target in known:
        raise InputError(f"The target {target!r} cannot be known in advance. Leave it out of --known.")
    if target is not None and target in (id_, *(time or ())):
        raise InputError(f"{target!r} cannot be both the target and the time or id. Choose another.")
    chosen = several(options.features, "--feature")
    # The target's own past and the past of a known column are inputs anyway.
    chosen = chosen and tuple(name for name in chosen if name != target and name not in known)
    names = {"target": target, "features": chosen, "known": known, "time": time, "id": id_}
    return options.model_copy(update=names)


class Reading:
    """One table on its way to a series. `inspect` shows the steps in between."""

    def __init__(self, table: Table, options: ReadOptions, parsing: Parsing, trained: Layout | None) -> None:
        """`options` has the columns' full names."""
        self.table, self.options, self.parsing, self.trained = table, options, parsing, trained
        self.notes = table.notes
        self.times = find_times(table, options, parsing.date_order, strict=not trained)
        self.dated = bool(self.times and self.times.dated)
        # Positions in the table; every array below follows them.
        self.rows = data_rows(table, self.times)
        ticks = self.times.ticks if self.times else np.arange(len(self.rows))
        self.written = ticks if len(ticks) == len(self.rows) else ticks[self.rows]
        if not self.times and (options.step or options.since or options.until):
            raise InputError("--step, --since and --until need a time column. Name it with --time.")
        if options.since or options.until:
            self._keep_period()
        self.measurements = Measurements(table, self.rows, parsing, options.decimal, bool(trained))
        self.time_columns = self.times.columns if self.times else ()
        self.others = [name for name in table.columns if name not in (options.id, *self.time_columns)]
        # What the layout's `parsing` will record.
        self.choices: dict[str, Any] = {"utc_offset": None, "zone": None, "categories": {}}
        self.repeats = 0
        self.left_out: dict[str, str] = {}

    @classmethod
    def of(cls, source: Source, options: ReadOptions) -> "Reading":
        parsing = Parsing(legacy=False, **options.model_dump(include=set(Parsing.model_fields)))
        table = read_table(source, parsing, options.target, options.encoding)
        refuse_wide(table, options.target)
        return cls(table, _with_full_names(options, table), parsing, None)

    def _keep_period(self) -> None:
        keep = np.ones(len(self.rows), dtype=bool)
        for option, text in (("--since", self.options.since), ("--until", self.options.until)):
            if text:
                iso_like = re.match(r"\d{4}-\d\d-\d\d", text)
                moment = parse_times(pa.array([text]), "ymd").ticks[0] if iso_like else NO_TIME
                if moment == NO_TIME:
                    raise InputError(f"{option} {text!r} is not a time like 2024-01-31 or 2024-01-31T13:00.")
                last = moment if ":" in text else moment + DAY - 1
                keep &= self.written >= moment if option == "--since" else self.written <= last
        if not keep.any():
            raise InputError(
                f"No row lies within --since and --until; the data runs from {iso(self.written.min())} to "
                f"{iso(self.written.max())}. Widen the period."
            )
        self._note(np.sum(~keep), "Left out {} outside --since and --until.")
        self.rows, self.written = self.rows[keep], self.written[keep]

    def _note(self, rows: int | np.integer, sentence: str) -> None:
        if rows:
            self.notes.append(sentence.format(counted(rows, "row")))

    def _on_one_clock(self) -> np.ndarray:
        """Times that state different UTC offsets, moved to the latest of them."""
        if not self.times or self.times.offsets is None or np.isnan(self.times.offsets[self.rows]).all():
            return self.written
        offsets, trained = self.times.offsets[self.rows], self.parsing.utc_offset
        latest = int(offsets[np.nanargmax(self.written - offsets * MINUTE)])
        # Forecasts keep the history's own clock across daylight saving, but not across zones.
        common = latest if trained is None or abs(latest - trained) <= 60 else trained
        shifts = np.nan_to_num(common - offsets).astype(np.int64) * MINUTE
        # Daily readings at local midnight follow the wall clock.
        daily = bool(np.ptp(self.written % DAY) == 0 and np.abs(shifts).max() <= 60 * MINUTE)
        zone = self.times.zone or str(timezone(timedelta(minutes=latest)))
        self.choices.update(utc_offset=common, zone=zone, wall_clock=daily)
        shifts *= not daily
        self._note(np.count_nonzero(shifts), f"Moved {{}} with another UTC offset to {common / 60:+g} hours.")
        return self.written + shifts

    def measured(self) -> list[str]:
        """The columns that could be the target."""
        usable = [name for name in self.others if name not in self.options.known]
        usable = [name for name in usable if not features.reason_in_column(self.measurements, name)]
        real = [name for name in usable if not features.reason_in_values(self.measurements[name].values)]
        return real or usable

    def _only_measurement(self) -> str:
        names = [name for name in self.measured() if name not in (self.options.features or ())]
        if len(names) != 1:
            raise InputError(f"Choose the column to forecast with --target: {listed(names or self.others)}.")
        self.notes.append(f"Took {names[0]!r}, the only measurement, as the target.")
        return names[0]

    def series(self, target: str | None = None, latest: float = 1.0) -> Series:
        target, given = target or self.options.target or self._only_measurement(), self.options.features
        has_target = ~np.isnan(self.measurements[target].values)
        known = self._known(~has_target)
        named = (target, *known, *(given or ()))
        for name in named[:1] if self.trained else named:
            if np.isnan(self.measurements[name].values).all():
                notes = "".join(f"{note} " for note in self.measurements[name].notes)
                raise InputError(f"Column {name!r} has no readings. {notes}Choose another column or period.")
        readings = self._readings(target, has_target, known)
        step = self._step(readings, has_target)
        rows = grid.Grid(readings, step, has_target, columns=len(named))
        columns = {name: rows.place(self.measurements[name].values) for name in named}
        chosen = self._choose_features(rows, columns, latest) if given is None else given
        layout = self._layout(target, chosen, known, step)
        values = np.column_stack([columns[name] for name in layout.columns])

        if not self.times:
            self.notes.append("There is no time column, so the rows are taken in order as equal steps.")
        self._note(self.repeats, "{} with a repeated time: averaged with the others at that time.")
        self._note(rows.jittered, "{} slightly off the grid: taken as on it.")
        self._note(rows.off_grid, "{} between grid times: used only where the next grid time has no reading.")
        self._note(np.isnan(columns[target]).sum(), "{} of the grid without a target: left missing.")
        if any(self.measurements[name].mark == "comma" for name in columns):
            self.notes.append("Read commas as decimal marks.")
        self.notes += [note for name in layout.columns for note in self.measurements[name].notes]
        times = rows.ticks.view("datetime64[us]")
        if not self.dated:
            times = np.concatenate([np.arange(stop - start) for _, start, stop in rows.segments])
        rejected = self.measurements[target].rejected if self.trained else None
        rejected = None if rejected is None else rows.place(rejected.astype(float)) > 0
        return Series(values, times, rows.segments, layout, tuple(self.notes), rejected)

    def _known(self, ahead: np.ndarray) -> tuple[str, ...]:
        """The known columns as the series has them: one for each category of a column of text."""
        known = []
        for name in self.options.known:
            if categories := self.measurements.split_categories(name, ahead):
                self.choices["categories"][name] = categories
                self.notes.append(f"{name}: read as the categories {listed(categories)}.")
            known += [f"{name}={category}" for category in categories if category] or [name]
        return tuple(known)

    def _readings(self, target: str, has_target: np.ndarray, known: tuple[str, ...]) -> grid.Readings:
        groups, ids = stacking.series_of_rows(self.table, self.options.id, self.rows)
        readings = grid.in_order(self._on_one_clock(), groups, ids, self.notes)
        for part in [] if self.times else readings.parts():
            readings.ticks[part] = np.arange(part.stop - part.start)
        self.repeats = int(np.count_nonzero(readings.gaps == 0))
        if not self.parsing.average_repeats:
            others = [name for name in self.others if name != target]
            stacking.refuse_stacked(self.table, self.rows, readings, self.measurements[target].values, others)
        wanted, history = has_target.copy(), bool(self.trained)
        for name in known if history else ():
            wanted |= ~np.isnan(self.measurements[name].values)
        kept = grid.between_targets(readings, wanted, history)
        self._note(len(readings.rows) - len(kept.rows), "Left out {} beyond the first or last target.")
        if self.dated:
            kept = grid.between_targets(grid.without_strays(kept, self.notes, history), wanted, history)
        return kept

    def _step(self, readings: grid.Readings, has_target: np.ndarray) -> Step:
        if not self.times:
            return Step(count=1)
        measured = readings if has_target.all() else readings.take(has_target[readings.rows])
        # A target may be measured less often than the other columns, but a few readings cannot show that.
        measured = measured if len(measured.rows) >= 10 else readings
        gaps = measured.gaps if measured.gaps.all() else measured.gaps[measured.gaps > 0]
        if self.trained and (step := self.trained.step):
            if len(gaps) >= 10 and gaps.min() > 1.5 * step.seconds * SECOND:
                raise InputError(
                    f"The model was trained at a step of {step}, and the history's readings are at least "
                    f"{Step(count=int(gaps.min()))} apart. Give a history at the model's step."
                )
            return steps.fit_month_end(step, measured.ticks)
        if self.options.step:
            return steps.fit_month_end(steps.parse_step(self.options.step), measured.ticks)
        if not len(gaps) and not self.trained:
            raise InputError("The target has readings at only one time. A series needs more rows.")
        return steps.find_step(measured.ticks, gaps, self.dated, self.notes) if len(gaps) else Step(count=1)

    def _choose_features(
        self, rows: grid.Grid, columns: dict[str, np.ndarray], latest: float
    ) -> tuple[str, ...]:
        """Add the real measurements to `columns`, which starts with the target."""
        early, chosen, target = features.early_rows(rows.segments, latest), [], next(iter(columns))
        room = min(features.MAX_CHOSEN, limits.MAX_CELLS // rows.size - len(columns))
        for name in [name for name in self.others if name not in (target, *self.options.known)]:
            full = len(chosen) >= room
            reason = f"past the first {room}" if full else features.reason_in_column(self.measurements, name)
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

    def _layout(self, target: str, chosen: tuple[str, ...], known: tuple[str, ...], step: Step) -> Layout:
        if self.trained:
            parsing = self.parsing.model_copy(update=self.choices)
            return self.trained.model_copy(update={"step": self.trained.step and step, "parsing": parsing})
        read = {name: self.measurements[name] for name in (target, *chosen, *known)}
        self.choices |= {"separator": self.table.separator, "sheet": self.table.sheet}
        self.choices["date_order"] = self.times and self.times.order
        self.choices["decimals"] = {name: column.mark for name, column in read.items() if column.mark}
        self.choices["codes"] = {name: column.codes for name, column in read.items() if column.codes}
        return Layout(
            target=target,
            features=chosen,
            known=known,
            unit=self.measurements.unit(target),
            id=self.options.id,
            time=self.time_columns,
            step=step if self.dated else None,
            parsing=self.parsing.model_copy(update=self.choices),
        )
