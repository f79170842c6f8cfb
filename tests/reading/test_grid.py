import numpy as np
import pandas as pd
import pytest
from evotune.trainables.errors import InputError
from evotune.trainables.series import Segment, Series
from numpy.testing import assert_array_equal

TIMES = pd.date_range("2024-05-01", periods=400, freq="15min")
MINUTE = pd.Timedelta("1min")


def frame(times, **columns):
    values = np.random.default_rng(0).normal(size=len(times))
    return pd.DataFrame({"time": times, "x": values, **columns})


@pytest.mark.parametrize(
    "reorder", [lambda rows: rows[::-1], lambda rows: rows.sample(frac=1, random_state=0)]
)
def test_rows_in_any_order(read, reorder):
    series = read(reorder(frame(TIMES)))
    assert_array_equal(series.values[:, 0], frame(TIMES).x)
    assert "Sorted" in " ".join(series.notes)


@pytest.mark.parametrize("seconds", [1, 20, 150])
def test_jitter_keeps_every_reading_in_its_row(read, seconds):
    jitter = pd.to_timedelta(np.random.default_rng(1).integers(-seconds, seconds + 1, len(TIMES)), "s")
    series = read(frame(TIMES + jitter))
    assert_array_equal(series.times, TIMES)
    assert_array_equal(series.values[:, 0], frame(TIMES).x)


def test_the_grid_keeps_the_loggers_phase(read):
    times = TIMES + pd.Timedelta("7min 37s")
    assert_array_equal(read(frame(times)).times, times)


def test_gaps_and_outages_stay_missing(read):
    kept = np.random.default_rng(2).random(400) > 0.4
    kept[[0, -1]], kept[100:300] = True, False
    series = read(frame(TIMES)[kept])
    assert_array_equal(series.values[:, 0], frame(TIMES).x.where(kept))


def test_an_event_row_never_replaces_a_reading_or_moves_back_in_time(read):
    events = pd.DataFrame({"time": TIMES[[10, 20, 30]] + 4 * MINUTE, "x": [50, 60, 70]})
    series = read(pd.concat([frame(TIMES).drop([20, 31]), events]))
    expected = frame(TIMES).x.to_numpy(copy=True)
    expected[[20, 31]] = np.nan, 70
    assert_array_equal(series.values[:, 0], expected)


def test_a_restart_at_another_phase_never_moves_readings_back(read):
    times = TIMES[:300].append(TIMES[300:] + 6 * MINUTE)
    series = read(pd.DataFrame({"time": times, "x": (times - times[0]) / MINUTE}), target="x")
    assert np.nanmax(series.values[:, 0] - (series.times - series.times[0]) / np.timedelta64(1, "m")) == 0
    assert np.isfinite(series.values).sum() == 400


def test_daylight_saving_on_a_local_clock(read):
    local = pd.date_range("2023-03-01", "2023-11-30", freq="h", tz="America/Chicago").tz_localize(None)
    rows = frame(local)
    values = pd.Series((series := read(rows)).values[:, 0], series.times)
    assert list(values.index[values.isna()]) == [pd.Timestamp("2023-03-12 02:00")]
    assert values["2023-11-05 01:00"] == pytest.approx(rows.x[local == "2023-11-05 01:00"].mean())


@pytest.mark.parametrize("fine_first", [True, False])
def test_a_changing_step_takes_the_longer_one(read, fine_first):
    fine = pd.date_range(TIMES[0], TIMES[-1], freq="5min")
    rows = frame(fine)
    series = read(rows[fine.isin(TIMES) | ((fine < TIMES[200]) == fine_first)])
    assert_array_equal(series.times[:400], TIMES)
    assert_array_equal(series.values[:400, 0], rows.x[::3])
    assert "5 minutes and 15 minutes" in " ".join(series.notes)


def test_readings_at_irregular_times_get_a_round_grid_and_never_move_back(read):
    minutes = np.random.default_rng(3).exponential(10, 2000).cumsum()
    series = read(
        pd.DataFrame({"time": TIMES[0] + pd.to_timedelta(minutes, "min"), "x": minutes}), target="x"
    )
    assert series.layout.step_seconds == 600
    assert np.nanmax(series.values[:, 0] - (series.times - TIMES[0].to_numpy()) / np.timedelta64(1, "m")) <= 1


def test_a_short_slow_spell_does_not_cost_the_fine_readings(read):
    assert read(frame(TIMES).drop(range(1, 40, 2))).layout.step_seconds == 900


def test_a_given_step_takes_the_readings_at_its_times(read):
    assert_array_equal(read(frame(TIMES[:397]), step="1h").values[:, 0], frame(TIMES).x[::4])
    with pytest.raises(InputError, match="15min"):
        read(frame(TIMES), step="often")


def test_the_step_is_the_targets_not_a_faster_columns(read):
    rows = frame(TIMES).assign(slow=lambda rows: rows.x.where(TIMES.minute == 30) * 2)
    series = read(rows, target="slow")
    assert_array_equal(series.values, rows.dropna()[["slow", "x"]])


@pytest.mark.parametrize("stray", ["1970-01-01", "2204-05-02"])
def test_a_stray_date_is_left_out(read, stray):
    series = read(frame(TIMES.insert(100, pd.Timestamp(stray))))
    assert_array_equal(series.times, TIMES)
    assert stray in " ".join(series.notes)


def test_a_clock_reset_for_many_rows_is_refused_with_a_way_out(read):
    rows = frame(pd.date_range("1970", periods=100, freq="15min").append(TIMES))
    with pytest.raises(InputError, match=r"from 1970-01-02.* to 2024-05-01.*--since"):
        read(rows)
    assert_array_equal(read(rows, since="2024-01-01", until="2024-05-01").times, TIMES[:96])


def test_rows_before_the_first_and_after_the_last_target_are_trimmed(read):
    rows = frame(TIMES, y=np.sin(np.arange(400)))
    rows.loc[[0, 1, 399], "x"] = np.nan
    assert_array_equal(read(rows, target="x").times, TIMES[2:-1])


@pytest.mark.parametrize(
    "freq", ["15min", "D", "B", "W-WED", "MS", "ME", "QS", "QE", "YS", "YE", "30D", "BME", "BMS", "BQE"]
)
def test_forecast_times_continue_the_calendar(read, freq):
    times = pd.date_range("1999-01-01", periods=64, freq=freq)
    series = read(frame(times[:50]))
    assert_array_equal(series.times, times[:50])
    assert_array_equal(series.layout.times_after(series.times[-1], 14), times[50:])


def test_a_holiday_is_a_gap_and_a_weekend_is_not(read):
    days = pd.bdate_range("2024-01-01", periods=60)
    assert_array_equal(np.isnan(read(frame(days).drop(17)).values[:, 0]), np.arange(60) == 17)


STACKED = pd.concat([frame(TIMES[:50], place="Weir"), frame(TIMES[20:50], place="Bridge")])


def test_stacked_series_each_get_their_own_grid(read):
    series = read(STACKED.sample(frac=1, random_state=0), id="place")
    assert series.segments == (Segment("Bridge", 0, 30), Segment("Weir", 30, 80))
    assert_array_equal(series.times, TIMES[20:50].append(TIMES[:50]))
    assert_array_equal(series.values[30:, 0], frame(TIMES[:50]).x)


def test_stacked_series_without_an_id_name_the_column(read):
    with pytest.raises(InputError, match="--id 'place'"):
        read(STACKED)
    interleaved = pd.concat([frame(TIMES, sensor=1), frame(TIMES + 7 * MINUTE, sensor=2)])
    with pytest.raises(InputError, match="--id 'sensor'"):
        read(interleaved, target="x")


def test_a_measurement_named_like_an_hour_is_no_clock(read):
    rows = frame(
        pd.date_range("2024", periods=30).repeat(2), place=["a", "b"] * 30, HR=np.arange(60) * 7 % 30 + 28
    )
    series = read(rows, target="x", id="place")
    assert (series.layout.time, series.layout.features) == (("time",), ("HR",))


def test_a_replaced_sensor_is_still_one_series(read):
    assert len(read(frame(TIMES, sensor=["a"] * 150 + ["b"] * 250)).segments) == 1


def test_unexplained_repeats_are_averaged_only_on_request(read):
    rows = frame(TIMES.repeat(2))
    with pytest.raises(InputError, match="--average-repeats"):
        read(rows)
    means = rows.groupby("time").x.mean()
    np.testing.assert_allclose(read(rows, average_repeats=True).values[:, 0], means)


def test_overlapping_downloads_are_one_series(read):
    rows = frame(TIMES)
    assert_array_equal(read(pd.concat([rows[:300], rows[100:]])).values[:, 0], rows.x)


def test_a_series_survives_storage(read):
    series = read(STACKED, id="place")
    loaded = Series.from_bytes(series.to_bytes())
    assert_array_equal(loaded.values, series.values)
    assert_array_equal(loaded.times, series.times)
    assert (loaded.segments, loaded.layout, loaded.notes) == (series.segments, series.layout, series.notes)


@pytest.mark.parametrize("share", [0.0416666, 0.04166667, 0.041667])
@pytest.mark.parametrize("precision", ["ms", "s"])
def test_times_filled_with_a_rounded_hour_are_hourly(read, share, precision):
    filled = TIMES[0] + pd.to_timedelta(np.arange(2000) * share, "D")
    series = read(frame(filled.round(precision)))
    assert_array_equal(series.times, pd.date_range(TIMES[0], periods=2000, freq="h"))
    assert_array_equal(series.values[:, 0], frame(filled).x)
