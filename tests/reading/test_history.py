import numpy as np
import pandas as pd
import pytest
from evotune.service.reading.reader import read_history
from evotune.trainables.errors import InputError
from evotune.trainables.series import Layout
from numpy.testing import assert_array_equal

TIMES = pd.date_range("2024-02-01", periods=6, freq="h")
CLEAN = pd.DataFrame(
    {"load": [1.234, 2.345, 1.456, 3.567, 2.678, 1.789], "price": [3.0, 1, 4, 1, 5, 9]}, TIMES
)


@pytest.fixture
def layout(read):
    """Trained on day-first dates beside a clock, decimal commas and the code -200."""
    times = pd.date_range("2024-01-10", periods=200, freq="h")
    rows = [
        f"{t:%d/%m/%Y;%H:%M};{f'{n % 9},5' if n % 20 != 7 else -200};{n % 5}" for n, t in enumerate(times)
    ]
    trained = read(["Date;Time;load;price", *rows], target="load", known="price").layout
    return Layout.model_validate_json(trained.model_dump_json())


def test_a_short_file_is_read_by_the_stored_choices(layout, save):
    rows = ["01/02/2024;00:00;1,234;3", "01/02/2024;01:00;-200;1", "01/02/2024;02:00;1,456;4"]
    history = read_history(save([" DATE;time;Load ;price", *rows]), layout)
    assert_array_equal(history.times, TIMES[:3])
    assert_array_equal(history.values[:, 0], [1.234, np.nan, 1.456])
    assert history.layout == layout


@pytest.mark.parametrize(
    "history",
    [
        CLEAN,
        CLEAN.reset_index(names="when"),
        CLEAN.reset_index(names="Date").assign(Time="ignored"),
        CLEAN.assign(Date=TIMES.date, Time=TIMES.time).reset_index(drop=True)[::-1],
        CLEAN.to_csv(index_label="time"),
    ],
)
def test_clean_data_needs_none_of_those_choices(layout, save, history):
    history = read_history(save(history) if isinstance(history, str) else history, layout)
    assert_array_equal(history.times, TIMES)
    assert_array_equal(history.values, CLEAN)


@pytest.mark.parametrize("rows", [[0], [0, 2, 4], [0, 1, 5]])
def test_a_few_rows_with_gaps_keep_the_models_step(layout, rows):
    history = read_history(CLEAN.iloc[rows], layout)
    assert_array_equal(history.values, CLEAN.iloc[rows].reindex(TIMES[: rows[-1] + 1]))


def test_rows_after_the_last_target_are_kept(layout):
    future = CLEAN.assign(load=CLEAN.load[:3], price=CLEAN.price[:5])
    assert_array_equal(read_history(future, layout).values, future)


def test_an_unmistakable_new_code_is_missing_too(layout):
    assert np.isnan(read_history(CLEAN.replace(2.345, -9999), layout).values[1, 0])


def test_a_sensor_that_was_out_for_the_whole_history_is_missing(layout):
    assert np.isnan(read_history(CLEAN.assign(price="Eqp"), layout).values[:, 1]).all()


def test_the_newest_row_after_an_outage_is_no_stray(layout):
    late = CLEAN.set_axis(TIMES[:5].append(TIMES[5:] + pd.Timedelta(days=30)))
    assert read_history(late, layout).times[-1] == late.index[-1]


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (CLEAN.rename(columns={"price": "price_2"}), "lacks column 'price'.*'price_2'"),
        (CLEAN.reset_index(drop=True), "has no time"),
        (CLEAN.assign(load=np.nan), "no readings"),
        (pd.concat([CLEAN, CLEAN + 1]), "takes no such options"),
        (CLEAN[:0], "no rows"),
        (pd.concat([CLEAN] * 2).set_axis(pd.date_range("2024", periods=12)), "step of 1 hour.*1 day"),
    ],
)
def test_an_unusable_history_gets_a_message(layout, history, message):
    with pytest.raises(InputError, match=message):
        read_history(history, layout)


def test_a_history_in_another_zone_moves_to_the_models_clock(read):
    trained = read(CLEAN.tz_localize("UTC"), target="load").layout
    assert_array_equal(read_history(CLEAN.tz_localize("UTC").tz_convert("Asia/Tokyo"), trained).times, TIMES)


def next_times(series, count):
    return series.layout.time_index(series.layout.times_after(series.times[-1], count))


@pytest.mark.parametrize("end", ["2024-03-31 06:00", "2024-10-27 06:00", "2024-04-04", "2024-07-01"])
@pytest.mark.parametrize("freq", ["h", "D"])
def test_forecast_times_keep_the_zone_across_daylight_saving(read, end, freq):
    winter = pd.date_range("2024-01-01", periods=6, freq=freq, tz="Europe/Berlin")
    times = pd.date_range(end=end, periods=16, freq=freq, tz="Europe/Berlin")
    history = read_history(CLEAN.set_axis(times[:6]), read(CLEAN.set_axis(winter), target="load").layout)
    assert list(map(str, next_times(history, 10))) == list(map(str, times[6:]))


def test_forecast_times_keep_a_written_offset_and_invent_none(read):
    series = read(CLEAN.tz_localize("-03:30").to_csv(), target="load")
    assert str(next_times(series, 1)[0]) == "2024-02-01 06:00:00-03:30"
    assert str(next_times(read_history(CLEAN, series.layout), 1)[0]) == "2024-02-01 06:00:00"


@pytest.mark.parametrize("rows", [slice(0, 2), slice(1, 3), slice(2, 6)])
def test_a_short_history_keeps_to_business_month_ends(read, rows):
    times = pd.date_range("2024-01-01", periods=18, freq="BME")
    monthly = CLEAN.set_axis(times[:6])
    history = read_history(monthly[rows], read(monthly, target="load").layout)
    assert_array_equal(next_times(history, 12), times[rows.stop :][:12])
