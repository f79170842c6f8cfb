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


def test_future_rows_with_known_values_are_kept(layout):
    future = CLEAN.assign(load=CLEAN.load[:3], price=CLEAN.price[:5])
    assert_array_equal(read_history(future, layout).values, future[:5])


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
